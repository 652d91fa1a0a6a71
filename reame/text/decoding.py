"""Reads people's text files as they save them."""

import codecs
import contextlib
from collections.abc import Iterator
from pathlib import Path

from reame.errors import UserError


def decode_text(data: bytes, origin: str) -> str:
    """Decodes UTF-8, UTF-16, UTF-32 or Windows-1252."""
    encoding = _encoding_of(data[:4096], origin)
    if encoding == "utf-8-sig":
        text = "".join(map(_mend, data.decode(encoding, "surrogateescape").splitlines(True)))
    else:
        text = data.decode(encoding, "replace")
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


@contextlib.contextmanager
def open_lines(path: Path) -> Iterator[Iterator[str]]:
    """A file of any size, line by line with its line ends."""
    try:
        with path.open("rb") as raw:
            encoding = _encoding_of(raw.read(4096), str(path))
        errors = "surrogateescape" if encoding == "utf-8-sig" else "replace"
        file = path.open(encoding=encoding, errors=errors, newline="")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    with file:
        yield map(_mend, file)


def _encoding_of(start: bytes, origin: str) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    for encoding, high, low in (("utf-16-le", 1, 0), ("utf-16-be", 0, 1)):
        if start[high::2].count(0) > max(1, len(start) / 4) and 0 not in start[low::2][:16]:
            return encoding
    if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise UserError(f"{origin} is a workbook or a document, not text: save it as CSV or text")
    if b"\0" in start.partition(b"\n")[0]:
        raise UserError(f"{origin} is not text: save it as UTF-8")
    return "utf-8-sig"


def _mend(line: str) -> str:
    """Reads a line that is not UTF-8 as Windows-1252, so one pasted row garbles no other."""
    try:
        line.encode()
    except UnicodeEncodeError:
        return line.encode(errors="surrogateescape").decode("cp1252", "replace")
    return line
