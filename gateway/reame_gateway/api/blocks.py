"""Divides an answer into blocks of reasoning, text and tool calls, for the dialects that do."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from reame.protocol.events import Text, TokenLogprob
from reame_gateway.message_json import Json, decode_arguments

Kind = Literal["reasoning", "text", "call"]


@dataclass
class Block:
    kind: Kind
    # Its place among the answer's blocks.
    index: int
    # A call's number among the answer's calls, and its tool.
    call: int = 0
    name: str = ""
    # For a call, its arguments.
    text: str = ""
    logprobs: list[TokenLogprob] = field(default_factory=list)

    @property
    def arguments(self) -> Json | None:
        """None if the token limit cut the call short."""
        arguments = decode_arguments(self.text) if self.text else None
        return arguments if isinstance(arguments, dict) else None


class Opened(NamedTuple):
    block: Block


class Grew(NamedTuple):
    block: Block
    text: str
    logprobs: tuple[TokenLogprob, ...]


class Closed(NamedTuple):
    block: Block


Change = Opened | Grew | Closed


class Blocks:
    """One block is open at a time. While a change is being read, its block is as of that change."""

    def __init__(self) -> None:
        self.all: list[Block] = []

    def add(self, text: Text) -> Iterator[Change]:
        if text.reasoning:
            yield from self._extend("reasoning", text.reasoning)
        if text.text or (text.logprobs and self._is_open("text")):
            yield from self._extend("text", text.text, text.logprobs)
        for call in text.calls:
            if call.name:
                yield from self._open(Block("call", len(self.all), call.index, call.name))
            if call.arguments:
                yield from self._extend("call", call.arguments)

    def close(self) -> Iterator[Change]:
        """An empty answer gets an empty text, since clients read the first block unchecked."""
        if not self.all:
            yield from self._open(Block("text", 0))
        yield Closed(self.all[-1])

    def _is_open(self, kind: Kind) -> bool:
        return bool(self.all) and self.all[-1].kind == kind

    def _open(self, block: Block) -> Iterator[Change]:
        if self.all:
            yield Closed(self.all[-1])
        self.all.append(block)
        yield Opened(block)

    def _extend(
        self, kind: Kind, text: str, logprobs: tuple[TokenLogprob, ...] = ()
    ) -> Iterator[Change]:
        if not self._is_open(kind):
            yield from self._open(Block(kind, len(self.all)))
        block = self.all[-1]
        block.text += text
        block.logprobs += logprobs
        yield Grew(block, text, logprobs)


def blocks_of(texts: Iterable[Text]) -> list[Block]:
    """The blocks of a whole answer."""
    blocks = Blocks()
    changes = [*(change for text in texts for change in blocks.add(text)), *blocks.close()]
    return [change.block for change in changes if isinstance(change, Closed)]
