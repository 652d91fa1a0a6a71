"""Commands on sorted sets, as priority queues and rankings.

A member is stored twice: under "m" and its name, to find its score, and under "s", its score and
its name, to list it in order.
"""

import struct

from reame_arca.collection import Collection
from reame_arca.commands.arguments import (
    count_of,
    decimal,
    integer,
    pairs,
    rank_range,
    syntax_error,
)
from reame_arca.commands.table import Effect, command
from reame_arca.replies import Pairs, Reply
from reame_arca.session import Session

_DOUBLE = struct.Struct(">d")


def _ranked_field(member: bytes, packed_score: bytes) -> bytes:
    """Flips the score's bits so that bytes sort as the numbers do."""
    bits = int.from_bytes(packed_score)
    return b"s" + (bits ^ (2**64 - 1 if bits >> 63 else 2**63)).to_bytes(8) + member


def _ranked(members: Collection, skip: int, limit: int) -> list[tuple[bytes, float]]:
    found = members.items(b"s", skip=skip, limit=limit)
    return [(field[9:], _DOUBLE.unpack(score)[0]) for field, score in found]


def _remove(members: Collection, member: bytes) -> bool:
    score = members.get(b"m" + member)
    if score is not None:
        members.remove(_ranked_field(member, score))
        members.remove(b"m" + member)
    return score is not None


@command(Effect.GROWS)
def zadd(session: Session, key: bytes, score: bytes, member: bytes, *more: bytes) -> Reply:
    if len(more) % 2:
        raise syntax_error()
    # Adding zero turns -0.0 into 0.0, so that the two sort as equal.
    scored = [(float(decimal(s)) + 0.0, each) for s, each in pairs((score, member, *more))]
    members, added = session.db.collection(key, "zset"), 0
    for value, each in scored:
        if (old := members.get(b"m" + each)) is not None:
            members.remove(_ranked_field(each, old))
        packed = _DOUBLE.pack(value)
        added += members.put(b"m" + each, packed)
        members.put(_ranked_field(each, packed), packed)
    return added


@command(Effect.SHRINKS)
def zrem(session: Session, key: bytes, member: bytes, *more: bytes) -> Reply:
    members = session.db.collection(key, "zset")
    return sum(_remove(members, each) for each in (member, *more))


@command(Effect.READS)
def zscore(session: Session, key: bytes, member: bytes) -> Reply:
    score = session.db.collection(key, "zset").get(b"m" + member)
    return None if score is None else float(_DOUBLE.unpack(score)[0])


@command(Effect.READS)
def zcard(session: Session, key: bytes) -> Reply:
    return session.db.collection(key, "zset").size // 2


@command(Effect.READS)
def zrange(session: Session, key: bytes, start: bytes, stop: bytes, *words: bytes) -> Reply:
    if any(word.upper() != b"WITHSCORES" for word in words):
        raise syntax_error()
    first, last = integer(start), integer(stop)
    members = session.db.collection(key, "zset")
    ranks = rank_range(first, last, members.size // 2)
    found = _ranked(members, ranks.start, len(ranks))
    return Pairs(found) if words else [member for member, _ in found]


@command(Effect.SHRINKS)
def zpopmin(session: Session, key: bytes, *words: bytes) -> Reply:
    if len(words) > 1:
        raise syntax_error()
    count = count_of(words[0]) if words else 1
    members = session.db.collection(key, "zset")
    taken = _ranked(members, 0, count)
    for member, _ in taken:
        _remove(members, member)
    return Pairs(taken) if words else [part for pair in taken for part in pair]
