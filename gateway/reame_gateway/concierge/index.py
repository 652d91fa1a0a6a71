"""A sheet's facts by their words, and a question read against them."""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import process
from rapidfuzz.distance import OSA

from reame_gateway.concierge.kinds import KINDS, kind_asked, kinds_given
from reame_gateway.concierge.words import (
    DAY_NAMES,
    NEGATIONS,
    WEEKDAY,
    Word,
    all_words,
    codes_in,
    folded,
    topic_words,
)

Floats = NDArray[np.float32]

# How far a fact has a word if it has only a synonym, or if only a fact on the same thing has it.
SYNONYM, NEIGHBOUR = 0.9, 0.8
_MOST_NEIGHBOURS, _MOST_NAMESAKES, _BARE_VALUE_WORDS = 6, 3, 6
# Shorter words are one slip away from too many others.
# With a letter less, only a swap or a gap counts.
_TYPO_LETTERS, _TWO_TYPOS_LETTERS = 6, 10
_MOST_WORDS = 24
# "For my living room" says who asks, and not what for.
_ABOUT_THE_ASKER = re.compile(
    r"\b(?:for|in|of|at|from|per|nel|nella|di|del|della) "
    r"(?:my|our|(?:il |la |i |le )?(?:mi[oae]|miei|nostr[oaie])) (\w+(?: \w+)?)"
)
# "That smooth floor" describes something that the asker has seen, and names no other product.
_POINTED_AT = re.compile(r"\b(?:that|those|quel|quell[aeio]|quei|quegli|quell)[ '](\w+ \w+)")
_CLAUSE_END = re.compile(r"[,.;:!?] (?!please|thank|grazie|per favore)")
_COLUMN = re.compile(
    r"(?:price|cost|time|duration|description|notes?|prezzo|costo|tempo|durata|descrizione)\b"
)
_OPENING_HOURS = re.compile(rf"{WEEKDAY}\W+(?:dalle )?\d[\d:.apm ]*(?:[-–]|to|alle) ?\d")
_ASIDE = 0.4
_DENIALS = NEGATIONS - {"without", "senza", "except", "tranne"}
_COMPOUND = r"\b([^\W\d]+){}([^\W\d]{{1,3}})\b"


class Fact(NamedTuple):
    line: str
    words: list[Word]
    # What it is about: the label's last part that is more than a column's name; or, where the
    # value is a sentence, that sentence.
    subject: list[Word]
    # Those of the facts that describe the thing whose bare value this is, and any that it implies.
    neighbours: list[Word]
    # The same for all the facts of one table row or card.
    thing: tuple[str, ...]


class Query(NamedTuple):
    text: str
    kind: str | None
    words: list[Word]
    # For each word, how much it matters, and how far each fact has it.
    weights: Floats
    found: Floats
    # The places of words that stand side by side, so that one may qualify the other; both ways.
    adjoining: list[tuple[int, int]]
    # The places of the words that describe something that the asker has seen.
    pointed_at: list[int]
    in_last_clause: list[bool]


class FactIndex:
    def __init__(self, lines: Sequence[str]) -> None:
        self.facts = _read_facts(list(dict.fromkeys(lines)))
        self.gives = {kind: np.zeros(len(self.facts), np.bool_) for kind in KINDS}
        self._denies = np.zeros(len(self.facts), np.bool_)
        # By stem or by sense: the facts that have it themselves, and those whose neighbours do.
        self._own: defaultdict[str | int, list[int]] = defaultdict(list)
        self._nearby: defaultdict[str | int, list[int]] = defaultdict(list)
        self.spellings: dict[str, Word] = {}
        for number, fact in enumerate(self.facts):
            label, _, value = fact.line.partition(": ")
            conditions = " ".join(re.findall(r"\((.*?)\)", label))
            for kind in kinds_given(value, label) | (
                kinds_given(conditions) & {"duration", "number"}
            ):
                self.gives[kind][number] = True
            self._denies[number] = not _DENIALS.isdisjoint(all_words(value)[:4])
            self.spellings |= {word.text: word for word in fact.words if not word.is_exact}
            for postings, words in ((self._own, fact.words), (self._nearby, fact.neighbours)):
                for key in set[str | int]().union(*(word.stems | word.senses for word in words)):
                    postings[key].append(number)

    def read(self, question: str) -> Query:
        kind, topic = kind_asked(question)
        topic = re.sub(r"[a-z]{6,}", _weekday_respelled, topic)
        topic = re.sub(_COMPOUND.format("[- ]"), self._joined, topic)
        codes = codes_in(question)  # Only the question as typed still has its capitals.
        spelled = {word.text.partition(" ")[2].lower() for word in codes}
        typed = [*(w for w in topic_words(topic) if w.text not in spelled), *codes][:_MOST_WORDS]
        words = list(map(self._respelled, typed))
        found = np.array([self._find(word) for word in words], np.float32)
        pointed_at = all_words(" ".join(_POINTED_AT.findall(topic)))
        loose = [*pointed_at, *all_words(" ".join(_ABOUT_THE_ASKER.findall(topic)))]
        unknown = {word.text for word, row in zip(words, found, strict=True) if not row.any()}
        asides = unknown.intersection(loose)
        weights = [
            _ASIDE if word.text in asides else self._weight(row)
            for word, row in zip(words, found, strict=True)
        ]
        last_clause = {word.text for word in topic_words(_CLAUSE_END.split(topic)[-1])}
        return Query(
            question,
            kind,
            words,
            np.array(weights, np.float32),
            found.reshape(-1, len(self.facts)),
            _adjoining(typed, topic, asides),
            [place for place, word in enumerate(words) if word.text in pointed_at],
            [word.text in last_clause or word in codes for word in typed],
        )

    def may_answer(self, query: Query) -> NDArray[np.bool_]:
        """The facts that give the kind of value asked for, or that name the thing to deny it."""
        if not query.kind:
            return np.ones(len(self.facts), np.bool_)
        return np.asarray(self.gives[query.kind] | (self._denies & query.found.any(axis=0)))

    def _find(self, word: Word) -> Floats:
        row = np.zeros(len(self.facts), np.float32)
        for postings, keys, degree in (
            (self._nearby, word.senses, NEIGHBOUR * SYNONYM),
            (self._nearby, word.stems, NEIGHBOUR),
            (self._own, word.senses, SYNONYM),
            (self._own, word.stems, 1),
        ):
            for key in keys:
                row[postings.get(key, [])] = degree
        return row

    def _weight(self, found: Floats) -> float:
        """From 1 for a word that one fact has, or none, down to a third for one that all have."""
        return 1 - 2 / 3 * math.log(max(1, int(np.count_nonzero(found)))) / math.log(len(found) + 1)

    def _joined(self, parts: re.Match[str]) -> str:
        """`wi fi` as `wifi`, where the facts have that."""
        return parts[1] + parts[2] if parts[1] + parts[2] in self.spellings else parts[0]

    def _respelled(self, word: Word) -> Word:
        known = word.senses or any(stem in self._own for stem in word.stems)
        if known or word.is_exact or len(word.text) < _TYPO_LETTERS - 1:
            return word
        slips = 1 + (len(word.text) >= _TWO_TYPOS_LETTERS)
        best = process.extractOne(
            word.text, self.spellings.keys(), scorer=OSA.distance, score_cutoff=slips
        )
        if not best or best[0][0] != word.text[0]:
            return word
        keeps_its_letters = not Counter(word.text) - Counter(best[0])
        return (
            self.spellings[best[0]]
            if len(word.text) >= _TYPO_LETTERS or keeps_its_letters
            else word
        )


def _weekday_respelled(word: re.Match[str]) -> str:
    best = process.extractOne(word[0], DAY_NAMES, scorer=OSA.distance, score_cutoff=1)
    return best[0] if best and best[0][-1] == word[0][-1] else word[0]


def _adjoining(words: list[Word], text: str, asides: set[str]) -> list[tuple[int, int]]:
    places = {word.text: place for place, word in enumerate(words) if word.text not in asides}
    run = [places.get(word) for word in all_words(text) if word not in ("di", "in", "da", "of")]
    pairs = [(a, b) for a, b in itertools.pairwise(run) if a is not None and b is not None]
    return [*pairs, *((b, a) for a, b in pairs)]


def _read_facts(lines: list[str]) -> list[Fact]:
    facts, things = [], defaultdict(list)
    for line in lines:
        label, _, value = line.partition(": ")
        parts = re.sub(r" \([^()]*\)", "", label).split(" – ")
        while len(parts) > 1 and _names_a_column(parts[-1]):
            parts.pop()
        compounds = (
            "".join(pair)
            for pair in re.findall(_COMPOUND.format("-"), line)
            if not re.search(WEEKDAY, folded(pair[1]))
        )
        words = topic_words(" ".join([line, *compounds]))
        is_bare = (
            len(value.split()) <= _BARE_VALUE_WORDS
            and any(map(str.isdigit, value))
            and not value.endswith(".")
        )
        is_sentence = value.endswith((".", "!")) and not parts[-1].endswith("?")
        # A size alone names nothing.
        name = " ".join(parts[-1 if re.search(r"[^\W\d]{3}", parts[-1]) else -2 :])
        subject = topic_words(value if is_sentence else name)
        implied = topic_words("open") if _OPENING_HOURS.search(folded(line)) else []
        facts.append(Fact(line, words, subject, implied, tuple(parts)))
        things[facts[-1].thing].append((facts[-1], is_bare))
    for group in things.values():
        for fact, is_bare in group if len(group) <= _MOST_NEIGHBOURS else ():
            if is_bare:
                fact.neighbours.extend(w for other, bare in group if not bare for w in other.words)
    _lend_fuller_names(facts)
    return facts


def _lend_fuller_names(facts: list[Fact]) -> None:
    """`Duration of yoga` is about the thing that another fact calls `Yoga class`."""
    named: defaultdict[str, list[Fact]] = defaultdict(list)
    for fact in facts:
        for word in fact.subject if not fact.line.endswith(".") else ():
            named[word.text].append(fact)
    for fact in facts:
        kind, rest = kind_asked(fact.thing[-1])
        if kind and (name := {word.text for word in topic_words(rest)}):
            namesakes = min((named[text] for text in name), key=len)
            for other in namesakes if len(namesakes) <= _MOST_NAMESAKES else ():
                if other is not fact and name <= {word.text for word in other.subject}:
                    fact.neighbours.extend(other.subject)


def _names_a_column(text: str) -> bool:
    """Such as `Price` or `Time on site`, as opposed to a thing."""
    return not topic_words(kind_asked(text)[1]) or (
        len(text.split()) <= 3 and bool(_COLUMN.match(folded(text)))
    )
