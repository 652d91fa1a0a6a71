"""Turns the bytes of people's files into text."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from reame.errors import UserError

_USUAL_CODE_PAGE = "cp1252"
# A few symbols, such as a pound sign, fit several code pages about equally well.
_USUAL_CODE_PAGE_WEIGHT = 1.5
_SAMPLE_BYTES = 200_000


def decode_text(data: bytes, origin: str, encoding: str | None = None) -> str:
    file = io.BytesIO(data)
    text = "".join(decode_lines(file, origin, encoding or detect_encoding(file, origin)))
    if "\0" in text:
        raise UserError(f"{origin} is not text: save it as UTF-8")
    return text


def decode_argument(text: str, origin: str) -> str:
    """A command's argument, which a terminal may have sent in another encoding."""
    return decode_text(text.encode(errors="surrogateescape"), origin)


def read_text(path: Path, what: str, most_bytes: int = 256 << 20) -> str:
    data = bytearray()
    try:
        with path.open("rb") as file:
            # One read of `most_bytes` would set that much aside, for a file of any size.
            while len(data) <= most_bytes and (piece := file.read(1 << 20)):
                data += piece
    except OSError as error:
        raise UserError(f"cannot read the {what} {path}: {error.strerror}") from None
    if len(data) > most_bytes:
        raise UserError(f"the {what} {path} is too large: it is over {most_bytes >> 20} MB")
    return decode_text(bytes(data), str(path))


def detect_encoding(file: BinaryIO, origin: str) -> str:
    """The name of a codec for the file, which is left at its start."""
    sample = _sample_unless_utf8(file)
    file.seek(0)
    if not sample:
        return "utf-8"
    import chardet

    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        compat_names=False,
    )
    weights: dict[str | None, float] = {_USUAL_CODE_PAGE: _USUAL_CODE_PAGE_WEIGHT}
    best = max(guesses, key=lambda guess: guess["confidence"] * weights.get(guess["encoding"], 1))
    if best["encoding"] is None:
        is_document = sample.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0"))
        kind = "a workbook or a document, " if is_document else ""
        raise UserError(f"{origin} is {kind}not text: save it as text or CSV, in UTF-8")
    return best["encoding"]


def decode_lines(file: BinaryIO, origin: str, encoding: str) -> Iterator[str]:
    """A file of any size, line by line with its line ends. The file is closed at its end."""
    try:
        codec = codecs.lookup(encoding).name
        is_western = codec in ("utf-8", "utf-8-sig", _USUAL_CODE_PAGE)
        lines = (
            io.TextIOWrapper(file, "utf-8-sig", "surrogateescape", newline="")
            if is_western
            else io.TextIOWrapper(file, codec, newline="")
        )
    except LookupError:
        raise UserError(f"there is no encoding {encoding!r}: try utf-8, cp1250 or gbk") from None
    try:
        with lines:
            yield from map(_utf8_or_usual_code_page, lines) if is_western else lines
    except UnicodeError:
        raise UserError(f"{origin} is not all in {encoding}: save it as UTF-8") from None


def _sample_unless_utf8(file: BinaryIO) -> bytes:
    """The lines that tell which encoding the file is in. Empty if it is mostly UTF-8."""
    if b"\0" in file.readline(_SAMPLE_BYTES) + file.read(1):
        # In UTF-16 and UTF-32, a line does not end at the byte of a line feed.
        file.seek(0)
        return file.read(_SAMPLE_BYTES)
    file.seek(0)
    sample, utf8_majority = bytearray(), 0
    for line in file:
        if line.isascii():
            continue
        try:
            line.decode()
            utf8_majority += 1
        except UnicodeDecodeError:
            utf8_majority -= 1
            sample += line
            if len(sample) > _SAMPLE_BYTES:
                break
    return bytes(sample) if utf8_majority < 0 else b""


def _utf8_or_usual_code_page(line: str) -> str:
    """Rows get pasted from one such file into the other, so each line is decoded by itself."""
    try:
        line.encode()
    except UnicodeEncodeError:
        return line.encode(errors="surrogateescape").decode(_USUAL_CODE_PAGE, "replace")
    return line
