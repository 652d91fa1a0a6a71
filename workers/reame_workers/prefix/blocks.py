"""How a prefix is divided into stored blocks, and what each block is called."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import msgspec

from reame_workers.backends.protocol import Traits
from reame_workers.tokens import Tokens


class Block(NamedTuple):
    """The KV of positions `start` to `end`. Its key covers every token before `end`."""

    key: bytes
    start: int
    end: int

    @property
    def name(self) -> str:
        return f"{self.end}-{self.key.hex()}"


def end_of(name: str) -> int:
    return int(name.partition("-")[0])


class BlockListing(Protocol):
    """What is stored, here or elsewhere."""

    def lengths(self) -> set[int]: ...

    def held(self, blocks: Sequence[Block]) -> list[Block]: ...


class Layout(Protocol):
    """`exact` adds a short last block, which only the very same tokens can find again. It is for
    warmed prompts, so that loading a session has nothing left to compute."""

    def blocks(self, salt: str, tokens: Tokens, *, exact: bool = False) -> list[Block]:
        """The blocks that store `tokens`, or as many of them as can be stored."""

    def may_extend(self, have: int, limit: int, *, exact: bool) -> bool:
        """Whether any block could add to the first `have` of `limit` tokens. Takes no time."""

    def continuations(
        self, salt: str, tokens: Tokens, have: int, stored: BlockListing, *, exact: bool
    ) -> list[Block]:
        """The blocks to attach, in order, to have more of a prompt than its first `have` tokens."""


class _Keys:
    def __init__(self, model_digest: str, traits: Traits) -> None:
        self._identity = (model_digest, traits.engine, traits.state_format, traits.kv_type)

    def root(self, layout: str, salt: str) -> bytes:
        return hashlib.sha256(msgspec.json.encode([*self._identity, layout, salt])).digest()


def _link(key: bytes, tokens: Tokens) -> bytes:
    return hashlib.sha256(key + tokens.tobytes()).digest()


class DeltaLayout:
    """Each block holds its own tokens' KV only, so prompts that start alike share their files."""

    def __init__(self, keys: _Keys, block_tokens: int) -> None:
        self._keys = keys
        self._size = block_tokens

    def blocks(self, salt: str, tokens: Tokens, *, exact: bool = False) -> list[Block]:
        key, blocks = self._keys.root(f"delta {self._size}", salt), []
        for start in range(0, len(tokens), self._size):
            end = min(start + self._size, len(tokens))
            if exact or end - start == self._size:
                key = _link(key, tokens[start:end])
                blocks.append(Block(key, start, end))
        return blocks

    def may_extend(self, have: int, limit: int, *, exact: bool) -> bool:
        return have < limit and (exact or have // self._size < (limit + 1) // self._size)

    def continuations(
        self, salt: str, tokens: Tokens, have: int, stored: BlockListing, *, exact: bool
    ) -> list[Block]:
        return self.blocks(salt, tokens, exact=exact)[have // self._size :]


class CheckpointLayout:
    """One block holds a whole state: for models whose state cannot be divided."""

    def __init__(self, keys: _Keys) -> None:
        self._keys = keys

    def blocks(self, salt: str, tokens: Tokens, *, exact: bool = False) -> list[Block]:
        return [Block(_link(self._keys.root("checkpoint", salt), tokens), 0, len(tokens))]

    def may_extend(self, have: int, limit: int, *, exact: bool) -> bool:
        return have < limit

    def continuations(
        self, salt: str, tokens: Tokens, have: int, stored: BlockListing, *, exact: bool
    ) -> list[Block]:
        ends = sorted((end for end in stored.lengths() if have < end < len(tokens)), reverse=True)
        return stored.held([self.blocks(salt, tokens[:end])[0] for end in ends])[:1]


def layout_for(model_digest: str, traits: Traits, block_tokens: int) -> Layout:
    keys = _Keys(model_digest, traits)
    return DeltaLayout(keys, block_tokens) if traits.rewindable else CheckpointLayout(keys)
