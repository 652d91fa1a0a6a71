"""Commands on keys of any type."""

import functools

from reame_arca.commands.arguments import INT64, ScanOptions, cursor_of, glob, integer, shown
from reame_arca.commands.table import ALL_KEYS, NO_KEYS, TWO_KEYS, Effect, command
from reame_arca.replies import CommandError, Reply, bounded
from reame_arca.session import Session


def expiry_ms(session: Session, amount: int, name: str, *, unit_ms: int, absolute: bool) -> int:
    moment_ms = amount * unit_ms + (0 if absolute else session.db.clock.now_ms)
    if amount * unit_ms not in INT64 or moment_ms not in INT64:
        raise invalid_expiry(name)
    return moment_ms


def invalid_expiry(name: str) -> CommandError:
    return CommandError(f"ERR invalid expire time in '{name}' command")


@command(Effect.SHRINKS, "del", "unlink", keys=ALL_KEYS)
def delete(session: Session, key: bytes, *more: bytes) -> Reply:
    return sum(map(session.db.delete, (key, *more)))


@command(Effect.READS, "exists", "touch", keys=ALL_KEYS)
def exists(session: Session, key: bytes, *more: bytes) -> Reply:
    return sum(session.db.find(each) is not None for each in (key, *more))


@command(Effect.READS, "type")
def type_of(session: Session, key: bytes) -> Reply:
    entry = session.db.find(key)
    return entry.type if entry else "none"


def _expire(
    session: Session,
    key: bytes,
    amount: bytes,
    *options: bytes,
    name: str,
    unit_ms: int,
    absolute: bool,
) -> Reply:
    conditions = _expiry_conditions(options)
    new_ms = expiry_ms(session, integer(amount), name, unit_ms=unit_ms, absolute=absolute)
    entry = session.db.find(key)
    if entry is None:
        return 0
    old_ms = entry.expires_ms
    holds = {
        b"NX": old_ms is None,
        b"XX": old_ms is not None,
        b"GT": old_ms is not None and new_ms > old_ms,
        b"LT": old_ms is None or new_ms < old_ms,
    }
    if not all(holds[condition] for condition in conditions):
        return 0
    session.db.expire(key, entry, new_ms)
    return 1


def _expiry_conditions(options: tuple[bytes, ...]) -> set[bytes]:
    for option in options:
        if option.upper() not in (b"NX", b"XX", b"GT", b"LT"):
            raise CommandError(f"ERR Unsupported option {shown(option)}")
    conditions = set(map(bytes.upper, options))
    if b"NX" in conditions and len(conditions) > 1:
        raise CommandError("ERR NX and XX, GT or LT options at the same time are not compatible")
    if {b"GT", b"LT"} <= conditions:
        raise CommandError("ERR GT and LT options at the same time are not compatible")
    return conditions


def _time_left(session: Session, key: bytes, *, unit_ms: int, absolute: bool) -> Reply:
    entry = session.db.find(key)
    if entry is None or entry.expires_ms is None:
        return -1 if entry else -2
    return (
        entry.expires_ms - (0 if absolute else session.db.clock.now_ms) + unit_ms // 2
    ) // unit_ms


for _setter, _getter, _unit_ms, _absolute in [
    ("expire", "ttl", 1000, False),
    ("pexpire", "pttl", 1, False),
    ("expireat", "expiretime", 1000, True),
    ("pexpireat", "pexpiretime", 1, True),
]:
    command(Effect.SHRINKS, _setter)(
        functools.partial(_expire, name=_setter, unit_ms=_unit_ms, absolute=_absolute)
    )
    command(Effect.READS, _getter)(
        functools.partial(_time_left, unit_ms=_unit_ms, absolute=_absolute)
    )


@command(Effect.SHRINKS)
def persist(session: Session, key: bytes) -> Reply:
    entry = session.db.find(key)
    if entry is None or entry.expires_ms is None:
        return 0
    session.db.expire(key, entry, None)
    return 1


@command(Effect.SHRINKS, keys=TWO_KEYS)
def rename(session: Session, source: bytes, target: bytes) -> Reply:
    entry = session.db.find(source)
    if entry is None:
        raise CommandError("ERR no such key")
    if source != target:
        session.db.rename(source, entry, target)
    return "OK"


@command(Effect.SHRINKS, keys=TWO_KEYS)
def renamenx(session: Session, source: bytes, target: bytes) -> Reply:
    if session.db.find(source) and session.db.find(target):
        return 0
    rename(session, source, target)
    return 1


@command(Effect.READS, keys=NO_KEYS)
def keys(session: Session, pattern: bytes) -> Reply:
    return bounded(filter(glob(pattern), session.db.keys()))


@command(Effect.READS, keys=NO_KEYS)
def scan(session: Session, cursor: bytes, *words: bytes) -> Reply:
    after_id, options = cursor_of(cursor), ScanOptions(words, typed=True)
    page = session.db.scan(after_id, options.count)
    found = [key for _, key, kind in page if options.matches(key) and options.type in (None, kind)]
    return [b"%d" % (page[-1][0] if len(page) == options.count else 0), found]
