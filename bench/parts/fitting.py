"""Works out the concierge's weights from the tuning exams: the selector's, and the model's."""

import queue
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bench import exam
from bench.parts.embedding import Embed, embedder
from bench.parts.setting import Setting
from reame.config.settings import CacheConfig, ConciergeConfig, Config
from reame.models.library import obtain
from reame.protocol.events import Event, Finished, Text, join_texts
from reame.protocol.jobs import TextJob
from reame_gateway.concierge import likelihood
from reame_gateway.concierge.evidence import Evidence, Sense, candidates, gather
from reame_gateway.concierge.index import FactIndex, Floats, Query
from reame_gateway.concierge.selector import by_evidence, by_words
from reame_gateway.concierge.space import Space, sheet_texts
from reame_gateway.concierge.stenografo.condense import condense
from reame_workers.backends.choice import load_model
from reame_workers.machine import usable_cores
from reame_workers.text_worker import TextWorker

_RIDGE, _ITERATIONS, _LEARNING_RATE = 0.1, 6000, 2.0
# A wrong fact does more harm than a refusal, so a question without an answer counts for more.
_ABSENCE_WEIGHT = 1.5

# The evidence for each candidate, and which are right. The last place stands for none of them.
Case = tuple[Floats, list[bool]]


class Reading(NamedTuple):
    question: exam.Question
    sheet: FactIndex
    query: Query
    sense: Sense | None

    def case(self, rows: Floats, lines: Sequence[str]) -> Case:
        right = list(map(self.question.is_met_by, lines))
        return rows, [*right, not any(right)]


def selector(setting: Setting) -> str:
    lines = []
    for name, embed in (("WITH_EMBEDDINGS", embedder(setting.model)), ("WORDS_ALONE", None)):
        weights = _fit([case for each in _readings(embed) if (case := _selector_case(each))])
        lines.append(f"{name} = {Evidence(*weights)}")
    return "\n".join(lines)


def model(setting: Setting) -> str:
    worker = _worker(setting.model_name)
    readings = _readings(embedder(obtain(ConciergeConfig().embedding_model).path))
    cases = [case for each in readings if (case := _model_case(each, worker))]
    worker.stop()
    return str(likelihood.Opinion(*_fit(cases)))


def _readings(embed: Embed | None) -> Iterator[Reading]:
    for business in exam.businesses("tuning"):
        index = FactIndex(condense(business.source))
        space = embed and Space(index, embed(sheet_texts(index)))
        for question in business.questions:
            query, sense = index.read(question.text), None
            if embed and space:
                sense = space.place(texts := space.question_texts(query), embed(texts))
            yield Reading(question, index, query, sense)


def _selector_case(reading: Reading) -> Case | None:
    _, index, query, sense = reading
    if not (query.words and (numbers := candidates(index, query, sense))):
        return None
    lines = [index.facts[number].line for number in numbers]
    return reading.case(gather(index, query, sense, numbers), lines)


def _model_case(reading: Reading, worker: TextWorker) -> Case | None:
    question, index, query, sense = reading
    if by_words(index, query) is not None:
        return None
    judged = by_evidence(index, query, sense).first(likelihood.MOST_JUDGED)
    if not (lines := list(judged.odds)):
        return None
    sheet = likelihood.background([fact.line for fact in index.facts], worker.traits.context_tokens)
    replies = _perform(worker, likelihood.scoring_jobs(sheet, lines, question.text))
    return reading.case(likelihood.opinions(judged, replies), lines)


def _worker(name: str) -> TextWorker:
    config = Config(cache=CacheConfig(max_size_mb=0))
    backend, tokenizer, digest, _ = load_model(obtain(name), config, usable_cores())
    return TextWorker(backend, tokenizer, name, digest, config)


def _perform(worker: TextWorker, jobs: Sequence[TextJob]) -> list[Text]:
    inboxes = [queue.SimpleQueue[Event]() for _ in jobs]
    for job, inbox in zip(jobs, inboxes, strict=True):
        worker.thread.submit(worker.prepare(job, inbox.put))
    return list(map(_reply, inboxes))


def _reply(inbox: queue.SimpleQueue[Event]) -> Text:
    texts = []
    while isinstance(event := inbox.get(), Text):
        texts.append(event)
    if not isinstance(event, Finished):
        raise RuntimeError(f"The model could not score a question: {event}")
    return join_texts(texts)


def _fit(cases: Sequence[Case]) -> list[float]:
    """Multinomial logistic regression, by gradient descent."""
    width = max(len(right) for _, right in cases)
    evidence = np.zeros((len(cases), width, cases[0][0].shape[1]))
    present, right = np.zeros((2, len(cases), width))
    for number, (rows, marks) in enumerate(cases):
        evidence[number, : len(rows)] = rows
        present[number, : len(marks)], right[number, : len(marks)] = 1, marks
    importance = np.array([_ABSENCE_WEIGHT if marks[-1] else 1 for _, marks in cases])
    weights = np.zeros(evidence.shape[-1])
    for _ in range(_ITERATIONS):
        odds = np.exp(evidence @ weights) * present
        believed, deserved = (each / each.sum(1, keepdims=True) for each in (odds, odds * right))
        gradient = np.einsum("c,cn,cne->e", importance, believed - deserved, evidence)
        weights -= _LEARNING_RATE * (gradient + _RIDGE * weights) / importance.sum()
    return [round(float(each), 2) for each in weights]
