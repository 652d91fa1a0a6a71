"""Puts together a grammar in llguidance's dialect of Lark."""

import json

ANYTHING = "/(?s:.*)/"


class Lark:
    def __init__(self) -> None:
        self._rules: dict[str, str] = {}
        self._embedded: dict[str, str] = {}

    def rule(self, *alternatives: str) -> str:
        """Returns the new rule's name. Without alternatives, `define` must give them later."""
        name = f"rule{len(self._rules)}"
        self.define(name, *alternatives)
        return name

    def define(self, name: str, *alternatives: str) -> None:
        self._rules[name] = " | ".join(each.strip() or '""' for each in alternatives)

    def terminal(self, pattern: str) -> str:
        """One lexeme. The lexer never goes back, so what may begin alike must be whole lexemes."""
        name = f"TERMINAL{len(self._rules)}"
        self.define(name, pattern)
        return name

    def through(self, end: str, text: str = ANYTHING) -> str:
        """Text that ends with the first occurrence of `end`."""
        name = f"rule{len(self._rules)}"
        self.define(f"{name}[lazy]", f"{text} {literal(end)}")
        return name

    def embed(self, source: str) -> str:
        """Refers to a whole grammar, which keeps its own definitions and options."""
        return "@" + self._embedded.setdefault(source, f"part{len(self._embedded)}")

    def source(self, start: str) -> str:
        rules = "\n".join(
            f"{name}: {body}" for name, body in {"start": start, **self._rules}.items()
        )
        parts = [
            {**json.loads(source)["grammars"][0], "name": name}
            for source, name in self._embedded.items()
        ]
        return json.dumps({"grammars": [{"lark_grammar": rules}, *parts]})


def literal(text: str) -> str:
    return json.dumps(text) if text else ""
