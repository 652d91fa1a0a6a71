"""Writes what a job allows as one llguidance grammar: a thought, then an answer or tool calls."""

from typing import NamedTuple

from reame.protocol.jobs import Constraint
from reame.protocol.prompts import Toolbox
from reame_workers.grammar.calls import as_json_lexemes, calls_rule
from reame_workers.grammar.constraints import constraint_source
from reame_workers.grammar.lark import ANYTHING, Lark, literal
from reame_workers.markup import NAME, SPACE, CallSyntax, Markup, split_after_tag

_ANY_SPACE = r"/[ \t\r\n]*/"


class OutputSpec(NamedTuple):
    constraint: Constraint | None
    markup: Markup = Markup(free=False)

    @property
    def toolbox(self) -> Toolbox | None:
        return self.markup.toolbox


def grammar_source(spec: OutputSpec) -> str:
    constraint, markup = spec
    is_plain = not markup.toolbox and markup.thought == "never" and not markup.syntax.text.open
    if constraint and is_plain:
        return constraint_source(constraint)
    lark = Lark()
    return lark.source(_ReplyRules(lark, spec).reply())


class _ReplyRules:
    """Allows only what `text/reply.py` reads in the same way."""

    def __init__(self, lark: Lark, spec: OutputSpec) -> None:
        self._lark, (self._constraint, self._markup) = lark, spec
        self._syntax = self._markup.syntax
        # What follows each tag that begins calls in the middle of a free text or thought.
        self._triggered = {
            syntax.trigger: self._calls(syntax, without=syntax.trigger)
            for syntax in self._markup.calls
            if syntax.trigger and self._markup.free
        }

    def reply(self) -> str:
        own_sections = [self._calls(each) for each in self._markup.calls if each.own_section]
        body = self._lark.rule(*own_sections, *self._text_section())
        thought, state = self._syntax.thought, self._markup.thought
        if thought is None or state == "never":
            return body
        if state == "begun":
            return self._thought(thought.close, body)
        opening = self._first(thought.open.rstrip(SPACE))
        if state == "empty":
            spacing = thought.open[len(thought.open.rstrip(SPACE)) :]
            return f"({opening} {literal(spacing + thought.close)})? {body}"
        return f"{opening} {self._thought(thought.close, body)} | {body}"

    def _thought(self, closing: str, body: str) -> str:
        tag, rest = split_after_tag(closing)
        if not self._markup.free:
            return f"{self._lark.through(tag.lstrip(SPACE))} {literal(rest)} {body}"
        closed = f"{self._lark.through(tag.lstrip(SPACE))} {literal(rest.rstrip(SPACE))} {body}"
        return self._lark.rule(closed, ANYTHING, *self._calls_after(ANYTHING))

    def _text_section(self) -> list[str]:
        toolbox = self._markup.toolbox
        contents = [
            self._calls(each)
            for each in self._markup.calls
            if not each.own_section and each.trigger not in self._triggered
        ]
        if self._markup.free:
            contents += self._free_text()
        elif self._constraint and not (toolbox and toolbox.required):
            contents.append(self._lark.embed(constraint_source(self._constraint)))
        if not contents:
            return []
        return [f"{literal(self._syntax.text.open)} {self._lark.rule(*contents)}"]

    def _free_text(self) -> list[str]:
        toolbox, thought = self._markup.toolbox, self._syntax.thought
        taken = [thought.open.strip(SPACE)] if thought else []
        taken += [
            each.first.replace(NAME, tool.name)
            for each in self._markup.calls
            for tool in (toolbox.callable if toolbox else ())
            if not each.own_section and not each.trigger
        ]
        starts = " | ".join(map(literal, taken))
        text = self._lark.terminal(
            f"{ANYTHING} & ~({_ANY_SPACE} ({starts}) {ANYTHING})" if taken else ANYTHING
        )
        return [text, *self._calls_after(text)]

    def _calls_after(self, text: str) -> list[str]:
        return [f"{self._lark.through(tag, text)} {rest}" for tag, rest in self._triggered.items()]

    def _calls(self, syntax: CallSyntax, without: str = "") -> str:
        def head(text: str) -> str:
            if without or syntax.own_section:
                return literal(text.removeprefix(without))
            is_like_an_answer = self._constraint and not syntax.trigger
            return as_json_lexemes(text) if is_like_an_answer else self._first(text)

        assert self._markup.toolbox
        return calls_rule(self._lark, syntax, self._markup.toolbox, head)

    def _first(self, text: str) -> str:
        """Where free text could begin instead, white space may come before."""
        if self._markup.free and not self._syntax.text.open:
            return self._lark.terminal(f"{_ANY_SPACE} {literal(text.lstrip(SPACE))}")
        return literal(text)
