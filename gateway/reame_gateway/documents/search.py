"""Finds the few passages of a folder that answer a question.

The margins were chosen on a third of XQuAD's articles. `bench/documents.py` scores the others.
"""

import asyncio

import numpy as np
import structlog
from numpy.typing import NDArray

from reame.errors import UserError
from reame_gateway.concierge.stenografo.files import SUFFIXES
from reame_gateway.documents.encoders import Encoders
from reame_gateway.documents.folder import Folder
from reame_gateway.documents.index import Index
from reame_gateway.documents.passages import Passage
from reame_gateway.learning.arrays import Floats

log = structlog.get_logger()

# Below this score a passage has nothing to do with the question.
_LEAST_SCORE = 0.5
# The reranker is slow, so it reads only the passages that score almost as well as the best.
_CANDIDATE_MARGIN, _MOST_CANDIDATES = 0.2, 5
# In the reranker's log-odds: what a point of the score is worth, and how far behind the best a
# passage may be. Each further one is read by the model, and makes its prompt less likely cached.
_SCORE_WEIGHT, _PASSAGE_MARGIN = 10, 4
_MOST_PASSAGES = 3
# A short follow-up such as "Are you sure?" matches some passage by chance, so the reranker must
# confirm a weak match for it. For whole questions that would lose too many right passages.
_REMARK_BYTES, _WEAK_SCORE, _LEAST_RELEVANCE = 24, 0.8, 3
# A follow-up such as "And when?" has its subject in the question before it.
_PREVIOUS_WEIGHT = 0.3
# Of a longer message only the end is searched for, which is where its question usually stands.
_QUESTION_CHARACTERS = 500
# Each turn of a chat needs the passages of the turns before it again.
_REMEMBERED_SEARCHES = 256


class Documents:
    def __init__(self, folder: Folder, encoders: Encoders) -> None:
        self._folder = folder
        self._encoders = encoders
        self._index = Index([], {})
        self._found: dict[tuple[str, str], list[Passage]] = {}
        self._updates: set[asyncio.Task[None]] = set()
        self._one_update = asyncio.Lock()

    async def check(self) -> None:
        """Raises UserError if there is nothing to search."""
        async with self._one_update:
            if not await self._folder.passages():
                kinds = ", ".join(sorted(SUFFIXES))
                raise UserError(f"{self._folder.root} has no text in files of these kinds: {kinds}")

    async def update(self) -> None:
        """Returns when every change that was made before the call has taken effect."""
        self._updates.add(task := asyncio.create_task(self._update()))
        task.add_done_callback(self._updates.discard)
        # A client that leaves must not abort the work that the next one needs.
        await asyncio.shield(task)

    async def aclose(self) -> None:
        for task in self._updates:
            task.cancel()
        await asyncio.gather(*self._updates, return_exceptions=True)

    async def search(self, question: str, previous: str, *, remember: bool) -> list[Passage]:
        """The best first. `previous` is the chat's question before this one, if it has one."""
        key = question[-_QUESTION_CHARACTERS:], previous[-_QUESTION_CHARACTERS:]
        index, found = self._index, self._found
        if key in found:
            return found[key]
        passages = await self._search(index, *key)
        if remember:
            found[key] = passages
            if len(found) > _REMEMBERED_SEARCHES:
                del found[next(iter(found))]
        return passages

    async def _update(self) -> None:
        async with self._one_update:
            passages = await self._folder.passages()
            may_embed_now = not self._index.is_embedded and self._encoders.may_try("embedding")
            if passages != self._index.passages or (passages and may_embed_now):
                vectors = await self._vectors(passages)
                self._index, self._found = await asyncio.to_thread(Index, passages, vectors), {}
                files = len({passage.file for passage in passages})
                log.info("documents indexed", files=files, passages=len(passages))

    async def _vectors(self, passages: list[Passage]) -> dict[str, Floats]:
        known = self._index.vectors()
        sentences = dict.fromkeys(each for passage in passages for each in passage.sentences)
        new = [sentence for sentence in sentences if sentence not in known]
        vectors = await self._encoders.embed(new, stored=True)
        return {} if vectors is None else known | dict(zip(new, vectors, strict=True))

    async def _search(self, index: Index, question: str, previous: str) -> list[Passage]:
        if not (index.passages and question.strip()):
            return []
        scores = own = await self._scores(index, question)
        if previous.strip():
            scores = own + _PREVIOUS_WEIGHT * await self._scores(index, previous)
        best = np.argsort(-scores, kind="stable")[:_MOST_CANDIDATES]
        best = best[scores[best] >= max(_LEAST_SCORE, float(scores.max()) - _CANDIDATE_MARGIN)]
        is_remark = bool(previous) and len(question.encode()) <= _REMARK_BYTES
        is_weak = is_remark & (own[best] < _WEAK_SCORE)
        if len(best) > 1 or is_weak.any():
            texts = [index.passages[at].titled_text for at in best]
            if (log_odds := await self._encoders.rerank(question, texts)) is not None:
                is_chance = is_weak & (log_odds + _SCORE_WEIGHT * own[best] < _LEAST_RELEVANCE)
                relevance = log_odds + _SCORE_WEIGHT * scores[best]
                best = _most_relevant(best[~is_chance], relevance[~is_chance])
        return [index.passages[at] for at in best[:_MOST_PASSAGES]]

    async def _scores(self, index: Index, question: str) -> Floats:
        vectors = (
            await self._encoders.embed([question], stored=False) if index.is_embedded else None
        )
        return await asyncio.to_thread(index.scores, question, vectors[0] if vectors else None)


def _most_relevant(candidates: NDArray[np.intp], relevance: Floats) -> NDArray[np.intp]:
    order = np.argsort(-relevance, kind="stable")
    is_close = relevance[order] >= relevance.max(initial=-np.inf) - _PASSAGE_MARGIN
    return np.asarray(candidates[order][is_close])
