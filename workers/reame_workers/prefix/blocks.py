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
    """Lists the blocks that are stored on this box or on a peer."""

    def lengths(self) -> set[int]: ...

    def held(self, blocks: Sequence[Block]) -> list[Block]: ...


class Layout(Protocol):
    """How a prefix maps to blocks.

    `exact` adds a short last block, which only the identical tokens can find again. Warmed prompts
    use it, so that loading a session leaves nothing to compute.
    """

    # Whether blocks may end anywhere, so that a reader must be told which lengths exist.
    has_irregular_lengths: bool

    def blocks(self, salt: str, tokens: Tokens, *, exact: bool = False) -> list[Block]:
        """The blocks that store `tokens`, or as many of them as can be stored."""

    def may_extend(self, have: int, limit: int, *, exact: bool) -> bool:
        """Whether any block could extend the first `have` of `limit` tokens. Does no I/O."""

    def continuations(
        self, salt: str, tokens: Tokens, have: int, stored: BlockListing, *, exact: bool
    ) -> list[Block]:
        """The blocks to attach, in order, to extend the first `have` tokens of a prompt."""


class KeyRoot:
    """Starts a chain of block keys from everything, besides the tokens, that affects KV bytes."""

    def __init__(self, model_digest: str, traits: Traits) -> None:
        self._identity = (model_digest, traits.engine, traits.state_format, traits.kv_type)

    def root(self, layout: str, salt: str) -> bytes:
        return hashlib.sha256(msgspec.json.encode([*self._identity, layout, salt])).digest()


def _chain(key: bytes, tokens: Tokens) -> bytes:
    return hashlib.sha256(key + tokens.tobytes()).digest()


class DeltaLayout:
    """Each block holds its own tokens' KV only, so prompts that start alike share their files."""

    has_irregular_lengths = False

    def __init__(self, keys: KeyRoot, block_tokens: int) -> None:
        self._keys = keys
        self._size = block_tokens

    def blocks(self, salt: str, tokens: Tokens, *, exact: bool = False) -> list[Block]:
        key, blocks = self._keys.root(f"delta {self._size}", salt), []
        for start in range(0, len(tokens), self._size):
            end = min(start + self._size, len(tokens))
            if exact or end - start == self._size:
                key = _chain(key, tokens[start:end])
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

    has_irregular_lengths = True

    def __init__(self, keys: KeyRoot) -> None:
        self._keys = keys

    def blocks(self, salt: str, tokens: Tokens, *, exact: bool = False) -> list[Block]:
        return [Block(_chain(self._keys.root("checkpoint", salt), tokens), 0, len(tokens))]

    def may_extend(self, have: int, limit: int, *, exact: bool) -> bool:
        return have < limit

    def continuations(
        self, salt: str, tokens: Tokens, have: int, stored: BlockListing, *, exact: bool
    ) -> list[Block]:
        ends = sorted((end for end in stored.lengths() if have < end < len(tokens)), reverse=True)
        return stored.held([self.blocks(salt, tokens[:end])[0] for end in ends])[:1]
