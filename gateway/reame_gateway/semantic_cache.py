"""Lets a paraphrase of a chat's last message reuse its stored answer, when all else is the same."""

import contextlib
import hashlib
import operator
import re
import struct
from typing import NamedTuple

import msgspec

from reame.arca_link import ArcaLink, ArcaUnavailableError
from reame.errors import RequestError
from reame.fleet import similar_key
from reame_gateway.concierge.words import EMPTY_WORDS, NEGATIONS, all_words, folded, topic_words
from reame_gateway.embeddings import EmbeddingOrder, Embeddings
from reame_gateway.exact_cache import job_digest
from reame_gateway.routing.registry import Registry
from reame_gateway.updates import Order

_FORMAT_VERSION = 1
# For each conversation so far. Every look-up reads them all.
_KEPT_QUESTIONS = 256


class _Entry(msgspec.Struct, array_like=True):
    version: int
    question: str
    vector: bytes
    # Of the job whose answer the exact cache has.
    digest: bytes


class Probe(NamedTuple):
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
        embeddings: Embeddings,
        registry: Registry,
        threshold: float,
        ttl_s: int,
    ) -> None:
        self._arca = arca
        self._embeddings = embeddings
        self._registry = registry
        self._threshold = threshold
        self._ttl_s = ttl_s

    async def probe(self, order: Order, policy: bytes) -> Probe | None:
        messages = order.job.prompt
        if not isinstance(messages, tuple) or messages[-1].role != "user" or order.job.warm:
            return None
        question, rest = messages[-1].content, msgspec.structs.replace(messages[-1], content="")
        try:
            model = await self._registry.resolve(None, "embedding")
            # Never truncated: two long texts may differ only past the cut.
            (embedding,), _ = await self._embeddings.embed(
                EmbeddingOrder(model, [question], reusable=False)
            )
        except RequestError:
            return None
        setting = job_digest(
            msgspec.structs.replace(order.job, prompt=(*messages[:-1], rest)), policy
        )
        models = msgspec.json.encode([order.model, sorted(self._registry.fingerprints_of(model))])
        return Probe(
            similar_key(hashlib.sha256(models + setting).hexdigest()), question, embedding.vector
        )

    async def nearest(self, probe: Probe) -> bytes | None:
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

    async def remember(self, probe: Probe, digest: bytes) -> None:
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
