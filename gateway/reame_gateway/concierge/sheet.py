"""A concierge's sheet, and how it changes without losing what its owner did."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

FORMAT_VERSION = 1

STRUCK = re.compile(r"(?<!~)~~[^\s~][^~\n]*~~(?!~) ?|<(del|s)>[^<\n]*</\1> ?")
_LABEL = re.compile(r"(.*?\S)(?:: +|：)(.+)")


class Source(Struct, frozen=True):
    """What the files of `--concierge` and the settings give."""

    facts: tuple[str, ...]
    origins: tuple[str, ...]


class Sheet(Struct, frozen=True):
    facts: tuple[str, ...] = ()
    # The sites whose pages may ask it without a key.
    origins: tuple[str, ...] = ()
    # The line that the owner chose for each of some questions.
    links: dict[str, str] = {}
    # As it last was. What differs from it is the owner's editing.
    source: Source | None = None
    version: int = FORMAT_VERSION

    def with_facts(self, facts: Sequence[str]) -> "Sheet":
        """A link follows its line through a change. If the line is gone, it awaits its return."""
        changed = _changes([*self.facts, *self.links.values()], facts)
        links = {question: changed.get(line, line) for question, line in self.links.items()}
        return replace(self, facts=tuple(dict.fromkeys(facts)), links=links)

    def without_struck_text(self) -> "Sheet":
        """Reame 0.1 stored an old price as `~~25 €~~`. A line that had no other is dropped."""
        lines = (*self.facts, *self.links.values())
        kept = {line: STRUCK.sub("", line).strip() for line in lines if STRUCK.search(line)}
        emptied = {line for line, rest in kept.items() if not rest or rest.endswith(":")}
        facts = dict.fromkeys(kept.get(fact, fact) for fact in self.facts if fact not in emptied)
        links = {question: kept.get(line, line) for question, line in self.links.items()}
        return replace(self, facts=tuple(facts), links=links)

    def with_link(self, question: str, line: str | None) -> "Sheet":
        """Adds the line if it is new. Without one, removes the question's link."""
        key = question_key(question)
        others = {each: own for each, own in self.links.items() if question_key(each) != key}
        if line is None:
            return replace(self, links=others)
        facts = tuple(dict.fromkeys([*self.facts, line]))
        return replace(self, facts=facts, links=others | {question: line})

    def with_source(self, source: Source) -> "Sheet":
        """A three-way merge. Where both have changed one line, the source's change is the later."""
        before = self.source or self._likely_source(source)
        old, own = set(before.facts), set(self.facts)
        edited = _changes(before.facts, self.facts)
        overtaken = {a for a, b in _changes(self.facts, source.facts).items() if b not in old}
        facts = [
            *(edited.get(f, f) for f in source.facts if f not in old or f in own or f in edited),
            *(fact for fact in self.facts if fact not in old and fact not in overtaken),
        ]
        origins = [
            *(
                each
                for each in self.origins
                if each in source.origins or each not in before.origins
            ),
            *(each for each in source.origins if each not in (*before.origins, *self.origins)),
        ]
        merged = self if source.facts == before.facts else self.with_facts(facts)
        return replace(merged, origins=tuple(origins), source=source)

    def _likely_source(self, source: Source) -> Source:
        """For a sheet that recorded none: a line whose value the files lack is an edit."""
        values = {split_fact(fact)[1] for fact in source.facts}
        changed = _changes(self.facts, source.facts)
        facts = (
            changed.get(fact, fact)
            for fact in self.facts
            if fact in changed or split_fact(fact)[1] in values
        )
        return Source(tuple(facts), self.origins if source.origins else ())


def split_fact(fact: str) -> tuple[str, str]:
    """Its label, which may be empty, and its value."""
    parts = _LABEL.fullmatch(fact)
    return (parts[1], parts[2]) if parts else ("", fact)


def question_key(question: str) -> str:
    return question.casefold().strip(" ?!.¿¡？！。")


def _changes(old: Sequence[str], new: Sequence[str]) -> dict[str, str]:
    """What each changed line became: the one with its label, or with all but its figures."""

    def without_figures(fact: str) -> str:
        label, value = split_fact(fact)
        return label + re.sub(r"\d[\d.,:]*", "0", f": {value}")

    changes: dict[str, str] = {}
    before, after = set(old), set(new)
    for key in (lambda fact: split_fact(fact)[0] or fact, without_figures):
        counts = Counter(map(key, before)) + Counter(map(key, after))
        added = {key(fact): fact for fact in after - before if counts[key(fact)] == 2}
        changes |= {fact: added[key(fact)] for fact in before - after if key(fact) in added}
    return changes
