"""Commands on lists, as queues: they change at their ends only.

An element's field is a number. The numbers have no gaps, so a rank is one subtraction away.
"""

from reame_arca.collection import Collection
from reame_arca.commands.arguments import count_of, integer, rank_range
from reame_arca.commands.table import Effect, command
from reame_arca.replies import Null, Reply
from reame_arca.session import Session

_FIRST_NUMBER = 2**63


def _field(number: int) -> bytes:
    return number.to_bytes(8)


def _head(elements: Collection) -> int:
    return int.from_bytes(elements.items(limit=1)[0][0]) if elements.size else _FIRST_NUMBER


@command(Effect.GROWS)
def lpush(session: Session, key: bytes, element: bytes, *more: bytes) -> Reply:
    elements = session.db.collection(key, "list")
    head = _head(elements)
    for distance, each in enumerate((element, *more), 1):
        elements.put(_field(head - distance), each)
    return elements.size


@command(Effect.GROWS)
def rpush(session: Session, key: bytes, element: bytes, *more: bytes) -> Reply:
    elements = session.db.collection(key, "list")
    for number, each in enumerate((element, *more), _head(elements) + elements.size):
        elements.put(_field(number), each)
    return elements.size


@command(Effect.GROWS)
def rpushx(session: Session, key: bytes, element: bytes, *more: bytes) -> Reply:
    return rpush(session, key, element, *more) if session.db.collection(key, "list").size else 0


def _pop(session: Session, key: bytes, count: bytes | None, *, reverse: bool) -> Reply:
    limit = 1 if count is None else count_of(count)
    elements = session.db.collection(key, "list")
    if not elements.size:
        return None if count is None else Null.ARRAY
    taken = elements.items(reverse=reverse, limit=limit)
    if taken:
        elements.remove(*sorted([taken[0][0], taken[-1][0]]))
    return taken[0][1] if count is None else [value for _, value in taken]


@command(Effect.SHRINKS)
def lpop(session: Session, key: bytes, count: bytes | None = None) -> Reply:
    return _pop(session, key, count, reverse=False)


@command(Effect.SHRINKS)
def rpop(session: Session, key: bytes, count: bytes | None = None) -> Reply:
    return _pop(session, key, count, reverse=True)


@command(Effect.READS)
def llen(session: Session, key: bytes) -> Reply:
    return session.db.collection(key, "list").size


@command(Effect.READS)
def lrange(session: Session, key: bytes, start: bytes, stop: bytes) -> Reply:
    first, last = integer(start), integer(stop)
    elements = session.db.collection(key, "list")
    if not (ranks := rank_range(first, last, elements.size)):
        return []
    found = elements.items(_field(_head(elements) + ranks.start), limit=len(ranks))
    return [value for _, value in found]


@command(Effect.SHRINKS)
def ltrim(session: Session, key: bytes, start: bytes, stop: bytes) -> Reply:
    first, last = integer(start), integer(stop)
    elements = session.db.collection(key, "list")
    head, kept = _head(elements), rank_range(first, last, elements.size) or range(0)
    elements.remove(_field(head + kept.stop), _field(2**64 - 1))
    elements.remove(_field(0), _field(head + kept.start - 1))
    return "OK"
