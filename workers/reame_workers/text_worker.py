"""A worker that serves a language model. It connects the engine, the caches and the drafter."""

import asyncio
import functools
import hashlib
import threading
from collections.abc import Callable
from concurrent.futures import Future

import msgspec

from reame.config.settings import Config
from reame.fleet.erasure import erase_files
from reame.models.memo import remembered
from reame.protocol.events import Accepted, Event
from reame.protocol.heartbeats import ModelCard, Pace
from reame.protocol.jobs import Generate, Prefill, TextJob, Tokenize
from reame.protocol.stats import Counters, WorkerStats
from reame.protocol.wire import decode_text_job
from reame.system.files import private_directory
from reame.system.watchdog import Watchdog
from reame_workers.backends.protocol import Backend, Tokenizer
from reame_workers.drafting.draft_model import DraftModel
from reame_workers.drafting.drafter import Drafter
from reame_workers.drafting.forms import FormRules
from reame_workers.drafting.lookup import Prediction, PromptLookup
from reame_workers.drafting.palimpsest.archive import Palimpsest
from reame_workers.drafting.palimpsest.log import ArchiveLog
from reame_workers.drafting.proposer import Proposer
from reame_workers.drafting.source import DraftSource
from reame_workers.drafting.step_cost import StepCost
from reame_workers.engine.engine import Engine
from reame_workers.engine.pace import PaceMeter
from reame_workers.engine.request import Request
from reame_workers.engine.sequence import Sequence
from reame_workers.engine.thread import ModelThread
from reame_workers.prefix.block_io import BlockIO
from reame_workers.prefix.blocks import KeyRoot
from reame_workers.prefix.cache import PrefixCache
from reame_workers.prefix.disk import DiskTier
from reame_workers.prefix.reuse import reuse_policy
from reame_workers.prefix.store import BlockStore
from reame_workers.preprocessing import JobPreprocessor
from reame_workers.tokenizing import Tokenizing

# Increase this whenever a change gives the same job another answer. Stored answers then expire.
_ANSWER_VERSION = 2


class TextWorker:
    """Starts the model's thread, and is then ready for jobs."""

    def __init__(
        self,
        backend: Backend,
        tokenizer: Tokenizer,
        name: str,
        digest: str,
        config: Config,
        draft_model: DraftModel | None = None,
    ) -> None:
        self.traits = backend.traits
        self._reuse = reuse_policy(self.traits)
        self.limitations = self._reuse.limitations
        self._meter = PaceMeter(backend)
        self._tokenizer, self._name, self._digest, self._config = tokenizer, name, digest, config
        self._counters = Counters()
        self._preprocessor = JobPreprocessor(tokenizer, self.traits, config)
        self._tokenizing = Tokenizing(tokenizer, self.traits, config.model.show_schema)
        self._draft_model = draft_model
        self.block_io = self._open_block_io()
        self.archive = self._open_archive()
        self.drafter = self._new_drafter()
        wake = threading.Event()
        self.layout = self._reuse.layout(KeyRoot(digest, self.traits), config.cache.block_tokens)
        disk = DiskTier(backend, self.layout, self.block_io, wake.set) if self.block_io else None
        self._cache = PrefixCache(backend, disk, self._counters, enabled=config.cache.enabled)
        engine = Engine(
            backend, self._cache, self.drafter, self._meter, self._counters, self._archive_answer
        )
        self.watchdog = Watchdog()
        self.thread = ModelThread(
            engine,
            wake,
            lambda: self.watchdog.step(self.pace.prompt_token_s * self.traits.max_rows),
        )

    @property
    def pace(self) -> Pace:
        return self._meter.pace

    @property
    def ended(self) -> Future[None]:
        return self.thread.ended

    def stop(self) -> None:
        self.thread.stop()

    async def perform(self, body: bytes, listener: Callable[[Event], None]) -> None:
        """Runs a job until it is cancelled."""
        job = decode_text_job(body)
        if isinstance(job, Tokenize):
            listener(await asyncio.to_thread(self._tokenizing.perform, job))
            return
        request = await asyncio.to_thread(self.prepare, job, listener)
        listener(Accepted(request.loosened))
        self.thread.submit(request)
        try:
            await asyncio.Future()
        finally:
            self.thread.cancel(request)

    def prepare(self, job: TextJob, listener: Callable[[Event], None]) -> Request:
        """Tokenizes and checks a job. It can take a while, and any thread may call it."""

        def after_saving(event: Event) -> None:
            # The job's blocks are queued later in this step, so start waiting only after the step.
            self.thread.call(lambda: self._cache.after_saves(lambda: listener(event)))

        prepared = self._preprocessor.prepare(job)
        is_snapshot = isinstance(job, Prefill) and job.snapshot
        tokenizer = self._preprocessor.reply_tokenizer
        return Request(prepared, tokenizer, after_saving if is_snapshot else listener)

    async def erase(self) -> None:
        """Forgets every prompt and answer, except those of the requests that are running."""
        await asyncio.wrap_future(self.thread.call(self._cache.forget))
        if self._draft_model:
            await asyncio.wrap_future(self.thread.call(self._draft_model.forget))
        if self.archive:
            await asyncio.wrap_future(self.archive.forget())
        await asyncio.to_thread(erase_files, self._config)

    def stats(self) -> WorkerStats:
        archived = self.archive.index.size if self.archive else 0
        gauges = msgspec.structs.replace(self.thread.gauges, archive_tokens=archived)
        return WorkerStats(self._counters, gauges, self.drafter.counters, self.limitations)

    def card(self) -> ModelCard:
        traits, template = self.traits, self._tokenizer.chat_template or ""
        identity = [_ANSWER_VERSION, self._digest, template, traits.engine, traits.kv_type]
        identity.append(self._config.model.show_schema)
        fingerprint = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()
        return ModelCard(
            self._name,
            self._digest,
            traits.engine,
            traits.context_tokens,
            fingerprint,
            self.corpus,
            traits.parallel,
            parameters=traits.parameters,
            thinks=self._preprocessor.thinks,
            infills=self._tokenizer.infill_tokens is not None,
        )

    @functools.cached_property
    def corpus(self) -> str:
        """A hash of the vocabulary. Models with the same vocabulary share one corpus."""

        def hash_pieces() -> str:
            pieces = [self._tokenizer.piece(token) for token in range(self._tokenizer.size)]
            return hashlib.sha256(msgspec.msgpack.encode(pieces)).hexdigest()

        return remembered(("vocabulary", self._digest), hash_pieces)[:16]

    @property
    def _drafting(self) -> bool:
        return self._config.speculative.enabled and self._reuse.allows_drafts

    def _open_block_io(self) -> BlockIO | None:
        settings = self._config.cache
        if not settings.enabled or not settings.max_size_mb:
            return None
        store = BlockStore(
            private_directory(self._config.blocks_directory), settings.max_size_mb << 20
        )
        return BlockIO(store, self._counters, compress=settings.compress)

    def _open_archive(self) -> Palimpsest | None:
        if not self._drafting or not self._config.speculative.corpus:
            return None
        budget_bytes = self._config.speculative.corpus_mb << 20
        log = ArchiveLog(
            private_directory(self._config.archive_directory) / self.corpus, budget_bytes
        )
        return Palimpsest(log, budget_bytes // 4, self._tokenizer.size)

    def _new_drafter(self) -> Drafter:
        settings = self._config.speculative
        optional: list[DraftSource | None] = [
            Prediction(),
            self.archive,
            PromptLookup() if settings.lookup else None,
            FormRules(self._tokenizer) if settings.forms else None,
        ]
        sources = list(filter(None, optional)) if self._drafting else []
        proposer = Proposer(sources, self._draft_model if self._drafting else None, self._tokenizer)
        cost = StepCost(self._meter.pace, self.traits.efficient_rows, self.traits.experts)
        return Drafter(proposer, cost, settings.draft_tokens)

    def _archive_answer(self, sequence: Sequence) -> None:
        # Only the first candidate is archived. The others are sampled to differ from it, and a
        # scored continuation is not the model's own text, so both would make poor drafts.
        job = sequence.job
        if (
            self.archive
            and sequence.candidate == 0
            and isinstance(job, Generate)
            and not job.no_store
        ):
            self.archive.remember(job.salt, sequence.tokens, sequence.prompt_length)
