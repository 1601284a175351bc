"""The process behind the `tidegauge` command."""

import atexit
import gc
import os
import sys


def start() -> int:
    # Collecting garbage while importing takes a quarter of start-up, and finds none.
    gc.set_threshold(500_000, 10, 10)
    # No matrix here is large enough for numpy's threads to repay starting them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # pydantic would read the metadata of every installed package in search of them.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    status = None

    @atexit.register
    def leave() -> None:
        """Runs after every other exit handler, and spares freeing each module's objects."""
        if status is not None:
            for stream in filter(None, (sys.stdout, sys.stderr)):
                stream.flush()
            os._exit(status)

    from tidegauge.cli import main

    status = main()
    return status


if __name__ == "__main__":
    raise SystemExit(start())
