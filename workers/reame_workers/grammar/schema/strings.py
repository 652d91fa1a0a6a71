"""The rule for a string, with as many of its keywords as a lexeme can hold together."""

from collections.abc import Iterator, Sequence

from reame_workers.grammar.schema import formats
from reame_workers.grammar.schema.branch import Branch
from reame_workers.grammar.schema.context import Context
from reame_workers.grammar.schema.lark import Rule, is_usable, json_leaf, quoted, regex
from reame_workers.grammar.schema.patterns import Patterns, restated

_UNESCAPED = r'[^"\\\x00-\x1f]'


def string_rule(context: Context, branch: Branch, excluded: Sequence[str] = ()) -> Rule:
    """The string matches none of the patterns in `excluded`."""
    least, most = branch.count_range("Length")
    if most is not None and least > most:
        return context.impossible("`minLength` is more than `maxLength`", branch)
    patterns, loosened = next(
        (patterns, loosened)
        for patterns, loosened in _attempts(branch)
        if not patterns.wanted or is_usable(_leaf(patterns.wanted, patterns.unwanted, least, most))
    )
    unwanted = patterns.unwanted + [restated(pattern).wanted[-1] for pattern in excluded]
    leaf = _leaf(patterns.wanted, unwanted, least, most)
    if excluded and not is_usable(leaf):
        return context.impossible("no string fits it", branch)
    for keyword in loosened:
        context.loosen(keyword, branch)
    return context.rules.leaf(leaf)


def _attempts(branch: Branch) -> Iterator[tuple[Patterns, list[str]]]:
    """What to enforce and what that loosens, from the strictest to one that cannot fail."""
    own = list(map(restated, branch.values("pattern", str)))
    wanted = [pattern for each in own for pattern in each.wanted]
    unwanted = [pattern for each in own for pattern in each.unwanted]
    inexact = [] if all(each.exact for each in own) else ["pattern"]
    names = [name for name in branch.values("format", str) if name not in formats.FREE_TEXT]
    known = [formats.PATTERNS[name] for name in names if name in formats.PATTERNS]
    local = [formats.LOCAL_PATTERNS[name] for name in names if name in formats.LOCAL_PATTERNS]
    without_format, without_pattern = ["format"] if names else [], ["pattern"] if own else []
    unknown = without_format if len(known) < len(names) else []
    # A library that makes up a format gives the pattern that defines it.
    yield Patterns(wanted + known, unwanted), inexact + ([] if own else unknown)
    if local:
        yield Patterns(wanted + local, unwanted), inexact + without_format
    yield Patterns(wanted, unwanted), inexact + without_format
    yield Patterns(known, []), without_pattern + unknown
    yield Patterns([], []), without_pattern + without_format


def _leaf(wanted: list[str], unwanted: list[str], least: int, most: int | None) -> str:
    if not unwanted:
        lengths = {"minLength": least} | ({} if most is None else {"maxLength": most})
        patterns = [{"pattern": f"^(?:{pattern})$"} for pattern in wanted]
        return json_leaf({"type": "string", **lengths} | ({"allOf": patterns} if wanted else {}))
    # Only Lark negates a pattern. It matches the JSON and not the string, and the two are the same
    # for the characters that need no escape.
    text = f"{_UNESCAPED}{{{least},{'' if most is None else most}}}"
    conditions = [*map(regex, [text, *wanted]), *(f"~{regex(each)}" for each in unwanted)]
    quote = quoted('"')
    return f"{quote} ({' & '.join(conditions)}) {quote}"
