"""A schema's grammar, and the keywords that it does not enforce."""

import itertools
from typing import Any, NamedTuple

from reame_workers.grammar.schema.arrays import array_rule
from reame_workers.grammar.schema.branch import Branch, Json, SchemaError, asserts, canonical
from reame_workers.grammar.schema.context import Context
from reame_workers.grammar.schema.document import Document
from reame_workers.grammar.schema.lark import Rule, json_text
from reame_workers.grammar.schema.literals import literals_rule
from reame_workers.grammar.schema.numbers import number_rule
from reame_workers.grammar.schema.objects import object_rule, value_schemas
from reame_workers.grammar.schema.strings import string_rule

_MAX_RULES = 50_000
# Each pair of a `oneOf`'s alternatives is compared.
_MAX_COMPARED = 500
_COMBINING = {"$ref", "allOf", "anyOf", "oneOf"}


class Compiled(NamedTuple):
    lark: str
    # Each keyword that an answer may break, with a pointer to the first place where it may.
    loosened: dict[str, str]


def compile_schema(schema: Any) -> Compiled:
    """Raises ValueError, in the terms of the schema's author."""
    context = Context(Document(schema))
    start = context.value([schema])
    while context.pending:
        branch, rule = context.pending.popleft()
        for option in _options(context, branch):
            rule.add(option)
        if len(context.rules) > _MAX_RULES:
            raise SchemaError("it is too large with its references and unions written out")
    for union in list(context.document.exclusive_unions.values()):
        if not _is_exclusive(context.document, union):
            context.loosened.setdefault("oneOf", context.document.pointer(union))
    return Compiled(context.rules.lark(start), context.loosened)


def _options(context: Context, branch: Branch) -> list[Rule]:
    if branch.literals:
        return [literals_rule(context.rules, branch.literals)]
    types = _without_negated(context, branch) if branch.literals is None else []
    if not types:
        return [context.impossible("no value fits all of its keywords", branch)]
    for keyword in sorted(branch.keywords & {"if", "$dynamicRef", "$recursiveRef"}):
        context.loosen(keyword, branch)
    for keyword in ("unevaluatedItems", "unevaluatedProperties"):
        # These are enforced for what all parts declare, and only the outermost part sees all that.
        holders = [part for part in branch.parts if keyword in part]
        if len(branch.parts) > 1 and any(_COMBINING.isdisjoint(part) for part in holders):
            context.loosen(keyword, branch)
    return [_rule_of_type(context, branch, name) for name in types]


def _rule_of_type(context: Context, branch: Branch, name: str) -> Rule:
    match name:
        case "null":
            return context.rules.leaf(json_text(None))
        case "boolean":
            return literals_rule(context.rules, [True, False])
        case "number" | "integer":
            return number_rule(context, branch, whole=name == "integer")
        case "string":
            return string_rule(context, branch)
        case "array":
            return array_rule(context, branch)
        case _:
            return object_rule(context, branch)


def _without_negated(context: Context, branch: Branch) -> list[str]:
    """The branch's types. A `not` is enforced if it rules out whole types, and nothing else."""
    types = branch.types
    for negated in context.document.branches([{"anyOf": branch.values("not")}]):
        ruled_out = set(negated.valid_types)
        if "integer" in ruled_out:
            ruled_out.add("number")
        if negated.keywords <= {"type"}:
            types = [name for name in types if name not in ruled_out]
        elif ruled_out.intersection(types):
            context.loosen("not", branch)
    return types


def _is_exclusive(document: Document, union: Json) -> bool:
    """Whether no value can fit two alternatives of the `oneOf`."""
    beside = {key: value for key, value in union.items() if asserts({key: value})}
    options = [document.branches([beside, option]) for option in union["oneOf"]]
    return sum(map(len, options)) <= _MAX_COMPARED and not any(
        _may_overlap(document, one, other) for one, other in itertools.combinations(options, 2)
    )


def _may_overlap(
    document: Document, ones: list[Branch], others: list[Branch], *, by_keys: bool = True
) -> bool:
    def overlaps(one: Branch, other: Branch) -> bool:
        if one.literals is not None and other.literals is not None:
            return not set(map(canonical, one.literals)).isdisjoint(map(canonical, other.literals))
        types = set(one.types).intersection(other.valid_types)
        types |= set(other.types).intersection(one.valid_types)
        if types != {"object"} or not by_keys:
            return bool(types)
        for key in one.required + other.required:
            values = (document.branches(value_schemas(each, key)) for each in (one, other))
            if not _may_overlap(document, *values, by_keys=False):
                return False
        return True

    return any(itertools.starmap(overlaps, itertools.product(ones, others)))
