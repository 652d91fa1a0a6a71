"""Finds the syntax of tool calls, by cutting rendered calls at their names, keys and values."""

import re
from typing import Any

from reame_workers.markup import (
    NAME,
    CallSyntax,
    KeyedArguments,
    ReplySyntax,
    Tags,
    format_calls,
    split_after_tag,
)
from reame_workers.text.syntax.probe import (
    ANSWER,
    KEY,
    OTHER_TOOL,
    TEXT,
    TOOL,
    Probe,
    calling,
    common_end,
    common_start,
    without_leading,
)

_JSON_ARGUMENTS = re.compile(rf'\{{\s*"{KEY}":\s*"{TEXT}"\s*\}}')
# In alphabetical order, so that a template that sorts keys leaves them so.
_KEYED_ARGUMENTS = {"qx7a": TEXT, "qx7b": 7301, "qx7c": 7302}
_KEYED_CALL = re.compile(
    f"(.*{TOOL})(.*)qx7a(.*){TEXT}(.*)qx7b(.*)7301(.*)qx7c(?:.*)7302(.*)", re.DOTALL
)


class CallFinder:
    def __init__(self, probe: Probe, sections: ReplySyntax) -> None:
        self._probe, self._sections = probe, sections
        self._end_of_turn = probe.after_question(ANSWER, tools=True).partition(TEXT)[2]

    def renders_calls(self) -> bool:
        return TOOL in self._written({KEY: TEXT})

    def find(self) -> CallSyntax | None:
        """None if the template renders no calls, or in a way that a CallSyntax cannot describe."""
        turn = self._probe.after_question(calling({}), tools=True)
        if not self._probe.follows_prompt(turn, self._sections.thought):
            return None
        syntax = self._with_json() or self._with_keys()
        return syntax and syntax._replace(own_section=bool(self._sections.text.open))

    def _with_json(self) -> CallSyntax | None:
        arguments = {KEY: TEXT}
        match _JSON_ARGUMENTS.split(self._written(arguments)):
            case [first, last] if TOOL in first:
                both = _JSON_ARGUMENTS.split(self._written(arguments, arguments))
                between = both[1] if len(both) == 3 and OTHER_TOOL in both[1] else None
                return CallSyntax(_named(first), between and _named(between), _named(last))
        return None

    def _with_keys(self) -> CallSyntax | None:
        if not (parts := _KEYED_CALL.fullmatch(self._written(_KEYED_ARGUMENTS))):
            return None
        first, first_key, string_open, after_string, value_open, between, ending = parts.groups()
        # Where a value has a closing tag, it comes both before the next key and before the end.
        value = Tags(value_open, split_after_tag(common_start(between, ending))[0])
        next_key, ending = between.removeprefix(value.close), ending.removeprefix(value.close)
        string = Tags(string_open, after_string.removesuffix(next_key))
        both = self._written({KEY: 7301}, {KEY: 7302})
        next_call = re.search(f"7301{re.escape(value.close)}(.*{OTHER_TOOL})", both, re.DOTALL)
        end = common_start(ending, next_call[1]) if next_call else ending
        last = ending.removeprefix(end)
        empty = self._written({}).removeprefix(first).removesuffix(last)
        shuffled = self._written({"qx7b": 1, "qx7a": 2})
        sorts_keys = shuffled.find("qx7a") < shuffled.find("qx7b")
        keyed = KeyedArguments(first_key, next_key, value, end, empty, sorts_keys=sorts_keys)
        syntax = CallSyntax(
            _named(first),
            next_call and _named(next_call[1].removeprefix(end)),
            last,
            self._with_strings(keyed, string),
        )
        return syntax if self._is_exact(syntax) else None

    def _with_strings(self, keyed: KeyedArguments, string: Tags) -> KeyedArguments:
        if string.close in ("'", '"'):  # A JSON string is a Python string too.
            return keyed
        if f"[{string.close}{TEXT}{string.close}]" in self._written({KEY: [TEXT]}):
            return keyed._replace(quote=string.close)
        return keyed._replace(raw_string=string) if string.close.strip() else keyed

    def _is_exact(self, syntax: CallSyntax) -> bool:
        """Whether the syntax writes other calls as the template does, whichever quotes it likes."""
        assert syntax.keyed
        is_escaped = not (syntax.keyed.raw_string or syntax.keyed.quote)
        text = "one two" if is_escaped else 'one\n"<two>" & three'
        samples: list[list[dict[str, Any]]] = [[{}], [{KEY: text}], [{KEY: [1]}]]
        samples += [[{KEY: 1}, {}], [{}, {KEY: text}]] if syntax.next else []
        return all(
            format_calls(calling(*sample).tool_calls, syntax)
            == self._written(*sample).replace("'", '"')
            for sample in samples
        )

    def _written(self, *arguments: dict[str, Any]) -> str:
        """What the model would write for calls with these arguments, after any empty thought."""
        text = self._probe.after_prompt(self._probe.after_question(calling(*arguments), tools=True))
        thought = self._sections.thought or Tags()
        text = without_leading(text, *thought, self._sections.text.open, thought.close)
        text = text.removesuffix(common_end(text, self._end_of_turn))
        for end in self._probe.end_texts:
            text = text.partition(end)[0]
        return text.rstrip() if self._sections.text.open else text.strip()


def _named(text: str) -> str:
    return text.replace(TOOL, NAME).replace(OTHER_TOOL, NAME)
