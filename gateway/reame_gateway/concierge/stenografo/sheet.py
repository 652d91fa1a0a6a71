"""Writes blocks as facts: each value with its label, its headings and its conditions."""

import itertools
import re
from dataclasses import dataclass, field

from reame_gateway.concierge.kinds import kinds_given
from reame_gateway.concierge.stenografo import filler, splitting, wording
from reame_gateway.concierge.stenografo.blocks import (
    Block,
    Heading,
    Note,
    Paragraph,
    Section,
    Table,
)
from reame_gateway.concierge.stenografo.tables import cells_of

_TOWN = re.compile(r"\d{5} [A-Z]\D*|(?:[A-Z]\D* )?[A-Z]{1,2}\d\w? \d[A-Z]{2}")
_FOOTNOTE = re.compile(r"\(?(\*+|†|\[\^\w+\])[):]?\s*(\S.*)")
# In English and in Italian, for a value that has no label of its own.
_CONTACT_LABELS = {
    "email": ("Email", "Email"),
    "address": ("Address", "Indirizzo"),
    "phone": ("Phone", "Telefono"),
}


@dataclass(eq=False)
class _Fact:
    labels: list[str]
    value: str
    conditions: list[str] = field(default_factory=list)
    # The footnote marks in it whose notes have been found.
    answered_marks: set[str] = field(default_factory=set)

    def __str__(self) -> str:
        parts = dict.fromkeys(part.rstrip(": ") for part in self.labels if part)
        notes = "".join(f" ({each.strip('(). ')})" for each in dict.fromkeys(self.conditions))
        return f"{(' – '.join(parts) + notes).replace(': ', ' – ')}: {self.value}"


@dataclass
class _Open:
    """A heading that is in force."""

    heading: Heading
    facts: list[_Fact] = field(default_factory=list)
    # What was said under it before anything that it could qualify.
    conditions: list[str] = field(default_factory=list)
    is_used: bool = False


class _Writer:
    def __init__(self, title: str, *, italian: bool, advertises: bool) -> None:
        self._title = title
        self._italian = italian
        self._advertises = advertises
        self._open: list[_Open] = []
        # A name or a street, which the next line may give its value or its town.
        self._unfinished: _Fact | None = None
        self._chatter_depth = 0
        self.facts: list[_Fact] = []

    def write(self, blocks: list[Block]) -> None:
        floor = len(self._open)
        for block in blocks:
            match block:
                case Heading(level, text) if wording.is_bare_value(text):
                    self._paragraph(text)  # A price in large type.
                case Heading(level, text) if filler.is_quotation(text):
                    self._close(floor, level)
                    self._paragraph(text)
                case Heading(level, text) if text:
                    self._close(floor, level)
                    self._open.append(_Open(block))
                case Paragraph(text, is_listed):
                    for part in itertools.filterfalse(
                        filler.is_cookie_notice, splitting.parts(text)
                    ):
                        self._paragraph(part, is_listed=is_listed)
                case Note(text):
                    self._note(text)
                case Table():
                    self._table(block)
                case Section():
                    self._section(block)
        self._close(floor, 0)

    def _table(self, table: Table) -> None:
        for labels, value, conditions in cells_of(table):
            if any(labels):
                self._add(labels, value, conditions)
            else:
                self._paragraph(value)

    def _section(self, section: Section) -> None:
        outer, self._unfinished = self._open, None
        first = section.blocks[0] if section.blocks else None
        # A heading as large as an earlier one ends that one's reach, from inside a section too.
        level = 0 if section.apart else first.level if isinstance(first, Heading) else 99
        self._open = [each for each in outer if each.heading.level < level]
        self._chatter_depth += section.is_chatter
        self.write(section.blocks)
        self._chatter_depth -= section.is_chatter
        self._open, self._unfinished = outer, None

    def _close(self, floor: int, level: int) -> None:
        self._unfinished = None
        while len(self._open) > floor and self._open[-1].heading.level >= level:
            ended = self._open.pop()
            text = ended.heading.text
            if ended.conditions and not ended.facts:
                self._add([text], " ".join(ended.conditions))
            elif not ended.is_used and (
                wording.has_digit(text)
                or (ended.heading.level > 2 and not ended.facts and self._open)
            ):
                self._statement(text)

    def _paragraph(self, text: str, *, is_listed: bool = False) -> None:
        above, self._unfinished = self._unfinished, None
        is_street = above is not None and "address" in kinds_given(above.value)
        if (note := _FOOTNOTE.fullmatch(text)) and self._attach_footnote(note[1], note[2]):
            return
        if filler.is_quotation(text):
            if wording.has_digit(text):  # Whole, so that it does not pass for the owner's word.
                self._add([], text)
        elif above and is_street and _TOWN.fullmatch(text):
            above.value += f" {text}"
        elif above and not is_street and _is_its_value(text, above.value):
            self.facts.pop()
            self._add([above.value], text)
        elif wording.is_condition(text) and self._attach_condition(text):
            pass
        elif self._under_a_question and not self._in_chatter:
            self._add([], text)
        else:
            is_suspect = self._in_advertisement and not (is_listed or filler.is_sober(text))
            for sentence in wording.sentences(text, filler.is_filler):
                if not (is_suspect and wording.is_prose(sentence) and filler.is_idle(sentence)):
                    self._statement(sentence)

    def _note(self, text: str) -> None:
        if not self.facts or filler.is_filler(text):
            self._paragraph(text)
        elif wording.is_brief(text):
            self.facts[-1].conditions.append(text)
        else:
            self.facts.insert(-1, _Fact(self.facts[-1].labels, text))

    @property
    def _under_a_question(self) -> bool:
        heading = self._open[-1].heading.text if self._open else ""
        return heading.endswith("?") and not filler.opens_self_portrait(heading)

    @property
    def _in_chatter(self) -> bool:
        return self._chatter_depth > 0 or any(map(filler.opens_chatter, self._subheadings))

    @property
    def _in_advertisement(self) -> bool:
        return self._advertises or any(map(filler.opens_self_portrait, self._subheadings))

    @property
    def _subheadings(self) -> list[str]:
        return [each.heading.text for each in self._open if each.heading.level > 1]

    def _statement(self, text: str) -> None:
        if self._in_chatter and not (filler.has_substance(text) or filler.states_terms(text)):
            return
        is_praise = all(map(filler.is_filler, text.split(": ")))
        if self._advertises and wording.is_prose(text) and not is_praise:
            # The headings above its own are slogans, as a rule.
            self._add([], text, most_headings=1)
        elif pair := splitting.label_and_value(text):
            if not filler.is_filler(text) or filler.is_terse(*pair):
                self._add([pair[0]], pair[1])
        elif not filler.is_filler(text):
            kinds = kinds_given(text)
            contact = next(
                (names for kind, names in _CONTACT_LABELS.items() if kind in kinds), None
            )
            labels = [contact[self._italian]] if contact and not wording.is_sentence(text) else []
            self._add(labels, text)
            if wording.is_name(text) and not kinds & {"phone", "email"}:
                self._unfinished = self.facts[-1]

    def _add(
        self,
        labels: list[str],
        value: str,
        conditions: list[str] | None = None,
        most_headings: int = 2,
    ) -> None:
        # The page's own name says nothing about one of its facts.
        headings = [each for each in self._open if each.heading.level > 1][-most_headings:]
        if headings and headings[-1].heading.text.endswith("?"):  # Nor does `FAQ` about a question.
            del headings[:-1]
        if not headings and not any(labels):
            headings = [each for each in self._open[-1:] if not filler.is_filler(each.heading.text)]
        inherited = [condition for each in self._open for condition in each.conditions]
        path = [*(each.heading.text for each in headings), *labels]
        if any(labels) and (wording.has_amount(value) or "duration" in kinds_given(value)):
            path = [
                part for part in path if part and not wording.only_announces_prices(part)
            ] or path
        fact = _Fact(path if any(path) else [self._title], value, [*(conditions or ()), *inherited])
        self.facts.append(fact)
        for each in headings:
            each.is_used = True
        for each in self._open:
            each.facts.append(fact)

    def _attach_condition(self, text: str) -> bool:
        if not self._open:
            return False
        under = self._open[-1]
        if not under.facts:
            under.conditions.append(text)
            return True
        is_general = re.search(r"\b(?:all|prices|tutti|prezzi)\b", text, re.IGNORECASE)
        priced = [fact for fact in under.facts if wording.has_price(fact.value)]
        last = under.facts[-1]
        if is_general:
            targets = priced
        elif last in priced or (
            wording.is_hard_fact(last.value) and not wording.is_hard_fact(text)
        ):
            targets = [last]
        else:
            targets = priced if len(priced) == 1 else []
        for fact in targets:
            fact.conditions.append(text)
        # One that holds for a whole list is a fact in its own right too.
        return bool(targets) and not is_general

    def _attach_footnote(self, mark: str, text: str) -> bool:
        pattern = re.compile(rf"(?<![*†]){re.escape(mark)}(?![*†\w])")
        marked = [
            fact
            for fact in self.facts
            if pattern.search(" ".join([*fact.labels, fact.value]))
            and mark not in fact.answered_marks
        ]
        for fact in marked:
            fact.conditions.append(text)
            fact.answered_marks.add(mark)
            fact.labels = [pattern.sub("", label) for label in fact.labels]
        return bool(marked)


def _is_its_value(text: str, name: str) -> bool:
    """Opening hours are no label for the phone number below them."""
    is_another_fact = "phone" in kinds_given(text) and wording.is_hard_fact(name)
    return wording.is_bare_value(text) and not is_another_fact


def write_sheet(blocks: list[Block], title: str, *, italian: bool) -> list[str]:
    name = re.split(r"\s+[-–—|:]\s+", title)[0] or "Info"
    writer = _Writer(name, italian=italian, advertises=filler.is_advertisement(blocks))
    writer.write(blocks)
    return list(dict.fromkeys(map(str, writer.facts)))
