"""Restates a schema's `pattern`, in the syntax of JavaScript or Python, for Rust's `regex`, which
has no lookarounds, word boundaries or backreferences."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(
    r"""
      \\ (?: [pPu]\{[^}]*\} | k<\w+> | . )       # an escape
    | \[ \^? (?: \\. | [^\]\\] )* \]             # a class
    | \( \? (?: <?[=!] | P?<\w+> | > | [a-z-]*: ) # a group's opening
    | \{ \d+ (?: ,\d* )? \}                      # a count
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
_CLASS_MEMBER = re.compile(r"\\(?:[pPu]\{[^}]*\}|.)|.", re.DOTALL)
_SHORTHAND = re.compile(r"\\[dDwWsSpP]")
_BACKREFERENCE = re.compile(r"\\(?:[1-9]|k<)")
_FLAGS = re.compile(r"\(\?[a-z-]+\)")
_LOOKAROUNDS = ("(?=", "(?!", "(?<=", "(?<!")
# How deep groups may nest, and how many may be lookarounds. The work grows with their square.
_MAX_GROUPS = 100
_ANYTHING = "(?s:.*)"
_RESPELLED = {
    "\\A": "^",
    "\\Z": "$",
    "\\z": "$",
    "\\0": r"\x00",
    "\\<": "<",
    "\\>": ">",
    "{": r"\{",
    "}": r"\}",
    "[^]": "(?s:.)",
    "(?>": "(?:",
}


class Patterns(NamedTuple):
    """What the whole of a string must match, and what it must not."""

    wanted: list[str]
    unwanted: list[str]
    # Whether every such string matches the schema's pattern.
    exact: bool = True


# The fields of a task share one long pattern.
@functools.lru_cache(64)
def restated(pattern: str) -> Patterns:
    if flags := _FLAGS.match(pattern):
        wanted, unwanted, exact = restated(pattern[flags.end() :])
        return Patterns([flags[0] + it for it in wanted], [flags[0] + it for it in unwanted], exact)
    tokens: list[str] = [_respelled(token) for token in _TOKEN.findall(pattern)]
    depths = [0, *itertools.accumulate(map(_nesting, tokens))]
    is_too_much = max(max(depths), sum(map(tokens.count, _LOOKAROUNDS))) > _MAX_GROUPS
    if min(depths) < 0 or depths[-1] or is_too_much:
        return Patterns([_ANYTHING], [], exact=False)
    found = Patterns([], [])
    if len(_alternatives(tokens)) == 1:
        tokens = _without_conditions_at_the_ends(tokens, found)
    found.wanted.append(_whole(tokens))
    return found._replace(exact=not any(map(_is_condition, tokens)))


def _without_conditions_at_the_ends(tokens: list[str], found: Patterns) -> list[str]:
    """Moves them to `found`. They become conditions on the whole string once the match is made to
    begin or end with it, which rules out only strings with other text around the match."""
    anchored = False
    while tokens and tokens[0] in ("^", "\\b", "(?=", "(?!"):
        opening, end = tokens[0], _group_end(tokens, 0)
        inside = tokens[1 : end - 1]
        if any(map(_is_condition, inside)):
            break
        if opening == "\\b":
            found.wanted.append(rf"\w{_ANYTHING}")
        elif opening != "^":
            conditions = found.wanted if opening == "(?=" else found.unwanted
            conditions.append(_whole(inside, from_start=True))
        tokens, anchored = tokens[end:], True
    for ending in (["\\b"], ["\\b", "$"]):
        if tokens[-len(ending) :] == ending:
            found.wanted.append(rf"{_ANYTHING}\w")
            tokens = [*tokens[: -len(ending)], "$"]
    return ["^", *tokens] if anchored else tokens


def _whole(tokens: list[str], *, from_start: bool = False) -> str:
    """A pattern for the strings in which the tokens match somewhere, or at the start."""
    options = []
    for option in _alternatives(list(_without_conditions(tokens))):
        is_one_group = option[:1] in (["("], ["(?:"]) and _group_end(option, 0) == len(option)
        if is_one_group:  # It may hold the anchors.
            options.append(_whole(option[1:-1], from_start=from_start))
            continue
        # An anchor inside a group is made to hold for all of it, which only narrows the pattern.
        before = "" if from_start or "^" in option else _ANYTHING
        after = "" if "$" in option else _ANYTHING
        options.append(before + "".join(_without_anchors(option)) + after)
    return "|".join(options)


def _without_anchors(tokens: list[str]) -> list[str]:
    start = 1 if tokens[:1] == ["^"] else 0
    return tokens[start : -1 if tokens[-1:] == ["$"] else None]


def _without_conditions(tokens: list[str]) -> Iterator[str]:
    position = 0
    while position < len(tokens):
        token = tokens[position]
        if _is_condition(token):
            yield _ANYTHING if _BACKREFERENCE.match(token) else "(?:)"
            position = _group_end(tokens, position)
        else:
            yield token
            position += 1


def _is_condition(token: str) -> bool:
    return token in (*_LOOKAROUNDS, "\\b", "\\B") or bool(_BACKREFERENCE.match(token))


def _alternatives(tokens: list[str]) -> list[list[str]]:
    options: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += _nesting(token)
        if token == "|" and depth == 0:
            options.append([])
        else:
            options[-1].append(token)
    return options


def _group_end(tokens: list[str], start: int) -> int:
    """The position after the group that opens at `start`, or after the token if none does."""
    depth = 0
    for position in range(start, len(tokens)):
        depth += _nesting(tokens[position])
        if depth <= 0:
            return position + 1
    return len(tokens)


def _nesting(token: str) -> int:
    return token.startswith("(") - (token == ")")


def _respelled(token: str) -> str:
    if token in _RESPELLED:
        return _RESPELLED[token]
    if token.startswith("[") and token.endswith("]"):
        return _respelled_class(token)
    return "(?:" if token.startswith("(") and token.endswith(">") else token


def _respelled_class(token: str) -> str:
    """Rust nests classes, has operators in them, and refuses a hyphen next to `\\w`."""
    members: list[str] = _CLASS_MEMBER.findall(token[1:-1])
    written = []
    for before, member, after in zip(["", *members], members, [*members[1:], ""], strict=False):
        is_hyphen = member == "-" and (_SHORTHAND.match(before) or _SHORTHAND.match(after))
        written.append(f"\\{member}" if is_hyphen or member in ("[", "&", "~") else member)
    return f"[{''.join(written)}]"
