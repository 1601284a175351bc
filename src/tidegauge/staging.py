"""Files are written whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tidegauge.errors import TidegaugeError


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A draft beside the file, which takes its place if the block ends well."""
    if path.is_dir():
        raise TidegaugeError(f"Cannot write {path}: it is a folder. Name a file.")
    if path.exists() and not path.is_file():
        yield path  # A pipe or a device, which must not be replaced.
        return
    final = path.resolve()
    draft = final.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
        if final.exists():
            shutil.copymode(final, draft)
        yield draft
        draft.replace(final)
    except OSError as error:
        raise TidegaugeError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        if draft.exists():
            draft.unlink()
