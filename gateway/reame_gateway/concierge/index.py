"""A sheet's lines, laid out so that a question can be compared with all of them at once."""

import re
from collections.abc import Sequence

import numpy as np
from rapidfuzz import distance, fuzz, process

from reame_gateway.concierge.sheet import Sheet, split_fact
from reame_gateway.concierge.stenografo.shapes import width
from reame_gateway.concierge.terms import Calendar, Kinds, unaccented, words_of
from reame_gateway.learning.arrays import Floats
from reame_gateway.learning.ngrams import NgramVectorizer, count_ngrams

# A compound whose parts are too short to match by themselves.
_SHORT_COMPOUND = re.compile(r"\b([^\W\d]{1,2})[-‑]([^\W\d]{2,5})\b")


class Index:
    """A linked question is indexed as one more line: the question, with its fact as the value."""

    def __init__(self, sheet: Sheet) -> None:
        # Lines are judged by how they stand out, so even a lone one has a blank rival.
        facts = dict.fromkeys([*sheet.facts, ""])
        self.blank = len(facts) - 1
        self.links = {question: fact for question, fact in sheet.links.items() if fact in facts}
        # For each line: the fact that it stands for, the text to rerank, and the text to embed.
        self.facts = [*facts, *self.links.values()]
        self.lines = [*facts, *map(": ".join, self.links.items())]
        self.line_texts = [*facts, *self.links]
        self.is_link = np.arange(len(self.lines)) >= len(facts)
        self.kinds = np.array([Kinds.of(split_fact(fact)[1]) for fact in self.facts], float)

        labels, values = zip(*map(split_fact, facts), *self.links.items(), strict=True)
        self.labels = np.array(labels, object)
        self.words = Words(labels, values)
        self.calendar = Calendar.of(self.words.vocabulary)
        self.dates = [self.calendar.dates_in(words_of(line)) for line in self.lines]
        self._vectorizer = NgramVectorizer(counts := count_ngrams(self.lines))
        self._ngrams = self._vectorizer.weigh(counts)

    def ngram_cosines(self, text: str) -> Floats:
        return np.asarray(self._ngrams @ self._vectorizer([text]).toarray()[0])


class Words:
    """The words of all lines, one after the other. An empty word ends each line.

    `ids`, `is_number`, `in_label` and `weights` have a value for each place in that sequence.
    """

    def __init__(self, labels: Sequence[str], values: Sequence[str]) -> None:
        parts = list(zip(map(_words_to_index, labels), map(_words_to_index, values), strict=True))
        lines = [[*label, *value, ""] for label, value in parts]
        self.vocabulary = list(dict.fromkeys(word for line in lines for word in line))
        self._spellings = list(map(unaccented, self.vocabulary))
        self._widths = np.array(list(map(width, self._spellings)))
        self._is_number = np.array(list(map(str.isdecimal, self.vocabulary)))
        self._line_starts = np.cumsum([0, *map(len, lines[:-1])])

        id_of = {word: number for number, word in enumerate(self.vocabulary)}
        self.ids = np.array([id_of[word] for line in lines for word in line])
        self.is_number = self._is_number[self.ids]
        self.in_label = np.concatenate(
            [[True] * len(label) + [False] * (len(value) + 1) for label, value in parts]
        )
        # How much a word tells its line from the others. Very short ones are mostly grammar.
        lines_with_word = np.bincount([id_of[word] for line in lines for word in set(line)])
        rarity = 1 - np.log(lines_with_word) / np.log(len(lines) + 1)
        self.weights = (rarity * np.minimum(1, self._widths / 4 + self._is_number))[self.ids]

    def max_by_line(self, by_place: Floats) -> Floats:
        return np.maximum.reduceat(by_place, self._line_starts, axis=-1)

    def sum_by_line(self, by_place: Floats) -> Floats:
        return np.add.reduceat(by_place, self._line_starts, axis=-1)

    def spelling_matches(self, words: Sequence[str]) -> Floats:
        """From 0 to 1, for each of `words` and each place. Numbers match only exactly."""
        asked, known = list(map(unaccented, words)), self._spellings
        widths = np.array(list(map(width, asked)))[:, None]
        shorter, longer = np.minimum(widths, self._widths), np.maximum(widths, self._widths)
        edits = process.cdist(asked, known, scorer=distance.OSA.normalized_similarity)
        stem = process.cdist(asked, known, scorer=distance.Prefix.normalized_similarity)
        is_inside = process.cdist(asked, known, scorer=fuzz.partial_ratio, score_cutoff=90) > 0

        as_typo = ramp(edits, 0.6, 0.9)
        as_inflection = ramp(stem, 0.4, 0.85) * (shorter >= 3)
        as_compound = is_inside * (shorter >= 4) * (0.4 + 0.6 * shorter / longer.clip(1))
        matches = np.max([as_typo, as_inflection, as_compound], axis=0)
        is_number = np.array(list(map(str.isdecimal, words)))[:, None] | self._is_number
        return np.asarray(np.where(is_number, edits == 1, matches), np.float32)[:, self.ids]


def _words_to_index(text: str) -> list[str]:
    """Visitors write "Wi-Fi" as "wifi", so it is there in both ways."""
    return words_of(" ".join([text, *map("".join, _SHORT_COMPOUND.findall(text))]))


def ramp(values: Floats, low: float, high: float) -> Floats:
    """0 up to `low`, 1 from `high` on, and a straight line between."""
    return np.asarray(np.clip((values - low) / (high - low), 0, 1))
