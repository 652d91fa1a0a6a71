"""The rule for the values that `enum` or `const` lists."""

from typing import Any

from reame_workers.grammar.schema.lark import COLON, COMMA, Rule, Rules, json_text


def literals_rule(rules: Rules, values: list[Any]) -> Rule:
    rule = rules.new()
    # One lexeme for them all, so that thousands of labels cost the parser no more than one.
    if scalars := [value for value in values if not isinstance(value, dict | list)]:
        rule.add(rules.leaf(" | ".join(map(json_text, scalars))))
    for value in values:
        if isinstance(value, dict | list):
            rule.add(lexemes(value))
    return rule


def lexemes(value: Any) -> str:
    """A value's JSON in Lark, split as in any other rule: the lexer never takes a step back."""
    if isinstance(value, list):
        return '"[" ' + f" {COMMA} ".join(map(lexemes, value)) + ' "]"'
    if isinstance(value, dict):
        members = (f"{json_text(key)} {COLON} {lexemes(each)}" for key, each in value.items())
        return '"{" ' + f" {COMMA} ".join(members) + ' "}"'
    return json_text(value)
