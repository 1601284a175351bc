"""Which codec turns a file's bytes into text."""

import codecs
import re
from pathlib import Path

from tidegauge.errors import TidegaugeError

_CHUNK_BYTES = 2**16
_SAMPLE_BYTES = 2**20
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_SAVED_ON_WINDOWS = [
    *(f"cp{page}" for page in (*range(1250, 1259), 874, 932, 949)),
    *("big5", "gb18030", "utf-16-le", "utf-16-be"),
]
_WESTERN_ODDS = 2
"""A few accents fit many code pages, and cp1252 is by far the most used."""
_ICELANDIC = re.compile("[ÐÝÞðýþ]".encode("cp1252"))
"""The same bytes are common letters in Turkish and Czech."""
_ONLY_SIGNS = re.compile(rb"(?:[\0-\x7f\x80\x85\x91-\x97\xa0\xb0]|\xa3 ?\d)*+")
"""No-break spaces, quotes, dashes, € and £ before a number, which are no language's."""
_CLOSE = 0.9
_ENOUGH_BYTES = 3


def encoding_of(path: Path, file: str, *, whole: bool) -> str:
    """A text file's codec, by its start or by the whole of it."""
    with path.open("rb") as stream:
        start = stream.read(_CHUNK_BYTES)
        if marked := next((codec for mark, codec in _MARKS.items() if start.startswith(mark)), ""):
            return marked
        if b"\0" in start[:8]:
            return next(iter(_odds(start, file)))
        chunk, decoder = start, codecs.getincrementaldecoder("utf-8")()
        try:
            while decoder.decode(chunk, final=not chunk) and whole:
                chunk = stream.read(_CHUNK_BYTES)
        except UnicodeDecodeError:
            # One damaged byte must not garble every other accent.
            sample = start if chunk is start else start + chunk
            text = sample.decode(errors="replace")
            if text.count("\ufffd") * 2 < len(text) - len(text.encode("ascii", "ignore")):
                raise TidegaugeError(
                    f"{file} is UTF-8 with some bytes that are not, near byte {stream.tell():,}. "
                    "Save it again in one encoding."
                ) from None
            sample += stream.read(_SAMPLE_BYTES) + stream.readline(_CHUNK_BYTES)
            return _code_page(sample, file)
    return "utf-8"


def _code_page(sample: bytes, file: str) -> str:
    # Only the cells with other than ASCII in them tell code pages apart.
    cells = dict.fromkeys(re.split(rb'[,;\t\r\n"]', sample))
    sample = b"".join(cell + b"\n" for cell in cells if not cell.isascii())
    if _ONLY_SIGNS.fullmatch(sample):
        return "cp1252"
    odds = _odds(sample, file)
    best = next(iter(odds))
    if odds.get("cp1252", 0) * _WESTERN_ODDS >= odds[best] and not _ICELANDIC.search(sample):
        return "cp1252"
    text = sample.decode(best, "replace")
    rivals = [n for n in odds if sample.decode(n, "replace") != text]
    close = 1 / _WESTERN_ODDS if best == "cp1252" else _CLOSE
    is_close = any(odds[name] > odds[best] * close for name in rivals)
    if is_close or sum(byte > 127 for byte in sample) < _ENOUGH_BYTES:
        raise TidegaugeError(
            f"{file} is not UTF-8, and does not show which code page it is in. Give --encoding: "
            f"the likeliest are {', '.join(list(odds)[:3])}, and Western Europe's is cp1252."
        )
    return best


def _odds(sample: bytes, file: str) -> dict[str, float]:
    """The likeliest codec first."""
    import chardet

    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_SAVED_ON_WINDOWS)
    odds = {codecs.lookup(g["encoding"]).name: g["confidence"] for g in guesses if g["encoding"]}
    if not odds:
        raise TidegaugeError(
            f"{file} is not CSV, JSON, Parquet or xlsx, or its encoding is unusual. "
            "If it is text, give --encoding."
        )
    return odds
