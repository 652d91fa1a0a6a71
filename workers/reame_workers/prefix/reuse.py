"""Everything that differs between models whose state can be rewound and models whose state cannot.

A transformer's KV has an entry for each token, so any start of it can be reused, and a wrong draft
can be removed. A recurrent, hybrid or sliding-window model on llama.cpp overwrites its state as it
reads. It can resume only from a *checkpoint*: a copy of the whole state, taken at the right moment.
nucleo keeps every position's state for all its models, so they can all be rewound.
"""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from reame_workers.backends.protocol import Backend, Traits
from reame_workers.prefix.blocks import CheckpointLayout, DeltaLayout, KeyRoot, Layout

# Sharing fewer tokens than this is not worth a wait or a checkpoint.
MIN_SHARED_TOKENS = 8

# The positions at which to take a checkpoint. The value says whether two prompts are already known
# to share that much, in which case the checkpoint goes to disk.
Checkpoints = dict[int, bool]


class DiskSave(NamedTuple):
    length: int
    # Whether to store a last block that is shorter than the others.
    exact: bool = False


class ReusePolicy(Protocol):
    # The features that such a model cannot use, for the log and the worker's statistics.
    limitations: tuple[str, ...]
    allows_drafts: bool
    # Whether prompts must be searched for the positions where later prompts may diverge.
    needs_branch_points: bool

    def layout(self, keys: KeyRoot, block_tokens: int) -> Layout:
        """How a prefix is divided into blocks on disk."""

    def initial_checkpoints(
        self, branch_points: Iterable[int], reused: int, seen: int
    ) -> Checkpoints:
        """For a prompt that reuses `reused` tokens and shares `seen` with an earlier prompt."""

    def checkpoints_to_share(self, length: int) -> Checkpoints:
        """What a running sequence must keep so that a waiting one can reuse `length` tokens."""

    def save_on_close(
        self, length: int, cached_length: int, *, warmed: bool, long_read: bool
    ) -> DiskSave | None:
        """What to write to disk when a sequence ends."""

    def covers(self, length: int, other_length: int, shared: int) -> bool:
        """Whether a prefix makes another one redundant, given how many tokens they share."""

    def eviction_cost(self, backend: Backend, slot: int) -> int:
        """Ranks idle prefixes: the one with the lowest cost is dropped first."""


class TokenReuse:
    """The state can be rewound, so a prefix is reusable up to any token."""

    limitations: tuple[str, ...] = ()
    allows_drafts = True
    needs_branch_points = False

    def layout(self, keys: KeyRoot, block_tokens: int) -> Layout:
        return DeltaLayout(keys, block_tokens)

    def initial_checkpoints(
        self, branch_points: Iterable[int], reused: int, seen: int
    ) -> Checkpoints:
        return {}

    def checkpoints_to_share(self, length: int) -> Checkpoints:
        return {}

    def save_on_close(
        self, length: int, cached_length: int, *, warmed: bool, long_read: bool
    ) -> DiskSave | None:
        if warmed:
            return DiskSave(length, exact=True)
        # The part that came from the cache has now been used twice.
        return DiskSave(length if long_read else cached_length)

    def covers(self, length: int, other_length: int, shared: int) -> bool:
        return other_length <= min(shared, length)

    def eviction_cost(self, backend: Backend, slot: int) -> int:
        # The cells that it shares survive in other prefixes, so only the rest would be recomputed.
        return backend.exclusive_cells(slot)


class CheckpointReuse:
    """The state cannot be rewound, so a prefix is reusable only as a whole."""

    limitations: tuple[str, ...] = ("prefix reuse at any token", "drafts")
    allows_drafts = False
    needs_branch_points = True

    def layout(self, keys: KeyRoot, block_tokens: int) -> Layout:
        return CheckpointLayout(keys)

    def initial_checkpoints(
        self, branch_points: Iterable[int], reused: int, seen: int
    ) -> Checkpoints:
        checkpoints = {point: False for point in branch_points if point != reused}
        if seen - reused >= MIN_SHARED_TOKENS:
            checkpoints[seen] = True
        if reused >= MIN_SHARED_TOKENS:
            checkpoints[reused] = True
        return checkpoints

    def checkpoints_to_share(self, length: int) -> Checkpoints:
        return {length: True}

    def save_on_close(
        self, length: int, cached_length: int, *, warmed: bool, long_read: bool
    ) -> DiskSave | None:
        return DiskSave(length) if long_read else None

    def covers(self, length: int, other_length: int, shared: int) -> bool:
        return length == other_length == shared

    def eviction_cost(self, backend: Backend, slot: int) -> int:
        # No checkpoint can stand in for another, so all cost the same and the oldest goes first.
        return 0


def reuse_policy(traits: Traits) -> ReusePolicy:
    return TokenReuse() if traits.rewindable else CheckpointReuse()
