"""Fits the concierge's weights to the tuning exams and pages, and cross-validates them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import optimize

from bench import exam
from bench.parts.embedding import embed, rerank
from bench.parts.setting import Setting
from reame.text.terminal import format_table
from reame_gateway.concierge import selector
from reame_gateway.concierge.evidence import Comparison, words_to_match
from reame_gateway.concierge.index import Index, Vectors
from reame_gateway.concierge.selector import Shortlist, Weights
from reame_gateway.concierge.sheet import Sheet, split_fact
from reame_gateway.concierge.stenografo.condense import condense
from reame_gateway.concierge.terms import Kinds, parts_of
from reame_gateway.learning.arrays import Flags, Floats
from reame_gateway.learning.calibration import fit_logistic

_FOLDS = 4
_HIDDEN_UNITS, _NETWORKS, _ITERATIONS, _RIDGE = 8, 3, 60, 6e-3
# How much a question counts: on a real page, and on a sheet that `_varied` has changed.
_REAL_WEIGHT, _VARIED_WEIGHT = 2.0, 0.7
# The first stage is fitted on the lines most like the question. The rest are too easy to matter.
_NEAREST_LINES = 20
_CONFIDENCES = (0.5, selector.SURE, 0.7)


class Case(NamedTuple):
    question: exam.Question
    comparison: Comparison
    # Which of the index's lines answer it.
    right: Flags
    fold: int
    is_real: bool
    is_varied: bool

    @property
    def weight(self) -> float:
        return (_REAL_WEIGHT if self.is_real else 1) * (_VARIED_WEIGHT if self.is_varied else 1)


class Rows(NamedTuple):
    """A case's evidence for some of its lines."""

    case: Case
    evidence: Floats
    right: Flags


def fit(setting: Setting) -> str:
    """Writes the weights into the package. Each row of its table is on pages not fitted to."""
    if not (folder := setting.data.pages()):
        return "This needs the real pages in --data: see bench/exams/real."
    exams = [
        *exam.businesses("tuning"),
        *exam.businesses("cluttered"),
        *exam.real(folder, "tuning"),
    ]
    weights = {"reference": embed([selector.REFERENCE_TEXT])[0]}
    table: list[list[str]] = []
    for profile in ("meaning", "spelling"):
        fitted, rows = _fit_profile(profile, list(_cases(exams, embedded=profile == "meaning")))
        weights, table = weights | fitted, table + rows
    with Path(selector.__file__).with_name("weights.npz").open("wb") as file:
        np.savez(file, allow_pickle=False, **{k: v.astype(np.float32) for k, v in weights.items()})
    header = [
        "evidence",
        "pages",
        "confidence",
        "direct",
        "paraphrased",
        "or near",
        "refused",
        "wrong",
    ]
    return format_table([header, *table])


def _fit_profile(profile: str, cases: list[Case]) -> tuple[Weights, list[list[str]]]:
    """Each stage learns from what the one before says about pages that it was not fitted to."""
    # The last has every page, and is the one that is kept.
    folds = [_fit_predictors(profile, [c for c in cases if c.fold != k]) for k in range(_FOLDS + 1)]

    def add_networks(name: str, rows: list[Rows]) -> None:
        for number, weights in enumerate(folds):
            network = _fit_network([each for each in rows if each.case.fold != number])
            weights[f"{name}_input"], weights[f"{name}_output"] = network

    add_networks(profile, [_nearest_rows(case, folds[case.fold]) for case in cases])
    shortlists = [Shortlist(case.comparison, folds[case.fold]) for case in cases]
    scores = [rerank(each.comparison.question, each.texts) for each in shortlists]
    add_networks(
        f"{profile}_reranked",
        [
            Rows(case, selector.with_rivalry(own.reranked(score)), case.right[own.numbers])
            for case, own, score in zip(cases, shortlists, scores, strict=True)
        ],
    )
    reranked = list(map(Shortlist.select, shortlists, scores))
    alone = [shortlist.select(None) for shortlist in shortlists]
    table = [*_marks(f"{profile}, reranked", cases, reranked), *_marks(profile, cases, alone)]
    return folds[-1], table


def _cases(exams: Sequence[exam.Exam], *, embedded: bool) -> Iterator[Case]:
    for number, business in enumerate(exams):
        plain = Sheet(tuple(condense(business.source)))
        for sheet in (plain, _varied(plain, business.questions)):
            index = Index(sheet)
            vectors = Vectors(embed(index.line_texts), embed(index.vocabulary))
            for question in business.questions:
                if question.text in sheet.links:
                    continue
                asked = Vectors(embed([question.text]), embed(words_to_match(question.text)))
                comparison = Comparison(
                    index, question.text, (vectors, asked) if embedded else None
                )
                right = np.array(list(map(question.is_met_by, index.facts)))
                is_real = bool(business.language)
                yield Case(question, comparison, right, number % _FOLDS, is_real, sheet != plain)


def _varied(sheet: Sheet, questions: Sequence[exam.Question]) -> Sheet:
    """Some lines are gone, so that their neighbours must be refused, and some have links."""
    direct, paraphrased = ([q for q in questions if q.kind == kind] for kind in exam.KINDS[:2])
    facts = [fact for fact in sheet.facts if not any(q.is_met_by(fact) for q in direct[::4])]
    links = {q.text: fact for q in paraphrased[::3] for fact in facts[::-1] if q.is_met_by(fact)}
    return Sheet(tuple(facts), links=links)


def _fit_predictors(profile: str, cases: list[Case]) -> Weights:
    """Which of a question's words the right line will have, and which kinds of value."""
    answerable = [case for case in cases if case.right.any() and not case.is_varied]
    direct = [case for case in answerable if case.question.kind == "direct"]
    traits = np.concatenate([case.comparison.word_traits() for case in direct], dtype=np.float32)
    kept = np.concatenate(list(map(_words_kept, direct)))
    weights = {f"{profile}_importance": fit_logistic(traits, kept, np.zeros(traits.shape[1]), 0.2)}
    if profile == "meaning":
        vectors = embed([case.question.text for case in answerable])
        traits = np.column_stack([vectors, np.ones(len(vectors))])
        kinds, prior = np.array(list(map(_kinds_given, answerable))), np.zeros(traits.shape[1])
        weights["kinds"] = np.column_stack([fit_logistic(traits, k, prior, 0.03) for k in kinds.T])
    return weights


def _words_kept(case: Case) -> Floats:
    """How fully the right line has each word. One that most lines have does not count."""
    found = case.comparison.found
    right = found[:, case.right]
    return np.asarray(right[:, right.sum(axis=0).argmax()] * (found.mean(axis=1) < 0.6))


def _kinds_given(case: Case) -> Floats:
    """By that part of the right line which is the answer."""
    values = [split_fact(case.comparison.index.facts[n])[1] for n in np.flatnonzero(case.right)]
    answer = case.question._replace(marks=[m.split(" && ")[-1] for m in case.question.marks])
    parts = [part for value in values for part in parts_of(value) if answer.is_met_by(part)]
    return np.asarray(np.mean(list(map(Kinds.of, parts or values)), axis=0))


def _nearest_rows(case: Case, weights: Weights) -> Rows:
    _, evidence = selector.gather(case.comparison, weights)
    likeness = 9 * case.right + evidence["ngram_cosine"] + evidence.get("cosine", 0)
    nearest = np.argsort(-(likeness + evidence.get("kinds_fit", 0) / 20))[:_NEAREST_LINES]
    rows = selector.with_rivalry(np.column_stack(list(evidence.values())))
    return Rows(case, rows[nearest], case.right[nearest])


def _fit_network(rows: list[Rows]) -> tuple[Floats, Floats]:
    """The mean of a few networks, each fitted by the likelihood of the right lines, or of none."""
    evidence = np.concatenate([each.evidence for each in rows], dtype=np.float32)
    # Standardizes each column but the last, which is the constant.
    scaling = np.diag(1 / (evidence.std(axis=0) + 0.05))
    scaling[-1] = np.append(-evidence.mean(axis=0)[:-1] * scaling.diagonal()[:-1], 1)
    inputs = evidence @ scaling.astype(np.float32)
    right = np.concatenate([each.right for each in rows])
    case_of = np.repeat(np.arange(len(rows)), [len(each.right) for each in rows])
    unanswerable = np.array([not each.right.any() for each in rows])
    share = np.array([each.case.weight for each in rows]) / sum(each.case.weight for each in rows)

    def unpack(flat: Floats) -> tuple[Floats, Floats]:
        return flat[_HIDDEN_UNITS:].reshape(-1, 1 + _HIDDEN_UNITS), flat[:_HIDDEN_UNITS]

    def loss(flat: Floats) -> tuple[float, Floats]:
        first, second = unpack(flat.astype(np.float32))
        sums = inputs @ first
        hidden = np.maximum(sums[:, 1:], 0)
        odds = np.exp(np.clip(sums[:, 0] + hidden @ second, -40, 40), dtype=float)
        every = 1 + np.bincount(case_of, odds)
        good = unanswerable + np.bincount(case_of, odds * right)
        slope = (odds * (1 / every[case_of] - right / good[case_of]) * share[case_of]).astype("f4")
        back = np.column_stack([slope, np.outer(slope, second) * (hidden > 0)])
        gradient = np.concatenate([slope @ hidden, (inputs.T @ back).ravel()])
        penalized = flat * (np.arange(len(flat)) < len(flat) - 1 - _HIDDEN_UNITS)
        value = share @ np.log(every / good) + _RIDGE * penalized @ penalized
        return value, gradient + 2 * _RIDGE * penalized

    size = (inputs.shape[1] + 1) * (1 + _HIDDEN_UNITS) - 1
    starts = np.random.default_rng(0).normal(0, 0.05, (_NETWORKS, size))
    options = {"maxiter": _ITERATIONS}
    fits = (
        optimize.minimize(loss, s, jac=True, method="L-BFGS-B", options=options) for s in starts
    )
    firsts, seconds = zip(*(unpack(each.x) for each in fits), strict=True)
    linear = np.mean([first[:, 0] for first in firsts], axis=0)
    merged = np.column_stack([linear, *(first[:, 1:] for first in firsts)])
    return scaling @ merged, np.concatenate(seconds) / _NETWORKS


def _marks(name: str, cases: list[Case], made: list[selector.Selection]) -> Iterator[list[str]]:
    for pages, is_real in (("invented", False), ("real", True)):
        for least in _CONFIDENCES:
            marks = defaultdict(list)
            for case, selection in zip(cases, made, strict=True):
                if case.is_real == is_real and not case.is_varied:
                    facts = selection.best if selection.confidence >= least else []
                    for mark, is_met in case.question.grade(facts, selection.ranking[:3]).items():
                        marks[mark].append(is_met)
            yield [name, pages, str(least), *(f"{np.mean(marks[each]):.1%}" for each in exam.MARKS)]
