"""Commands about the server."""

import os
import time
from collections.abc import Callable, Mapping

from reame.system.version import VERSION
from reame_arca.commands.arguments import glob, syntax_error, unknown_subcommand
from reame_arca.commands.table import NO_KEYS, TABLE, Command, Effect, command
from reame_arca.database import FORMAT_VERSION
from reame_arca.replies import Reply
from reame_arca.requests import TRUSTED
from reame_arca.session import ServerState, Session
from reame_arca.store import DATABASES

# The Redis whose replies ARCA's match. Clients choose their commands by it.
REDIS_VERSION = "7.0.15"

_COUNTS = ("total_connections_received", "keyspace_hits", "keyspace_misses")

_INFO: dict[str, Callable[[ServerState], Mapping[str, object]]] = {
    "server": lambda shared: {
        "redis_version": REDIS_VERSION,
        "redis_mode": "standalone",
        "server_name": "arca",
        "reame_version": VERSION,
        "arca_format_version": FORMAT_VERSION,
        "process_id": os.getpid(),
        "tcp_port": shared.port,
        "uptime_in_seconds": int(time.monotonic() - shared.started_s),
    },
    "clients": lambda shared: {
        "connected_clients": len(shared.sessions),
        "blocked_clients": shared.counts["blocked_clients"],
    },
    # ARCA's "memory" is the part of its file that holds data.
    "memory": lambda shared: {
        "used_memory": shared.store.database.used_bytes,
        "used_memory_human": f"{shared.store.database.used_bytes / 2**20:.2f}M",
        "maxmemory": shared.store.max_bytes,
        "maxmemory_policy": shared.store.eviction,
    },
    "persistence": lambda shared: {
        "loading": 0,
        "aof_enabled": 1,
        "aof_last_write_status": "err" if shared.disk_fault else "ok",
    },
    "stats": lambda shared: {
        **{name: shared.counts[name] for name in _COUNTS},
        "total_commands_processed": shared.commands_run,
        "expired_keys": shared.store.expired_keys,
        "evicted_keys": shared.store.evicted_keys,
    },
    "replication": lambda _: {"role": "master", "connected_slaves": 0},
    "cluster": lambda _: {"cluster_enabled": 0},
    "keyspace": lambda shared: {
        f"db{keyspace.number}": "keys={},expires={},avg_ttl=0".format(*counts)
        for keyspace in shared.store.keyspaces
        if any(counts := keyspace.counts())
    },
}


@command(Effect.READS, keys=NO_KEYS)
def info(session: Session, *sections: bytes) -> Reply:
    wanted = {section.lower().decode(errors="replace") for section in sections} or {"all"}
    lines = []
    for name, describe in _INFO.items():
        if wanted & {name, "all", "default", "everything"}:
            fields = describe(session.shared).items()
            lines += [f"# {name.title()}", *(f"{key}:{value}" for key, value in fields), ""]
    return "\r\n".join(lines).encode()


@command(Effect.READS, keys=NO_KEYS)
def config(session: Session, subcommand: bytes, *patterns: bytes) -> Reply:
    if subcommand.upper() != b"GET" or not patterns:
        raise unknown_subcommand(subcommand)
    store = session.shared.store
    settings = {
        b"appendfsync": "everysec",
        b"appendonly": "yes",
        b"databases": DATABASES,
        b"maxmemory": store.max_bytes,
        b"maxmemory-policy": store.eviction,
        b"port": session.shared.port,
        b"proto-max-bulk-len": TRUSTED.argument_bytes,
        b"save": "",
    }
    matchers = [glob(pattern.lower()) for pattern in patterns]
    return {
        name: str(value).encode()
        for name, value in settings.items()
        if any(matches(name) for matches in matchers)
    }


@command(Effect.READS, "command", keys=NO_KEYS)
def command_(_session: Session, subcommand: bytes = b"INFO", *names: bytes) -> Reply:
    entries = [TABLE.get(name.upper()) for name in names or TABLE]
    match subcommand.upper():
        case b"INFO":
            return [_describe(entry) if entry else None for entry in entries]
        case b"COUNT":
            return len(TABLE)
        case b"DOCS":
            return {entry.name.encode(): _document(entry) for entry in entries if entry}
        case _:
            raise unknown_subcommand(subcommand)


def _describe(entry: Command) -> Reply:
    arity = entry.least if entry.least == entry.most else -entry.least
    keys = entry.keys
    positions = (0, 0, 0) if keys == NO_KEYS else (keys.start, (keys.stop or 0) - 1, keys.step or 1)
    return [entry.name.encode(), arity, entry.effect.value.split(), *positions, [], [], [], []]


def _document(entry: Command) -> Reply:
    summary = "ARCA's own command." if "." in entry.name else "As in Redis."
    return {b"summary": summary.encode(), b"since": b"1.0.0", b"group": b"generic"}


@command(Effect.READS, keys=NO_KEYS)
def dbsize(session: Session) -> Reply:
    return session.db.counts()[0]


@command(Effect.READS, "time", keys=NO_KEYS)
def time_(session: Session) -> Reply:
    return [b"%d" % part for part in divmod(session.db.clock.now_us, 1_000_000)]


@command(Effect.SHRINKS, keys=NO_KEYS)
def flushdb(session: Session, *mode: bytes) -> Reply:
    _check_flush_mode(mode)
    session.db.clear()
    return "OK"


@command(Effect.SHRINKS, keys=NO_KEYS)
def flushall(session: Session, *mode: bytes) -> Reply:
    _check_flush_mode(mode)
    for keyspace in session.shared.store.keyspaces:
        keyspace.clear()
    return "OK"


@command(Effect.SHRINKS, "arca.scrub", keys=NO_KEYS)
def scrub(session: Session) -> Reply:
    session.shared.store.database.scrub_wanted = True
    return "OK"


def _check_flush_mode(words: tuple[bytes, ...]) -> None:
    if b" ".join(words).upper() not in (b"", b"SYNC", b"ASYNC"):
        raise syntax_error()
