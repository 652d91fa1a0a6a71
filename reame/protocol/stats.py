"""What the roles count. The gateway turns these fields, with their descriptions, into metrics."""

from typing import Annotated

from msgspec import Struct, field

from reame.config.settings import doc


class GatewayCounters(Struct):
    answers: Annotated[int, doc("Chat and completion requests that were answered to the end")] = 0
    answer_seconds: Annotated[float, doc("The time that those took")] = 0.0
    exact_hits: Annotated[int, doc("Requests answered from ARCA")] = 0
    semantic_hits: Annotated[int, doc("Requests answered from ARCA as a paraphrase")] = 0
    exact_joins: Annotated[int, doc("Requests that joined an identical one in flight")] = 0
    exact_misses: Annotated[int, doc("Deterministic requests that a worker had to answer")] = 0
    exact_bypasses: Annotated[int, doc("Requests that could not use the exact cache")] = 0
    exact_saved_seconds: Annotated[float, doc("What the answers from ARCA first took")] = 0.0
    retries: Annotated[int, doc("Times a request moved on to another worker")] = 0
    escalations: Annotated[int, doc("Answers that the bigger model gave")] = 0
    escalation_failures: Annotated[int, doc("Times it failed, and the first answer stood")] = 0
    embedding_hits: Annotated[int, doc("Texts whose embedding was already known")] = 0
    embedding_misses: Annotated[int, doc("Texts that a worker had to embed")] = 0


class SourceCounters(Struct):
    proposed: Annotated[int, doc("Drafted tokens that went into a batch")] = 0
    accepted: Annotated[int, doc("Drafted tokens that went into a batch, and were right")] = 0
    withheld: Annotated[int, doc("Guesses that were not worth a row, and were scored anyway")] = 0
    withheld_right: Annotated[int, doc("Withheld guesses that were right")] = 0


class Counters(Struct):
    requests: Annotated[int, doc("Requests that ended, for any reason")] = 0
    cancelled_requests: Annotated[int, doc("Requests whose client left")] = 0
    preemptions: Annotated[int, doc("Times a request gave up its place in the batch")] = 0
    prefill_tokens: Annotated[int, doc("Prompt tokens that the model read")] = 0
    ram_hit_tokens: Annotated[int, doc("Prompt tokens reused from RAM")] = 0
    disk_hit_tokens: Annotated[int, doc("Prompt tokens restored from a disk, ours or a peer's")] = 0
    peer_hit_tokens: Annotated[int, doc("Tokens of the blocks fetched from peers")] = 0
    generated_tokens: Annotated[int, doc("Tokens of answers")] = 0
    forced_tokens: Annotated[int, doc("Tokens of answers that a grammar decided")] = 0
    steps: Annotated[int, doc("Batches that the model ran")] = 0
    step_rows: Annotated[int, doc("Tokens in those batches")] = 0
    step_seconds: Annotated[float, doc("Time in steps, Python included")] = 0.0
    model_seconds: Annotated[float, doc("Time in steps, inside the backend")] = 0.0
    blocks_written: Annotated[int, doc("KV blocks written to disk")] = 0
    blocks_damaged: Annotated[int, doc("KV blocks that failed their checks")] = 0
    block_write_failures: Annotated[int, doc("KV blocks that the disk did not take")] = 0


class Gauges(Struct):
    running_requests: Annotated[int, doc("Requests in the batch")] = 0
    waiting_requests: Annotated[int, doc("Requests in the queue")] = 0
    kv_token_bytes: Annotated[int, doc("KV of one token")] = 0
    kv_pool_tokens: Annotated[int, doc("Size of the KV pool")] = 0
    kv_used_tokens: Annotated[int, doc("KV that requests and cached prefixes hold")] = 0
    pending_saves: Annotated[int, doc("Prefixes on their way to disk")] = 0
    archive_tokens: Annotated[int, doc("Tokens that Palimpsest can draft from")] = 0
    token_cost_seconds: Annotated[float, doc("The controller's price of an undrafted token")] = 0.0
    row_cost_seconds: Annotated[float, doc("The controller's price of a drafted row")] = 0.0
    draft_rows: Annotated[int, doc("Drafted rows in the latest step")] = 0


class Directory(Struct, frozen=True):
    host: str
    path: str
    # `models`, `blocks`, `archive` or `arca`.
    holds: str
    used_bytes: int
    # On its disk.
    free_bytes: int


class WorkerStats(Struct):
    counters: Counters = field(default_factory=Counters)
    gauges: Gauges = field(default_factory=Gauges)
    drafts: dict[str, SourceCounters] = {}
    # The mechanisms that this model cannot use.
    limitations: tuple[str, ...] = ()
    directories: list[Directory] = []
