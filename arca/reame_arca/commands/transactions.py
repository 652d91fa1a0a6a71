"""MULTI and its family. One thread runs every command, so a queue that runs whole is atomic."""

from reame_arca.commands.streams import WouldBlock
from reame_arca.commands.table import ALL_KEYS, NO_KEYS, TABLE, Effect, command, run
from reame_arca.replies import MAX_REPLY_BYTES, CommandError, Null, Reply, encode
from reame_arca.session import Session


@command(Effect.CONTROLS_TRANSACTION, keys=NO_KEYS)
def multi(session: Session) -> Reply:
    if session.queued is not None:
        raise CommandError("ERR MULTI calls can not be nested")
    session.queued = []
    return "OK"


@command(Effect.CONTROLS_TRANSACTION, keys=NO_KEYS)
def discard(session: Session) -> Reply:
    if session.queued is None:
        raise CommandError("ERR DISCARD without MULTI")
    session.end_transaction()
    return "OK"


@command(Effect.CONTROLS_TRANSACTION, "exec", keys=NO_KEYS)
def exec_(session: Session) -> Reply:
    queued, failed, broken = session.queued, session.queue_failed, session.watch_broken
    if queued is None:
        raise CommandError("ERR EXEC without MULTI")
    session.end_transaction()
    if failed:
        raise CommandError("EXECABORT Transaction discarded because of previous errors.")
    if broken:
        return Null.ARRAY
    replies: list[Reply] = []
    size = 0
    for words in queued:
        try:
            reply = run(session, TABLE[words[0].upper()], words)
        except WouldBlock:
            reply = Null.ARRAY
        size += len(encode(reply, session.resp3))
        replies.append(reply if size <= MAX_REPLY_BYTES else CommandError("ERR reply too large"))
    return replies


@command(Effect.CONTROLS_TRANSACTION, keys=ALL_KEYS)
def watch(session: Session, key: bytes, *more: bytes) -> Reply:
    if session.queued is not None:
        raise CommandError("ERR WATCH inside MULTI is not allowed")
    for each in (key, *more):
        session.watch(each)
    return "OK"


@command(Effect.READS, keys=NO_KEYS)
def unwatch(session: Session) -> Reply:
    session.unwatch()
    return "OK"
