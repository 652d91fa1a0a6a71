"""Jobs and events as bytes: version 1 of the protocol between gateways and workers.

Processes of different releases meet during an upgrade, and stored answers are keyed by a job's
bytes. So these bytes stay as they are, whatever becomes of the types that they are made from.
"""

from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from reame.errors import bad_request
from reame.protocol.events import Event
from reame.protocol.jobs import (
    Constraint,
    Embed,
    Generate,
    Job,
    Prefill,
    Rerank,
    Sampling,
    Score,
    TextJob,
    Tokenize,
)
from reame.protocol.prompts import ChatPrompt, Message, Prompt, TextPrompt, TokenPrompt, Toolbox

# A gateway uses only workers that speak its version.
PROTOCOL_VERSION = 1
# A worker with no event to send writes a blank line this often, so that silence means a fault.
KEEPALIVE_INTERVAL_S = 2.0
# Names the gateway that sends a job, so that each can tell its own load from the others'.
GATEWAY_HEADER = "X-Reame-Gateway"

_Body = TypeVar("_Body", bound=Struct)


class _Tokens(Struct):
    ids: tuple[int, ...]


class _TextBody(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """All of a language model's jobs in one record: `warm` marks a prefill, `dictation` a score.

    An unknown field is refused, because a job of a later release must not be done by halves.
    """

    prompt: str | tuple[Message, ...] | _Tokens
    sampling: Sampling = Sampling()
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    constraint: Constraint | None = None
    toolbox: Toolbox | None = None
    suffix: str = ""
    thinking: bool | None = None
    choices: int = 1
    candidates: int = 1
    logprobs: int | None = None
    literal: bool = False
    dictation: str = ""
    prediction: str = ""
    streamed: bool = True
    salt: str = ""
    no_store: bool = False
    warm: bool = False
    snapshot: bool = False
    continues: bool = False
    background: bool = False
    tokenize: Literal["prompt", "bare"] | None = None


class _EmbedBody(Struct, omit_defaults=True):
    texts: tuple[str, ...]
    truncate: bool
    pool: bool = False


class _Priority(Struct):
    background: bool = False


def encode_job(job: Job) -> bytes:
    match job:
        case Rerank():
            return msgspec.json.encode(job)
        case Embed():
            return msgspec.json.encode(_EmbedBody(job.texts, job.truncate, job.pool))
        case _:
            return msgspec.json.encode(_text_body(job))


def asks_for_background(data: bytes) -> bool:
    """Reads only this of a job of any kind."""
    return _decode(data, _Priority).background


def decode_text_job(data: bytes) -> TextJob | Tokenize:
    body = _decode(data, _TextBody)
    prompt = _prompt(body)
    if body.warm:
        return Prefill(prompt, body.salt, body.snapshot, body.constraint)
    if body.dictation:
        return Score(prompt, body.dictation, body.salt, body.no_store)
    _, *fields = Generate.__struct_fields__
    job = Generate(prompt, *(getattr(body, name) for name in fields))
    return Tokenize(job, body.tokenize == "prompt") if body.tokenize else job


def decode_embed_job(data: bytes) -> Embed:
    return _decode(data, Embed)


def decode_rerank_job(data: bytes) -> Rerank:
    return _decode(data, Rerank)


def encode_event(event: Event) -> bytes:
    return msgspec.json.encode(event) + b"\n"


decode_event = msgspec.json.Decoder(Event).decode


def _decode(data: bytes, shape: type[_Body]) -> _Body:
    try:
        return msgspec.json.decode(data, type=shape)
    except msgspec.DecodeError as error:
        message = f"The worker cannot read this job, and may need an upgrade: {error}"
        raise bad_request(message) from None


def _text_body(job: TextJob | Tokenize) -> _TextBody:
    if isinstance(job, Tokenize):
        tokenize = "prompt" if job.leading_token else "bare"
        return msgspec.structs.replace(_text_body(job.job), tokenize=tokenize)
    body = _prompt_body(job.prompt)
    match job:
        case Generate():
            fields = msgspec.structs.asdict(job) | {"prompt": body.prompt}
            return msgspec.structs.replace(body, **fields)
        case Prefill():
            return msgspec.structs.replace(
                body, salt=job.salt, warm=True, snapshot=job.snapshot, constraint=job.constraint
            )
        case Score():
            return msgspec.structs.replace(
                body,
                sampling=Sampling(temperature=0),
                logprobs=0,
                dictation=job.continuation,
                streamed=False,
                salt=job.salt,
                no_store=job.no_store,
            )


def _prompt_body(prompt: Prompt) -> _TextBody:
    match prompt:
        case ChatPrompt(messages, toolbox, thinking, continues):
            return _TextBody(messages, toolbox=toolbox, thinking=thinking, continues=continues)
        case TextPrompt(text, suffix, literal):
            return _TextBody(text, suffix=suffix, literal=literal)
        case TokenPrompt(ids, suffix):
            return _TextBody(_Tokens(ids), suffix=suffix)


def _prompt(body: _TextBody) -> Prompt:
    match body.prompt:
        case str(text):
            return TextPrompt(text, body.suffix, body.literal)
        case _Tokens(ids):
            return TokenPrompt(ids, body.suffix)
        case messages:
            return ChatPrompt(messages, body.toolbox, body.thinking, body.continues)
