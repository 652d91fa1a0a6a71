"""The stage that gives a paraphrase of a chat's last message the answer that the original got."""

import contextlib
import hashlib
import operator
import re
import struct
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
from reame_gateway.concierge.words import EMPTY_WORDS, NEGATIONS, all_words, folded, topic_words
from reame_gateway.embeddings import EmbeddingRequest, Embeddings
from reame_gateway.pipeline.answer_store import AnswerStore, is_worth_storing
from reame_gateway.pipeline.request import Request, Started, Updates
from reame_gateway.pipeline.stage import Handler
from reame_gateway.routing.registry import Registry

_FORMAT_VERSION = 1
# For each conversation so far. Every look-up reads them all.
_KEPT_QUESTIONS = 256


class _Entry(msgspec.Struct, array_like=True):
    version: int
    question: str
    vector: bytes
    # Of the job whose answer the exact cache has.
    digest: bytes


class _Probe(NamedTuple):
    """A question, ready to be looked up and then to be remembered."""

    key: str
    question: str
    vector: bytes


_decode = msgspec.msgpack.Decoder(_Entry).decode


class SemanticCache:
    """Any failure, of ARCA or of the embedding worker, is a miss."""

    def __init__(
        self,
        arca: ArcaLink,
        answers: AnswerStore,
        embeddings: Embeddings,
        registry: Registry,
        settings: CacheConfig,
        counters: GatewayCounters,
    ) -> None:
        self._arca = arca
        self._answers = answers
        self._embeddings = embeddings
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
        return _Probe(key, last.content, embedding.vector)

    async def _nearest(self, probe: _Probe) -> bytes | None:
        """The digest of the most similar earlier job that nothing vetoes."""
        try:
            async with self._arca.use() as client:
                stored = await client.lrange(probe.key, 0, -1)
            entries = [_decode(each) for each in stored if isinstance(each, bytes)]
            scored = [(similarity(probe.vector, each.vector), each) for each in entries]
        except (ArcaUnavailableError, ValueError, struct.error):
            return None
        for score, entry in sorted(scored, key=lambda pair: -pair[0]):
            usable = entry.version == _FORMAT_VERSION and score >= self._threshold
            if usable and not is_vetoed(probe.question, entry.question):
                return entry.digest
        return None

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
    floats = struct.Struct(f"<{len(first) // 4}f")
    return float(sum(map(operator.mul, floats.unpack(first), floats.unpack(second))))


def is_vetoed(first: str, second: str) -> bool:
    """Embeddings barely notice the very words that change an answer most."""
    names = {*_names(first), *_names(second)}

    def essentials(text: str) -> tuple[list[str], list[str], list[str], int]:
        words = all_words(text)
        return (
            # In order: Rome to Milan is not Milan to Rome.
            [word for word in words if word in names or not word.isalpha()],
            re.findall(r"[€$£%+*/<>=^]|(?<![^\W\d_])-(?=\s?\d)", text),
            sorted(word.text for word in topic_words(text) if word.text.startswith("day ")),
            sum(word in NEGATIONS for word in words) + len(re.findall(r"\bcan't", folded(text))),
        )

    return essentials(first) != essentials(second)


def _names(text: str) -> list[str]:
    """Every capitalised word that is not grammar, since a sentence may start with a name."""
    capitalised = " ".join(word for word in re.findall(r"\w+", text) if not word.islower())
    return [word for word in all_words(capitalised) if word not in EMPTY_WORDS | NEGATIONS]
