"""What speaks for and against each line of a sheet as the answer to a question."""

import numpy as np

from reame_gateway.concierge.index import Index, ramp
from reame_gateway.concierge.probes import Meaning
from reame_gateway.concierge.terms import Date, Kinds, words_of
from reame_gateway.concierge.weights import Weights
from reame_gateway.learning.arrays import Flags, Floats, unit_rows

# Each has a value for each line.
Evidence = dict[str, Floats | Flags]

# The work grows with the question's words times the sheet's, and anyone may ask.
_MOST_WORDS = 40
# That of a word which is too rare in questions to have its own.
USUAL_IMPORTANCE = 0.75
# The cosines of two words between which they go from unrelated to the same.
_SYNONYMY = (0.3, 0.9)
_PRICE = Kinds._fields.index("price")
_CONTACTS = [Kinds._fields.index(kind) for kind in ("email", "phone", "address")]


def words_to_match(question: str) -> list[str]:
    return words_of(question)[-_MOST_WORDS:] or [question]


class Comparison:
    """A question beside a sheet.

    `found` says how fully each line has each of the question's words, with a row for each word
    and a column for each line. `meant` is the same, but also counts synonyms.
    """

    def __init__(
        self,
        index: Index,
        question: str,
        weights: Weights,
        meanings: tuple[Meaning, Meaning] | None = None,
    ) -> None:
        """`meanings` are the sheet's and the question's, if there is an embedder."""
        self.index, self.question, self.meanings = index, question, meanings
        self.words = words_to_match(question)
        self._spelling = index.words.spelling_matches(self.words)
        self.found = index.words.max_by_line(self._spelling)
        for row, word in enumerate(self.words):
            if date := index.calendar.date_of(word):  # "Monday to Friday" has "Tuesday".
                self.found[row] = [date in dates for dates in index.dates]

        if meanings:
            sheet, asked = meanings
            synonyms = ramp(asked.words @ sheet.words.T, *_SYNONYMY)[:, index.words.ids]
            self.meant = np.maximum(self.found, index.words.max_by_line(synonyms))
            self.importance = asked.importance.clip(0.02)
            # For each of the kinds of value, the chance that the question asks for it.
            self.wanted = ramp(asked.kinds[0], 0.2, 0.7)
        else:
            self.meant, self.wanted = self.found, np.zeros(len(Kinds._fields))
            known = weights.importance
            self.importance = np.array([known.get(word, USUAL_IMPORTANCE) for word in self.words])

        dates = index.calendar.dates_in(self.words)
        self._has_date = np.array([not dates.isdisjoint(own) for own in index.dates])
        self.ruled_out: Flags = self._has_other_dates(dates) | self._has_other_count()
        self.ruled_out[index.blank] = True
        self.evidence = self._of_question_words() | self._of_line_words()
        if meanings:
            self.evidence |= self._of_meaning(*meanings) | self._of_kinds(meanings[0])

    def _of_question_words(self) -> Evidence:
        """Which of the question's words the line has, and which it lacks."""
        importance, lines = self.importance[:, None], len(self.index.lines)
        rarity = 1 - np.log(self.found.sum(axis=1, keepdims=True) + 0.5) / np.log(lines + 1)
        hits = importance * self.found
        not_found, not_meant = importance - hits, importance * (1 - self.meant)
        # A missing word beside a found one asks for another thing: "marble" in "marble tiles".
        padded = np.pad(hits, ((2, 2), (0, 0)))
        nearby_hit = np.max([padded[:-4], padded[1:-3], padded[3:-1], padded[4:]], axis=0)
        elsewhere = self.found.max(axis=1, keepdims=True) - self.found
        return {
            "question_length": np.full(lines, np.log(importance.sum())),
            "share_found": hits.sum(axis=0) / importance.sum(),
            "rarest_found": (rarity * hits).max(axis=0),
            "only_in_other_lines": (rarity * importance * elsewhere).sum(axis=0),
            "date_found": self._has_date,
            "qualifier_not_found": (nearby_hit * not_found).max(axis=0),
            "worst_not_found": not_found.max(axis=0),
            "worst_not_meant": not_meant.max(axis=0),
            # The logarithm of the chance that the right line would lack all those words.
            "all_not_found": np.log(1.02 - not_found).sum(axis=0),
            "all_not_meant": np.log(1.02 - not_meant).sum(axis=0),
        }

    def _of_line_words(self) -> Evidence:
        """How much of the line the question accounts for."""
        words, asked = self.index.words, self._spelling.max(axis=0)

        def share_asked(weights: Floats) -> Floats:
            return words.sum_by_line(asked * weights) / (words.sum_by_line(weights) + 0.1)

        label_weights = words.weights * words.in_label
        return {
            "ngram_cosine": self.index.ngram_cosines(self.question),
            "line_asked": share_asked(words.weights),
            "label_asked": share_asked(label_weights),
            "label_unasked": np.log1p(words.sum_by_line((1 - asked) * label_weights)),
            "has_price": self.index.kinds[:, _PRICE],
            "is_link": self.index.is_link,
        }

    def _of_meaning(self, sheet: Meaning, asked: Meaning) -> Evidence:
        cosines = sheet.texts @ asked.texts[0]
        # What all lines have in common, such as the trade, says nothing about any one of them.
        common = 0.7 * sheet.texts.mean(axis=0)
        topics_lacked = ramp(asked.topics, 0.1, 0.5) * (1 - ramp(sheet.topics, 0.05, 0.25))
        # In a long line, one word may be all that is on the topic.
        words = self.index.words
        by_word = words.max_by_line((sheet.word_topics @ asked.topics[0])[words.ids])
        return {
            "cosine": cosines,
            "cosine_stands_out": (cosines - cosines.mean()) / (cosines.std() + 0.05),
            "own_cosine": unit_rows(sheet.texts - common) @ unit_rows(asked.texts - common)[0],
            "like_linked_question": ramp(cosines, 0.3, 1) * self.index.is_link,
            "topic_cosine": unit_rows(sheet.topics) @ unit_rows(asked.topics)[0],
            "topic_shared": np.sqrt(np.maximum(sheet.topics @ asked.topics[0], 0.7 * by_word)),
            "topic_missing": topics_lacked.max(axis=1),
        }

    def _of_kinds(self, sheet: Meaning) -> Evidence:
        """Whether the line gives the kind of value that is wanted, by its shape or its meaning."""
        given = self.index.kinds * self.wanted
        may_give = np.maximum(self.index.kinds, ramp(sheet.kinds, 0.15, 0.5))
        return {
            "price_given": given[:, _PRICE],
            "price_missing": self.wanted[_PRICE] - given[:, _PRICE],
            "contact_given": given[:, _CONTACTS].sum(axis=1),
            "other_kind_given": given.sum(axis=1) - given[:, _PRICE],
            "kind_missing": (1 - may_give) @ self.wanted,
        }

    def _has_other_dates(self, asked: set[Date]) -> Flags:
        """Whether a line names months or weekdays, as the question does, but none of the same."""
        cycles = {date.cycle for date in asked}
        has_any = [any(date.cycle in cycles for date in dates) for dates in self.index.dates]
        return np.asarray(np.array(has_any) & ~self._has_date)

    def _has_other_count(self) -> Flags:
        """Whether a line's label counts the same thing differently: "3 nights" for "2 nights"."""
        words, contradicted = self.index.words, np.zeros(len(self.index.lines), bool)
        # A number that ends a range, as in "4 to 6 people", contradicts nothing by itself.
        ends_range = np.roll(words.is_number, 1) | np.roll(words.is_number, 2)
        is_count = words.is_number & words.in_label & ~ends_range
        for row, word in enumerate(self.words[:-1]):
            if word.isdecimal():
                counts_same_thing = is_count * np.roll(self._spelling[row + 1], -1)
                has_count = words.max_by_line(counts_same_thing) > 0.5
                contradicted |= has_count & (self.found[row] == 0)
        return contradicted
