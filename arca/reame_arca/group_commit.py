"""Commits the writes of all clients once per turn of the event loop, and only then answers them."""

import asyncio
import sqlite3
from typing import Protocol

import structlog

from reame_arca.replies import CommandError, encode
from reame_arca.session import Shared

log = structlog.get_logger()

# After the disk fails a write, writes are refused this long, so that reads go on undisturbed.
_FAULT_PAUSE_S = 1.0


class Waiter(Protocol):
    def release(self, replacement: bytes | None) -> None:
        """Sends the replies held back, or `replacement` in place of each."""


class GroupCommit:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._database = shared.store.database
        self._loop = asyncio.get_running_loop()
        self._waiters: dict[Waiter, None] = {}
        self._scheduled = False
        self.unsynced = False

    def hold(self, waiter: Waiter) -> None:
        """For any reply made while writes are uncommitted: even a read may have seen them."""
        self._waiters[waiter] = None
        self.schedule()

    def schedule(self) -> None:
        if not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self.commit)

    def commit(self) -> None:
        if not self._scheduled:
            return
        self._scheduled = False
        try:
            over_limit = self._shared.store.evict_some()
            self.unsynced |= self._database.dirty
            self._database.commit()
        except sqlite3.Error as error:
            self.abandon(error)
            return
        self._release(None)
        if over_limit:
            self.schedule()

    def close(self) -> None:
        """Commits what is left. Eviction that is still owed waits for the next start."""
        self.commit()
        self._scheduled = False

    def abandon(self, error: sqlite3.Error) -> CommandError:
        """Undoes the whole group, and tells everyone in it."""
        self._database.rollback()
        message = f"MISCONF ARCA cannot use its disk ({error}), so this command had no effect"
        if not self._shared.disk_fault:
            log.error("the disk failed; refusing writes for now", reason=str(error))
            self._shared.disk_fault = message
            self._loop.call_later(_FAULT_PAUSE_S, setattr, self._shared, "disk_fault", None)
        self._release(encode(CommandError(message), resp3=False))
        return CommandError(message)

    def _release(self, replacement: bytes | None) -> None:
        waiters, self._waiters = self._waiters, {}
        for waiter in waiters:
            waiter.release(replacement)
