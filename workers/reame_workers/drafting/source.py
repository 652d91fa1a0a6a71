"""What a draft source is. It only proposes: the ordinary step verifies."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

TokenArray = NDArray[np.uint32]


class DraftContext(NamedTuple):
    """A sequence as it would be if every guess so far were right."""

    tokens: TokenArray
    # The last few lines of the answer.
    answer: bytes
    salt: str
    # The end of the prompt, then the answer that the client predicted. Empty without one.
    prediction: TokenArray
    input_words: Callable[[bytes, int], bool | None] = lambda _answer, _token: None

    def in_input(self, token: int) -> bool | None:
        """Whether the token would go on with a word of the input. None if it is no word."""
        return self.input_words(self.answer, token)


class Proposal(NamedTuple):
    token: int
    # The source's own idea of the chance that it is right. Experience soon outweighs it.
    prior: float
    # Names the proposals of this source that tend to fare alike.
    kind: str


class DraftSource(Protocol):
    name: str

    def propose(self, context: DraftContext) -> Iterable[Proposal]: ...
