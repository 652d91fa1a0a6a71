"""What a command may answer, and how RESP2 and RESP3 spell it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from typing import NamedTuple, TypeAlias, TypeVar

import hiredis

T = TypeVar("T")

MAX_REPLY_BYTES = 128 << 20


class CommandError(Exception):
    """An error reply. The message starts with its code, such as ERR."""


class Null(Enum):
    """RESP2 has a second null, for a missing array."""

    ARRAY = 0


class Pairs(NamedTuple):
    """A list of pairs: nested in RESP3, flat in RESP2."""

    items: Sequence[tuple["Reply", "Reply"]]


# A str is a status such as OK; all data is bytes.
Reply: TypeAlias = (
    "bytes | str | int | float | Null | CommandError | Pairs | set[bytes]"
    " | Sequence[Reply] | Mapping[bytes, Reply] | None"
)


def encode(reply: Reply, resp3: bool) -> bytes:  # noqa: C901 - one case for each type
    # These two are most replies, and `isinstance` is several times faster than a class pattern.
    if isinstance(reply, bytes):
        return b"$%d\r\n%b\r\n" % (len(reply), reply)
    if isinstance(reply, str):
        return b"+%b\r\n" % reply.encode()
    match reply:
        case int():
            return b":%d\r\n" % reply
        case None:
            return b"_\r\n" if resp3 else b"$-1\r\n"
        case Null():
            return b"_\r\n" if resp3 else b"*-1\r\n"
        case float():
            text = b"%.17g" % reply
            return b",%b\r\n" % text if resp3 else encode(text, resp3)
        case CommandError():
            line = str(reply).replace("\r", " ").replace("\n", " ")
            return b"-%b\r\n" % line.encode(errors="surrogateescape")
        case Pairs(items):
            return _array(items if resp3 else [part for pair in items for part in pair], resp3)
        case set():
            return (b"~" if resp3 else b"*") + _array(sorted(reply), resp3)[1:]
        case Mapping():
            flat = _array([part for pair in reply.items() for part in pair], resp3)
            return b"%%%d\r\n%b" % (len(reply), flat.partition(b"\n")[2]) if resp3 else flat
        case _:
            return _array(reply, resp3)


def encode_strings(strings: Sequence[bytes]) -> bytes:
    """An array of one or more bulk strings, which is what hiredis calls a command."""
    return hiredis.pack_command(tuple(strings))  # type: ignore[arg-type, no-any-return]


def _array(items: Sequence[Reply], resp3: bool) -> bytes:
    strings = [item for item in items if type(item) is bytes]
    if strings and len(strings) == len(items):
        return encode_strings(strings)
    return b"*%d\r\n%b" % (len(items), b"".join([encode(item, resp3) for item in items]))


def _length(item: object) -> int:
    return len(item) if isinstance(item, bytes) else 0


def bounded(items: Iterable[T], size_of: Callable[[T], int] = _length) -> list[T]:
    """For replies that a short command could make vast, by naming one large key many times."""
    collected, total = [], 0
    for item in items:
        total += size_of(item)
        if total > MAX_REPLY_BYTES:
            raise CommandError(f"ERR the reply would be over {MAX_REPLY_BYTES >> 20} MB")
        collected.append(item)
    return collected
