"""The interface between an engine (llama.cpp or nucleo) and the rest of the worker.

A backend keeps KV in numbered *slots*. A slot holds positions 0 to n-1 of one sequence, and each
position takes one *cell* of the pool. Forked slots share cells. Only the model's thread may
call a Backend; any thread may call a Tokenizer.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]
Ids = NDArray[np.intp]
# KV in the engine's own layout.
Payload = NDArray[np.uint8]


class Span(NamedTuple):
    """Tokens to append to a slot, and the indices of those that want logits."""

    slot: int
    tokens: Sequence[int]
    outputs: Sequence[int]
    # The only tokens whose logits the caller will read. The backend may skip the others.
    wanted: Ids | None = None


class ExpertUse(NamedTuple):
    """How a mixture of experts reads its weights."""

    # The share of a layer's experts that one row chooses.
    chosen_share: float
    # The share of those experts in all the weights that a step of one row reads.
    weight_share: float


@dataclass(frozen=True)
class Traits:
    # Includes the engine's version, because another version may answer differently.
    engine: str
    parameters: int
    kv_type: str
    # Everything else, apart from the weights, that affects the bytes of exported KV.
    state_format: str
    # The size of one token's KV.
    token_bytes: int
    context_tokens: int
    pool_cells: int
    slots: int
    parallel: int
    max_rows: int
    # The smallest batch that reads a prompt at full speed; at most half of `max_rows`.
    efficient_rows: int
    # Whether a slot can be truncated, forked and exported at any position. On llama.cpp, this is
    # false for recurrent and sliding-window models; prefix/reuse.py has what follows from that.
    rewindable: bool
    # Setting `Span.wanted` saves time only if it lists at most this many tokens.
    max_sparse_logits: int = 0
    experts: ExpertUse | None = None


class Backend(Protocol):
    @property
    def traits(self) -> Traits: ...

    @property
    def free_cells(self) -> int: ...

    def cells_held(self, lengths: Mapping[int, int]) -> int:
        """Counts the distinct cells in the first `length` positions of each given slot."""

    def exclusive_cells(self, slot: int) -> int:
        """Counts the cells that this slot shares with no other."""

    def run(self, spans: Sequence[Span]) -> Logits:
        """Computes one batch that fits `max_rows` and `free_cells`.

        Returns a row for each output, in order. The caller may write to it until the next run.
        """

    def can_rewind(self, slot: int, length: int) -> bool:
        """Whether the slot's first `length` positions are enough to continue from."""

    def fork(self, source: int, target: int, length: int) -> None:
        """Shares the first `length` positions of `source` with the empty slot `target`."""

    def truncate(self, slot: int, length: int) -> None: ...

    def export(self, slot: int, start: int, end: int) -> Payload: ...

    def attach(self, slot: int, end: int, payload: Payload) -> bool:
        """Extends the slot to `end` with exported KV. Returns False, with the slot unchanged, if
        the payload does not fit there."""


class ControlToken(NamedTuple):
    id: int
    # Whether it removes the white space on its left and on its right.
    strips_left: bool = False
    strips_right: bool = False


class Tokenizer(Protocol):
    size: int
    # The token that every prompt must start with, if there is one.
    leading_token: int | None
    end_tokens: frozenset[int]
    control_tokens: Mapping[str, ControlToken]
    # The fill-in-the-middle markers: prefix, suffix and middle.
    infill_tokens: tuple[int, int, int] | None
    bos_text: str
    eos_text: str
    chat_template: str | None

    def encode(self, text: str, *, parse_control: bool) -> list[int]: ...

    def encode_fragment(self, text: str) -> list[int]:
        """Tokenizes text that continues other text, so no space is put in front of it."""

    def piece(self, token: int) -> bytes:
        """The bytes that the token adds to an answer. A control token adds none."""


class Encoder(Protocol):
    """An embedding model or a reranker. Any thread may `tokenize`; one at a time may `embed`."""

    engine: str
    context_tokens: int
    # The limits of one batch. A single text may exceed `batch_tokens`, up to `context_tokens`.
    max_texts: int
    batch_tokens: int
    # A reranker's vector has one value: the log-odds that a pair of texts belong together.
    reranks: bool

    def tokenize(self, text: str) -> list[int]:
        """Includes the tokens that mark the text's start and end."""

    def embed(self, texts: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        """A vector for each text of one batch."""
