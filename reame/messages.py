"""What a gateway asks of a worker, and the events that the worker answers with."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from reame.errors import Problem

# Gateways use only workers that speak their version of these messages.
PROTOCOL_VERSION = 1
# A worker with no event to send writes a blank line this often, so that silence means a fault.
PULSE_INTERVAL_S = 2.0
# Names the gateway that sends a job, so that each can tell its own load from the others'.
GATEWAY_HEADER = "X-Reame-Gateway"
# The problem's code when a worker broke off a job that it had taken.
WORKER_LOST = "worker_lost"

FinishReason = Literal["stop", "length"]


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


class Job(Struct, frozen=True, omit_defaults=True):
    """One request, cleared of OpenAI's spelling. Equal jobs have equal answers, if seeded."""

    prompt: str | tuple[Message, ...]
    sampling: Sampling = Sampling()
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    constraint: Constraint | None = None
    # How many of the likeliest tokens to report at each position, beside the one chosen.
    logprobs: int | None = None
    # Text that the answer is expected to resemble. It changes only the speed.
    prediction: str = ""
    # False when nobody reads along. Text then comes in fewer events, each of which would take a
    # core from the model for a moment.
    streamed: bool = True
    salt: str = ""
    no_store: bool = False
    # Read the prompt when nothing else waits, keep its KV, and generate nothing.
    warm: bool = False


class Accepted(Struct, frozen=True, tag=True):
    """The job is valid and queued: from here on, failing is the server's fault."""


class TokenLogprob(Struct, frozen=True, array_like=True):
    piece: bytes
    logprob: float
    likeliest: tuple["TokenLogprob", ...] = ()


class Text(Struct, frozen=True, tag=True, omit_defaults=True):
    text: str
    logprobs: tuple[TokenLogprob, ...] = ()


def join_texts(texts: Sequence[Text]) -> Text:
    logprobs = tuple(each for text in texts for each in text.logprobs)
    return Text("".join(text.text for text in texts), logprobs)


class Finished(Struct, frozen=True, tag=True):
    reason: FinishReason
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int


class Failed(Struct, frozen=True, tag=True):
    problem: Problem


# A job's events are Failed alone, or Accepted, any number of Text, and Finished or Failed.
Event = Accepted | Text | Finished | Failed

_encoder = msgspec.json.Encoder()
decode_event = msgspec.json.Decoder(Event).decode


def encode_event(event: Event) -> bytes:
    return _encoder.encode(event) + b"\n"
