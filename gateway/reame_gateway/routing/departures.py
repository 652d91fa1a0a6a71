"""Remembers the workers that have died or stopped, so that the metrics can show them as down."""

import time
from collections.abc import Collection

from msgspec import Struct

from reame.protocol.heartbeats import Heartbeat

# A worker has a new id at each start, so its successor cannot be told from any other newcomer.
_KEPT_S = 3600
# A worker that crashes again and again must not swell the metrics without end.
_MOST_KEPT = 100


class Departed(Struct, frozen=True):
    id: str
    model: str


class Departures:
    def __init__(self) -> None:
        self._present: set[Departed] = set()
        # Oldest first.
        self._left_at: dict[Departed, float] = {}

    @property
    def workers(self) -> list[Departed]:
        return list(self._left_at)

    def update(self, ready: Collection[Heartbeat]) -> None:
        """A model's departed workers stay for as long as it has no other, so an alert stays on."""
        now, present = time.monotonic(), {Departed(each.id, each.model.name) for each in ready}
        self._left_at |= dict.fromkeys(self._present - present, now)
        self._present, served = present, {worker.model for worker in present}
        kept = [
            (worker, left_at)
            for worker, left_at in self._left_at.items()
            if worker not in present and (now - left_at < _KEPT_S or worker.model not in served)
        ]
        self._left_at = dict(kept[-_MOST_KEPT:])

    def forget(self, model: str) -> None:
        """For a model that was unloaded on purpose."""
        self._left_at = {each: at for each, at in self._left_at.items() if each.model != model}
