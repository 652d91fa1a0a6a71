"""Has a reranker score documents against a query, each distinct document once."""

from collections.abc import Sequence

from reame.protocol.events import Reranked
from reame.protocol.jobs import Rerank
from reame_gateway.routing.short_jobs import TEXTS_PER_JOB, ShortJobs


class Reranker:
    def __init__(self, jobs: ShortJobs) -> None:
        self._jobs = jobs

    async def score(self, model: str, query: str, documents: Sequence[str]) -> Reranked:
        distinct = tuple(dict.fromkeys(documents))
        scores: dict[str, float] = {}
        tokens = 0
        for start in range(0, len(distinct), TEXTS_PER_JOB):
            job = Rerank(query, distinct[start : start + TEXTS_PER_JOB])
            _, result = await self._jobs.run(model, job, Reranked)
            scores.update(zip(job.documents, result.scores, strict=True))
            tokens += result.tokens
        return Reranked(tuple(scores[document] for document in documents), tokens)
