"""What the compilers of each type share while they work on one schema."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from reame_workers.grammar.schema.branch import Branch, SchemaError
from reame_workers.grammar.schema.document import Document
from reame_workers.grammar.schema.lark import Rule, Rules


class Context:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.rules = Rules()
        # Each keyword that an answer may break, and the first place where it may.
        self.loosened: dict[str, str] = {}
        # The branches whose rules are still empty. A queue lets a schema contain itself.
        self.pending: deque[tuple[Branch, Rule]] = deque()
        self._compiled: dict[tuple[int, ...], Rule] = {}

    def value(self, schemas: Iterable[Any]) -> Rule:
        """The rule for a value that is valid under all of the schemas."""
        options = list(map(self._rule_of, self.document.branches(schemas)))
        if len(options) == 1:
            return options[0]
        union = self.rules.new()
        for option in options:
            union.add(option)
        return union

    def loosen(self, keyword: str, branch: Branch) -> None:
        self.loosened.setdefault(keyword, branch.pointer)

    def impossible(self, reason: str, branch: Branch) -> Rule:
        """The rule for a value that cannot be. That is an error only if an answer needs one."""
        rule = self.rules.new()
        rule.obstacle = SchemaError(reason, branch.pointer)
        return rule

    def _rule_of(self, branch: Branch) -> Rule:
        if branch.identity not in self._compiled:
            self._compiled[branch.identity] = self.rules.new()
            self.pending.append((branch, self._compiled[branch.identity]))
        return self._compiled[branch.identity]
