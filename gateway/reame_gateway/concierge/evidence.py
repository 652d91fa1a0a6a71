"""What speaks for and against each of a few facts as the answer to a question.

Similarity alone cannot tell that an answer is absent: the price of a roof repair is very like that
of a crack repair. So most of this is about the question's words that a fact does not account for.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from reame_gateway.concierge.index import Fact, FactIndex, Floats, Query
from reame_gateway.concierge.kinds import is_unit
from reame_gateway.concierge.words import Word, folded, topic_words

_CANDIDATES_EACH_WAY = 8
# Word similarities between these count as a partial match, and never as much as a synonym.
_UNRELATED, _ALIKE, _MOST_LIKENESS = 0.2, 0.6, 0.9
# Standard deviations. In a large sheet some fact always stands further out, which means no more.
_STANDING_OUT = 3.5
_WHICH = re.compile(r"(?:\w+ )?(?:what|which|who|che|qual[ei]?|chi)\b(?! (?:if|happens|succede))")


class Sense(NamedTuple):
    """A question's embeddings, beside its sheet's."""

    # The cosine of the question with each fact.
    similarity: Floats
    words: Mapping[str, Floats]


class Evidence(NamedTuple):
    constant: float
    # The share of the question's words that the fact has, by their weight.
    shared: float
    # The same, of the question's last clause. Those before it often only tell a story.
    shared_at_the_end: float
    # The weight of those that it has or is akin to, up to that of three rare words.
    accounted: float
    # The share of the fact's own subject that the question names.
    named: float
    # A word beside a shared one is foreign to it: a *mountain* bike, a crown *in gold*.
    qualified_otherwise: float
    # That word takes the place of one of the fact's own: *yearly* for a *monthly* pass.
    replaces: float
    # The question has a code or a day that the fact has not.
    contradicted: float
    # How much more of the question another fact has, even one that gives no value of this kind.
    outdone: float
    # The question has a number, and the fact's label has another: *class 5* for *class 4*.
    other_number: float
    # All that the fact lacks is one word, which qualifies a shared one and is in no other fact.
    nearly_named: float
    asks_for_a_kind: float
    # No kind of value is asked for, and the fact is a statement rather than a value.
    wants_a_statement: float
    # *Which* or *who*, of something that the fact does not name: a brand, a colour, a name.
    asks_for_a_property: float
    # Its similarity, against that of the sheet's other facts, and against the next candidate's.
    stands_out: float
    leads: float


def candidates(index: FactIndex, query: Query, sense: Sense | None) -> list[int]:
    """Of the facts that may answer, those that share most words, and the most similar."""
    fitting = np.flatnonzero(index.may_answer(query))
    shared = (query.weights @ query.found)[fitting]
    best = fitting[
        np.argsort(-shared, kind="stable")[: min(_CANDIDATES_EACH_WAY, np.count_nonzero(shared))]
    ]
    if sense:
        nearest = np.argsort(-sense.similarity[fitting])[:_CANDIDATES_EACH_WAY]
        best = np.concatenate([best, fitting[nearest]])
    return list(dict.fromkeys(best.tolist()))


def gather(index: FactIndex, query: Query, sense: Sense | None, numbers: Sequence[int]) -> Floats:
    """A row of Evidence for each of the facts."""
    shared = query.weights @ query.found / query.weights.sum()
    similarity = sense.similarity if sense else np.zeros_like(shared)
    usual, spread = similarity.mean(), _STANDING_OUT * similarity.std() + 1e-6

    def lead(number: int) -> float:
        rivals = (n for n in numbers if not _is_same_subject(index.facts[n], index.facts[number]))
        return float(max(0, similarity[number] - max((similarity[n] for n in rivals), default=0)))

    rows = [
        _weigh(index.facts[number], query, query.found[:, number], sense)._replace(
            shared=shared[number],
            outdone=shared.max() - shared[number],
            stands_out=min(1, (similarity[number] - usual) / spread),
            leads=lead(number),
        )
        for number in numbers
    ]
    return np.array(rows, np.float32).reshape(-1, len(Evidence._fields))


def named_share(fact: Fact, query: Query) -> float:
    subject = [w for w in fact.subject if not (w.text.isdigit() or is_unit(w.text))] or fact.subject
    named = sum(any(map(word.is_like, query.words)) for word in subject)
    return named / len(subject) if subject else 1.0


def _is_same_subject(first: Fact, second: Fact) -> bool:
    """Sentences under one heading have the same `thing`, and yet are about different ones."""
    return first is second or (first.thing == second.thing and not first.line.endswith("."))


def _weigh(fact: Fact, query: Query, found: Floats, sense: Sense | None) -> Evidence:
    weights = query.weights
    matched = np.maximum(found, _likeness(query.words, [*fact.words, *fact.neighbours], sense))
    missing = weights * (1 - matched)
    named, absent = named_share(fact, query), weights * (found == 0)
    is_exact = np.array([word.is_exact and not word.text.isdigit() for word in query.words])
    qualifier = max((absent[a] * found[b] for a, b in query.adjoining), default=0)
    label, _, value = fact.line.partition(": ")
    is_statement = value.endswith((".", "!")) or not any(map(str.isdigit, value))
    at_the_end = weights * query.in_last_clause
    new_numbers = _numbers(query.words) - _numbers(fact.words)
    return Evidence(
        constant=1,
        shared=0,
        shared_at_the_end=float(found @ at_the_end) / max(float(at_the_end.sum()), 1e-6),
        accounted=min(float(matched @ weights), 3),
        named=named,
        qualified_otherwise=max((missing[a] * found[b] for a, b in query.adjoining), default=0),
        replaces=qualifier * (0 < named < 1),
        contradicted=(absent * is_exact).max(),
        outdone=0,
        other_number=bool(new_numbers and _numbers(topic_words(label)) - _numbers(query.words)),
        nearly_named=qualifier
        * (np.count_nonzero(absent) == 1 and not query.found[absent > 0].any()),
        asks_for_a_kind=query.kind is not None,
        wants_a_statement=not query.kind and is_statement,
        asks_for_a_property=not (query.kind or found[0]) and bool(_WHICH.match(folded(query.text))),
        stands_out=0,
        leads=0,
    )


def _numbers(words: list[Word]) -> set[str]:
    return {word.text for word in words if word.text[0].isdigit()}


def _likeness(asked: list[Word], given: list[Word], sense: Sense | None) -> Floats:
    """For each word asked, how like it the nearest word given is."""
    likeness = np.zeros(len(asked), np.float32)
    vectors = (
        [sense.words[word.text] for word in given if word.text in sense.words] if sense else []
    )
    for place, word in enumerate(asked):
        if sense and vectors and word.text in sense.words:
            nearest = np.einsum("ij,j->i", vectors, sense.words[word.text]).max()
            likeness[place] = (nearest - _UNRELATED) / (_ALIKE - _UNRELATED)
    return np.clip(likeness, 0, _MOST_LIKENESS)
