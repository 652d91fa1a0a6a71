"""Commands on hashes."""

from reame_arca.commands.arguments import (
    ScanOptions,
    add_decimals,
    add_integers,
    cursor_of,
    decimal,
    integer,
    pairs,
)
from reame_arca.commands.table import Effect, command, wrong_arity
from reame_arca.replies import Reply, bounded
from reame_arca.session import Session


@command(Effect.GROWS)
def hset(session: Session, key: bytes, field: bytes, value: bytes, *more: bytes) -> Reply:
    if len(more) % 2:
        raise wrong_arity("hset")
    fields = session.db.collection(key, "hash")
    return sum(fields.put(*pair) for pair in pairs((field, value, *more)))


@command(Effect.GROWS)
def hmset(session: Session, key: bytes, field: bytes, value: bytes, *more: bytes) -> Reply:
    if len(more) % 2:
        raise wrong_arity("hmset")
    hset(session, key, field, value, *more)
    return "OK"


@command(Effect.GROWS)
def hsetnx(session: Session, key: bytes, field: bytes, value: bytes) -> Reply:
    fields = session.db.collection(key, "hash")
    return fields.get(field) is None and fields.put(field, value)


@command(Effect.READS)
def hget(session: Session, key: bytes, field: bytes) -> Reply:
    return session.db.collection(key, "hash").get(field)


@command(Effect.READS)
def hmget(session: Session, key: bytes, field: bytes, *more: bytes) -> Reply:
    return bounded(map(session.db.collection(key, "hash").get, (field, *more)))


@command(Effect.SHRINKS)
def hdel(session: Session, key: bytes, field: bytes, *more: bytes) -> Reply:
    return sum(map(session.db.collection(key, "hash").remove, (field, *more)))


@command(Effect.READS)
def hlen(session: Session, key: bytes) -> Reply:
    return session.db.collection(key, "hash").size


@command(Effect.READS)
def hexists(session: Session, key: bytes, field: bytes) -> Reply:
    return hget(session, key, field) is not None


@command(Effect.READS)
def hstrlen(session: Session, key: bytes, field: bytes) -> Reply:
    return len(session.db.collection(key, "hash").get(field) or b"")


@command(Effect.READS)
def hgetall(session: Session, key: bytes) -> Reply:
    return dict(session.db.collection(key, "hash").items())


@command(Effect.READS)
def hkeys(session: Session, key: bytes) -> Reply:
    return session.db.collection(key, "hash").fields()


@command(Effect.READS)
def hvals(session: Session, key: bytes) -> Reply:
    return [value for _, value in session.db.collection(key, "hash").items()]


@command(Effect.GROWS)
def hincrby(session: Session, key: bytes, field: bytes, increment: bytes) -> Reply:
    amount, fields = integer(increment), session.db.collection(key, "hash")
    old = fields.get(field)
    total = add_integers(0 if old is None else integer(old, "hash value is not an integer"), amount)
    fields.put(field, b"%d" % total)
    return total


@command(Effect.GROWS)
def hincrbyfloat(session: Session, key: bytes, field: bytes, increment: bytes) -> Reply:
    amount, fields = decimal(increment), session.db.collection(key, "hash")
    old = fields.get(field)
    total = add_decimals(decimal(b"0" if old is None else old, "hash value is not a float"), amount)
    fields.put(field, total)
    return total


@command(Effect.READS)
def hscan(session: Session, key: bytes, cursor: bytes, *words: bytes) -> Reply:
    """Answers in one page, as Redis does for a small hash."""
    cursor_of(cursor)
    items = session.db.collection(key, "hash").items()
    matches = ScanOptions(words if items else ()).matches
    return [b"0", [part for item in items if matches(item[0]) for part in item]]
