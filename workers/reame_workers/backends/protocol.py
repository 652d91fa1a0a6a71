"""All that the rest of the worker knows about an engine.

A backend keeps KV in numbered *slots*. A slot holds positions 0 to n-1 of one sequence, one *cell*
of the pool for each, and slots that were forked share their cells. Only the model's thread may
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
    # If given, nobody will read the outputs' other logits, which may then be anything finite.
    wanted: Ids | None = None


@dataclass(frozen=True)
class Traits:
    # With its version: another version may answer differently.
    engine: str
    parameters: int
    kv_type: str
    # All else, the weights apart, that decides the bytes of exported KV.
    state_format: str
    token_bytes: int
    context_tokens: int
    pool_cells: int
    slots: int
    parallel: int
    max_rows: int
    # The smallest batch that reads a prompt at full speed; at most half of `max_rows`.
    efficient_rows: int
    # Whether a slot can always be cut, forked and exported at any position. If not, its state
    # is saved whole, and `can_cut` must be asked each time.
    cuttable: bool
    # A span that wants the logits of no more tokens than this runs faster for saying so.
    few_tokens: int = 0


class Backend(Protocol):
    @property
    def traits(self) -> Traits: ...

    @property
    def free_cells(self) -> int: ...

    def cells_held(self, lengths: Mapping[int, int]) -> int:
        """The distinct cells under the first `length` positions of each slot named."""

    def own_cells(self, slot: int) -> int:
        """The cells that this slot shares with no other."""

    def run(self, spans: Sequence[Span]) -> Logits:
        """Computes one batch that fits `max_rows` and `free_cells`.

        Returns a row for each output, in order. The caller may write to it until the next run.
        """

    def can_cut(self, slot: int, length: int) -> bool:
        """Whether the slot's first `length` positions are enough to continue from."""

    def fork(self, source: int, target: int, length: int) -> None:
        """Shares the first `length` positions of `source` with the empty slot `target`."""

    def truncate(self, slot: int, length: int) -> None: ...

    def export(self, slot: int, start: int, end: int) -> Payload: ...

    def attach(self, slot: int, end: int, payload: Payload) -> bool:
        """Extends the slot to `end` with exported KV. If refused, the slot is as it was."""


class ControlToken(NamedTuple):
    id: int
    # Whether it swallows the white space on its left and on its right.
    strips_left: bool = False
    strips_right: bool = False


class Tokenizer(Protocol):
    size: int
    # The token that every prompt must start with, if there is one.
    leading_token: int | None
    end_tokens: frozenset[int]
    control_tokens: Mapping[str, ControlToken]
    # What marks the text before the cursor, the text after it, and the gap to fill.
    infill_tokens: tuple[int, int, int] | None
    bos_text: str
    eos_text: str
    chat_template: str | None

    def encode(self, text: str, *, parse_control: bool) -> list[int]: ...

    def encode_fragment(self, text: str) -> list[int]:
        """For text that goes on from other text: no space is put in front of it."""

    def piece(self, token: int) -> bytes:
        """What the token adds to an answer: nothing, for a control token."""


class Encoder(Protocol):
    """An embedding model. Any thread may call `encode`, and one at a time `embed`."""

    engine: str
    context_tokens: int
    max_texts: int

    def encode(self, text: str) -> list[int]:
        """With the tokens that mark a text's start and end."""

    def embed(self, texts: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        """A vector for each text. Together they must fit `context_tokens` and `max_texts`."""
