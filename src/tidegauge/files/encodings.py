"""Which codec turns a file's bytes into text."""

import re
from functools import partial
from pathlib import Path

from tidegauge.errors import TidegaugeError

_CHUNK_BYTES = 2**16
_SAVED_BY_PEOPLE = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "big5", "gb18030"),
    *(f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949)),
]
_WESTERN_ODDS, _WESTERN_AT_LEAST = 1.5, 0.01
"""cp1252 is by far the most used, and wins where signs such as £ are all there is to go by."""
_TOO_CLOSE = 0.6


def encoding_of(path: Path, file: str, *, whole: bool) -> str:
    """chardet's answer, from the file's start or the whole of it, unless it is in doubt."""
    if not (sample := _telling_bytes(path, whole)):
        return "utf-8"
    text = sample.decode(errors="ignore")
    broken = len(sample.decode(errors="replace")) - len(text)
    if 0 < broken < len(text) - len(text.encode("ascii", "ignore")):
        raise TidegaugeError(f"{file} is only partly UTF-8. Save it again in one encoding.")
    import chardet

    guesses = chardet.detect_all(
        sample, ignore_threshold=True, include_encodings=_SAVED_BY_PEOPLE, compat_names=False
    )
    odds = {n: g["confidence"] for g in guesses if (n := g["encoding"])}
    if "cp1252" in odds:
        odds["cp1252"] = max(odds["cp1252"] * _WESTERN_ODDS, _WESTERN_AT_LEAST)
    if not odds:
        raise TidegaugeError(
            f"{file} is not CSV, JSON, Parquet or xlsx, or its encoding is unusual. "
            "If it is text, give --encoding."
        )
    likely = [name for name in odds if odds[name] > _TOO_CLOSE * max(odds.values())]
    likely.sort(key=lambda name: -odds[name])
    if len({sample.decode(name, "replace") for name in likely}) > 1:
        raise TidegaugeError(
            f"{file} is not UTF-8, and does not show which code page it is in. Give --encoding: "
            f"the likeliest are {', '.join(likely[:3])}, and Western Europe's is cp1252."
        )
    return likely[0]


def _telling_bytes(path: Path, whole: bool) -> bytes:
    """The first cells with other than ASCII in them. Dates and numbers would drown those."""
    with path.open("rb") as stream:
        for start in iter(partial(stream.read, _CHUNK_BYTES), b""):
            if b"\0" in start[:8]:
                return start
            if not start.isascii():
                cells = re.split(rb'[,;\t\r\n"]', start + stream.readline(_CHUNK_BYTES))
                return b"".join(cell + b"\n" for cell in dict.fromkeys(cells) if not cell.isascii())
            if not whole:
                break
    return b""
