"""The process behind the `tidegauge` command."""

import gc
import os


def start() -> int:
    # Collecting garbage while importing takes a quarter of start-up, and finds none.
    gc.set_threshold(500_000, 10, 10)
    # No matrix here is large enough for numpy's threads to repay starting them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # pydantic would read the metadata of every installed package in search of them.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from tidegauge.cli import main

    status = main()
    gc.freeze()  # Exiting need not search the heap either.
    return status


if __name__ == "__main__":
    raise SystemExit(start())
