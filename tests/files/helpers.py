from pathlib import Path

from tidegauge.config.files import FileOptions
from tidegauge.config.sources import Source
from tidegauge.engines.duckdb import DuckDB
from tidegauge.files import read_frame


def write(path: Path, content: str | bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(folder, content, name="t.csv", **options):
    """The columns as lists, and the notes as one text."""
    notes = []
    frame = read_frame(write(folder / name, content), FileOptions(**options), notes)
    return frame.to_dict(as_series=False), " ".join(notes)


def opened(target, folder=Path(), **source):
    return DuckDB.open(Source(url=str(target), **source), folder)
