"""Parses tool calls as they arrive, and gives their arguments as JSON whatever their syntax."""

import json
from collections.abc import Callable

from reame.protocol.events import CallPiece
from reame.protocol.prompts import Tool, Toolbox
from reame_workers.markup import NAME, SPACE, CallSyntax, KeyedArguments
from reame_workers.parameters import WORD, Parameters, PlainString
from reame_workers.text.cursor import Cursor, Parser

_PYTHON_WORDS = {"True": "true", "False": "false"}


class CallReader:
    """The grammar has checked the text, so anything unexpected is its end and stops the reading."""

    def __init__(
        self, cursor: Cursor, toolbox: Toolbox | None, found: Callable[[CallPiece], None]
    ) -> None:
        self._cursor, self._found = cursor, found
        self._tools = toolbox.callable if toolbox else []
        self.count = 0

    def heads(self, text: str) -> dict[str, Tool]:
        """What `text` is for each tool that may be called."""
        return {text.replace(NAME, tool.name): tool for tool in self._tools}

    def read_after_trigger(self, syntax: CallSyntax) -> Parser[None]:
        heads = self.heads(syntax.first.removeprefix(syntax.trigger))
        if head := (yield from self._cursor.choose(heads)):
            yield from self.read(syntax, heads[head])

    def read(self, syntax: CallSyntax, tool: Tool) -> Parser[None]:
        """Starts at the arguments of the first call, which is to `tool`."""
        later = self.heads(syntax.next) if syntax.next else {}
        while True:
            self._found(CallPiece(self.count, tool.name))
            self.count += 1
            if syntax.keyed:
                yield from self._read_keyed(syntax.keyed, Parameters(tool))
            else:
                yield from self._read_value()
            if not (head := (yield from self._cursor.choose(later))):
                return
            tool = later[head]

    def _read_keyed(self, syntax: KeyedArguments, parameters: Parameters) -> Parser[None]:
        # By the text from each key to its value: the key, and what kind of raw string it takes.
        keys: dict[str, tuple[str, PlainString | None]] = {}
        for name, schema, _ in parameters.properties or ():
            string = parameters.string_of(schema) if syntax.raw_string else None
            tags = syntax.raw_string if string and syntax.raw_string else syntax.value
            keys[name + tags.open] = name, string
        self._emit("{")
        before, end, separator = syntax.first_key, syntax.empty, ""
        while True:
            chosen = yield from self._cursor.choose([end, *(before + key for key in keys)])
            if chosen is None:
                return
            if chosen == end:
                return self._emit("}")
            name, string = keys[chosen.removeprefix(before)]
            self._emit(f"{separator}{json.dumps(name, ensure_ascii=False)}: ")
            if string and syntax.raw_string:
                yield from self._read_raw_string(syntax.raw_string.close, nullable=string.nullable)
            else:
                yield from self._read_value(syntax.quote)
                yield from self._cursor.choose([syntax.value.close])
            before, end, separator = syntax.next_key, syntax.end, ", "

    def _read_raw_string(self, closing: str, *, nullable: bool = False) -> Parser[None]:
        if nullable and (yield from self._cursor.choose(["null" + closing, "None" + closing])):
            return self._emit("null")
        self._emit('"')
        yield from self._cursor.until(
            {closing, closing.lstrip(SPACE)},
            lambda text: self._emit(json.dumps(text, ensure_ascii=False)[1:-1]),
            flush=False,
        )
        self._emit('"')

    def _read_value(self, quote: str = "") -> Parser[None]:
        """Reads JSON, in which strings may also stand between `quote`s, and keys may have none."""
        depth = 0
        while True:
            if quote and (yield from self._cursor.choose([quote])):
                yield from self._read_raw_string(quote)
            elif word := (yield from self._cursor.take_all(WORD)):
                is_key = depth > 0 and (yield from self._cursor.peek()) == ":"
                self._emit(f'"{word}"' if is_key else _PYTHON_WORDS.get(word, word))
            else:
                character = yield from self._cursor.take()
                self._emit(character)
                depth += (character in "{[") - (character in "}]")
                if character == '"':
                    yield from self._read_json_string()
            if depth <= 0:
                return

    def _read_json_string(self) -> Parser[None]:
        while (yield from self._cursor.until(('"', "\\"), self._emit)) != '"':
            self._emit("\\" + (yield from self._cursor.take()))
        self._emit('"')

    def _emit(self, text: str) -> None:
        if text:
            self._found(CallPiece(self.count - 1, arguments=text))
