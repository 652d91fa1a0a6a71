"""What speaks for and against each line of a sheet as the answer to a question."""

import zlib

import numpy as np

from reame_gateway.concierge.index import Index, Vectors, ramp
from reame_gateway.concierge.stenografo.shapes import width
from reame_gateway.concierge.terms import words_of
from reame_gateway.learning.arrays import Flags, Floats, unit_rows

Evidence = dict[str, Floats | Flags]

# The work grows with the question's words times the sheet's, and anyone may ask.
_MOST_WORDS = 40
# Without embeddings, a word is known only by a hash of this many values.
_WORD_HASHES = 2048
# The cosines of two words between which they go from unrelated to the same.
_SYNONYMY = (0.45, 0.95)
_NEIGHBOURS = (-2, -1, 1, 2)


def words_to_match(question: str) -> list[str]:
    return words_of(question)[-_MOST_WORDS:] or [question]


class Comparison:
    """A question beside a sheet. Its matrices have a row for each word of the question."""

    def __init__(self, index: Index, question: str, embedded: tuple[Vectors, Vectors] | None):
        """`embedded` has the sheet's vectors, and those of the question and its words."""
        self.index, self.question, self.embedded = index, question, embedded
        self.words = words_to_match(question)
        self._is_number = np.array(list(map(str.isdecimal, self.words)))
        self._spelling = index.spelling_matches(self.words)
        # How fully each line has each word. "Monday to Friday" has "Tuesday".
        self.found = index.most(self._spelling)
        for row, word in enumerate(self.words):
            if date := index.calendar.date_of(word):
                self.found[row] = [date in dates for dates in index.dates]
        asked = index.calendar.dates_in(self.words)
        cycles = {date.cycle for date in asked}
        self._has_date = np.array([bool(asked & dates) for dates in index.dates])
        has_any = np.array([any(d.cycle in cycles for d in dates) for dates in index.dates])
        self.ruled_out: Flags = (has_any & ~self._has_date) | self._counts_otherwise()
        self.ruled_out[index.blank] = True

    def word_traits(self) -> Floats:
        """What a word's importance is predicted from."""
        lengths = [min(width(word), 8) / 4 for word in self.words]
        traits = np.column_stack([lengths, self._is_number, np.ones(len(lengths))])
        if not self.embedded:
            hashes = np.array([zlib.crc32(word.encode()) % _WORD_HASHES for word in self.words])
            return np.column_stack([traits, hashes[:, None] == np.arange(_WORD_HASHES)])
        (question,), words = self.embedded[1]
        return np.column_stack([traits, words @ question, words])

    def meant(self) -> Floats:
        """How fully each line has each word, or a synonym of it."""
        if not self.embedded:
            return self.found
        sheet, asked = self.embedded
        synonyms = ramp(asked.words @ sheet.words.T, *_SYNONYMY)[:, self.index.words]
        return np.maximum(self.found, self.index.most(synonyms))

    def by_spelling(self, importance: Floats) -> Evidence:
        """`importance` is, for each word, the chance that the right line has it."""
        index, found, share = self.index, self.found, importance / importance.sum()
        rarity = np.log((len(index.lines) + 1) / (found.sum(axis=1) + 0.5))
        telling = importance * rarity / np.log(2 * len(index.lines) + 2)
        anywhere, asked_for = found.max(axis=1), self._spelling.max(axis=0)
        label_weights = index.weights * index.in_label
        return {
            "ngram_cosine": index.ngram_cosines(self.question),
            "share_found": share @ found,
            "share_in_label": share @ index.most(self._spelling * index.in_label),
            "words_found": importance @ found,
            "rare_words_found": telling @ found,
            "rarest_word_found": (telling[:, None] * found).max(axis=0),
            "pairs_found": np.log1p(
                index.most(self._spelling * _shift(self._spelling, 1, 1)).sum(0)
            ),
            "worst_miss": (importance[:, None] * (1 - found)).max(axis=0),
            "only_in_other_lines": telling @ (anywhere[:, None] - found),
            "in_no_line": np.full(len(index.lines), importance @ (1 - anywhere)),
            "replaced": index.most(self._replacements(importance).max(axis=0)),
            "label_asked": index.total(asked_for * label_weights)
            / (index.total(label_weights) + 0.1),
            "label_unasked": np.log1p(index.total((1 - asked_for) * label_weights)),
            "line_asked": index.total(asked_for * index.weights)
            / (index.total(index.weights) + 0.1),
            "number_found": self._is_number @ found > 0,
            "number_missing": self._is_number @ (1 - found) > 0,
            "date_found": self._has_date,
            "has_price": index.kinds[:, 0],
            "is_link": index.is_link,
            "line_length": np.log(index.sizes),
            "question_length": np.full(len(index.lines), np.log(importance.sum())),
        }

    def by_meaning(self, importance: Floats, wanted: Floats) -> Evidence:
        """`wanted` is, for each of the kinds of value, the chance that the right line gives it."""
        assert self.embedded
        index, (sheet, ((question,), words)) = self.index, self.embedded
        similar = (words @ sheet.words.T)[:, index.words]
        synonyms, weights = ramp(similar, *_SYNONYMY), importance[:, None]
        meant, share = self.meant(), importance / importance.sum()
        beside_a_match = np.max([_shift(weights * self.found, by, 0) for by in _NEIGHBOURS], axis=0)
        cosines, kinds = sheet.lines @ question, index.kinds
        # What all lines have in common, such as the trade, says nothing about any one of them.
        common = 0.7 * sheet.lines.mean(axis=0)
        return {
            "cosine": cosines,
            "cosine_stands_out": (cosines - cosines.mean()) / (cosines.std() + 0.05),
            "own_cosine": unit_rows(sheet.lines - common) @ unit_rows([question] - common)[0],
            "like_linked_question": ramp(cosines, 0.4, 1) * index.is_link,
            "word_cosines": share @ index.most(similar),
            "share_meant": share @ meant,
            "words_not_meant": importance @ (1 - meant),
            "worst_not_meant": (weights * (1 - meant)).max(axis=0),
            "meant_only_in_other_lines": importance @ (meant.max(axis=1, keepdims=True) - meant),
            "qualifier_not_meant": (beside_a_match * weights * (1 - meant)).max(axis=0),
            "replaced_by_no_synonym": index.most(
                (self._replacements(importance) * (1 - synonyms)).max(0)
            ),
            "price_given": wanted[0] * kinds[:, 0],
            "price_missing": wanted[0] * (1 - kinds[:, 0]),
            "price_unwanted": (1 - wanted[0]) * kinds[:, 0],
            "other_kinds_given": kinds[:, 1:-1] @ wanted[1:-1],
            "other_kinds_missing": (1 - kinds[:, 1:-1]) @ wanted[1:-1],
            "contact_given": kinds[:, 3:6] @ wanted[3:6],
            "worst_kind_missing": (wanted * (1 - kinds)).max(axis=1),
            "kinds_fit": np.maximum(-6, np.log(np.where(kinds, wanted, 1 - wanted)).sum(axis=1)),
        }

    def _replacements(self, importance: Floats) -> Floats:
        """Where a label has its own word in a missing one's place, as "ceramic" for "marble"."""
        index, hits = self.index, importance[:, None].astype(np.float32) * self._spelling
        missing = (importance[:, None] * (1 - self.found))[:, index.line_of]
        unasked = (1 - self._spelling.max(axis=0)) * index.weights * index.in_label
        in_place = np.max([_shift(hits, by, by) for by in _NEIGHBOURS], axis=0)
        return np.asarray(in_place * missing * unasked)

    def _counts_otherwise(self) -> Flags:
        """Whether a line's label counts the same thing differently: "3 nights" for "2 nights"."""
        index, contradicted = self.index, np.zeros(len(self.index.lines), bool)
        is_number = index.is_number[index.words]
        # A number that ends a range, as in "4 to 6 people", contradicts nothing by itself.
        stands_alone = is_number & ~np.roll(is_number, 1) & ~np.roll(is_number, 2) & index.in_label
        for row in np.flatnonzero(self._is_number[:-1]):
            counts = stands_alone * np.roll(self._spelling[row + 1], -1)
            contradicted |= (index.most(counts) > 0.5) & (self.found[row] == 0)
        return contradicted


def _shift(matrix: Floats, rows: int, columns: int) -> Floats:
    """Moves it down and to the right, by up to two places, and fills the gaps with zeros."""
    height, length = matrix.shape
    return np.pad(matrix, 2)[2 - rows :, 2 - columns :][:height, :length]
