"""The command table, and the dispatcher that owns arity, authentication, limits and statistics."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import TypeVar

from reame.fleet.keys import ERASURE_KEY
from reame_arca.commands.arguments import shown
from reame_arca.memory import PREFIXES
from reame_arca.replies import CommandError, Reply
from reame_arca.session import ServerState, Session

Handler = TypeVar("Handler", bound=Callable[..., Reply])

_MAX_TRANSACTION_BYTES = 64 << 20
# About what Python spends on an argument beyond its bytes.
_ARGUMENT_OVERHEAD_BYTES = 64

NO_KEYS, FIRST_KEY, TWO_KEYS = slice(0), slice(1, 2), slice(1, 3)
ALL_KEYS, EVERY_OTHER_KEY = slice(1, None), slice(1, None, 2)


class Effect(Enum):
    """What a command does, which decides when it is refused."""

    READS = "readonly"
    # Runs even when ARCA is full.
    SHRINKS = "write"
    GROWS = "write denyoom"
    # Runs at once inside MULTI.
    CONTROLS_TRANSACTION = "fast"
    # Also runs before AUTH.
    HANDSHAKE = "fast no_auth"


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    handler: Callable[..., Reply]
    # The least and most arguments, counting the name. As in Redis, a transaction reports too
    # many optional arguments only when it runs.
    least: int
    most: int
    keys: slice
    effect: Effect
    writes: bool
    immediate: bool


TABLE: dict[bytes, Command] = {}


def command(effect: Effect, *names: str, keys: slice = FIRST_KEY) -> Callable[[Handler], Handler]:
    """Registers a handler, which takes the session and then the command's arguments.

    Its name and arity come from the function. It must raise any error before it changes data.
    """

    def register(handler: Handler) -> Handler:
        parameters = inspect.signature(handler).parameters.values()
        positional = [p for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        least = sum(p.default is p.empty for p in positional)
        variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
        most = sys.maxsize if variadic else len(positional)
        writes = effect in (Effect.SHRINKS, Effect.GROWS)
        immediate = effect in (Effect.CONTROLS_TRANSACTION, Effect.HANDSHAKE)
        for name in names or (handler.__name__,):
            entry = Command(name, handler, least, most, keys, effect, writes, immediate)
            TABLE[name.upper().encode()] = entry
        return handler

    return register


def wrong_arity(name: str) -> CommandError:
    return CommandError(f"ERR wrong number of arguments for '{name}' command")


def dispatch(session: Session, words: list[bytes]) -> Reply:
    """Runs or queues a command. Its errors are returned, as replies."""
    entry, shared = TABLE.get(words[0]) or TABLE.get(words[0].upper()), session.shared
    try:
        if entry is None:
            raise _unknown_command(words)
        if len(words) < entry.least or len(words) > entry.most == entry.least:
            raise wrong_arity(entry.name)
        if not session.authenticated and entry.effect is not Effect.HANDSHAKE:
            raise CommandError("NOAUTH Authentication required.")
        if entry.writes and (shared.disk_fault or shared.store.full or shared.store.memory.full):
            _check_room(shared, entry, words[entry.keys])
        if session.queued is not None and not entry.immediate:
            _count_queued(session, words)
            session.queued.append(words)
            return "QUEUED"
    except CommandError as error:
        session.queue_failed = session.queued is not None
        return error
    return run(session, entry, words)


def run(session: Session, entry: Command, words: list[bytes]) -> Reply:
    shared = session.shared
    shared.commands_run += 1
    if len(words) > entry.most:
        return wrong_arity(entry.name)
    observed = entry.writes and shared.observers
    changes = observed and shared.store.changes
    try:
        reply = entry.handler(session, *words[1:])
    except CommandError as error:
        return error
    if observed and shared.store.changes != changes:
        for key in words[entry.keys]:
            shared.announce((session.db.number, key))
    return reply


def _unknown_command(words: list[bytes]) -> CommandError:
    name, rest = shown(words[0]), "".join(f"'{shown(word)}' " for word in words[1:8])
    return CommandError(f"ERR unknown command '{name}', with args beginning with: {rest}")


def _count_queued(session: Session, words: list[bytes]) -> None:
    session.queued_bytes += sum(map(len, words)) + _ARGUMENT_OVERHEAD_BYTES * len(words)
    if session.queued_bytes > _MAX_TRANSACTION_BYTES:
        raise CommandError(f"ERR the transaction is over {_MAX_TRANSACTION_BYTES >> 20} MB")


def _check_room(shared: ServerState, entry: Command, keys: list[bytes]) -> None:
    in_memory = [key.startswith(PREFIXES) for key in keys]
    on_disk = not (keys and all(in_memory))
    if on_disk and shared.disk_fault:
        raise CommandError(shared.disk_fault)
    # `reame erase` must be able to give its order, whatever has filled ARCA.
    if entry.effect is not Effect.GROWS or (entry.name, keys) == ("set", [ERASURE_KEY.encode()]):
        return
    if (on_disk and shared.store.full) or (any(in_memory) and shared.store.memory.full):
        raise CommandError("OOM command not allowed when used memory > 'maxmemory'.")
