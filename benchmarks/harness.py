"""Times whole processes and prints Markdown tables."""

import os
import resource
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

DATA = Path(__file__).parent / ".data"
QUICK = "--quick" in sys.argv
TIDEGAUGE = [sys.executable, "-m", "tidegauge"]
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SODA_CORE_TELEMETRY_ENABLED": "false",
}
# A child's peak memory starts from its parent's, so a small process stands between the two.
LAUNCHER = """
import os, sys, time
started, quiet = time.perf_counter(), [(os.POSIX_SPAWN_DUP2, 2, 1)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Timing:
    seconds: float
    cpu: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def timed(command, *, repeat=3, before=None, cwd=None, statuses=(0, 1), cap=None):
    """The fastest of `repeat` runs of a whole process. `before` resets state, untimed.

    With a `cap`, the kernel refuses the process more than that many bytes of writable memory.
    """
    limit = cap and partial(resource.setrlimit, resource.RLIMIT_DATA, (cap, cap))
    timings = []
    for _ in range(repeat):
        if before:
            before()
        done = subprocess.run(
            python(LAUNCHER) + [str(part) for part in command],
            cwd=cwd,
            env=os.environ | NO_TELEMETRY,
            capture_output=True,
            preexec_fn=limit,
        )
        printed = done.stderr.decode(errors="replace")
        if done.returncode not in statuses or "Traceback" in printed:
            raise SystemExit(f"{command} failed:\n{printed[-2000:]}")
        timings.append(Timing(*map(float, done.stdout.split())))
    return fastest(timings)


def fastest(timings):
    return min(timings, key=lambda timing: timing.seconds)


def python(code):
    return [sys.executable, "-c", code]


def header(*names):
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def ratios(timing, base):
    """By the clock and by CPU time."""
    return f"{timing.seconds / base.seconds:.2f}×", f"{timing.cpu / base.cpu:.2f}×"
