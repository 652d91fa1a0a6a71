"""Fits the concierge's weights to the tuning exams and pages, and cross-validates them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench import exam
from bench.parts import embedding
from bench.parts.network_fitting import Rows, fit_network
from bench.parts.setting import Setting
from reame.text.terminal import format_table
from reame_gateway.concierge import selector
from reame_gateway.concierge.evidence import USUAL_IMPORTANCE, Comparison, words_to_match
from reame_gateway.concierge.index import Index
from reame_gateway.concierge.models import RETRIEVAL_MODEL
from reame_gateway.concierge.probes import Probes, examples
from reame_gateway.concierge.selector import Selection, Shortlist
from reame_gateway.concierge.sheet import Sheet
from reame_gateway.concierge.stenografo.condense import condense
from reame_gateway.concierge.terms import words_of
from reame_gateway.concierge.weights import Weights, with_leads
from reame_gateway.learning.arrays import Flags, Floats

_FOLDS = 4
_KNOWN_WORDS = 1000
# A short word that more lines than this have is partly grammar, and in the right line by chance.
_COMMON_WORD_LINES = 22
# How much a question counts: on a real page, on a sheet that was changed, and as a
# paraphrase, whose line is still offered if it is refused.
_REAL_WEIGHT, _VARIED_WEIGHT, _PARAPHRASE_WEIGHT = 2.0, 0.5, 0.65
# The first stage is fitted on the lines most like the question. The rest are too easy to matter.
_NEAREST_LINES = 16
_CONFIDENCES = [selector.SURE + step for step in (-0.1, -0.05, 0, 0.05)]
_HEADER = ["evidence", "pages", "confidence", "direct", "paraphrased", "near", "refused", "wrong"]


class Case(NamedTuple):
    question: exam.Question
    sheet: Index
    # Which of the sheet's lines answer it.
    right: Flags
    fold: int
    is_real: bool
    is_varied: bool

    @property
    def weight(self) -> float:
        return (
            (_REAL_WEIGHT if self.is_real else 1)
            * (_VARIED_WEIGHT if self.is_varied else 1)
            * (_PARAPHRASE_WEIGHT if self.question.kind == "paraphrased" else 1)
        )


def fit(setting: Setting) -> str:
    """Writes the weights into the package. Each row of its table is on pages not fitted to."""
    if not (folder := setting.data.pages()):
        return "This needs the real pages in --data: see bench/exams/real."
    invented = [*exam.businesses("tuning"), *exam.businesses("cluttered")]
    cases = list(_cases([*invented, *exam.real(folder, "tuning")]))
    folds = _weights_without_networks(cases)
    table: list[list[str]] = []
    for basis in ("spelling", "meaning"):
        shortlists = _first_stage(basis, cases, folds)
        table += _marks(basis, cases, [shortlist.select(None) for shortlist in shortlists])
    table += _marks("reranked", cases, _second_stage(cases, shortlists, folds))
    _save(folds[-1])
    return format_table([_HEADER, *table])


def _cases(exams: Sequence[exam.Exam]) -> Iterator[Case]:
    for number, business in enumerate(exams):
        plain = Sheet(tuple(condense(business.source)))
        asked, few_lines = business.questions, 1 + number // _FOLDS % 4
        sittings = [(plain, asked), _varied(plain, asked), _shortened(plain, asked, few_lines)]
        for sheet, questions in sittings:
            index, is_real = Index(sheet), bool(business.language)
            for question in questions:
                right = np.array(list(map(question.is_met_by, index.facts)))
                yield Case(question, index, right, number % _FOLDS, is_real, sheet is not plain)


def _varied(sheet: Sheet, questions: list[exam.Question]) -> tuple[Sheet, list[exam.Question]]:
    """Some lines are gone, so that their neighbours must be refused, and some have links."""
    direct, paraphrased = ([q for q in questions if q.kind == kind] for kind in exam.KINDS[:2])
    facts = [fact for fact in sheet.facts if not any(q.is_met_by(fact) for q in direct[::4])]
    links = {q.text: fact for q in paraphrased[::3] for fact in facts[::-1] if q.is_met_by(fact)}
    about_links = [q for q in questions if any(map(q.is_met_by, links.values()))]
    asked = {q.text: q for q in (*direct[::4], *about_links, *questions[::4])}
    return Sheet(tuple(facts), links=links), [q for q in asked.values() if q.text not in links]


def _shortened(
    sheet: Sheet, questions: list[exam.Question], size: int
) -> tuple[Sheet, list[exam.Question]]:
    """Among very few lines, standing out means little. Some questions are cut to one word."""
    direct, _, unanswerable = ([q for q in questions if q.kind == kind] for kind in exam.KINDS)
    facts = [next(filter(q.is_met_by, sheet.facts)) for q in direct[::2][:size]]
    known = set(words_of(" ".join(facts)))
    longest = (max(words_of(question.text), key=len) for question in unanswerable[1::3])
    terse = [exam.Question("unanswerable", f"{word}?", []) for word in longest if word not in known]
    return Sheet(tuple(facts)), [*direct[::2][:size], *unanswerable[::3], *terse]


def _weights_without_networks(cases: list[Case]) -> list[Weights]:
    """Each is fitted without one fold's pages, but for the last, which is the one to keep."""
    direct = [c for c in cases if c.question.kind == "direct" and c.right.any() and not c.is_varied]
    kept = [(case, _words_kept(case)) for case in direct]
    return [
        Weights(_importance([each for each in kept if each[0].fold != fold]), {})
        for fold in range(_FOLDS + 1)
    ]


def _importance(kept: list[tuple[Case, list[tuple[str, float]]]]) -> dict[str, float]:
    shares, sheets_of = defaultdict(list), defaultdict(set)
    for case, words in kept:
        for word, share in words:
            shares[word].append(share)
            sheets_of[word].add(case.sheet)
    lines = (line for sheet in {case.sheet for case, _ in kept} for line in sheet.lines)
    lines_with = Counter(word for line in lines for word in set(words_of(line)))
    importance = {}
    for word in sorted(shares, key=lambda word: -len(shares[word]))[:_KNOWN_WORDS]:
        share = float(np.mean([*shares[word], USUAL_IMPORTANCE]))
        if len(sheets_of[word]) == 1:  # It may only be that page's trade, which goes unsaid.
            share = max(share, USUAL_IMPORTANCE)
        if word.isalpha() and len(word) < 5 and lines_with[word] > _COMMON_WORD_LINES:
            share *= _COMMON_WORD_LINES / lines_with[word]
        importance[word] = share
    return importance


def _words_kept(case: Case) -> list[tuple[str, float]]:
    """How fully the right line has each word. One that most lines have does not count."""
    comparison = Comparison(case.sheet, case.question.text, Weights({}, {}))
    words, found = comparison.words, comparison.found
    right = found[:, case.right]
    shares = right[:, right.sum(axis=0).argmax()] * (found.mean(axis=1) < 0.6)
    return list(zip(words, shares, strict=True))


def _comparisons(basis: str, cases: list[Case], folds: list[Weights]) -> Iterator[Comparison]:
    texts, sheets = _embed([example.text for example in examples()]), {}
    probes = [
        Probes(texts, _embed(list(importance)), np.array(list(importance.values())))
        for importance, _ in folds
    ]
    for case in cases:
        index, text, weights = case.sheet, case.question.text, folds[case.fold]
        meanings = None
        if basis == "meaning":
            read = probes[case.fold].read
            if index not in sheets:
                sheets[index] = read(_embed(index.line_texts), _embed(index.words.vocabulary))
            meanings = sheets[index], read(_embed([text]), _embed(words_to_match(text)))
        yield Comparison(index, text, weights, meanings)


def _embed(texts: Sequence[str]) -> Floats:
    return embedding.embed(texts, RETRIEVAL_MODEL)


def _first_stage(basis: str, cases: list[Case], folds: list[Weights]) -> list[Shortlist]:
    """Each shortlist is made by a network that was not fitted to its page."""
    compared = list(zip(cases, _comparisons(basis, cases, folds), strict=True))
    _add_network(basis, cases, [_nearest_rows(*pair) for pair in compared], folds)
    return [Shortlist(comparison, folds[case.fold]) for case, comparison in compared]


def _second_stage(
    cases: list[Case], shortlists: list[Shortlist], folds: list[Weights]
) -> list[Selection]:
    scores = [embedding.rerank(each.comparison.question, each.texts) for each in shortlists]
    rows = []
    for case, shortlist, relevance in zip(cases, shortlists, scores, strict=True):
        evidence = np.column_stack([shortlist.evidence[shortlist.lines], relevance])
        rows.append(Rows(with_leads(evidence), case.right[shortlist.lines], case.weight))
    _add_network("reranked", cases, rows, folds)
    return list(map(Shortlist.select, shortlists, scores))


def _add_network(name: str, cases: list[Case], rows: list[Rows], folds: list[Weights]) -> None:
    for fold, weights in enumerate(folds):
        others = [own for own, case in zip(rows, cases, strict=True) if case.fold != fold]
        weights.networks[name] = fit_network(others)


def _nearest_rows(case: Case, comparison: Comparison) -> Rows:
    evidence = comparison.evidence
    likenesses = ("ngram_cosine", "cosine", "topic_shared", "other_kind_given")
    likeness = 9 * case.right + sum(evidence.get(name, 0) for name in likenesses)
    nearest = np.argsort(-likeness)[:_NEAREST_LINES]
    rows = with_leads(np.column_stack(list(evidence.values())))
    return Rows(rows[nearest], case.right[nearest], case.weight)


def _marks(name: str, cases: list[Case], selections: list[Selection]) -> Iterator[list[str]]:
    for pages, is_real in (("invented", False), ("real", True)):
        for least in _CONFIDENCES:
            marks = defaultdict(list)
            for case, selection in zip(cases, selections, strict=True):
                if case.is_real == is_real and not case.is_varied:
                    facts = selection.best if selection.confidence >= least else []
                    for mark, is_met in case.question.grade(facts, selection.ranking[:3]).items():
                        marks[mark].append(is_met)
            shares = (f"{np.mean(marks[mark]):.1%}" for mark in exam.MARKS)
            yield [name, pages, f"{least:.2f}", *shares]


def _save(weights: Weights) -> None:
    arrays: dict[str, Any] = {
        "words": list(weights.importance),
        "importance": list(weights.importance.values()),
        "networks": list(weights.networks),
    }
    for name, network in weights.networks.items():
        arrays |= {f"{name}.{field}": np.float32(part) for field, part in network._asdict().items()}
    np.savez_compressed(Path(selector.__file__).with_name("weights.npz"), **arrays)
