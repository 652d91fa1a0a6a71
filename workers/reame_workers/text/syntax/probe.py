"""Renders made-up conversations, whose texts are easy to find again in the result."""

import itertools
import json
import re
from collections.abc import Sequence
from typing import Any

from reame.errors import RequestError
from reame.protocol.prompts import Message, Tool, ToolCall
from reame_workers.markup import TAG, Tags
from reame_workers.text.template import CONTENT_PART, ChatTemplate, InputForm
from reame_workers.text.tools import describe

QUESTION, TEXT, THOUGHT, DESCRIPTION = "Qx7question", "Qx7text", "Qx7thought", "Qx7description"
TOOL, OTHER_TOOL, KEY = "qx7tool", "qx7other", "qx7key"
# The model is made to write this id where its syntax has one. It is the history's first too.
CALL_ID = "call00001"
ANSWER = Message("assistant", TEXT)
FOLLOW_UP = Message("user", "Qx7more")

_PARAMETERS = {
    "type": "object",
    "properties": {KEY: {"type": "string", "description": "A key."}},
    "required": [KEY],
}
TOOLS = [describe(Tool(name, json.dumps(_PARAMETERS), DESCRIPTION)) for name in (TOOL, OTHER_TOOL)]
_REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning", "thought", CONTENT_PART)
_UNIT = re.compile(rf"{TAG.pattern}|\w+|.", re.DOTALL)


def calling(*arguments: dict[str, Any], reasoning: str = "") -> Message:
    """A message with one call or two."""
    names = (TOOL, OTHER_TOOL)
    calls = (ToolCall(CALL_ID, *call) for call in zip(names, arguments, strict=False))
    return Message("assistant", "", tool_calls=tuple(calls), reasoning=reasoning)


class Probe:
    def __init__(self, template: ChatTemplate, end_texts: Sequence[str]) -> None:
        """`end_texts` are those of the tokens that end an answer."""
        self._template, self.end_texts = template, end_texts
        self.form = InputForm()
        self._find_form()
        self.prompt = self.after_question()

    def render(self, *messages: Message, tools: bool = False) -> str:
        """Renders a question and these messages, or the prompt if there are none. The result is
        empty if the template refuses."""
        try:
            return self._template.render(
                [Message("user", QUESTION), *messages],
                generation_prompt=not messages,
                tools=TOOLS if tools else (),
                thinking=True,
                form=self.form,
            )
        except RequestError:
            return ""

    def after_question(self, *messages: Message, tools: bool = False) -> str:
        return self.render(*messages, tools=tools).partition(QUESTION)[2]

    def follows_prompt(self, text: str, thought: Tags | None) -> bool:
        """Whether the text begins as the prompt ends, but for the tags of a thought."""
        unmatched = self.prompt.removeprefix(common_start(self.prompt, text))
        return not without_leading(unmatched, *(thought or ())).strip()

    def after_prompt(self, text: str) -> str:
        """What the model would have written of a text that follows the question."""
        return text.removeprefix(common_start(self.prompt, text))

    def with_thought(self) -> str:
        """A turn that shows its thought, if any does. Some show it only before a call."""
        answer = self.after_question(Message("assistant", TEXT, reasoning=THOUGHT))
        call = self.after_question(calling({}, reasoning=THOUGHT), tools=True)
        # A template that expects only text prints a list of parts as it is.
        shown = (turn for turn in (answer, call) if not re.search("""["']thinking["']""", turn))
        return next((turn for turn in shown if THOUGHT in turn), "")

    def _find_form(self) -> None:
        """Each choice stays at its default unless another works where that does not."""
        usual = self.form
        for needs_tools, needs_reasoning in itertools.product((False, True), repeat=2):
            self.form = usual._replace(needs_tools=needs_tools, needs_reasoning=needs_reasoning)
            if self.render(ANSWER, FOLLOW_UP):
                usual = self.form
                break
        for as_text in (False, True):
            self.form = usual._replace(arguments_as_text=as_text)
            if self.render(calling({KEY: TEXT}), tools=True):
                usual = self.form
                break
        for field in _REASONING_FIELDS:
            self.form = usual._replace(reasoning_field=field)
            if self.with_thought():
                return
        self.form = usual


def common_start(first: str, *others: str) -> str:
    """What all the texts begin with, in whole tags and words."""
    columns = zip(*(_UNIT.findall(text) for text in (first, *others)), strict=False)
    shared = itertools.takewhile(lambda units: len(set(units)) == 1, columns)
    return "".join(units[0] for units in shared)


def common_end(first: str, second: str) -> str:
    pairs = zip(reversed(_UNIT.findall(first)), reversed(_UNIT.findall(second)), strict=False)
    shared = itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)
    return "".join(reversed([unit for unit, _ in shared]))


def without_leading(text: str, *markers: str) -> str:
    """Removes each marker in turn if it comes next, together with the white space before it."""
    for marker in filter(None, map(str.strip, markers)):
        if text.lstrip().startswith(marker):
            text = text.lstrip().removeprefix(marker)
    return text
