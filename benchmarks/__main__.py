"""Runs the benchmarks, each in a process of its own, and prints their tables as Markdown.

    python -m benchmarks [NAME ...] [--quick]

Peers run from their own environments, which the variables in docs/speed.md name.
"""

import argparse
import compileall
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import tidegauge

NAMES = (
    *("check", "scaling", "shapes", "suites", "outliers", "series", "dbt"),
    *("postgres", "spark", "web", "alerts", "store", "files", "steady"),
)


def main():
    parser = argparse.ArgumentParser("python -m benchmarks")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(NAMES)}; all if left out")
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that they run")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in NAMES]:
        parser.error(f"there is no benchmark {unknown[0]}. Choose from {', '.join(NAMES)}.")
    # An installed package has its bytecode, and compiling it would count as start-up.
    compileall.compile_dir(Path(tidegauge.__file__).parent, quiet=1)
    print(f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}")
    failed = []
    for name in options.names or NAMES:
        print(f"\n## {name}\n", flush=True)
        started = time.perf_counter()
        command = [sys.executable, "-m", f"benchmarks.{name}", *["--quick"] * options.quick]
        if subprocess.run(command).returncode:
            failed.append(name)
        print(f"\nThis took {time.perf_counter() - started:.0f} s.")
    return f"Failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    raise SystemExit(main())
