"""The interface of a draft source. A source only proposes; the engine's step verifies."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

TokenArray = NDArray[np.uint32]


class DraftContext(NamedTuple):
    """A sequence as it would be if the draft so far were accepted."""

    tokens: TokenArray
    # The last few lines of the answer.
    answer: bytes
    salt: str
    # The end of the prompt, then the answer that the client predicted. Empty without one.
    prediction: TokenArray
    input_words: Callable[[bytes, int], bool | None] = lambda _answer, _token: None

    def in_input(self, token: int) -> bool | None:
        """Whether the token would continue a word of the input. None if it is not part of a
        word."""
        return self.input_words(self.answer, token)


class Proposal(NamedTuple):
    token: int
    # The source's own estimate of the probability. Observed acceptance soon outweighs it.
    prior: float
    # Groups this source's proposals. Acceptance is measured separately for each kind.
    kind: str


class DraftSource(Protocol):
    name: str

    def propose(self, context: DraftContext) -> Iterable[Proposal]: ...
