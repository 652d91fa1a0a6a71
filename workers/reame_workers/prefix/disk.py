"""Moves KV between the pool and the disk without making the model's thread wait.

Each transfer is a generator that runs on the model's thread, where it exports or attaches. It
hands the slow part to a helper thread and yields until that is done.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from reame_workers.backends.protocol import Backend, Payload
from reame_workers.prefix.block_io import BlockIO
from reame_workers.prefix.blocks import Block, Layout
from reame_workers.prefix.resident import Prefix, ResidentPrefixes
from reame_workers.tokens import Tokens

T = TypeVar("T")

# The most KV that a transfer moves between two steps. This also bounds the memory that it holds.
_BURST_BYTES = 32 << 20


class _Save(NamedTuple):
    holder: Prefix
    transfer: Iterator[None]
    callbacks: list[Callable[[], None]]

    def end(self) -> None:
        self.holder.pins -= 1
        for callback in self.callbacks:
            callback()


class DiskTier:
    def __init__(
        self, backend: Backend, layout: Layout, block_io: BlockIO, wake: Callable[[], None]
    ) -> None:
        self._backend = backend
        self._layout = layout
        self._block_io = block_io
        self._wake = wake
        self._readers = ThreadPoolExecutor(2, "block-reader")
        # One thread, so that its tasks run in order.
        self._writer = ThreadPoolExecutor(1, "block-writer")
        self._saves: deque[_Save] = deque()
        # The blocks that queued saves have exported. Each save checked the disk before the earlier
        # ones wrote to it, so without this they would be written twice.
        self._exported: set[str] = set()
        self._writer.submit(block_io.store.trim)

    @property
    def saving(self) -> int:
        return len(self._saves)

    def save(self, holder: Prefix, length: int, *, exact: bool) -> None:
        """Stores the holder's first `length` tokens, or marks them as used if they are stored."""
        if blocks := self._layout.blocks(holder.salt, holder.tokens[:length], exact=exact):
            holder.pins += 1
            missing = self._start(
                self._writer, self._block_io.store.touch, [b.name for b in blocks]
            )
            self._saves.append(_Save(holder, self._save(holder, blocks, missing), []))

    def after_saves(self, callback: Callable[[], None]) -> None:
        if self._saves:
            self._saves[-1].callbacks.append(callback)
        else:
            callback()

    def poll(self) -> None:
        while self._saves and resume(self._saves[0].transfer):
            self._saves.popleft().end()
        if not self._saves:
            self._exported.clear()

    def abandon_saves(self) -> None:
        """Drops the queued saves and waits for the current write. This is the only call in which
        the model's thread waits for the disk."""
        while self._saves:
            self._saves.pop().end()
        self._writer.submit(lambda: None).result()

    def restore(
        self, prefix: Prefix, resident: ResidentPrefixes, *, exact: bool
    ) -> Iterator[None] | None:
        """Starts extending a prefix from disk, unless there can be nothing to add."""
        if not self._layout.may_extend(prefix.length, len(prefix.tokens) - 1, exact=exact):
            return None
        stored = self._read(prefix.salt, prefix.tokens[:], prefix.length, exact)
        return self._restore(prefix, resident, stored, self._start(self._readers, _burst, stored))

    def _save(
        self, holder: Prefix, blocks: list[Block], missing: Future[set[str]]
    ) -> Iterator[None]:
        yield from _until_done(missing)
        names = [block.name for block in blocks]
        unsaved = missing.result() - self._exported
        exports = (
            (block, self._backend.export(holder.slot, block.start, block.end))
            for block in blocks
            if block.name in unsaved
        )
        self._exported |= unsaved
        while burst := _burst(exports):
            written = self._start(self._writer, self._write, burst, names)
            yield from _until_done(written)
            if not written.result():
                break

    def _write(self, burst: list[tuple[Block, Payload]], chain: list[str]) -> bool:
        protected = set(chain)
        written = all(self._block_io.write(block, payload, protected) for block, payload in burst)
        self._block_io.store.touch(chain)
        return written

    def _read(
        self, salt: str, tokens: Tokens, have: int, exact: bool
    ) -> Iterator[tuple[Block, Payload]]:
        blocks = self._layout.continuations(salt, tokens, have, self._block_io, exact=exact)
        yield from self._block_io.read(blocks)

    def _restore(
        self,
        prefix: Prefix,
        resident: ResidentPrefixes,
        stored: Iterator[tuple[Block, Payload]],
        arriving: Future[list[tuple[Block, Payload]]],
    ) -> Iterator[None]:
        while True:
            yield from _until_done(arriving)
            if not (burst := arriving.result()):
                return
            arriving = self._start(self._readers, _burst, stored)
            for block, payload in burst:
                while not resident.reclaim(block.end - block.start):
                    if not self.saving:
                        return
                    yield
                resident.truncate(prefix, block.start)
                if not self._backend.attach(prefix.slot, block.end, payload):
                    self._writer.submit(self._block_io.reject, block, "the engine refused it")
                    return
                prefix.length = block.end
                resident.truncate(prefix, len(prefix.tokens) - 1)

    def _start(
        self, threads: ThreadPoolExecutor, task: Callable[..., T], *args: object
    ) -> Future[T]:
        future = threads.submit(task, *args)
        future.add_done_callback(lambda _: self._wake())
        return future


def resume(transfer: Iterator[None]) -> bool:
    """Runs a transfer until it has to wait, and returns whether it has ended."""
    for _ in transfer:
        return False
    return True


def _until_done(future: Future[T]) -> Iterator[None]:
    while not future.done():
        yield


def _burst(blocks: Iterator[tuple[Block, Payload]]) -> list[tuple[Block, Payload]]:
    burst, size = [], 0
    while size < _BURST_BYTES and (item := next(blocks, None)):
        burst.append(item)
        size += len(item[1])
    return burst
