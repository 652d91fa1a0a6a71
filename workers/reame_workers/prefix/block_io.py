"""Reads blocks from the local store or a peer, and writes them to the local store.

It runs off the model's thread, and it treats every fault as a cache miss.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Protocol

import structlog

from reame.protocol.stats import Counters
from reame_workers.backends.protocol import Payload
from reame_workers.prefix.block_file import DamagedBlockError, decode_block, encode_block
from reame_workers.prefix.blocks import Block, end_of
from reame_workers.prefix.store import BlockStore

log = structlog.get_logger()


class RemoteStores(Protocol):
    """The block stores of other boxes. No method raises."""

    def fetch(self, block: Block) -> tuple[bytes, str] | None:
        """The block's file, not yet verified, and the id of the store that it came from."""

    def held(self, blocks: Sequence[Block]) -> list[bool]: ...

    def checkpoint_lengths(self) -> set[int]: ...

    def report_damaged(self, block: Block, store_id: str) -> None: ...

    def announce(self, block: Block) -> None: ...


class BlockIO:
    def __init__(self, store: BlockStore, counters: Counters, *, compress: bool) -> None:
        self.store = store
        self.remote: RemoteStores | None = None
        self._counters = counters
        self._compress = compress
        self._failing = False

    def lengths(self) -> set[int]:
        remote = self.remote.checkpoint_lengths() if self.remote else ()
        return {*map(end_of, self.store.names()), *remote}

    def held(self, blocks: Sequence[Block]) -> list[Block]:
        local = set(self.store.names())
        remote = self.remote.held(blocks) if self.remote else [False] * len(blocks)
        return [
            b for b, elsewhere in zip(blocks, remote, strict=True) if elsewhere or b.name in local
        ]

    def read(self, blocks: Sequence[Block]) -> Iterator[tuple[Block, Payload]]:
        """Yields the blocks in order, and stops at the first one that is unavailable."""
        for block in blocks:
            payload = self._read_local(block)
            if payload is None and (payload := self._read_remote(block)) is None:
                return
            yield block, payload

    def reject(self, block: Block, reason: str) -> None:
        self._note_damage(block, reason)
        self.store.discard(block.name)

    def write(self, block: Block, payload: Payload, chain: Collection[str]) -> bool:
        data = encode_block(block.key, payload, compress=self._compress)
        try:
            written = self.store.write(block.name, data, protected=chain)
        except OSError as error:
            if not self._failing:
                log.warning("cannot write KV blocks; prefixes stay in RAM", reason=error.strerror)
            self._failing = True
            self._counters.block_write_failures += 1
            return False
        self._failing = False
        self._counters.blocks_written += written
        if written and self.remote:
            self.remote.announce(block)
        return written

    def _read_local(self, block: Block) -> Payload | None:
        if (data := self.store.read(block.name)) is None:
            return None
        try:
            return decode_block(block.key, data)
        except DamagedBlockError as error:
            self.reject(block, str(error))
            return None

    def _read_remote(self, block: Block) -> Payload | None:
        remote = self.remote
        if not remote or not (fetched := remote.fetch(block)):
            return None
        data, store_id = fetched
        try:
            payload = decode_block(block.key, data)
        except DamagedBlockError as error:
            self._note_damage(block, f"from a peer: {error}")
            remote.report_damaged(block, store_id)
            return None
        self._counters.peer_hit_tokens += block.end - block.start
        return payload

    def _note_damage(self, block: Block, reason: str) -> None:
        log.warning("dropped a damaged KV block", block=block.name, reason=reason)
        self._counters.blocks_damaged += 1
