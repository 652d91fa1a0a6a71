"""Weighs the evidence, and picks the lines that answer a question. It does no I/O."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from reame_gateway.concierge.evidence import Comparison
from reame_gateway.concierge.weights import Weights
from reame_gateway.learning.arrays import Flags, Floats, Ints

# How many lines the reranker reads, and how much of each.
_CANDIDATES, _RERANKED_CHARACTERS = 8, 300
# The least confidence at which lines are given as the answer.
SURE = 0.67
# A word of this importance is part of what a question is about.
KEY_WORD = 0.6
# Lines that differ by less than this in their log-odds may be equally good answers.
_TIE = 1.5
# Lines of one list must leave room for other candidates, which show whether the list stands out.
_MOST_ALTERNATIVES = 5
# Visitors ask a linked question again far more often than the exams do.
_LINK_ODDS = 1.0
_RULED_OUT_ODDS = -99.0
# Sheets often say a thing twice, so part of another line's chance is in favour of answering.
_RIVALS_SHARE = 0.6


class Selection(NamedTuple):
    question: str
    # The best line, and those that are as good.
    best: list[str]
    confidence: float
    # The candidates, the likeliest first.
    ranking: list[str]


class Shortlist:
    """The likeliest few lines, by all the evidence but the reranker's. Lines go by number."""

    def __init__(self, comparison: Comparison, weights: Weights) -> None:
        self.comparison, self._networks = comparison, weights.networks
        self._basis = "meaning" if comparison.meanings else "spelling"
        self.evidence: Floats = np.column_stack(list(comparison.evidence.values()))
        self._first_odds = self._networks[self._basis].log_odds(self.evidence)
        order = _descending(np.where(comparison.ruled_out, _RULED_OUT_ODDS, self._first_odds))
        surplus = order[self._alternatives(order[0])[order]][_MOST_ALTERNATIVES:]
        self.lines = order[~np.isin(order, surplus)][:_CANDIDATES]
        self.texts = [comparison.index.lines[line][:_RERANKED_CHARACTERS] for line in self.lines]

    def select(self, relevance: Floats | None) -> Selection:
        """`relevance` is the reranker's score for each of `texts`. It needs embeddings too."""
        comparison, lines, facts = self.comparison, self.lines, self.comparison.index.facts
        odds = self._final_odds(relevance, np.ones(len(lines), bool))
        order = lines[_descending(odds)]
        is_tied = self._alternatives(order[0])
        is_tied[lines[odds < odds.max() - _TIE]] = False
        best = list(dict.fromkeys(facts[line] for line in np.flatnonzero(is_tied)))

        # If the best line has all the key words, its alternatives are no rivals of it.
        is_complete = (comparison.meant[comparison.importance > KEY_WORD, order[0]] > 0.5).all()
        judged = ~(is_tied[lines] & is_complete) | (lines == order[0])
        # The log-odds are against the sheet having no answer, so that has 0.
        *chances, _ = softmax([*self._final_odds(relevance, judged), 0])
        shares = [1 if facts[line] in best else _RIVALS_SHARE for line in lines[judged]]
        confidence = float(np.dot(chances, shares))
        return Selection(comparison.question, best, confidence, self._ranking(order))

    def _final_odds(self, relevance: Floats | None, judged: Flags) -> Floats:
        lines = self.lines[judged]
        if relevance is None:
            odds = self._networks[self._basis].log_odds(self.evidence[lines])
        else:
            evidence = np.column_stack([self.evidence[lines], relevance[judged]])
            odds = self._networks["reranked"].log_odds(evidence)
        odds += _LINK_ODDS * self.comparison.index.is_link[lines]
        return np.where(self.comparison.ruled_out[lines], _RULED_OUT_ODDS, odds)

    def _ranking(self, order: Ints) -> list[str]:
        """August's price is no answer about June, but it is the nearest line."""
        odds, facts = self._first_odds, self.comparison.index.facts
        nearer = np.flatnonzero(self.comparison.ruled_out & (odds > odds[order[0]]))
        lines = [*nearer[_descending(odds[nearer])][:2], *order]
        return list(dict.fromkeys(facts[line] for line in lines if facts[line]))

    def _alternatives(self, line: int) -> Flags:
        """That line, and those that the question leaves open, as "a pitch" does the seasons."""
        comparison, index = self.comparison, self.comparison.index
        found = comparison.found[comparison.importance > KEY_WORD / 2]
        unasked = np.asarray(comparison.evidence["label_unasked"], float)
        is_left_open = unasked[line] > 0.05 and (found[:, line] > 0.5).any()
        alternatives: Flags = np.arange(len(unasked)) == line
        if is_left_open and index.kinds[line].any() and not index.is_link[line]:
            is_other_fact = (index.labels != index.labels[line]) & ~index.is_link
            gives_the_same = (index.kinds == index.kinds[line]).all(axis=1)
            has_the_same_words = (found > found[:, [line]] - 0.2).all(axis=0)
            adds_as_much = abs(unasked - unasked[line]) < 0.4
            is_as_likely = self._first_odds > self._first_odds[line] - _TIE
            is_parallel = is_other_fact & gives_the_same & has_the_same_words & adds_as_much
            alternatives |= is_parallel & is_as_likely & ~comparison.ruled_out
        return alternatives


def _descending(odds: Floats) -> Ints:
    return np.argsort(-odds, kind="stable")
