"""What a gateway can ask of a worker. No job knows the API in which a client asked for it."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from reame.protocol.prompts import Prompt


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

    kind: Literal["json_schema", "regex", "choice", "grammar"]
    # A schema or a list of choices as JSON, a pattern, or a grammar in GBNF or Lark.
    source: str
    # Whether to refuse a schema with a keyword that cannot be enforced, instead of loosening that.
    strict: bool = False
    # Whether a chat's model reads the schema. Unset, the worker's setting holds.
    shown: bool | UnsetType = UNSET

    def is_shown(self, default: bool) -> bool:
        return default if self.shown is UNSET else self.shown


class Generate(Struct, frozen=True):
    """Write an answer. Equal jobs have equal answers if their sampling is deterministic."""

    prompt: Prompt
    sampling: Sampling = Sampling()
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    constraint: Constraint | None = None
    # How many answers to return, and how many to write. With more of those, the Conclave votes.
    choices: int = 1
    candidates: int = 1
    # How many of the likeliest tokens to report at each position, beside the one chosen.
    logprobs: int | None = None
    # Text that the answer is expected to resemble. It changes only the speed.
    prediction: str = ""
    # False when the client waits for the whole answer. Text then comes in fewer events, which
    # matters because sending one takes a core from the model for a moment.
    streamed: bool = True
    # Jobs with different salts share no cache.
    salt: str = ""
    # Keeps the job out of every cache and the archive.
    no_store: bool = False
    # Whether it runs only while no other job waits, as the requests of a batch do.
    background: bool = False


class Prefill(Struct, frozen=True):
    """Read a prompt and keep its KV. It runs in the background."""

    prompt: Prompt
    salt: str = ""
    # A session's snapshot queues like any other job instead, and ends once its KV is on disk.
    snapshot: bool = False
    # That of the later request, whose schema will be a part of its prompt.
    constraint: Constraint | None = None


class Score(Struct, frozen=True):
    """Report the logprob of each token of a given continuation."""

    prompt: Prompt
    continuation: str
    salt: str = ""
    no_store: bool = False


class Tokenize(Struct, frozen=True):
    """Report the tokens that a job's prompt has, however many. The model does not run."""

    job: Generate
    # Whether a text starts with the token that the model needs at the start of a prompt.
    leading_token: bool = True


class Embed(Struct, frozen=True):
    """Turn each text into a vector."""

    texts: tuple[str, ...]
    # Whether to cut a text that is longer than the model's context, instead of refusing it.
    truncate: bool = False
    # Whether to embed such a text in parts instead, and average their vectors.
    pool: bool = False


class Rerank(Struct, frozen=True):
    """Score how well each document answers the query. A pair that is too long is cut."""

    query: str
    documents: tuple[str, ...]


# What a language model can be asked.
TextJob = Generate | Prefill | Score
EncoderJob = Embed | Rerank
Job = TextJob | Tokenize | EncoderJob


def is_background(job: TextJob) -> bool:
    """Whether the job gives way to all others."""
    if isinstance(job, Generate):
        return job.background
    return isinstance(job, Prefill) and not job.snapshot


def may_be_stored(job: TextJob) -> bool:
    return isinstance(job, Prefill) or not job.no_store
