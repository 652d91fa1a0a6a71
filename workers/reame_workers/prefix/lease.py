"""What the engine tells the prefix cache about a sequence, and what it gets back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from reame_workers.prefix.resident import Prefix
from reame_workers.prefix.reuse import Checkpoints
from reame_workers.tokens import Tokens


class PrefixQuery(NamedTuple):
    # The sequence's own array, which grows with its answer.
    tokens: Tokens
    prompt_length: int
    salt: str = ""
    branch_points: tuple[int, ...] = ()
    warm: bool = False
    no_store: bool = False


@dataclass(eq=False)
class Lease:
    """The slot that a running sequence holds, and the cache's notes on it."""

    query: PrefixQuery
    prefix: Prefix
    # How many tokens came from the cache, or have been sent to disk since.
    cached_length: int
    # Where the sequence must pause for a checkpoint. Empty if the model's state can be rewound.
    checkpoints: Checkpoints
    # Blocks still arriving from disk.
    restoring: Iterator[None] | None = None

    @property
    def slot(self) -> int:
        return self.prefix.slot

    @property
    def length(self) -> int:
        return self.prefix.length

    @property
    def ready(self) -> bool:
        return self.restoring is None

    @property
    def runnable(self) -> int:
        """How many tokens may be computed before the next checkpoint."""
        ahead = (point for point in self.checkpoints if point > self.length)
        return min(ahead, default=len(self.query.tokens)) - self.length
