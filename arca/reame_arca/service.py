"""ARCA's life: hold the directory, listen, keep house, and close cleanly."""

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
from reame_arca.session import Shared
from reame_arca.store import Store
from reame_arca.turns import Turns

log = structlog.get_logger()

_HOUSEKEEPING_INTERVAL_S = 1.0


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
        shared = Shared(Store(database, settings.max_size_mb << 20, settings.eviction))
        turns = Turns(shared)
        note_directory("arca", config)
        with contextlib.suppress(sqlite3.Error):  # Left there, they are only listed twice.
            shared.store.drop_stored_heartbeats()
        clients: set[Client] = set()
        password = settings.password.encode() if settings.password else None
        path = local_arca_socket(config.arca_directory)
        path.unlink(missing_ok=True)
        servers = [
            await loop.create_unix_server(lambda: Client(shared, turns, None, clients), path)
        ]
        path.chmod(0o600)
        if listener:
            shared.port = listener.getsockname()[1]
            servers.append(
                await loop.create_server(
                    lambda: Client(shared, turns, password, clients), sock=listener, backlog=1024
                )
            )
        try:
            async with background(_keep_house(shared.store, turns)):
                yield
        finally:
            for server in servers:
                server.close()
            turns.play()
            turns.stop()
            for client in list(clients):
                client.hang_up()


async def _keep_house(store: Store, turns: Turns) -> None:
    while True:
        store.clock.tick()
        more = False
        try:
            more = store.expire_some()
            turns.play()
        except sqlite3.Error as error:
            turns.abandon(error)
        if turns.unsynced:
            turns.unsynced = False
            await asyncio.to_thread(store.database.sync)
        await asyncio.sleep(0 if more else _HOUSEKEEPING_INTERVAL_S)
