"""The stage that gives a paraphrase of a chat's last message the answer that the original got."""

import contextlib
import hashlib
import math
import operator
import re
import struct
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from reame.config.settings import CacheConfig
from reame.errors import RequestError
from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError
from reame.fleet.keys import similar_key
from reame.protocol.events import Finished
from reame.protocol.prompts import ChatPrompt
from reame.protocol.stats import GatewayCounters
from reame_gateway.embeddings import EmbeddingRequest, Embeddings
from reame_gateway.pipeline.answer_store import AnswerStore, is_worth_storing
from reame_gateway.pipeline.request import Request, Started, Updates
from reame_gateway.pipeline.stage import Handler
from reame_gateway.reranking import Reranker
from reame_gateway.routing.registry import Registry

_FORMAT_VERSION = 1
# For each conversation so far. Every look-up reads them all.
_KEPT_QUESTIONS = 256
# How many of the most similar questions the reranker may read in one look-up.
RERANKED_QUESTIONS = 2
# How much less relevant to each other than to themselves two paraphrases may be, in log-odds.
_MOST_RELEVANCE_LOST = 1.2
# Statements, each followed by its negation. A negation moves an embedding in much the same
# direction in every language, and these show which.
NEGATED_TEXTS = (
    *("It works.", "It does not work.", "I can come.", "I cannot come."),
    *("Is it free?", "Is it not free?", "Tea with milk", "Tea without milk"),
    *("Why do you want it?", "Why don't you want it?"),
)
# How far apart two paraphrases may lie in that direction.
_MOST_NEGATION = 0.07


class _Entry(msgspec.Struct, array_like=True):
    version: int
    question: str
    vector: bytes
    # Of the job whose answer the exact cache has.
    digest: bytes


class _Probe(NamedTuple):
    """A question, ready to be looked up and then to be remembered."""

    key: str
    model: str
    question: str
    vector: bytes


_decode = msgspec.msgpack.Decoder(_Entry).decode


class SemanticCache:
    """Any failure, of ARCA, of the embedder or of the reranker, is a miss."""

    def __init__(
        self,
        arca: ArcaLink,
        answers: AnswerStore,
        embeddings: Embeddings,
        reranker: Reranker,
        registry: Registry,
        settings: CacheConfig,
        counters: GatewayCounters,
    ) -> None:
        self._arca = arca
        self._answers = answers
        self._embeddings = embeddings
        self._reranker = reranker
        self._registry = registry
        self._threshold = settings.semantic_threshold
        self._ttl_s = settings.response_ttl_seconds
        self._counters = counters

    async def __call__(self, request: Request, rest: Handler) -> Updates:
        # A relayed request is Reame's own question, where a near miss would be a wrong choice.
        probe = await self._probe(request) if request.cacheable and not request.relayed else None
        similar = await self._nearest(probe) if probe else None
        if similar and (stored := await self._answers.get(request.model, similar)):
            self._counters.semantic_hits += 1
            self._counters.exact_saved_seconds += stored.seconds
            for update in stored.reused(Started(request.model, "semantic")).updates:
                yield update
            return
        async with contextlib.aclosing(rest(request)) as updates:
            async for update in updates:
                yield update
                if probe and isinstance(update, Finished) and is_worth_storing(update):
                    await self._remember(probe, self._answers.digest_of(request))

    async def _probe(self, request: Request) -> _Probe | None:
        chat = request.job.prompt
        if not isinstance(chat, ChatPrompt) or chat.messages[-1].role != "user":
            return None
        *earlier, last = chat.messages
        try:
            model = await self._registry.resolve(None, "embedding")
            # Never truncated: two long texts may differ only past the cut.
            (embedding,), _ = await self._embeddings.embed(
                EmbeddingRequest(model, [last.content], reusable=False)
            )
        except RequestError:
            return None
        blanked = replace(chat, messages=(*earlier, replace(last, content="")))
        context = self._answers.digest_of(request.but(job=replace(request.job, prompt=blanked)))
        models = msgspec.json.encode([request.model, sorted(self._registry.fingerprints_of(model))])
        key = similar_key(hashlib.sha256(models + context).hexdigest())
        return _Probe(key, model, last.content, embedding.vector)

    async def _nearest(self, probe: _Probe) -> bytes | None:
        """The digest of the most similar earlier job that nothing vetoes."""
        try:
            async with self._arca.use() as client:
                stored = await client.lrange(probe.key, 0, -1)
            entries = [_decode(each) for each in stored if isinstance(each, bytes)]
            scored = [(similarity(probe.vector, each.vector), each) for each in entries]
        except (ArcaUnavailableError, ValueError, struct.error):
            return None
        similar = [
            entry
            for score, entry in sorted(scored, key=lambda pair: -pair[0])
            if entry.version == _FORMAT_VERSION and score >= self._threshold
            if not differ_in_particulars(probe.question, entry.question)
        ]
        with contextlib.suppress(RequestError):
            for entry in similar[:RERANKED_QUESTIONS]:
                if await self._is_paraphrase(probe, entry):
                    return entry.digest
        return None

    async def _is_paraphrase(self, probe: _Probe, entry: _Entry) -> bool:
        examples, _ = await self._embeddings.embed(EmbeddingRequest(probe.model, NEGATED_TEXTS))
        if differ_in_negation(probe.vector, entry.vector, [each.vector for each in examples]):
            return False
        model, pair = await self._registry.resolve(None, "rerank"), (probe.question, entry.question)
        relevance = [(await self._reranker.score(model, query, pair)).scores for query in pair]
        return not differ_in_topic(relevance)

    async def _remember(self, probe: _Probe, digest: bytes) -> None:
        entry = msgspec.msgpack.encode(
            _Entry(_FORMAT_VERSION, probe.question, probe.vector, digest)
        )
        with contextlib.suppress(ArcaUnavailableError):
            async with self._arca.use() as client, client.pipeline(transaction=False) as pipe:
                pipe.lpush(probe.key, entry)
                pipe.ltrim(probe.key, 0, _KEPT_QUESTIONS - 1)
                pipe.expire(probe.key, self._ttl_s)
                await pipe.execute()


def similarity(first: bytes, second: bytes) -> float:
    return _dot(_floats(first), _floats(second))


def differ_in_topic(relevance: Sequence[Sequence[float]]) -> bool:
    """Takes the reranker's scores with each of two questions as the query, and both as documents.

    One direction is not enough: a question that only adds "please" loses relevance in one.
    """
    (own, other), (back, others_own) = relevance
    return min(own - other, others_own - back) > _MOST_RELEVANCE_LOST


def differ_in_negation(first: bytes, second: bytes, examples: Sequence[bytes]) -> bool:
    """Takes the vectors of two questions, and those of `NEGATED_TEXTS`."""
    columns = zip(*map(_floats, examples), strict=True)
    direction = [sum(column[1::2]) - sum(column[::2]) for column in columns]
    distance = _dot(direction, _floats(first)) - _dot(direction, _floats(second))
    return abs(distance) > _MOST_NEGATION * math.hypot(*direction)


def differ_in_particulars(first: str, second: str) -> bool:
    """In their numbers, symbols or names, or in the order of those, which the models miss."""
    texts = [unicodedata.normalize("NFKC", text) for text in (first, second)]
    # A sentence's first word is capitalised whether or not it is a name.
    inside = re.findall(r"(?<=\w )\w\w+", "\n".join(texts))
    names = {word.casefold() for word in inside if word != word.lower()}

    def particulars(text: str) -> list[str]:
        tokens = re.findall(r"-(?=\s?\d)|\d+|[^\W\d]+|[^\w\s-]", text.casefold())
        return [
            token
            for token in tokens
            if token in names or token in "-%*/" or unicodedata.category(token[0])[0] in "NS"
        ]

    return particulars(texts[0]) != particulars(texts[1])


def _floats(vector: bytes) -> Sequence[float]:
    return struct.unpack(f"<{len(vector) // 4}f", vector)


def _dot(first: Sequence[float], second: Sequence[float]) -> float:
    return float(sum(map(operator.mul, first, second)))
