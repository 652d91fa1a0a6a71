"""What a gateway can ask of `reame run`, which starts and stops its workers. A fleet has none."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

from reame.protocol.heartbeats import Heartbeat, ModelKind


class ServedModel(NamedTuple):
    """A model that a request may name."""

    name: str
    kind: ModelKind
    # Until the model is loaded, this is the most that it could get.
    context_tokens: int
    # When its worker started, or else when its file was written.
    created: int
    # None for a model that the first request for it will load.
    worker: Heartbeat | None = None
    # Of its files. 0 if they are not known to be on this box.
    size_bytes: int = 0

    @classmethod
    def of(cls, worker: Heartbeat, size_bytes: int = 0) -> "ServedModel":
        card = worker.model
        return cls(card.name, card.kind, card.context_tokens, worker.started_at, worker, size_bytes)


class ModelHost(Protocol):
    @property
    def default_model(self) -> str | None:
        """The language model that the command named. It stays the default while it is unloaded."""

    @property
    def standing_by(self) -> bool:
        """Whether that model is unloaded until a request needs it. Without one, whether all are."""

    async def models(self) -> list[ServedModel]:
        """Those that can be loaded without a download."""

    async def find(self, requested: str) -> ServedModel | None:
        """The one of those that a name means. A model can have more than one name."""

    async def start(self, requested: str | None, kind: ModelKind) -> str | None:
        """Returns the name that the model goes by once it is ready, or None if it is unknown."""

    def holding(self, name: str) -> AbstractAsyncContextManager[None]:
        """Keeps a model that has been started loaded, and loads it again if it was unloaded."""

    def on_unload(self, callback: Callable[[str], None]) -> None:
        """The callback gets the model's name, once its worker has stopped."""
