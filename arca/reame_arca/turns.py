"""Serves clients in turns: run everyone's commands, commit them together, then answer everyone.

That is group commit. It also keeps the interpreter's work apart from the system calls, which would
otherwise empty the CPU's caches between every two commands.
"""

import asyncio
import sqlite3
from typing import Protocol

import structlog

from reame_arca.replies import CommandError, encode
from reame_arca.session import Shared

log = structlog.get_logger()

# After the disk fails a write, writes are refused this long, so that reads go on undisturbed.
_FAULT_PAUSE_S = 1.0


class Player(Protocol):
    def work(self) -> None:
        """Runs its commands, and holds their replies."""

    def retract(self, error: bytes) -> None:
        """Puts `error` in place of each reply that may have seen an uncommitted write."""

    def flush(self) -> None: ...


class Turns:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._store = shared.store
        self._loop = asyncio.get_running_loop()
        self._next: dict[Player, None] = {}
        self._playing: dict[Player, None] = {}
        self._turn: asyncio.Handle | None = None
        # Unknown at first: the limit may have been lowered.
        self._over_limit = True
        self.unsynced = False

    def join(self, player: Player) -> None:
        self._next[player] = None
        if not self._turn:
            self._turn = self._loop.call_soon(self.play)

    def play(self) -> None:
        self.stop()
        self._playing, self._next = self._next, {}
        self._store.clock.tick()
        for player in self._playing:
            player.work()
        if self._store.database.dirty or self._over_limit:
            self._commit()
        self._store.memory.measure()
        for player in self._playing:
            player.flush()
        self._playing = {}
        if self._over_limit and not self._turn:
            self._turn = self._loop.call_soon(self.play)

    def stop(self) -> None:
        if self._turn:
            self._turn.cancel()
            self._turn = None

    def abandon(self, error: sqlite3.Error) -> CommandError:
        """Undoes the turn's writes, and tells everyone who was in it."""
        self._store.database.rollback()
        self._over_limit = False
        message = f"MISCONF ARCA cannot use its disk ({error}), so this command had no effect"
        if not self._shared.disk_fault:
            log.error("the disk failed; refusing writes for now", reason=str(error))
            self._shared.disk_fault = message
            self._loop.call_later(_FAULT_PAUSE_S, setattr, self._shared, "disk_fault", None)
        for player in self._playing:
            player.retract(encode(CommandError(message), resp3=False))
        return CommandError(message)

    def _commit(self) -> None:
        try:
            self._over_limit = self._store.evict_some()
            self._store.database.commit()
            self.unsynced = True
        except sqlite3.Error as error:
            self.abandon(error)
