"""What a text worker shares with its fleet: KV blocks, the corpus, and experience of drafts."""

import contextlib

import aiohttp

from reame.config.settings import Config
from reame.fleet.arca_link import ArcaLink
from reame.system.lifecycle import background
from reame_workers.assembly import Worker
from reame_workers.fleet.block_index import BlockIndex
from reame_workers.fleet.corpus import CorpusLink
from reame_workers.fleet.erasure import ErasureWatch
from reame_workers.fleet.experience import Experience
from reame_workers.fleet.peers import Peers


class Sharing:
    def __init__(self, worker: Worker, arca: ArcaLink, config: Config) -> None:
        self._worker = worker
        self._arca = arca
        self._config = config
        self._corpus = worker.archive and CorpusLink(arca, worker.archive, worker.corpus)
        self.shelf_id: str | None = None

    async def start(self, stack: contextlib.AsyncExitStack, erasure: ErasureWatch) -> None:
        await self._share_blocks(stack)
        await self._share_drafts(stack, erasure)

    def forget(self) -> None:
        if self._corpus:
            self._corpus.forget()

    async def _share_blocks(self, stack: contextlib.AsyncExitStack) -> None:
        worker, shelf = self._worker, self._worker.shelf
        # The workers of a local ARCA already share one disk.
        if shelf and self._config.cache.peers and not self._arca.is_local:
            index = BlockIndex(self._arca, shelf.store, checkpoints=not worker.traits.cuttable)
            http = await stack.enter_async_context(aiohttp.ClientSession())
            shelf.remote = Peers(self._arca, index, http, lambda: worker.pace)
            self.shelf_id = index.shelf_id
            await stack.enter_async_context(background(index.publish()))

    async def _share_drafts(self, stack: contextlib.AsyncExitStack, erasure: ErasureWatch) -> None:
        worker = self._worker
        experience = Experience(self._arca, worker.drafter.guesser.acceptance, worker.card().digest)
        await experience.adopt()
        # On the way out, what was learned since the last round is sent too.
        stack.push_async_callback(experience.share)
        await stack.enter_async_context(background(experience.keep_sharing()))
        if self._corpus:
            stack.push_async_callback(self._corpus.flush)
            await stack.enter_async_context(background(self._corpus.follow(erasure.check)))
