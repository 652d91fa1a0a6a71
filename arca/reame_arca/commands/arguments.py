"""Reads commands' arguments by Redis's rules, and fails with Redis's words."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal

from reame_arca.replies import CommandError

INT64 = range(-(2**63), 2**63)

_INTEGER = re.compile(rb"0|-?[1-9][0-9]{0,18}").fullmatch
_FLOAT = re.compile(
    rb"(?i)[-+]?(inf(inity)?|([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]{1,4})?)"
).fullmatch
_GLOB_PART = re.compile(rb"(\*+)|(\?)|\[(\^?)((?:\\.|[^\]])*)\]?|\\?(.)", re.DOTALL)
_CLASS_PART = re.compile(rb"\\(.)|(.)-(.)|(.)", re.DOTALL)


def syntax_error() -> CommandError:
    return CommandError("ERR syntax error")


def unknown_subcommand(word: bytes) -> CommandError:
    return CommandError(f"ERR unknown subcommand or wrong number of arguments for '{shown(word)}'")


def shown(word: bytes) -> str:
    """An argument as an error message may quote it."""
    return word[:128].decode(errors="surrogateescape")


def integer(word: bytes, complaint: str = "value is not an integer or out of range") -> int:
    if _INTEGER(word) and (value := int(word)) in INT64:
        return value
    raise CommandError(f"ERR {complaint}")


def count_of(word: bytes) -> int:
    complaint = "value is out of range, must be positive"
    if (value := integer(word, complaint)) < 0:
        raise CommandError(f"ERR {complaint}")
    return value


def decimal(word: bytes, complaint: str = "value is not a valid float") -> Decimal:
    if _FLOAT(word):
        return Decimal(word.decode())
    raise CommandError(f"ERR {complaint}")


def add_integers(value: int, increment: int) -> int:
    if value + increment not in INT64:
        raise CommandError("ERR increment or decrement would overflow")
    return value + increment


def add_decimals(value: Decimal, increment: Decimal) -> bytes:
    if not math.isfinite(float(value) + float(increment)):
        raise CommandError("ERR increment would produce NaN or Infinity")
    text = f"{value + increment:.17f}".rstrip("0").rstrip(".")
    return b"0" if text == "-0" else text.encode()


def pairs(words: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
    return zip(words[::2], words[1::2], strict=True)


def value_after(options: Iterator[bytes]) -> bytes:
    """The value of the option just taken from `options`."""
    value = next(options, None)
    if value is None:
        raise syntax_error()
    return value


def rank_range(start: int, stop: int, size: int) -> range:
    """The positions from `start` to `stop`, both included, where -1 is the last."""
    return range(
        max(0, start + size if start < 0 else start),
        min(size, (stop + size if stop < 0 else stop) + 1),
    )


def glob(pattern: bytes) -> Callable[[bytes], object]:
    """A matcher for Redis's patterns, whose time cannot explode with the number of stars."""
    runs = [b""]
    for star, any_one, negated, members, literal in _GLOB_PART.findall(pattern):
        if star:
            runs.append(b"")
        else:
            runs[-1] += b"." if any_one else re.escape(literal) or _class(members, negated)
    middle = b"".join(b"(?>.*?%b)" % run for run in runs[1:-1])
    ending = b".*" + runs[-1] if len(runs) > 1 else b""
    return re.compile(runs[0] + middle + ending, re.DOTALL).fullmatch


def _class(members: bytes, negated: bytes) -> bytes:
    ranges = [
        sorted(low + high or 2 * (escaped or single))
        for escaped, low, high, single in _CLASS_PART.findall(members)
    ]
    if not ranges:
        return b"." if negated else b"(?!)"
    return b"[%b%b]" % (negated, b"".join(b"\\x%02x-\\x%02x" % (low, high) for low, high in ranges))


class ScanOptions:
    def __init__(self, words: Sequence[bytes], *, typed: bool = False) -> None:
        self.matches: Callable[[bytes], object] = lambda _: True
        self.count = 10
        self.type: str | None = None
        options = iter(words)
        for option in map(bytes.upper, options):
            value = value_after(options)
            if option == b"MATCH":
                self.matches = glob(value)
            elif option == b"COUNT" and integer(value) > 0:
                self.count = integer(value)
            elif option == b"TYPE" and typed:
                self.type = shown(value).lower()
            else:
                raise syntax_error()


def cursor_of(word: bytes) -> int:
    if not word.isdigit() or len(word) > 20:
        raise CommandError("ERR invalid cursor")
    return min(int(word), INT64[-1])
