"""tidegauge demo"""

import shlex
from pathlib import Path


def demo(folder: Path = Path("tidegauge-demo")) -> int:
    """Check a made-up shop with faults in it, and write the report.

    Parameters
    ----------
    folder
        Where the shop's tables, config, store and report go.
    """
    from tidegauge.api import check
    from tidegauge.demo import build_shop
    from tidegauge.render.html import write_report
    from tidegauge.render.terminal import print_run, progress

    config = build_shop(folder)
    with progress() as advance:
        run = check(config=config, progress=advance)
    print_run(run)
    write_report(run, folder / "report.html")
    print(f"\nOpen {folder / 'report.html'}.")
    print(f"For the web app: tidegauge serve {shlex.quote(str(config))}")
    print("For your own data: tidegauge check FILE")
    return run.exit_code("never")
