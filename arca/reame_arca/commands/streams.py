"""Commands on streams, without consumer groups.

An id is a 128-bit number, milliseconds and then sequence. An entry is stored as a RESP array.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import hiredis

from reame_arca.collection import Collection
from reame_arca.commands.arguments import integer, syntax_error, value_after
from reame_arca.commands.table import NO_KEYS, Effect, command, wrong_arity
from reame_arca.replies import CommandError, Null, Reply, bounded, encode_strings
from reame_arca.session import Session

_SEQUENCES = 2**64
_LAST_ID = 2**128 - 1
_ID = re.compile(rb"([0-9]{1,20})(?:-([0-9]{1,20}))?").fullmatch
_NOT_AFTER_TOP = "ERR The ID specified in XADD is equal or smaller than the target stream top item"

Entries = list[tuple[bytes, list[bytes]]]


class WouldBlock(Exception):
    """A read found nothing. It is to be run again as `retry` when one of `keys` is written."""

    def __init__(self, keys: Sequence[bytes], timeout_ms: int, retry: list[bytes]) -> None:
        self.keys, self.timeout_ms, self.retry = keys, timeout_ms, retry


class Trim(NamedTuple):
    max_length: int | None = None
    min_id: int | None = None


def _parse_id(word: bytes, missing_sequence: int = 0) -> int:
    parts = _ID(word)
    if parts:
        milliseconds, sequence = int(parts[1]), int(parts[2] or missing_sequence)
        if max(milliseconds, sequence) < _SEQUENCES:
            return milliseconds * _SEQUENCES + sequence
    raise CommandError("ERR Invalid stream ID specified as stream command argument")


def _format_id(entry_id: int) -> bytes:
    return b"%d-%d" % divmod(entry_id, _SEQUENCES)


def _field(entry_id: int) -> bytes:
    return entry_id.to_bytes(16)


def _top(stream: Collection) -> int:
    return int.from_bytes(stream.entry.value) if stream.entry else 0


def decode_entries(items: Sequence[tuple[bytes, bytes]]) -> Entries:
    reader = hiredis.Reader()
    reader.feed(b"".join(value for _, value in items))
    return [(_format_id(int.from_bytes(field)), reader.gets()) for field, _ in items]


def _parse_trim(option: bytes, words: Iterator[bytes]) -> Trim:
    """Trims exactly even when `~` allows more to stay."""
    threshold = value_after(words)
    if threshold in (b"~", b"="):
        threshold = value_after(words)
    if option == b"MINID":
        return Trim(min_id=_parse_id(threshold))
    if integer(threshold) < 0:
        raise CommandError("ERR The MAXLEN argument must be >= 0.")
    return Trim(max_length=integer(threshold))


def _trim(stream: Collection, trim: Trim) -> int:
    if trim.max_length is not None and stream.size > trim.max_length:
        ((newest_dropped, _),) = stream.items(skip=stream.size - trim.max_length - 1, limit=1)
        return stream.remove(b"", newest_dropped)
    return stream.remove(b"", _field(trim.min_id - 1)) if trim.min_id else 0


def _next_id(wanted: bytes, top: int, now_ms: int) -> int:
    if top == _LAST_ID:
        raise CommandError(
            "ERR The stream has exhausted the last possible ID, unable to add more items"
        )
    if wanted == b"*":
        return max(top + 1, now_ms * _SEQUENCES)
    entry_id = _parse_id(wanted.removesuffix(b"-*"))
    if wanted.endswith(b"-*") and entry_id // _SEQUENCES == (top + 1) // _SEQUENCES:
        entry_id = top + 1
    if entry_id <= top:
        raise CommandError(_NOT_AFTER_TOP)
    return entry_id


def add_entry(
    session: Session, key: bytes, wanted_id: bytes, fields: Sequence[bytes], trim: Trim
) -> bytes:
    stream = session.db.collection(key, "stream")
    entry_id = _next_id(wanted_id, _top(stream), session.db.clock.now_ms)
    stream.put(_field(entry_id), encode_strings(fields))
    stream.set_value(_field(entry_id))
    _trim(stream, trim)
    return _format_id(entry_id)


@command(Effect.GROWS)
def xadd(session: Session, key: bytes, one: bytes, two: bytes, three: bytes, *more: bytes) -> Reply:
    words, trim, create = iter((one, two, three, *more)), Trim(), True
    for word in words:
        if word.upper() in (b"MAXLEN", b"MINID"):
            trim = _parse_trim(word.upper(), words)
        elif word.upper() == b"LIMIT":
            integer(value_after(words))
        elif word.upper() == b"NOMKSTREAM":
            create = False
        else:
            break
    fields = list(words)
    explicit = word != b"*" and _parse_id(word.removesuffix(b"-*"))
    if not fields or len(fields) % 2:
        raise wrong_arity("xadd")
    if explicit == 0 and not word.endswith(b"*"):
        raise CommandError("ERR The ID specified in XADD must be greater than 0-0")
    if not create and session.db.find(key, "stream") is None:
        return None
    return add_entry(session, key, word, fields, trim)


@command(Effect.SHRINKS)
def xtrim(session: Session, key: bytes, strategy: bytes, threshold: bytes, *more: bytes) -> Reply:
    if strategy.upper() not in (b"MAXLEN", b"MINID"):
        raise syntax_error()
    words = iter((threshold, *more))
    trim = _parse_trim(strategy.upper(), words)
    if (rest := list(words)) and (len(rest) != 2 or rest[0].upper() != b"LIMIT"):
        raise syntax_error()
    return _trim(session.db.collection(key, "stream"), trim)


@command(Effect.SHRINKS)
def xdel(session: Session, key: bytes, entry_id: bytes, *more: bytes) -> Reply:
    stream = session.db.collection(key, "stream")
    fields = [_field(_parse_id(word)) for word in (entry_id, *more)] if stream.entry else []
    return sum(map(stream.remove, fields))


@command(Effect.READS)
def xlen(session: Session, key: bytes) -> Reply:
    return session.db.collection(key, "stream").size


def _bound(word: bytes, *, upper: bool) -> bytes:
    if word in (b"-", b"+"):
        return _field(_LAST_ID if word == b"+" else 0)
    entry_id = _parse_id(word.removeprefix(b"("), _SEQUENCES - 1 if upper else 0)
    if word.startswith(b"("):
        entry_id += -1 if upper else 1
    if not 0 <= entry_id <= _LAST_ID:
        raise CommandError(f"ERR invalid {'end' if upper else 'start'} ID for the interval")
    return _field(entry_id)


def _range(
    session: Session, key: bytes, start: bytes, end: bytes, words: Sequence[bytes], *, reverse: bool
) -> Reply:
    first, last, limit = _bound(start, upper=False), _bound(end, upper=True), None
    options = iter(words)
    for option in options:
        if option.upper() != b"COUNT":
            raise syntax_error()
        limit = max(0, integer(value_after(options)))
    stream = session.db.collection(key, "stream")
    if stream.entry and limit == 0:
        return Null.ARRAY
    return decode_entries(stream.items(first, last, reverse=reverse, limit=limit))


@command(Effect.READS)
def xrange(session: Session, key: bytes, start: bytes, end: bytes, *words: bytes) -> Reply:
    return _range(session, key, start, end, words, reverse=False)


@command(Effect.READS)
def xrevrange(session: Session, key: bytes, end: bytes, start: bytes, *words: bytes) -> Reply:
    return _range(session, key, start, end, words, reverse=True)


@command(Effect.READS, keys=NO_KEYS)
def xread(session: Session, one: bytes, two: bytes, three: bytes, *more: bytes) -> Reply:
    count, timeout_ms, keys, ids = _parse_read(iter((one, two, three, *more)))
    positions = []
    for key, word in zip(keys, ids, strict=True):
        stream = session.db.collection(key, "stream")
        positions.append((key, stream, _top(stream) if word == b"$" else _parse_id(word)))
    pages = bounded(
        (
            (key, stream.items(_field(after + 1), limit=count or None))
            for key, stream, after in positions
            if after < _LAST_ID
        ),
        size_of=lambda page: sum(len(value) for _, value in page[1]),
    )
    if found := [(key, decode_entries(items)) for key, items in pages if items]:
        return dict(found) if session.resp3 else found
    if timeout_ms is None:
        return Null.ARRAY
    fixed_ids = [_format_id(after) for *_, after in positions]
    raise WouldBlock(
        keys, timeout_ms, [b"XREAD", b"COUNT", b"%d" % count, b"STREAMS", *keys, *fixed_ids]
    )


def _parse_read(words: Iterator[bytes]) -> tuple[int, int | None, list[bytes], list[bytes]]:
    count, timeout_ms = 0, None
    for option in map(bytes.upper, words):
        if option == b"COUNT":
            count = max(0, integer(value_after(words)))
        elif option == b"BLOCK":
            timeout_ms = integer(value_after(words), "timeout is not an integer or out of range")
            if timeout_ms < 0:
                raise CommandError("ERR timeout is negative")
        elif option == b"STREAMS" and (rest := list(words)):
            if len(rest) % 2:
                raise CommandError(
                    "ERR Unbalanced XREAD list of streams: for each stream key an ID or '$' must "
                    "be specified."
                )
            return count, timeout_ms, rest[: len(rest) // 2], rest[len(rest) // 2 :]
        else:
            break
    raise syntax_error()
