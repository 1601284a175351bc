"""Closes fsspec's cloud file systems in time."""

import atexit
import weakref


def closed_at_exit[Filesystem](filesystem: Filesystem) -> Filesystem:
    """A driver's finalizers need fsspec's loop, which at exit would be stopped before they run."""
    atexit.register(_finalize, weakref.ref(filesystem))
    return filesystem


def _finalize(filesystem: weakref.ref[object]) -> None:
    for reference in weakref.getweakrefs(filesystem()):
        if isinstance(finalizer := getattr(reference, "__callback__", None), weakref.finalize):
            finalizer()
