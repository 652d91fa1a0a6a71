"""The grammar of tool calls, in whichever syntax the model writes them."""

import json
import re
from collections.abc import Callable, Sequence

from reame.protocol.prompts import Tool, Toolbox
from reame_workers.grammar.constraints import arguments_source, value_source
from reame_workers.grammar.lark import ANYTHING, Lark, literal
from reame_workers.grammar.schema.arrays import MAX_LABELS
from reame_workers.markup import NAME, SPACE, CallSyntax, KeyedArguments, Tags
from reame_workers.parameters import WORD, Parameters, PlainString, Property

_PLAIN_LIMITS: tuple[dict[str, int], ...] = ({}, {"minItems": 1})
_NESTED_OBJECT = KeyedArguments("{", ",", Tags(":"), "}", "{}")


def calls_rule(lark: Lark, syntax: CallSyntax, toolbox: Toolbox, head: Callable[[str], str]) -> str:
    """`head` gives the rule for the text before the first call's arguments."""
    arguments = {tool.name: _arguments_rule(lark, tool, syntax.keyed) for tool in toolbox.callable}

    def any_call(before: str, spell: Callable[[str], str]) -> str:
        return lark.rule(
            *(f"{spell(before.replace(NAME, name))} {rule}" for name, rule in arguments.items())
        )

    others = f"{any_call(syntax.next, literal)}*" if syntax.next and toolbox.several else ""
    return lark.rule(f"{any_call(syntax.first, head)} {others} {literal(syntax.last)}")


def _arguments_rule(lark: Lark, tool: Tool, keyed: KeyedArguments | None) -> str:
    # Compiled in any case, so that a fault is reported with its place in the whole schema.
    as_json = arguments_source(tool)
    return _KeyedRules(lark, tool, keyed).arguments() if keyed else lark.embed(as_json)


class _KeyedRules:
    def __init__(self, lark: Lark, tool: Tool, syntax: KeyedArguments) -> None:
        self._lark, self._tool, self._syntax = lark, tool, syntax
        self._parameters = Parameters(tool)
        # By schema, so that one which refers to itself has an end.
        self._nested_rules: dict[str, str] = {}

    def arguments(self) -> str:
        assert self._parameters.properties is not None
        try:
            return self._object(self._parameters.properties, self._syntax)
        except RecursionError:
            raise ValueError(f"the tool {self._tool.name!r} is nested too deeply.") from None

    def _object(self, properties: Sequence[Property], syntax: KeyedArguments) -> str:
        if self._syntax.sorts_keys:
            properties = sorted(properties, key=lambda each: each.name.lower())
        # What may follow from a property on, when none has been written yet and when one has.
        first, rest = literal(syntax.empty), literal(syntax.end)
        for name, schema, required in reversed(properties):
            opening, value = self._value(schema, syntax)
            as_first = f"{literal(syntax.first_key + name + opening)} {value} {rest}"
            as_next = f"{literal(syntax.next_key + name + opening)} {value} {rest}"
            first = self._lark.rule(as_first, *([] if required else [first]))
            rest = self._lark.rule(as_next, *([] if required else [rest]))
        return first

    def _value(self, schema: object, syntax: KeyedArguments) -> tuple[str, str]:
        """The text between the key and its value, and a rule for the value and its closing."""
        if syntax.raw_string and (string := self._parameters.string_of(schema)):
            opening, closing = syntax.raw_string
            nulls = [literal(word + closing) for word in ("null", "None") if string.nullable]
            return opening, self._lark.rule(self._raw_string(string, closing), *nulls)
        rule = self._nested(schema) if self._syntax.quote else self._json(schema)
        return syntax.value.open, f"{rule} {literal(syntax.value.close)}"

    def _raw_string(self, string: PlainString, closing: str) -> str:
        if string.choices:
            return self._lark.rule(*(literal(choice + closing) for choice in string.choices))
        # The reader ends the string at the tag, with or without the white space before it.
        tag = closing.lstrip(SPACE)
        if not string.min_length and string.max_length is None:
            return self._lark.through(tag)
        longest = "" if string.max_length is None else string.max_length
        without_tag = f"~({ANYTHING} {literal(tag)} {ANYTHING})"
        text = f"/(?s:.{{{string.min_length},{longest}}})/ & {without_tag}"
        return self._lark.through(closing, self._lark.terminal(text))

    def _nested(self, schema: object) -> str:
        key = json.dumps(self._parameters.rules_of(schema) or schema)
        if key not in self._nested_rules:
            rule = self._nested_rules[key] = self._lark.rule()
            self._lark.define(rule, *self._nested_alternatives(schema))
        return self._nested_rules[key]

    def _nested_alternatives(self, schema: object) -> list[str]:
        quote, rules = self._syntax.quote, self._parameters.rules_of(schema)
        if string := self._parameters.string_of(schema):
            nulls = ['"null"'] if string.nullable else []
            return [f"{literal(quote)} {self._raw_string(string, quote)}", *nulls]
        properties = self._parameters.properties_of(schema)
        if properties and all(name and WORD.fullmatch(name) for name, _, _ in properties):
            return [self._object(properties, _NESTED_OBJECT)]
        match rules:
            case {"anyOf": [_, *_] as options} if len(rules) == 1:
                return list(map(self._nested, options))
            case {"type": "array", "items": dict(items), **limits} if limits in _PLAIN_LIMITS:
                return [self._nested_items(items), *([] if limits else ['"[" "]"'])]
        return [self._json(schema)]

    def _nested_items(self, schema: object) -> str:
        item, string = self._nested(schema), self._parameters.string_of(schema)
        more = max(MAX_LABELS, len(string.choices)) - 1 if string and string.choices else ""
        return f'"[" {item} ("," {item}){{0,{more}}} "]"'

    def _json(self, schema: object) -> str:
        if self._parameters.rules_of(schema) == {"type": "boolean"}:
            # Many templates print a value as Python does, and their models have learnt that.
            return self._lark.rule('"true"', '"false"', '"True"', '"False"')
        return self._lark.embed(value_source(self._parameters.standalone(schema)))


def as_json_lexemes(text: str) -> str:
    """Spells text in the pieces that a JSON grammar has, so that either can go on after each."""
    return " ".join(map(literal, re.findall(r'"[^"]*"|[:,] |.', text, re.DOTALL)))
