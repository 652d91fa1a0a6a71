"""What a gateway asks of a worker, and the events that the worker answers with."""

import itertools
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from reame.errors import Problem, bad_request

# Gateways use only workers that speak their version of these messages.
PROTOCOL_VERSION = 1
# A worker with no event to send writes a blank line this often, so that silence means a fault.
PULSE_INTERVAL_S = 2.0
# Names the gateway that sends a job, so that each can tell its own load from the others'.
GATEWAY_HEADER = "X-Reame-Gateway"
# The problem's code when a worker broke off a job that it had taken.
WORKER_LOST = "worker_lost"

FinishReason = Literal["stop", "length", "tool_calls"]


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: Any


class Message(Struct, frozen=True, omit_defaults=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    name: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None


class TokenPrompt(Struct, frozen=True):
    ids: tuple[int, ...]


class Tool(Struct, frozen=True, omit_defaults=True):
    name: str
    # A schema, as JSON.
    parameters: str
    description: str = ""
    strict: bool = False


class Toolbox(Struct, frozen=True, omit_defaults=True):
    tools: tuple[Tool, ...]
    required: bool = False
    # If any are named, only they may be called. The prompt still shows all, and so stays cached.
    only: tuple[str, ...] = ()
    several: bool = True

    @property
    def callable(self) -> list[Tool]:
        return [tool for tool in self.tools if tool.name in self.only or not self.only]


class Sampling(Struct, frozen=True, omit_defaults=True):
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int | None = None
    min_p: float = 0.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    logit_bias: tuple[tuple[int, float], ...] = ()
    seed: int | None = None

    @property
    def deterministic(self) -> bool:
        return self.temperature == 0 or self.seed is not None


class Constraint(Struct, frozen=True):
    """The form that an answer must take."""

    kind: Literal["json_schema", "regex", "choice"]
    # A schema or a list of choices as JSON, or a pattern.
    source: str
    # Reame keeps to a schema either way. An escalation endpoint may do so only if told.
    strict: bool = False


class Job(Struct, frozen=True, omit_defaults=True):
    """One request, cleared of OpenAI's spelling. Equal jobs have equal answers, if seeded."""

    prompt: str | tuple[Message, ...] | TokenPrompt
    sampling: Sampling = Sampling()
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    constraint: Constraint | None = None
    toolbox: Toolbox | None = None
    # The text after the cursor, for a model that can fill in the middle.
    suffix: str = ""
    # Whether a reasoning model should think first. None leaves it to the model's template.
    thinking: bool | None = None
    # How many answers to return, and how many to write. With more of those, the Conclave votes.
    choices: int = 1
    candidates: int = 1
    # How many of the likeliest tokens to report at each position, beside the one chosen.
    logprobs: int | None = None
    # Whether a prompt of text stays text where it spells a control token.
    literal: bool = False
    # The answer, given instead of sampled, for the sake of its logprobs.
    dictation: str = ""
    # Text that the answer is expected to resemble. It changes only the speed.
    prediction: str = ""
    # False when nobody reads along. Text then comes in fewer events, each of which would take a
    # core from the model for a moment.
    streamed: bool = True
    salt: str = ""
    no_store: bool = False
    # Read the prompt, keep its KV, and generate nothing.
    warm: bool = False
    # For a session's warm job: it waits its turn like any other, and ends once its KV is on disk.
    snapshot: bool = False

    @property
    def yields(self) -> bool:
        """Whether it runs only while nothing else waits."""
        return self.warm and not self.snapshot

    @property
    def prompt_text(self) -> str:
        """Starts alike for prompts whose tokens will."""
        match self.prompt:
            case str():
                return self.prompt
            case TokenPrompt(ids):
                return "".join(f"{token:x} " for token in ids)
            case messages:
                tools = self.toolbox.tools if self.toolbox else ()
                return "".join(
                    [
                        *(f"{tool.name}\0{tool.description}\0{tool.parameters}" for tool in tools),
                        *(f"{message.role}\0{message.content}\0" for message in messages),
                    ]
                )


class EmbeddingJob(Struct, frozen=True):
    texts: tuple[str, ...]
    # Whether to cut a text that is longer than the model's context, instead of refusing it.
    truncate: bool = False


AnyJob = TypeVar("AnyJob", Job, EmbeddingJob)


def decode_job(body: bytes, shape: type[AnyJob]) -> AnyJob:
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.DecodeError as error:
        raise bad_request(f"The worker cannot read this job: {error}") from None


class Accepted(Struct, frozen=True, tag=True):
    """The job is valid and queued: from here on, failing is the server's fault."""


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


class Embedding(Struct, frozen=True):
    # Little-endian float32, of unit length.
    vector: bytes
    tokens: int


class Embedded(Struct, frozen=True, tag=True):
    embeddings: tuple[Embedding, ...]


class Failed(Struct, frozen=True, tag=True):
    problem: Problem


# A job's events are Failed alone, or Accepted, any number of Text, and Finished or Failed. An
# embedding job has Embedded in place of Finished.
Event = Accepted | Text | Finished | Embedded | Failed

_encoder = msgspec.json.Encoder()
decode_event = msgspec.json.Decoder(Event).decode


def encode_event(event: Event) -> bytes:
    return _encoder.encode(event) + b"\n"
