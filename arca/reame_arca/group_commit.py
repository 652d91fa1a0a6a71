"""Group commit. Each round runs all waiting commands, commits once, and then sends the replies.

Besides sharing the commit, this keeps the interpreter's work apart from the system calls, which
would otherwise empty the CPU's caches between every two commands.
"""

import asyncio
import sqlite3
from typing import Protocol

import structlog

from reame.errors import ARCA_DAMAGED
from reame_arca.database import is_damage
from reame_arca.replies import CommandError, encode
from reame_arca.session import ServerState

log = structlog.get_logger()

# After the disk fails a write, writes are refused this long, so that reads go on undisturbed.
FAULT_PAUSE_S = 1.0


class Participant(Protocol):
    def run_commands(self) -> None:
        """Runs its commands, and holds their replies."""

    def fail_uncommitted(self, error: bytes) -> None:
        """Puts `error` in place of each reply that may have seen an uncommitted write."""

    def flush(self) -> None: ...


class GroupCommit:
    def __init__(self, shared: ServerState) -> None:
        self._shared = shared
        self._store = shared.store
        self._loop = asyncio.get_running_loop()
        self._next: dict[Participant, None] = {}
        self._current: dict[Participant, None] = {}
        self._scheduled: asyncio.Handle | None = None
        # Assumed at the start, because the limit may have been lowered since the last run.
        self._over_limit = True
        self.unsynced = False

    def join(self, participant: Participant) -> None:
        self._next[participant] = None
        if not self._scheduled:
            self._scheduled = self._loop.call_soon(self.run_round)

    def run_round(self) -> None:
        self.stop()
        self._current, self._next = self._next, {}
        self._store.clock.tick()
        for participant in self._current:
            participant.run_commands()
        if self._store.database.dirty or self._over_limit:
            self._commit()
        self._store.memory.measure()
        for participant in self._current:
            participant.flush()
        self._current = {}
        if self._over_limit and not self._scheduled:
            self._scheduled = self._loop.call_soon(self.run_round)

    def stop(self) -> None:
        if self._scheduled:
            self._scheduled.cancel()
            self._scheduled = None

    def roll_back(self, error: sqlite3.Error) -> CommandError:
        """Undoes the round's writes, and sends an error to every client that saw one."""
        self._store.roll_back()
        self._over_limit = False
        if is_damage(error):
            event, message = ARCA_DAMAGED, f"MISCONF {ARCA_DAMAGED}"
        else:
            event = "the disk failed; refusing writes for now"
            message = f"MISCONF ARCA cannot use its disk ({error}), so this command had no effect"
        if not self._shared.disk_fault:
            log.error(event, reason=str(error))
            self._shared.disk_fault = message
            self._loop.call_later(FAULT_PAUSE_S, setattr, self._shared, "disk_fault", None)
        for participant in self._current:
            participant.fail_uncommitted(encode(CommandError(message), resp3=False))
        return CommandError(message)

    def _commit(self) -> None:
        try:
            self._over_limit = self._store.evict_some()
            self._store.database.commit()
            self.unsynced = True
        except sqlite3.Error as error:
            self.roll_back(error)
