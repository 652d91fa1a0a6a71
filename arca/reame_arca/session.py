"""The state that commands see: the whole server's, and one connection's."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from reame_arca.keyspace import Keyspace
from reame_arca.store import Store

# A key, with its database's number.
Address = tuple[int, bytes]


@dataclass
class ServerState:
    store: Store
    port: int = 0
    started_s: float = field(default_factory=time.monotonic)
    sessions: set["Session"] = field(default_factory=set)
    session_ids: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))
    commands_run: int = 0
    # Statistics, under the names that INFO gives them.
    counts: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    # Each is called after its key is written. WATCH and blocked reads use them.
    observers: dict[Address, set[Callable[[], None]]] = field(default_factory=dict)
    # Why writes are refused for now, after the disk failed one.
    disk_fault: str | None = None

    def observe(self, address: Address, observer: Callable[[], None]) -> None:
        self.observers.setdefault(address, set()).add(observer)

    def announce(self, address: Address) -> None:
        for observer in list(self.observers.get(address, ())):
            observer()

    def ignore(self, address: Address, observer: Callable[[], None]) -> None:
        observers = self.observers.get(address, set())
        observers.discard(observer)
        if not observers:
            self.observers.pop(address, None)


class Session:
    def __init__(self, shared: ServerState, password: bytes | None, peer: str = "") -> None:
        self.shared = shared
        self.password = password
        self.peer = peer
        self.id = next(shared.session_ids)
        self.watched: dict[Address, bool] = {}
        self.reset()

    def reset(self) -> None:
        self.db: Keyspace = self.shared.store.keyspaces[0]
        self.authenticated = self.password is None
        self.resp3 = False
        self.name: bytes | None = None
        self.quitting = False
        self.end_transaction()

    def end_transaction(self) -> None:
        # The commands since MULTI.
        self.queued: list[list[bytes]] | None = None
        self.queued_bytes = 0
        self.queue_failed = False
        self.unwatch()

    def watch(self, key: bytes) -> None:
        address = (self.db.number, key)
        self.watched.setdefault(address, self.db.find(key) is not None)
        self.shared.observe(address, self._note_write)

    def unwatch(self) -> None:
        for address in self.watched:
            self.shared.ignore(address, self._note_write)
        self.watched = {}
        self._watched_key_written = False

    @property
    def watch_broken(self) -> bool:
        """Whether a watched key was written, or has gone by expiry, eviction or a flush."""
        keyspaces = self.shared.store.keyspaces
        return self._watched_key_written or any(
            existed and keyspaces[number].find(key) is None
            for (number, key), existed in self.watched.items()
        )

    def _note_write(self) -> None:
        self._watched_key_written = True
