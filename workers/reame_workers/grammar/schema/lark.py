"""Collects a grammar's rules, and writes those that can end as Lark."""

import functools
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import llguidance

# Flexible white space would let a model pad for ever, and would leave almost no token forced.
COMMA, COLON = '", "', '": "'
_LEAF_OPTIONS = {
    "whitespace_flexible": False,
    # Otherwise a model that starts \u00e9 is steered to a control character.
    "json_allow_general_unicode_escapes": True,
}
# A pattern that is too much for the lexer, such as with a long `maxLength`, fails this early.
_PROBED_BYTES = 4
# llguidance compiles rules by recursion, with up to 5 KB of stack for each. An overflow would end
# the process.
_MAX_DEPTH, _STAGE_RULES = 800, 50


class Rule:
    """A rule without a way to end stands for a schema that no value fits."""

    def __init__(self, name: str, attributes: str) -> None:
        self.name, self.attributes = name, attributes
        self.alternatives: list[Symbols] = []
        # Why it has no alternatives, if it has none.
        self.obstacle: ValueError | None = None

    def add(self, *symbols: "str | Rule") -> "Rule":
        self.alternatives.append(symbols)
        return self

    def uses(self) -> Iterator["Rule"]:
        return (rule for symbols in self.alternatives for rule in _rules_in(symbols))


# Rules, and the Lark text between them.
Symbols = tuple[str | Rule, ...]


class Rules:
    def __init__(self) -> None:
        self._all: list[Rule] = []
        self._leaves: dict[str, Rule] = {}

    def __len__(self) -> int:
        return len(self._all)

    def new(self, attributes: str = "") -> Rule:
        self._all.append(Rule(f"r{len(self._all)}", attributes))
        return self._all[-1]

    def leaf(self, body: str) -> Rule:
        """One lexeme, from a terminal's expression or from `json_leaf`."""
        if body not in self._leaves:
            rule = self.new().add(body)
            rule.name = _leaf_name(rule.name, body)
            self._leaves[body] = rule
        return self._leaves[body]

    def lark(self, start: Rule) -> str:
        """Raises the obstacle that keeps `start` from ending, if there is one."""
        ending = self._ending()
        if start not in ending:
            raise _obstacle(start, ending)
        for rule in ending:
            rule.alternatives = [it for it in rule.alternatives if ending.issuperset(_rules_in(it))]
        used, depth = _descend([start])
        lines = [f"start: {start.name}", *map(_definition, used)]
        if depth > _MAX_DEPTH:
            # An alternative that never matches has llguidance compile long chains from their ends.
            stages = [rule for rule in used[::_STAGE_RULES] if not rule.attributes.startswith("::")]
            if _descend([*stages, start])[1] > _MAX_DEPTH:
                raise ValueError("a part that contains itself has too many properties or levels.")
            lines[0] = f'start: NEVER {_text(tuple(stages))} | {start.name}\nNEVER: "a" & "b"'
        return "\n".join(lines)

    def _ending(self) -> set[Rule]:
        """The rules that have an alternative in which every rule can end."""
        waiting: defaultdict[Rule, list[tuple[Rule, set[Rule]]]] = defaultdict(list)
        found = []
        for rule in self._all:
            for needed in (set(_rules_in(symbols)) for symbols in rule.alternatives):
                for each in needed:
                    waiting[each].append((rule, needed))
                if not needed:
                    found.append(rule)
        for rule in found:
            for user, needed in waiting.pop(rule, ()):
                needed.remove(rule)
                if not needed:
                    found.append(user)
        return set(found)


def quoted(text: str) -> str:
    return json.dumps(text)


def json_text(value: Any) -> str:
    """Lark for exactly this value's JSON."""
    return quoted(json.dumps(value, ensure_ascii=False))


def regex(pattern: str) -> str:
    return f"/{llguidance.regex_to_lark(pattern, 'dw')}/"


def json_leaf(schema: dict[str, Any]) -> str:
    """Leaves a string or a number to llguidance's own compiler."""
    return f"%json {json.dumps(schema | {'x-guidance': _LEAF_OPTIONS})}"


def separated(item: Rule, least: int, most: int | None) -> Symbols:
    """From `least` to `most` items, and at least one, with commas between them."""
    if most == 1:
        return (item,)
    return (item, "(", COMMA, item, f"){{{max(least, 1) - 1},{most - 1 if most else ''}}}")


@functools.lru_cache(64)
def is_usable(leaf: str) -> bool:
    """Whether llguidance compiles the leaf, and gets through the start of some text for it."""
    name = _leaf_name("leaf", leaf)
    lark = f"start: {name}\n{name}: {leaf}"
    matcher = llguidance.LLMatcher(llguidance.LLTokenizer("byte"), lark, log_level=0)
    for _ in range(_PROBED_BYTES):
        if matcher.is_accepting():
            break
        allowed = (byte for byte, bias in enumerate(matcher.compute_logit_bias()) if bias)
        matcher.consume_token(next(allowed, 0))
    return not matcher.is_error()


def _leaf_name(name: str, body: str) -> str:
    """In Lark, a terminal has a name in capitals."""
    return name if body.startswith("%json") else name.upper()


def _rules_in(symbols: Symbols) -> Iterator[Rule]:
    return (symbol for symbol in symbols if isinstance(symbol, Rule))


def _descend(roots: list[Rule]) -> tuple[list[Rule], int]:
    """Follows the rules as llguidance does. Returns them, each after those that it led to, and the
    greatest depth."""
    finished: list[Rule] = []
    seen: set[Rule] = set()
    path: list[Rule] = []
    branches, depth = [iter(roots)], 0
    while branches:
        if rule := next((each for each in branches[-1] if each not in seen), None):
            seen.add(rule)
            path.append(rule)
            branches.append(rule.uses())
            depth = max(depth, len(path))
        else:
            branches.pop()
            finished += path[-1:]
            del path[-1:]
    return finished, depth


def _definition(rule: Rule) -> str:
    return f"{rule.name}{rule.attributes}: {' | '.join(map(_text, rule.alternatives))}"


def _text(symbols: Symbols) -> str:
    return " ".join(each.name if isinstance(each, Rule) else each for each in symbols) or '""'


def _obstacle(start: Rule, ending: set[Rule]) -> ValueError:
    queue, seen = [start], {start, *ending}
    for rule in queue:
        if rule.obstacle:
            return rule.obstacle
        for each in rule.uses():
            if each not in seen:
                seen.add(each)
                queue.append(each)
    return ValueError("no value fits it, since it contradicts itself or must contain itself.")
