"""What needs embeddings alone: the selector's weights, and the semantic cache's errors."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from bench import exam
from bench.parts.setting import Setting
from reame.config import Config
from reame.terminal import format_table
from reame_gateway.concierge.evidence import Evidence, candidates, gather
from reame_gateway.concierge.index import FactIndex, Floats
from reame_gateway.concierge.space import Space, sheet_texts
from reame_gateway.concierge.stenografo.condense import condense
from reame_gateway.semantic_cache import is_vetoed
from reame_workers.backends.llama.encoder import LlamaEncoder
from reame_workers.machine import usable_cores

_RIDGE, _ITERATIONS, _LEARNING_RATE = 0.1, 6000, 2.0
# A wrong fact does more harm than a refusal, so a question without an answer counts for more.
_ABSENCE_WEIGHT = 1.5
_MESSAGES, _THRESHOLDS = 1000, (0.8, 0.85, 0.9, 0.93, 0.95, 0.97)

Embed = Callable[[Sequence[str]], Floats]
# The evidence for each candidate, and which are right. The last place stands for none of them.
Case = tuple[Floats, list[bool]]


def fit_selector(setting: Setting) -> str:
    embed, lines = _embedder(setting), []
    for name, how in (("WITH_EMBEDDINGS", embed), ("WORDS_ALONE", None)):
        weights = _fit([case for each in exam.businesses("tuning") for case in _cases(each, how)])
        lines.append(f"{name} = {Evidence(*(round(float(each), 2) for each in weights))}")
    return "\n".join(lines)


def semantic_hits(setting: Setting) -> str:
    """Each message looks among those before it. A hit from another queue is false."""
    texts, queues = zip(*setting.data.tickets()[:_MESSAGES], strict=True)
    vectors, found = _embedder(setting)(texts), []
    for number in range(1, len(texts)):
        scores = vectors[:number] @ vectors[number]
        near = (n for n in np.argsort(-scores) if scores[n] >= _THRESHOLDS[0])
        if (
            best := next((n for n in near if not is_vetoed(texts[number], texts[n])), None)
        ) is not None:
            found.append((scores[best], queues[best] != queues[number]))
    rows = [["threshold", f"hits of {len(texts)}", "false hits"]]
    for threshold in _THRESHOLDS:
        wrong = [is_false for score, is_false in found if score >= threshold]
        rows.append([str(threshold), str(len(wrong)), str(sum(wrong))])
    return format_table(rows)


def _embedder(setting: Setting) -> Embed:
    encoder = LlamaEncoder(setting.model, Config(), usable_cores())

    @functools.cache
    def embed(text: str) -> Floats:
        (vector,) = encoder.embed([encoder.encode(text)[: encoder.context_tokens]])
        return np.asarray(vector / np.linalg.norm(vector))

    return lambda texts: np.array(list(map(embed, texts)))


def _cases(business: exam.Exam, embed: Embed | None) -> list[Case]:
    index, cases = FactIndex(condense(business.source)), []
    space = embed and Space(index, embed(sheet_texts(index)))
    for question in business.questions:
        query, sense = index.read(question.text), None
        if embed and space:
            sense = space.place(texts := space.question_texts(query), embed(texts))
        if query.words and (numbers := candidates(index, query, sense)):
            right = [question.is_met_by(index.facts[number].line) for number in numbers]
            cases.append((gather(index, query, sense, numbers), [*right, not any(right)]))
    return cases


def _fit(cases: Sequence[Case]) -> Floats:
    """Multinomial logistic regression, by gradient descent."""
    width = max(len(right) for _, right in cases)
    evidence = np.zeros((len(cases), width, len(Evidence._fields)))
    present, right = np.zeros((2, len(cases), width))
    for number, (rows, marks) in enumerate(cases):
        evidence[number, : len(rows)] = rows
        present[number, : len(marks)], right[number, : len(marks)] = 1, marks
    importance = np.array([_ABSENCE_WEIGHT if marks[-1] else 1 for _, marks in cases])
    weights = np.zeros(evidence.shape[-1])
    for _ in range(_ITERATIONS):
        odds = np.exp(evidence @ weights) * present
        error = odds / odds.sum(1, keepdims=True) - odds * right / (odds * right).sum(
            1, keepdims=True
        )
        gradient = np.einsum("c,cn,cne->e", importance, error, evidence) + _RIDGE * weights
        weights -= _LEARNING_RATE * gradient / importance.sum()
    return weights.astype(np.float32)
