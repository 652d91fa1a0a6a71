"""Commands on strings."""

from collections.abc import Sequence

from reame_arca.commands.arguments import (
    INT64,
    add_decimals,
    add_integers,
    decimal,
    integer,
    pairs,
    syntax_error,
    value_after,
)
from reame_arca.commands.keys import expiry_ms, invalid_expiry
from reame_arca.commands.table import ALL_KEYS, EVERY_OTHER_KEY, Effect, command, wrong_arity
from reame_arca.replies import CommandError, Reply, bounded
from reame_arca.requests import TRUSTED
from reame_arca.session import Session

# Option: milliseconds in its unit, and whether it counts from the epoch.
_EXPIRIES = {b"EX": (1000, False), b"PX": (1, False), b"EXAT": (1000, True), b"PXAT": (1, True)}


class _Options:
    """The options of SET and GETEX. Of each group, one at most may be given."""

    def __init__(self, words: Sequence[bytes], *groups: set[bytes]) -> None:
        self.given: dict[bytes, bytes] = {}
        options = iter(words)
        for option in map(bytes.upper, options):
            group = next((group for group in groups if option in group), None)
            if group is None or (group - {option}) & self.given.keys():
                raise syntax_error()
            self.given[option] = value_after(options) if option in _EXPIRIES else b""

    def expires_ms(self, session: Session, name: str) -> int | None:
        for option in self.given.keys() & _EXPIRIES:
            return _positive_expiry_ms(session, self.given[option], name, *_EXPIRIES[option])
        return None


def _positive_expiry_ms(
    session: Session, word: bytes, name: str, unit_ms: int, absolute: bool = False
) -> int:
    if (amount := integer(word)) <= 0:
        raise invalid_expiry(name)
    return expiry_ms(session, amount, name, unit_ms=unit_ms, absolute=absolute)


@command(Effect.READS)
def get(session: Session, key: bytes) -> Reply:
    entry = session.db.find(key, "string")
    session.shared.counts["keyspace_hits" if entry else "keyspace_misses"] += 1
    return entry and entry.value


@command(Effect.GROWS, "set")
def set_(session: Session, key: bytes, value: bytes, *words: bytes) -> Reply:
    if not words:
        session.db.put_string(key, value, None)
        return "OK"
    options = _Options(words, {b"NX", b"XX"}, {b"GET"}, {b"KEEPTTL", *_EXPIRIES})
    expires_ms, given = options.expires_ms(session, "set"), options.given
    old = session.db.find(key, "string" if b"GET" in given else None)
    refused = (b"NX" if old else b"XX") in given
    if not refused:
        keep = old and b"KEEPTTL" in given
        session.db.put_string(key, value, old.expires_ms if old and keep else expires_ms)
    if b"GET" in given:
        return old and old.value
    return None if refused else "OK"


@command(Effect.GROWS)
def setnx(session: Session, key: bytes, value: bytes) -> Reply:
    return int(set_(session, key, value, b"NX") is not None)


@command(Effect.GROWS)
def setex(session: Session, key: bytes, seconds: bytes, value: bytes) -> Reply:
    session.db.put_string(key, value, _positive_expiry_ms(session, seconds, "setex", 1000))
    return "OK"


@command(Effect.GROWS)
def psetex(session: Session, key: bytes, milliseconds: bytes, value: bytes) -> Reply:
    session.db.put_string(key, value, _positive_expiry_ms(session, milliseconds, "psetex", 1))
    return "OK"


@command(Effect.GROWS)
def getset(session: Session, key: bytes, value: bytes) -> Reply:
    return set_(session, key, value, b"GET")


@command(Effect.SHRINKS)
def getdel(session: Session, key: bytes) -> Reply:
    entry = session.db.find(key, "string")
    session.db.delete(key)
    return entry and entry.value


@command(Effect.SHRINKS)
def getex(session: Session, key: bytes, *words: bytes) -> Reply:
    options = _Options(words, {b"PERSIST", *_EXPIRIES})
    entry = session.db.find(key, "string")
    if entry and options.given:
        session.db.expire(key, entry, options.expires_ms(session, "getex"))
    return entry and entry.value


@command(Effect.READS, keys=ALL_KEYS)
def mget(session: Session, key: bytes, *more: bytes) -> Reply:
    entries = map(session.db.find, (key, *more))
    return bounded(entry.value if entry and entry.type == "string" else None for entry in entries)


@command(Effect.GROWS, keys=EVERY_OTHER_KEY)
def mset(session: Session, key: bytes, value: bytes, *more: bytes) -> Reply:
    if len(more) % 2:
        raise wrong_arity("mset")
    for each, its_value in pairs((key, value, *more)):
        session.db.put_string(each, its_value, None)
    return "OK"


@command(Effect.GROWS, keys=EVERY_OTHER_KEY)
def msetnx(session: Session, key: bytes, value: bytes, *more: bytes) -> Reply:
    if len(more) % 2:
        raise wrong_arity("msetnx")
    if any(map(session.db.find, (key, *more[::2]))):
        return 0
    mset(session, key, value, *more)
    return 1


def _add(session: Session, key: bytes, increment: int) -> int:
    entry = session.db.find(key, "string")
    total = add_integers(integer(entry.value) if entry else 0, increment)
    session.db.put_string(key, b"%d" % total, entry and entry.expires_ms)
    return total


@command(Effect.GROWS)
def incr(session: Session, key: bytes) -> Reply:
    return _add(session, key, 1)


@command(Effect.GROWS)
def decr(session: Session, key: bytes) -> Reply:
    return _add(session, key, -1)


@command(Effect.GROWS)
def incrby(session: Session, key: bytes, increment: bytes) -> Reply:
    return _add(session, key, integer(increment))


@command(Effect.GROWS)
def decrby(session: Session, key: bytes, decrement: bytes) -> Reply:
    if -integer(decrement) not in INT64:
        raise CommandError("ERR decrement would overflow")
    return _add(session, key, -integer(decrement))


@command(Effect.GROWS)
def incrbyfloat(session: Session, key: bytes, increment: bytes) -> Reply:
    entry = session.db.find(key, "string")
    total = add_decimals(decimal(entry.value if entry else b"0"), decimal(increment))
    session.db.put_string(key, total, entry and entry.expires_ms)
    return total


@command(Effect.GROWS)
def append(session: Session, key: bytes, suffix: bytes) -> Reply:
    entry = session.db.find(key, "string")
    value = (entry.value if entry else b"") + suffix
    if len(value) > TRUSTED.argument_bytes:
        raise CommandError("ERR string exceeds maximum allowed size (proto-max-bulk-len)")
    session.db.put_string(key, value, entry and entry.expires_ms)
    return len(value)


@command(Effect.READS)
def strlen(session: Session, key: bytes) -> Reply:
    entry = session.db.find(key, "string")
    return len(entry.value) if entry else 0


@command(Effect.READS)
def getrange(session: Session, key: bytes, start: bytes, end: bytes) -> Reply:
    first, last = integer(start), integer(end)
    entry = session.db.find(key, "string")
    value = entry.value if entry else b""
    if last < first < 0:
        return b""
    first, last = (max(0, at + len(value)) if at < 0 else at for at in (first, last))
    return value[first : last + 1]
