"""What a text worker shares with its fleet: KV blocks, answers, and draft acceptance rates."""

import contextlib

import aiohttp

from reame.config.settings import Config
from reame.fleet.arca_link import ArcaLink
from reame.system.lifecycle import background
from reame_workers.fleet.acceptance import AcceptanceSync
from reame_workers.fleet.block_index import BlockIndex
from reame_workers.fleet.corpus import CorpusSync
from reame_workers.fleet.erasure import ErasureWatch
from reame_workers.fleet.peers import Peers
from reame_workers.text_worker import TextWorker


class FleetSharing:
    def __init__(self, worker: TextWorker, arca: ArcaLink, config: Config) -> None:
        self._worker = worker
        self._arca = arca
        self._config = config
        self._corpus = worker.archive and CorpusSync(arca, worker.archive, worker.corpus)
        self.store_id: str | None = None

    async def start(self, stack: contextlib.AsyncExitStack, erasure: ErasureWatch) -> None:
        await self._share_blocks(stack)
        await self._share_drafts(stack, erasure)

    def forget(self) -> None:
        if self._corpus:
            self._corpus.forget()

    async def _share_blocks(self, stack: contextlib.AsyncExitStack) -> None:
        worker, block_io = self._worker, self._worker.block_io
        # The workers of a local ARCA already share one disk.
        if block_io and self._config.cache.peers and not self._arca.is_local:
            index = BlockIndex(
                self._arca, block_io.store, publish_lengths=worker.layout.has_irregular_lengths
            )
            http = await stack.enter_async_context(aiohttp.ClientSession())
            block_io.remote = Peers(self._arca, index, http, lambda: worker.pace)
            self.store_id = index.store_id
            await stack.enter_async_context(background(index.publish()))

    async def _share_drafts(self, stack: contextlib.AsyncExitStack, erasure: ErasureWatch) -> None:
        worker = self._worker
        acceptance = AcceptanceSync(
            self._arca, worker.drafter.proposer.acceptance, worker.card().digest
        )
        await acceptance.adopt()
        # At shutdown, share what was learned since the last round.
        stack.push_async_callback(acceptance.share)
        await stack.enter_async_context(background(acceptance.publish_periodically()))
        if self._corpus:
            stack.push_async_callback(self._corpus.flush)
            await stack.enter_async_context(background(self._corpus.follow(erasure.check)))
