"""Runs ARCA: locks its directory, listens, expires keys, and closes cleanly."""

import asyncio
import contextlib
import socket
import sqlite3
from collections.abc import AsyncIterator

import structlog

import reame_arca.commands  # noqa: F401 - fills the command table
from reame.config.settings import Config
from reame.fleet.directories import note_directory
from reame.system.lifecycle import Shutdown, background
from reame.system.network import address_of, local_arca_socket
from reame_arca.client import Client
from reame_arca.database import Database
from reame_arca.group_commit import GroupCommit
from reame_arca.session import ServerState
from reame_arca.store import Store

log = structlog.get_logger()

_MAINTENANCE_INTERVAL_S = 1.0


async def serve_arca(config: Config, listener: socket.socket, shutdown: Shutdown) -> None:
    async with running_arca(config, listener):
        log.info("ARCA ready", address=address_of(listener), directory=str(config.arca_directory))
        await shutdown.requested.wait()


@contextlib.asynccontextmanager
async def running_arca(config: Config, listener: socket.socket | None) -> AsyncIterator[None]:
    """Serves `listener`, and always a Unix socket that only the directory's owner can reach.

    Raises DirectoryHeldError if another ARCA has the directory.
    """
    loop, settings = asyncio.get_running_loop(), config.arca
    with contextlib.closing(Database(config.arca_directory)) as database:
        shared = ServerState(Store(database, settings.max_size_mb << 20, settings.eviction))
        commits = GroupCommit(shared)
        note_directory("arca", config)
        with contextlib.suppress(sqlite3.Error):  # If they stay, SCAN only lists them twice.
            shared.store.drop_stored_heartbeats()
        clients: set[Client] = set()
        password = settings.password.encode() if settings.password else None
        path = local_arca_socket(config.arca_directory)
        path.unlink(missing_ok=True)
        servers = [
            await loop.create_unix_server(lambda: Client(shared, commits, None, clients), path)
        ]
        path.chmod(0o600)
        if listener:
            shared.port = listener.getsockname()[1]
            servers.append(
                await loop.create_server(
                    lambda: Client(shared, commits, password, clients), sock=listener, backlog=1024
                )
            )
        try:
            async with background(_maintain(shared.store, commits)):
                yield
        finally:
            for server in servers:
                server.close()
            commits.run_round()
            commits.stop()
            for client in list(clients):
                client.hang_up()


async def _maintain(store: Store, commits: GroupCommit) -> None:
    while True:
        store.clock.tick()
        more = False
        try:
            more = store.expire_some()
            commits.run_round()
        except sqlite3.Error as error:
            commits.roll_back(error)
        if commits.unsynced:
            commits.unsynced = False
            await asyncio.to_thread(store.database.sync)
        await asyncio.sleep(0 if more else _MAINTENANCE_INTERVAL_S)
