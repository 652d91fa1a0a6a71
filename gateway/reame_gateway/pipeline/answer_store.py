"""Whole answers in ARCA, keyed by the model's content and everything in the job."""

import contextlib
import hashlib
from collections.abc import Callable

import msgspec

from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError, get_many
from reame.fleet.keys import answer_key
from reame.protocol.events import Finished, Text
from reame.protocol.jobs import Generate, TextJob
from reame.protocol.wire import encode_job
from reame_gateway.pipeline.request import Answer, Request, Started
from reame_gateway.routing.registry import Registry

_FORMAT_VERSION = 1


class StoredAnswer(msgspec.Struct, frozen=True):
    """It holds the protocol's own events: if they ever change, a stored answer is only a miss."""

    texts: tuple[Text, ...]
    end: Finished
    worker_id: str
    # What it took to compute, and so what each reuse saves.
    seconds: float
    version: int = _FORMAT_VERSION
    loosened: tuple[str, ...] = ()

    def reused(self, start: Started) -> Answer:
        start = start._replace(worker_id=self.worker_id, loosened=self.loosened)
        return Answer(start, self.texts, all_cached(self.end))


_decode = msgspec.json.Decoder(StoredAnswer).decode


def job_digest(job: TextJob, policy: bytes) -> bytes:
    """Leaves out what changes only the speed. `policy` is what the gateway does to an answer."""
    if isinstance(job, Generate):
        job = msgspec.structs.replace(job, prediction="", streamed=True, background=False)
    return hashlib.sha256(encode_job(job) + policy).digest()


def all_cached(end: Finished) -> Finished:
    """The end of an answer for which no model read anything."""
    return msgspec.structs.replace(end, cached_tokens=end.prompt_tokens)


def is_worth_storing(end: Finished) -> bool:
    """Not if escalation failed or the context cut the answer short: a later try may do better."""
    return end.escalated is not False and not end.cut_by_context


class AnswerStore:
    """When ARCA fails, or holds something else under a key, that is a miss."""

    def __init__(
        self, arca: ArcaLink, registry: Registry, ttl_s: int, digest_of: Callable[[Request], bytes]
    ) -> None:
        self._arca = arca
        self._registry = registry
        self._ttl_s = ttl_s
        self.digest_of = digest_of

    async def get(self, model: str, digest: bytes) -> StoredAnswer | None:
        keys = [_key(each, digest) for each in self._registry.fingerprints_of(model)]
        with contextlib.suppress(ArcaUnavailableError, msgspec.DecodeError, UnicodeDecodeError):
            async with self._arca.use() as client:
                values = await get_many(client, keys)
            for answer in map(_decode, filter(None, values)):
                if answer.version == _FORMAT_VERSION:
                    return answer
        return None

    async def put(self, digest: bytes, answer: Answer, seconds: float) -> None:
        start, texts, end = answer
        stored = StoredAnswer(texts, end, start.worker_id, seconds, loosened=start.loosened)
        value = msgspec.json.encode(stored)
        with contextlib.suppress(ArcaUnavailableError):
            async with self._arca.use() as client:
                await client.set(_key(start.fingerprint, digest), value, ex=self._ttl_s)


def _key(fingerprint: str, digest: bytes) -> str:
    return answer_key(hashlib.sha256(fingerprint.encode() + digest).hexdigest())
