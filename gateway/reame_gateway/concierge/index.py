"""A sheet's lines, laid out so that a question can be compared with all of them at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz import distance, fuzz, process

from reame_gateway.concierge.sheet import Sheet, split_fact
from reame_gateway.concierge.stenografo.shapes import width
from reame_gateway.concierge.terms import Calendar, Kinds, unaccented, words_of
from reame_gateway.learning.arrays import Floats
from reame_gateway.learning.ngrams import NgramVectorizer, count_ngrams


class Vectors(NamedTuple):
    """The embeddings of an index's `line_texts` and of its `vocabulary`."""

    lines: Floats
    words: Floats


class Index:
    """A linked question is indexed as one more line: the question, with its fact as the value.

    The words of all lines lie in one array, with an empty word at the end of each line.
    """

    def __init__(self, sheet: Sheet) -> None:
        # Lines are judged by how they stand out, so even a lone one has a blank rival.
        facts = dict.fromkeys([*sheet.facts, ""])
        self.blank = len(facts) - 1
        self.links = links = {
            question: fact for question, fact in sheet.links.items() if fact in facts
        }
        # For each line: the fact that it stands for, its text, and the text to embed.
        self.facts = [*facts, *links.values()]
        self.lines = [*facts, *(f"{question}: {fact}" for question, fact in links.items())]
        self.line_texts = [*facts, *links]
        self.is_link = np.arange(len(self.lines)) >= len(facts)
        parts = [*map(split_fact, facts), *links.items()]
        self.labels = np.array([label for label, _ in parts], object)
        self.kinds = np.array([Kinds.of(split_fact(fact)[1]) for fact in self.facts], float)

        labels = list(map(words_of, self.labels))
        words = [
            [*own, *words_of(value), ""] for own, (_, value) in zip(labels, parts, strict=True)
        ]
        self.vocabulary = list(dict.fromkeys(word for line in words for word in line))
        self.word_ids = {word: number for number, word in enumerate(self.vocabulary)}
        self.words = np.array([self.word_ids[word] for line in words for word in line])
        self.sizes = np.array(list(map(len, words)))
        self.line_of = np.repeat(np.arange(len(words)), self.sizes)
        self._starts = np.cumsum(self.sizes) - self.sizes
        label_ends = self._starts + np.array(list(map(len, labels)))
        self.in_label = np.arange(len(self.words)) < label_ends[self.line_of]

        self._spellings = list(map(unaccented, self.vocabulary))
        self._widths = np.array(list(map(width, self._spellings)))
        self.is_number = np.array(list(map(str.isdecimal, self.vocabulary)))
        frequency = np.bincount([self.word_ids[word] for line in words for word in set(line)])
        rarity = 1 - np.log(frequency) / np.log(len(words) + 1)
        # How much each word tells its line from the others. Very short ones are mostly grammar.
        self.weights = (rarity * np.minimum(1, self._widths / 4 + self.is_number))[self.words]

        self._vectorizer = NgramVectorizer(counts := count_ngrams(self.lines))
        self._ngrams = self._vectorizer.weigh(counts)
        self.calendar = Calendar.of(self.vocabulary)
        self.dates = list(map(self.calendar.dates_in, words))

    def most(self, by_word: Floats) -> Floats:
        """Turns a value for each word of the sheet into each line's highest."""
        return np.maximum.reduceat(by_word, self._starts, axis=-1)

    def total(self, by_word: Floats) -> Floats:
        return np.add.reduceat(by_word, self._starts, axis=-1)

    def ngram_cosines(self, text: str) -> Floats:
        return np.asarray(self._ngrams @ self._vectorizer([text]).toarray()[0])

    def spelling_matches(self, words: Sequence[str]) -> Floats:
        """From 0 to 1, with each word of the sheet. It allows for typos, endings and compounds."""
        asked, known = list(map(unaccented, words)), self._spellings
        widths = np.array(list(map(width, asked)))[:, None]
        shorter, longer = np.minimum(widths, self._widths), np.maximum(widths, self._widths)
        edits = process.cdist(asked, known, scorer=distance.OSA.normalized_similarity)
        stem = process.cdist(asked, known, scorer=distance.Prefix.normalized_similarity)
        inside = process.cdist(asked, known, scorer=fuzz.partial_ratio, score_cutoff=90) > 0
        matches = np.maximum(ramp(edits, 0.6, 0.9), ramp(stem, 0.4, 0.85) * (shorter >= 3))
        matches = np.maximum(
            matches, inside * (shorter >= 4) * (0.4 + 0.6 * shorter / longer.clip(1))
        )
        numeric = np.array(list(map(str.isdecimal, words)))[:, None] | self.is_number
        return np.asarray(np.where(numeric, edits == 1, matches), np.float32)[:, self.words]


def ramp(values: Floats, low: float, high: float) -> Floats:
    """0 up to `low`, 1 from `high` on, and a straight line between."""
    return np.asarray(np.clip((values - low) / (high - low), 0, 1))
