"""Commands on sets."""

import random

from reame_arca.commands.arguments import ScanOptions, count_of, cursor_of, syntax_error
from reame_arca.commands.table import ALL_KEYS, TWO_KEYS, Effect, command
from reame_arca.replies import Reply
from reame_arca.session import Session


def _members(session: Session, key: bytes) -> set[bytes]:
    return set(session.db.collection(key, "set").fields())


@command(Effect.GROWS)
def sadd(session: Session, key: bytes, member: bytes, *more: bytes) -> Reply:
    return sum(map(session.db.collection(key, "set").put, (member, *more)))


@command(Effect.SHRINKS)
def srem(session: Session, key: bytes, member: bytes, *more: bytes) -> Reply:
    return sum(map(session.db.collection(key, "set").remove, (member, *more)))


@command(Effect.READS)
def smembers(session: Session, key: bytes) -> Reply:
    return _members(session, key)


@command(Effect.READS)
def sismember(session: Session, key: bytes, member: bytes) -> Reply:
    return session.db.collection(key, "set").get(member) is not None


@command(Effect.READS)
def smismember(session: Session, key: bytes, member: bytes, *more: bytes) -> Reply:
    members = session.db.collection(key, "set")
    return [members.get(each) is not None for each in (member, *more)]


@command(Effect.READS)
def scard(session: Session, key: bytes) -> Reply:
    return session.db.collection(key, "set").size


@command(Effect.SHRINKS)
def spop(session: Session, key: bytes, *words: bytes) -> Reply:
    if len(words) > 1:
        raise syntax_error()
    count = count_of(words[0]) if words else 1
    members = session.db.collection(key, "set")
    if count == 1 and members.size:
        taken = [members.items(skip=random.randrange(members.size), limit=1)[0][0]]
    else:
        taken = random.sample(members.fields(), min(count, members.size))
    for member in taken:
        members.remove(member)
    return set(taken) if words else next(iter(taken), None)


@command(Effect.SHRINKS, keys=TWO_KEYS)
def smove(session: Session, source: bytes, target: bytes, member: bytes) -> Reply:
    if session.db.find(source) is None:
        return 0
    old, new = session.db.collection(source, "set"), session.db.collection(target, "set")
    if old.get(member) is None:
        return 0
    if source != target:
        new.put(member)
        old.remove(member)
    return 1


@command(Effect.READS, keys=ALL_KEYS)
def sinter(session: Session, key: bytes, *more: bytes) -> Reply:
    return _members(session, key).intersection(*(_members(session, other) for other in set(more)))


@command(Effect.READS, keys=ALL_KEYS)
def sunion(session: Session, key: bytes, *more: bytes) -> Reply:
    return _members(session, key).union(*(_members(session, other) for other in set(more)))


@command(Effect.READS, keys=ALL_KEYS)
def sdiff(session: Session, key: bytes, *more: bytes) -> Reply:
    return _members(session, key).difference(*(_members(session, other) for other in set(more)))


@command(Effect.READS)
def sscan(session: Session, key: bytes, cursor: bytes, *words: bytes) -> Reply:
    """Answers in one page, as Redis does for a small set."""
    cursor_of(cursor)
    members = session.db.collection(key, "set").fields()
    matches = ScanOptions(words if members else ()).matches
    return [b"0", [member for member in members if matches(member)]]
