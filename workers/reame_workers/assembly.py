"""Puts a worker's parts together around a model."""

import hashlib
import threading
from collections.abc import Callable
from datetime import date

import msgspec

from reame.config import Config
from reame.errors import bad_request
from reame.files import private_directory
from reame.fleet import ModelCard
from reame.messages import Event, Job
from reame.stats import Counters, WorkerStats
from reame_workers.backends.protocol import Backend, Tokenizer
from reame_workers.engine.engine import Engine
from reame_workers.engine.grammar import Grammars
from reame_workers.engine.pace import PaceMeter
from reame_workers.engine.sequence import Sequence
from reame_workers.engine.thread import ModelThread
from reame_workers.prefix.blocks import layout_for
from reame_workers.prefix.cache import PrefixCache
from reame_workers.prefix.disk import DiskTier
from reame_workers.prefix.shelf import Shelf
from reame_workers.prefix.store import BlockStore
from reame_workers.text.prompts import PromptBuilder

# Raised whenever a change to Reame gives the same job another answer, to retire stored ones.
_ANSWER_VERSION = 1


class Worker:
    """A model with its thread running, ready for jobs."""

    def __init__(
        self, backend: Backend, tokenizer: Tokenizer, name: str, digest: str, config: Config
    ) -> None:
        self.traits = backend.traits
        self.limitations = () if self.traits.cuttable else ("prefix reuse at any token",)
        self._tokenizer = tokenizer
        self._name, self._digest = name, digest
        self._counters = Counters()
        self._caching = config.cache.enabled
        self.meter = PaceMeter(backend)
        self._prompts = PromptBuilder(tokenizer, self.traits)
        self._grammars = Grammars(tokenizer)
        self.shelf: Shelf | None = None
        wake, disk = threading.Event(), None
        if config.cache.enabled and config.cache.max_size_mb:
            directory = private_directory(config.cache_directory / "blocks")
            store = BlockStore(directory, config.cache.max_size_mb << 20)
            self.shelf = Shelf(store, self._counters, compress=config.cache.compress)
            layout = layout_for(digest, self.traits, config.cache.block_tokens)
            disk = DiskTier(backend, layout, self.shelf, wake.set)
        cache = PrefixCache(backend, disk, self._counters, enabled=config.cache.enabled)
        self.thread = ModelThread(Engine(backend, cache, self.meter, self._counters), wake)

    def prepare(self, job: Job, listener: Callable[[Event], None]) -> Sequence:
        """Tokenizes and checks a job. It can take a while, and any thread may call it."""
        if job.warm and not self._caching:
            raise bad_request("There is nothing to warm while cache.enabled is false.")
        prompt = self._prompts.build(job)
        guide = self._grammars.guide(job.constraint) if job.constraint else None
        return Sequence(job, prompt, guide, self._tokenizer, self.traits.context_tokens, listener)

    def stats(self) -> WorkerStats:
        return WorkerStats(self._counters, self.thread.gauges, self.limitations)

    def card(self) -> ModelCard:
        traits, template = self.traits, self._tokenizer.chat_template or ""
        # Some templates write the date into every prompt.
        day = date.today() if "strftime_now" in template else None
        identity = [_ANSWER_VERSION, self._digest, template, day, traits.engine, traits.kv_type]
        fingerprint = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()
        return ModelCard(
            self._name, self._digest, traits.engine, traits.context_tokens, fingerprint
        )
