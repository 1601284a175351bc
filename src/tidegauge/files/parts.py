"""One file of a table, and the way to its unpacked bytes on this machine."""

import gzip
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from tidegauge.errors import TidegaugeError
from tidegauge.files import cloud, limits
from tidegauge.files.workspace import Workspace

FORMATS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".tab": "csv",
    ".psv": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}
_SIGNATURES = {b"PAR1": "parquet", b"PK\3\4": "xlsx", b"\xd0\xcf\x11\xe0": "xlsx"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class EmptyFileError(TidegaugeError):
    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is empty. Check the job that writes it.")


@dataclass(frozen=True)
class Part:
    name: str
    """The path below the target, with forward slashes."""
    location: str
    fingerprint: str
    filesystem: Any = None
    """From fsspec, for a file in the cloud."""
    sheet: str | None = None
    refusal: str | None = None
    """Why reading the file would give a wrong table."""

    @property
    def _unzipped(self) -> PurePosixPath:
        path = PurePosixPath(self.name)
        return path.with_suffix("") if path.suffix.lower() == ".gz" else path

    @property
    def stem(self) -> str:
        return self._unzipped.stem

    @property
    def format(self) -> str | None:
        return FORMATS.get(self._unzipped.suffix.lower())

    @property
    def partitions(self) -> dict[str, str | None]:
        """From Hive's folders, such as `day=2026-02-16`."""
        pairs = [folder.split("=", 1) for folder in self.name.split("/")[:-1] if "=" in folder]
        return {unquote(k): None if v in (_HIVE_NULL, "") else unquote(v) for k, v in pairs}

    def open(self, workspace: Workspace) -> tuple[Path, str]:
        """A local, unpacked file with this part's bytes, and its format."""
        if self.refusal:
            raise TidegaugeError(self.refusal)
        path = Path(self.location)
        try:
            if self.filesystem:
                path = self._scratch(workspace)
                with cloud.explained(self.name):
                    self.filesystem.get_file(self.location, str(path))
            if _signature(path).startswith(b"\x1f\x8b"):
                with workspace.writing():
                    path = self._gunzip(path, self._scratch(workspace))
            signature = _signature(path)
        except (OSError, EOFError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or "its gzip data is damaged or cut short"
            raise TidegaugeError(f"Cannot read {self.name}: {reason}.") from None
        if not signature:
            raise EmptyFileError(self.name)
        unnamed = "json" if signature.startswith((b"{", b"[")) else "csv"
        return path, _SIGNATURES.get(signature) or self.format or unnamed

    def _scratch(self, workspace: Workspace) -> Path:
        # DuckDB reads the partitions of Parquet files from their paths.
        folder = workspace.new_path().joinpath(*(f for f in self.name.split("/")[:-1] if "=" in f))
        folder.mkdir(parents=True)
        return folder / "part"

    def _gunzip(self, packed: Path, path: Path) -> Path:
        most = limits.most_unpacked(packed.stat().st_size)
        with gzip.open(packed) as source, path.open("wb") as target:
            while chunk := source.read(2**20):
                target.write(chunk)
                if target.tell() > most:
                    raise TidegaugeError(
                        f"{self.name} unpacks to more than {most // 2**20:,} MB, the limit for a "
                        "gzip file of its size. If it is sound, unpack it first."
                    )
        return path


def _signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)
