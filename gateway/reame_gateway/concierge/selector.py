"""Weighs the evidence, and picks the lines that answer a question. It does no I/O."""

import functools
import re
from importlib import resources
from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from reame_gateway.concierge.evidence import Comparison, Evidence
from reame_gateway.concierge.sheet import question_key
from reame_gateway.learning.arrays import Flags, Floats

# How many lines the reranker reads, and how much of each.
CANDIDATES, _RERANKED_CHARACTERS = 8, 300
# The least confidence at which lines are given as the answer.
SURE = 0.58
# Lines that differ by less than this in their log-odds may be equally good answers.
_TIE = 1.5
_MOST_PARALLELS = 5
# Visitors ask a linked question again far more often than the exams do.
_LINK_ODDS = 1.0
# A word of this importance is part of what a question is about.
_TOPIC = 0.6

# The weights hold its embedding, which shows whether an embedder is the one they were fitted to.
REFERENCE_TEXT = "How much is a room for two nights?"

Weights = dict[str, Floats]


@functools.cache
def fitted_weights() -> Weights:
    """`python -m bench.parts concierge-fit` writes this file."""
    with resources.files(__package__).joinpath("weights.npz").open("rb") as file:
        return dict(np.load(file))


class Selection(NamedTuple):
    question: str
    # The best line, and those that are as good.
    best: list[str]
    confidence: float
    # The candidates, the likeliest first.
    ranking: list[str]


class Shortlist:
    """The likeliest few lines, by all the evidence but the reranker's."""

    def __init__(self, comparison: Comparison, weights: Weights) -> None:
        self.comparison, self._weights = comparison, weights
        self._profile = "meaning" if comparison.embedded else "spelling"
        self.importance, self._named = gather(comparison, weights)
        self._evidence: Floats = np.column_stack(list(self._named.values())).astype(np.float32)
        self._odds = log_odds(weights, self._profile, self._evidence)
        order = np.argsort(99 * comparison.ruled_out - self._odds, kind="stable")
        # Lines of one list must leave room for others, which show whether the list stands out.
        crowding = order[self._parallels(order[0])[order]][_MOST_PARALLELS:]
        self.numbers = order[~np.isin(order, crowding)][:CANDIDATES]
        self.texts = [comparison.index.lines[n][:_RERANKED_CHARACTERS] for n in self.numbers]

    def reranked(self, relevance: Floats) -> Floats:
        return np.column_stack([self._evidence[self.numbers], relevance])

    def select(self, relevance: Floats | None) -> Selection:
        """`relevance` is the reranker's score for each of `texts`."""
        facts, numbers = self.comparison.index.facts, self.numbers
        odds = self._final_odds(relevance, np.ones(len(numbers), bool))
        order = numbers[np.argsort(-odds, kind="stable")]
        ties = self._parallels(order[0])
        ties[numbers[odds < odds.max() - _TIE]] = False
        best = dict.fromkeys(facts[number] for number in np.flatnonzero(ties))
        # A list that has the whole topic is judged by its best line, without the others as rivals.
        has_topic = (self.comparison.meant()[self.importance > _TOPIC, order[0]] > 0.5).all()
        judged = ~(ties[numbers] & has_topic) | (numbers == order[0])
        # The last place stands for the sheet having no answer.
        chances = softmax(np.append(self._final_odds(relevance, judged), 0))[:-1]
        # Sheets often say a thing twice, so another line's chance is half in favour of answering.
        confidence = chances @ [1 if facts[number] in best else 0.5 for number in numbers[judged]]
        # August's price is no answer about June, but it is the nearest line.
        nearer = np.flatnonzero(self.comparison.ruled_out & (self._odds > self._odds[order[0]]))
        nearest = [*nearer[np.argsort(-self._odds[nearer])][:2], *order]
        ranking = dict.fromkeys(filter(None, (facts[number] for number in nearest)))
        return Selection(self.comparison.question, list(best), float(confidence), list(ranking))

    def completed_by(self, earlier: "Shortlist") -> str:
        """The question as a follow-up, joined with what it leaves unsaid of the earlier one."""
        now, before = self.comparison, earlier.comparison
        words, topic = np.array(before.words), earlier.importance > _TOPIC
        if self.importance.max() <= _TOPIC:  # "How long does it take?"
            return " ".join([*words[topic], now.question])
        # "And in August?" replaces the words that no line about August has.
        text, kept = (
            question_key(before.question),
            (before.found * self.responsive()).max(axis=1) > 0.5,
        )
        for word in words[topic & ~kept]:
            text = re.sub(rf"(?<![a-z\d]){re.escape(word)}(?![a-z\d])", "", text)
        return " ".join([*text.split(), now.question])

    def responsive(self) -> Flags:
        """The lines that have the question's topic or, if it has none, the kind of value wanted."""
        if (topic := self.importance > _TOPIC).any():
            has = self.comparison.meant()[topic].mean(axis=0)
            return np.asarray((has > max(0.5, has.max() - 0.1)) & ~self.comparison.ruled_out)
        nothing = np.zeros(len(self._odds))
        given = [self._named.get(name, nothing) for name in ("price_given", "other_kinds_given")]
        return np.asarray(np.max(given, axis=0) > 0.5)

    def _final_odds(self, relevance: Floats | None, judged: Flags) -> Floats:
        numbers = self.numbers[judged]
        if relevance is None:
            odds = log_odds(self._weights, self._profile, self._evidence[numbers])
        else:
            evidence = self.reranked(relevance)[judged]
            odds = log_odds(self._weights, f"{self._profile}_reranked", evidence)
        odds += _LINK_ODDS * self.comparison.index.is_link[numbers]
        return np.where(self.comparison.ruled_out[numbers], -99, odds)

    def _parallels(self, number: int) -> Flags:
        """That line, and those that the question leaves open, as "a pitch" does the seasons."""
        index, found = self.comparison.index, self.comparison.found[self.importance > _TOPIC / 2]
        unasked = np.asarray(self._named["label_unasked"], float)
        rivals = (
            (index.labels != index.labels[number]) & ~index.is_link & ~self.comparison.ruled_out
        )
        rivals &= (index.kinds == index.kinds[number]).all(axis=1) & index.kinds[number].any()
        rivals &= (found > found[:, [number]] - 0.2).all(axis=0) & (found[:, number] > 0.5).any()
        rivals &= (abs(unasked - unasked[number]) < 0.4) & (self._odds > self._odds[number] - _TIE)
        rivals &= unasked[number] > 0.05 and not index.is_link[number]
        rivals[number] = True
        return np.asarray(rivals)


def gather(comparison: Comparison, weights: Weights) -> tuple[Floats, Evidence]:
    """The importance of each of the question's words, and the evidence for each line."""
    if not comparison.embedded:
        importance = expit(comparison.word_traits() @ weights["spelling_importance"])
        return importance, comparison.by_spelling(importance)
    importance = expit(comparison.word_traits() @ weights["meaning_importance"])
    wanted = expit(np.append(comparison.embedded[1].lines[0], 1) @ weights["kinds"])
    return importance, comparison.by_spelling(importance) | comparison.by_meaning(
        importance, wanted
    )


def with_rivalry(evidence: Floats) -> Floats:
    """Adds each line's lead over the best of the others in each respect, and a constant."""
    second, first = np.sort(np.vstack([evidence, evidence.min(axis=0)]), axis=0)[-2:]
    leads = evidence - np.where(evidence == first, second, first)
    return np.column_stack([evidence, leads, np.ones(len(evidence))])


def log_odds(weights: Weights, profile: str, evidence: Floats) -> Floats:
    """That each line answers, against none doing so. It is a linear model plus a hidden layer."""
    sums = with_rivalry(evidence) @ weights[f"{profile}_input"]
    return np.asarray(sums[:, 0] + np.maximum(sums[:, 1:], 0) @ weights[f"{profile}_output"])
