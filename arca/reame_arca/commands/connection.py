"""Commands about the connection itself."""

import hmac

from reame_arca.commands.arguments import integer, shown, syntax_error, unknown_subcommand
from reame_arca.commands.server import REDIS_VERSION
from reame_arca.commands.table import NO_KEYS, Effect, command
from reame_arca.replies import CommandError, Reply
from reame_arca.session import Session
from reame_arca.store import DATABASES


@command(Effect.READS, keys=NO_KEYS)
def ping(_session: Session, message: bytes | None = None) -> Reply:
    return "PONG" if message is None else message


@command(Effect.READS, keys=NO_KEYS)
def echo(_session: Session, message: bytes) -> Reply:
    return message


@command(Effect.READS, keys=NO_KEYS)
def select(session: Session, index: bytes) -> Reply:
    if integer(index) not in range(DATABASES):
        raise CommandError("ERR DB index is out of range")
    session.db = session.shared.store.keyspaces[integer(index)]
    return "OK"


@command(Effect.READS, "readonly", "readwrite", keys=NO_KEYS)
def no_replicas(_session: Session) -> Reply:
    return "OK"


@command(Effect.HANDSHAKE, "quit", keys=NO_KEYS)
def quit_(session: Session, *_ignored: bytes) -> Reply:
    session.quitting = True
    return "OK"


@command(Effect.HANDSHAKE, keys=NO_KEYS)
def reset(session: Session) -> Reply:
    session.reset()
    return "RESET"


@command(Effect.HANDSHAKE, keys=NO_KEYS)
def auth(session: Session, first: bytes, *rest: bytes) -> Reply:
    if len(rest) > 1:
        raise syntax_error()
    if session.password is None and not rest:
        raise CommandError(
            "ERR AUTH <password> called without any password configured for the default user. "
            "Are you sure your configuration is correct?"
        )
    user, password = (first, rest[0]) if rest else (b"default", first)
    if user != b"default" or not hmac.compare_digest(password, session.password or password):
        raise CommandError("WRONGPASS invalid username-password pair or user is disabled.")
    session.authenticated = True
    return "OK"


@command(Effect.HANDSHAKE, keys=NO_KEYS)
def hello(session: Session, version: bytes | None = None, *words: bytes) -> Reply:
    protocol = 3 if session.resp3 else 2
    if version is not None:
        protocol = integer(version, "Protocol version is not an integer or out of range")
    if protocol not in (2, 3):
        raise CommandError("NOPROTO unsupported protocol version")
    while words:
        if words[0].upper() == b"AUTH" and len(words) >= 3:
            auth(session, *words[1:3])
            words = words[3:]
        elif words[0].upper() == b"SETNAME" and len(words) >= 2:
            session.name, words = words[1], words[2:]
        else:
            raise CommandError(f"ERR Syntax error in HELLO option '{shown(words[0])}'")
    if not session.authenticated:
        raise CommandError("NOAUTH HELLO must be called with the client already authenticated")
    session.resp3 = protocol == 3
    return {
        b"server": b"redis",
        b"version": REDIS_VERSION.encode(),
        b"proto": protocol,
        b"id": session.id,
        b"mode": b"standalone",
        b"role": b"master",
        b"modules": [],
    }


@command(Effect.READS, keys=NO_KEYS)
def client(session: Session, subcommand: bytes, *words: bytes) -> Reply:
    match subcommand.upper(), words:
        case b"SETNAME", [name]:
            session.name = name or None
            return "OK"
        case b"GETNAME", []:
            return session.name
        case b"ID", []:
            return session.id
        case b"INFO", []:
            return _describe(session)
        case b"LIST", []:
            return b"".join(map(_describe, session.shared.sessions))
        case (b"SETINFO" | b"MAINT_NOTIFICATIONS", _):
            return "OK"  # Clients send these on connecting; neither changes a reply.
        case _:
            raise unknown_subcommand(subcommand)


def _describe(session: Session) -> bytes:
    name = b"".join((session.name or b"").split())
    fields = (session.id, session.peer.encode(), name, session.db.number, 2 + session.resp3)
    return b"id=%d addr=%b name=%b db=%d resp=%d\n" % fields
