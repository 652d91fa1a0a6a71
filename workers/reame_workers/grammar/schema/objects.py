"""The rule for an object: its declared keys in the schema's order, and then any others."""

import re
from typing import Any, NamedTuple

import llguidance

from reame_workers.grammar.schema.branch import Branch, Json, SchemaError
from reame_workers.grammar.schema.context import Context
from reame_workers.grammar.schema.lark import COLON, COMMA, Rule, json_text, separated
from reame_workers.grammar.schema.patterns import restated
from reame_workers.grammar.schema.strings import string_rule

# At each key, the parser holds every optional one that may come next.
MAX_OPTIONAL = 2000
# Counting the keys for `minProperties` and `maxProperties` takes rules for each key and count.
_MAX_COUNTING_RULES = 4000
_DEPENDENCIES = {"dependencies", "dependentRequired", "dependentSchemas"}
_REGEX_SYNTAX = re.compile(r"[\\.+*?()|\[\]{}^$]")


class _Member(NamedTuple):
    rule: Rule
    required: bool


def object_rule(context: Context, branch: Branch) -> Rule:
    keys = context.document.branches([{"type": "string"}, *branch.values("propertyNames")])
    # A record whose keys are an enum is an object whose keys are optional.
    listed = [name for key in keys for name in key.literals or ()]
    names = list(dict.fromkeys([*branch.declared, *(listed if _is_open(branch) else ())]))
    required = set(branch.required)
    if (optional := len(names) - len(required)) > MAX_OPTIONAL:
        problem = (
            f"an object has {optional:,} optional properties, and {MAX_OPTIONAL:,} is the most"
        )
        raise SchemaError(f"{problem}: require some, or group them in objects", branch.pointer)
    for keyword in sorted(branch.keywords & _DEPENDENCIES):
        context.loosen(keyword, branch)
    is_any_key = any(key.keywords == {"type"} for key in keys)
    if not is_any_key and not set(listed).issuperset(branch.declared):
        context.loosen("propertyNames", branch)
    members = []
    for name in names:
        value = context.value(value_schemas(branch, name))
        members.append(_Member(_member(context, json_text(name), value), name in required))
    open_keys = [key for key in keys if key.literals is None]
    return _object(context, branch, members, _other_member(context, branch, open_keys, names))


def _member(context: Context, key: str | Rule, value: Rule) -> Rule:
    return context.rules.new().add(key, COLON, value)


def _is_open(branch: Branch) -> bool:
    """Whether to write keys that are not declared. JSON Schema allows them by default, but authors
    who list their keys do not want more, and a small model invents them without end."""
    others = branch.values("additionalProperties") or branch.values("unevaluatedProperties")
    if others:
        return False not in others
    if branch.count_range("Properties")[0] > len(branch.declared):
        return True
    return not branch.keywords & {"properties", "patternProperties"}


def value_schemas(branch: Branch, name: str) -> list[Any]:
    """Those that apply to the value of a declared key."""
    matched = [it for it in _key_patterns(branch) if _matches(it, name)]
    return _applying(branch, matched, name)


def _applying(branch: Branch, patterns: list[str], name: str | None = None) -> list[Any]:
    schemas = []
    for part in branch.parts:
        named, patterned = part.get("properties", {}), part.get("patternProperties", {})
        own = [named[name]] if name in named else []
        own += [patterned[pattern] for pattern in patterns if pattern in patterned]
        if own or "additionalProperties" in part:
            schemas += own or [part["additionalProperties"]]
    return schemas or branch.values("unevaluatedProperties")


def _key_patterns(branch: Branch) -> list[str]:
    return list(
        dict.fromkeys(it for each in branch.values("patternProperties", dict) for it in each)
    )


def _matches(pattern: str, name: str) -> bool:
    grammar = llguidance.LLMatcher.grammar_from_regex(restated(pattern).wanted[-1])
    matcher = llguidance.LLMatcher(llguidance.LLTokenizer("byte"), grammar, log_level=0)
    return matcher.consume_tokens(list(name.encode())) and matcher.is_accepting()


def _other_member(
    context: Context, branch: Branch, keys: list[Branch], declared: list[str]
) -> Rule:
    """A key that is not declared, and its value. The key matches one pattern at most."""
    patterns, member = _key_patterns(branch), context.rules.new()
    taken = ["^" + _REGEX_SYNTAX.sub(r"\\\g<0>", name) + "$" for name in declared]
    choices = [[pattern] for pattern in patterns] + ([[]] if _is_open(branch) else [])
    for matched in choices:
        value = context.value(_applying(branch, matched))
        rules: list[Json] = [{"pattern": pattern} for pattern in matched]
        excluded = taken + [pattern for pattern in patterns if pattern not in matched]
        for key in keys:
            narrowed = Branch((*key.parts, *rules), branch.pointer)
            member.add(string_rule(context, narrowed, excluded), COLON, value)
    return member


def _object(context: Context, branch: Branch, members: list[_Member], other: Rule) -> Rule:
    least, most = _counts(context, branch, members, other)
    # The keys written are counted up to here. Most objects need no count.
    counted = min(len(members), least if most is None else most)
    # For each count so far, the rule for one member or more from here on. Built from the end.
    rest = [context.rules.new() for _ in range(counted + 1)]
    for count, rule in enumerate(rest):
        if most is None or count < most:
            rule.add(*separated(other, least - count, None if most is None else most - count))
    may_end = True
    for member in reversed(members):
        later, rest = rest, [context.rules.new() for _ in rest]
        for count, rule in enumerate(rest):
            if count != most:
                rule.add(member.rule, COMMA, later[min(count + 1, counted)])
            if count != most and may_end and count + 1 >= least:
                rule.add(member.rule)
            if not member.required:
                rule.add(later[count])
        may_end = may_end and not member.required
    whole = context.rules.new().add('"{"', rest[0], '"}"')
    return whole.add('"{"', '"}"') if may_end and least == 0 else whole


def _counts(
    context: Context, branch: Branch, members: list[_Member], other: Rule
) -> tuple[int, int | None]:
    """The bounds on the number of keys that say something, and that can be enforced."""
    least, most = branch.count_range("Properties")
    required = sum(member.required for member in members)
    least = least if least > required else 0
    most = most if other.alternatives or (most is not None and most < len(members)) else None
    if most is not None and most < least:
        raise SchemaError("`minProperties` is more than `maxProperties`", branch.pointer)
    if other.alternatives and least > required + 1:  # The model may write one key twice.
        context.loosen("minProperties", branch)
    if len(members) * min(len(members), most or least) > _MAX_COUNTING_RULES:
        for keyword in sorted(branch.keywords & {"minProperties", "maxProperties"}):
            context.loosen(keyword, branch)
        return 0, None
    return least, most
