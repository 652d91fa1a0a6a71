"""Every setting, with its type, default and meaning. docs/configuration.md is made from this."""

import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

Positive = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Port = Annotated[int, Meta(ge=0, le=65535)]


def doc(description: str) -> Meta:
    return Meta(description=description)


def description_of(annotation: object) -> str:
    """The text that `doc` put on a field."""
    info = msgspec.inspect.type_info(annotation)
    assert isinstance(info, msgspec.inspect.Metadata) and info.extra_json_schema
    return str(info.extra_json_schema["description"])


def home() -> Path:
    """The directory that holds all state."""
    return Path(os.environ.get("REAME_HOME") or "~/.reame").expanduser().absolute()


class ModelConfig(Struct, frozen=True):
    path: Annotated[str | None, doc("The model, when the command names none.")] = None
    context_length: Annotated[
        Positive | None,
        doc("Tokens in one request. Unset: the model's own, up to 32,768 and what memory allows."),
    ] = None
    threads: Annotated[
        Annotated[int, Meta(ge=1, le=512)] | None,
        doc("Compute threads. Unset: the least of physical cores, affinity and cgroup quota."),
    ] = None
    engine: Annotated[
        Literal["auto", "llama", "nucleo"],
        doc("What runs the model. `auto`: nucleo wherever it can run the model and is faster."),
    ] = "auto"
    kernels: Annotated[
        Literal["auto", "avx512", "avx512bw", "avxvnni", "avx2", "i8mm", "neon", "reference"],
        doc("nucleo's kernels. Boxes with the same ones give the same answers and share KV."),
    ] = "auto"
    show_schema: Annotated[
        bool, doc("Let the model read a chat's JSON schema, unless the request says otherwise.")
    ] = True


class MemoryConfig(Struct, frozen=True):
    kv_mb: Annotated[
        Positive | None,
        doc("The KV pool that all requests and cached prefixes share. Unset: from free memory."),
    ] = None
    kv_cache_type: Annotated[
        Literal["auto", "f16", "q8_0", "q4_0"],
        doc("`auto` is f16, or q8_0 when f16 would not fit. q4_0 needs llama.cpp."),
    ] = "auto"
    use_mmap: Annotated[
        bool, doc("Map the model's file instead of copying it. nucleo always does.")
    ] = True
    use_mlock: Annotated[bool, doc("Keep the model out of swap.")] = False


class CacheConfig(Struct, frozen=True):
    enabled: Annotated[bool, doc("Reuse prompt prefixes, in RAM and from disk.")] = True
    directory: Annotated[str | None, doc("Where KV blocks go. Unset: `cache/` in the home.")] = None
    max_size_mb: Annotated[
        Annotated[int, Meta(ge=0)], doc("Disk budget for KV blocks. 0 keeps prefixes in RAM only.")
    ] = 8192
    compress: Annotated[bool, doc("Compress blocks with zstd.")] = True
    block_tokens: Annotated[int, Meta(ge=8, le=256), doc("Tokens in a block.")] = 32
    peers: Annotated[bool, doc("Share blocks with the other boxes of a fleet.")] = True
    responses: Annotated[bool, doc("Answer exact repeats from ARCA.")] = True
    response_ttl_seconds: Annotated[Positive, doc("How long ARCA keeps an answer.")] = 2_592_000
    semantic: Annotated[bool, doc("Let a paraphrase of the last message reuse an answer.")] = False
    semantic_threshold: Annotated[
        float, Meta(ge=0.5, le=1), doc("The least cosine similarity that counts as a paraphrase.")
    ] = 0.95


class SpeculativeConfig(Struct, frozen=True):
    enabled: Annotated[bool, doc("Drafts and forced tokens. Off, every token costs a step.")] = True
    corpus: Annotated[bool, doc("Archive answers, and draft from them (Palimpsest).")] = True
    corpus_mb: Annotated[
        int,
        Meta(ge=1, le=4096),
        doc("The archive's disk budget, at 4 bytes a token. Full, it takes 5 times that in RAM."),
    ] = 20
    lookup: Annotated[bool, doc("Draft by copying from the request itself.")] = True
    forms: Annotated[bool, doc("Draft list markers, table rules, JSON keys and indentation.")] = (
        True
    )
    draft_model_path: Annotated[
        str | None,
        doc("A smaller model with the same vocabulary, to draft with: a name or a path."),
    ] = None
    draft_tokens: Annotated[
        int,
        Meta(ge=1, le=64),
        doc("The most that one request drafts in a step. The controller decides below it."),
    ] = 32


class ServerConfig(Struct, frozen=True):
    host: Annotated[str, doc("The gateway's address. Off loopback it needs a key.")] = "127.0.0.1"
    port: Annotated[Port, doc("The gateway's port. 0 takes a free one.")] = 8080
    api_key: Annotated[str | None, doc("The bearer token that clients must send.")] = None
    api_keys: Annotated[
        tuple[str, ...],
        doc("More such tokens, each as `NAME:KEY`. Logs and metrics show the name of a caller's."),
    ] = ()
    parallel: Annotated[int, Meta(ge=1, le=64), doc("Requests in a worker's batch.")] = 8
    model_id: Annotated[
        str | None,
        doc("On a worker, the name that its model goes by. On a gateway, the default model."),
    ] = None
    load_on_request: Annotated[
        bool, doc("Under `reame run --serve`, a request may load any model that is on the box.")
    ] = True
    max_concurrent_requests: Annotated[
        Positive, doc("Requests that a worker holds, running or queued. Past it: 503.")
    ] = 128
    max_request_size_mb: Annotated[Positive, doc("The largest body. Past it: 413.")] = 16
    timeout_seconds: Annotated[
        Positive, doc("The longest a request may take, queueing included. Past it: 504.")
    ] = 1800
    stored_response_days: Annotated[
        Positive, doc("How long `/v1/responses` keeps a response, for `previous_response_id`.")
    ] = 30
    routing: Annotated[
        Literal["cache-aware", "round-robin"], doc("How a gateway chooses among workers.")
    ] = "cache-aware"
    allowed_hosts: Annotated[
        tuple[str, ...], doc("Names accepted in the Host header besides loopback's; `*` for any.")
    ] = ()
    allowed_origins: Annotated[
        tuple[str, ...], doc("Web origins whose pages may call the API; `*` for any.")
    ] = ()
    trusted_proxies: Annotated[
        tuple[str, ...], doc("Addresses or networks whose X-Forwarded-For names the visitor.")
    ] = ()


class WorkerConfig(Struct, frozen=True):
    host: Annotated[
        str | None, doc("A worker's address. Unset: the interface that reaches ARCA.")
    ] = None
    port: Annotated[Port, doc("A worker's port. 0 takes a free one.")] = 0
    advertise: Annotated[
        str | None, doc("The URL at which others reach the worker, when it is not the bound one.")
    ] = None


class ArcaConfig(Struct, frozen=True):
    remote: Annotated[
        str | None, doc("The ARCA or Redis to use: `host:port` or `redis[s]://…`.")
    ] = None
    password: Annotated[str | None, doc("What ARCA asks for, and its clients send.")] = None
    host: Annotated[str, doc("ARCA's address. Off loopback it needs `password`.")] = "127.0.0.1"
    port: Annotated[Port, doc("ARCA's port. 0 takes a free one.")] = 6420
    directory: Annotated[str | None, doc("ARCA's data. Unset: `arca/` in the home.")] = None
    max_size_mb: Annotated[
        Annotated[int, Meta(ge=0)], doc("The size at which ARCA evicts keys. 0 is no limit.")
    ] = 4096
    eviction: Annotated[
        Literal["volatile-lru", "allkeys-lru"],
        doc("Which keys may be evicted: those with a TTL, or all."),
    ] = "volatile-lru"


class EscalationConfig(Struct, frozen=True):
    endpoint: Annotated[
        str | None,
        doc("The OpenAI endpoint of a bigger model. Unset: `model_id` is in this fleet."),
    ] = None
    model_id: Annotated[str | None, doc("The bigger model's name.")] = None
    api_key: Annotated[str | None, doc("The endpoint's key. A caller's is never passed on.")] = None
    trigger: Annotated[
        str | None, doc("A regular expression. An answer that holds a match is escalated.")
    ] = None
    on_split: Annotated[bool, doc("Also escalate when a Conclave has no majority.")] = False
    timeout_seconds: Annotated[
        Positive, doc("How long the bigger model may take before the first answer stands.")
    ] = 600


class ConciergeConfig(Struct, frozen=True):
    embedding_model: Annotated[
        str | None,
        doc(
            "The default embedding model. Unset: `granite-multilingual` for the concierge, and "
            "`minilm-multilingual` for all else. `reame run` starts it when it is first needed."
        ),
    ] = None
    rerank_model: Annotated[
        str, doc("The default reranker. `reame run` starts it when it is first needed.")
    ] = "minilm-reranker"
    origins: Annotated[
        tuple[str, ...], doc("The sites that may ask the concierge of `--concierge` without a key.")
    ] = ()
    requests_per_minute: Annotated[
        Positive, doc("What one visitor may send to one gateway without a key. Past it: 429.")
    ] = 30
    model_timeout_seconds: Annotated[
        Annotated[int, Meta(ge=0)],
        doc("The escalation model's time, after which the selector's answer stands. 0 never asks."),
    ] = 20

    def default_model(self, kind: str) -> str:
        if kind == "rerank":
            return self.rerank_model
        return self.embedding_model or "minilm-multilingual"


class TasksConfig(Struct, frozen=True):
    embedding_models: Annotated[
        tuple[str, ...],
        doc("The embedding models that a task chooses among, by how they do on its examples."),
    ] = ("minilm-multilingual", "minilm")


class LoggingConfig(Struct, frozen=True):
    level: Annotated[
        Literal["debug", "info", "warning", "error"] | None,
        doc("Unset: `info` for servers, `warning` for a chat or a one-shot answer."),
    ] = None


class Config(Struct, frozen=True):
    model: ModelConfig = field(default_factory=ModelConfig)
    memory: MemoryConfig = field(default_factory=MemoryConfig)
    cache: CacheConfig = field(default_factory=CacheConfig)
    speculative: SpeculativeConfig = field(default_factory=SpeculativeConfig)
    server: ServerConfig = field(default_factory=ServerConfig)
    worker: WorkerConfig = field(default_factory=WorkerConfig)
    arca: ArcaConfig = field(default_factory=ArcaConfig)
    escalation: EscalationConfig = field(default_factory=EscalationConfig)
    concierge: ConciergeConfig = field(default_factory=ConciergeConfig)
    tasks: TasksConfig = field(default_factory=TasksConfig)
    logging: LoggingConfig = field(default_factory=LoggingConfig)

    @property
    def blocks_directory(self) -> Path:
        return Path(self.cache.directory or home() / "cache").expanduser().absolute() / "blocks"

    @property
    def archive_directory(self) -> Path:
        return home() / "archive"

    @property
    def arca_directory(self) -> Path:
        return Path(self.arca.directory or home() / "arca").expanduser().absolute()
