"""What a worker answers a job with."""

import itertools
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from reame.errors import Problem

# The problem's code when a worker broke off a job that it had taken.
WORKER_LOST = "worker_lost"

FinishReason = Literal["stop", "length", "tool_calls"]


class Accepted(Struct, frozen=True, tag=True, omit_defaults=True):
    """The job is valid and queued: from here on, failing is the server's fault."""

    # The keywords of the job's schemas that the answer may break.
    loosened: tuple[str, ...] = ()


class TokenLogprob(Struct, frozen=True, array_like=True):
    piece: bytes
    logprob: float
    likeliest: tuple["TokenLogprob", ...] = ()


class CallPiece(Struct, frozen=True, omit_defaults=True):
    """More of the answer's tool call number `index`. Its first piece, alone, has the name."""

    index: int
    name: str = ""
    arguments: str = ""


class Text(Struct, frozen=True, tag=True, omit_defaults=True):
    """More of one of the job's answers."""

    text: str = ""
    logprobs: tuple[TokenLogprob, ...] = ()
    reasoning: str = ""
    calls: tuple[CallPiece, ...] = ()
    choice: int = 0

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.reasoning or self.calls)


def join_texts(texts: Sequence[Text]) -> Text:
    """Joins pieces of one answer."""
    pieces = (piece for text in texts for piece in text.calls)
    calls = [list(group) for _, group in itertools.groupby(pieces, lambda piece: piece.index)]
    return Text(
        "".join(text.text for text in texts),
        tuple(each for text in texts for each in text.logprobs),
        "".join(text.reasoning for text in texts),
        tuple(CallPiece(c[0].index, c[0].name, "".join(p.arguments for p in c)) for c in calls),
        texts[0].choice if texts else 0,
    )


class Vote(Struct, frozen=True):
    votes: int
    candidates: int

    @property
    def is_split(self) -> bool:
        return 2 * self.votes <= self.candidates


# Where a task's values came from, from the cheapest to the dearest.
Source = Literal["example", "learned", "model", "escalation"]


class Verdict(Struct, frozen=True):
    """What a task thinks of its own answer."""

    confidence: float
    sure: bool
    source: Source


class Citation(Struct, frozen=True):
    """A passage of the user's documents that the model was shown."""

    file: str
    heading: str
    text: str


class Finished(Struct, frozen=True, tag=True, omit_defaults=True):
    # One for each choice.
    reasons: tuple[FinishReason, ...]
    prompt_tokens: int
    cached_tokens: int
    # Of all candidates, thinking included.
    completion_tokens: int
    reasoning_tokens: int = 0
    # Whether any candidate ran out of context before it ran out of `max_tokens`.
    cut_by_context: bool = False
    vote: Vote | None = None
    # Set by the gateway when the answer called for a bigger model: whether that one answered.
    escalated: bool | None = None
    # Set by the gateway when a task answered.
    verdict: Verdict | None = None
    # Set by a gateway that has documents: the best first.
    sources: tuple[Citation, ...] | None = None
    # If one of the job's stop strings ended the first choice, its place among them.
    matched_stop: int | None = None


class Embedding(Struct, frozen=True):
    # Little-endian float32, of unit length.
    vector: bytes
    tokens: int


class Embedded(Struct, frozen=True, tag=True):
    embeddings: tuple[Embedding, ...]


class Reranked(Struct, frozen=True, tag=True):
    # For each document, the log-odds that it is relevant.
    scores: tuple[float, ...]
    tokens: int


class Tokenized(Struct, frozen=True, tag=True):
    ids: tuple[int, ...]
    # The bytes of each token. A control token is spelled out.
    pieces: tuple[bytes, ...]


class Failed(Struct, frozen=True, tag=True):
    problem: Problem


# The last event of a job that succeeded.
Outcome = Finished | Embedded | Reranked | Tokenized
# A job's events are Failed alone, or Accepted, any number of Text, and an Outcome or Failed.
Event = Accepted | Text | Outcome | Failed
