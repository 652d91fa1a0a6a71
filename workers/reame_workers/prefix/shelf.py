"""Reads and writes whole blocks, off the model's thread. Every fault here is a cache miss."""

from collections.abc import Collection, Iterator, Sequence

import structlog

from reame.stats import Counters
from reame_workers.backends.protocol import Payload
from reame_workers.prefix.block_file import DamagedBlockError, decode_block, encode_block
from reame_workers.prefix.blocks import Block
from reame_workers.prefix.store import BlockStore

log = structlog.get_logger()


class Shelf:
    def __init__(self, store: BlockStore, counters: Counters, *, compress: bool) -> None:
        self.store = store
        self._counters = counters
        self._compress = compress
        self._failing = False

    def read(self, blocks: Sequence[Block]) -> Iterator[tuple[Block, Payload]]:
        """The blocks in order, up to the first that cannot be had."""
        for block in blocks:
            data = self.store.read(block.name)
            if data is None:
                return
            try:
                yield block, decode_block(block.key, data)
            except DamagedBlockError as error:
                self.reject(block, str(error))
                return

    def reject(self, block: Block, reason: str) -> None:
        log.warning("dropped a damaged KV block", block=block.name, reason=reason)
        self._counters.blocks_damaged += 1
        self.store.discard(block.name)

    def write(self, block: Block, payload: Payload, chain: Collection[str]) -> bool:
        data = encode_block(block.key, payload, compress=self._compress)
        try:
            written = self.store.write(block.name, data, spared=chain)
        except OSError as error:
            if not self._failing:
                log.warning("cannot write KV blocks; prefixes stay in RAM", reason=error.strerror)
            self._failing = True
            self._counters.block_write_failures += 1
            return False
        self._failing = False
        self._counters.blocks_written += written
        return written
