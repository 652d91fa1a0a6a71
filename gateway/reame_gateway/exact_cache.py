"""Whole answers in ARCA, keyed by the model's content and everything in the job."""

import contextlib
import hashlib
from collections.abc import Iterable

import msgspec

from reame.arca_link import ArcaLink, ArcaUnavailableError, get_many
from reame.fleet import answer_key
from reame.messages import Finished, Job, Text

_FORMAT_VERSION = 1


class StoredAnswer(msgspec.Struct, frozen=True):
    texts: tuple[Text, ...]
    end: Finished
    worker_id: str
    # What it took to compute, and so what each reuse saves.
    seconds: float
    version: int = _FORMAT_VERSION


_decode = msgspec.json.Decoder(StoredAnswer).decode


def job_digest(job: Job, policy: bytes) -> bytes:
    """Leaves out what changes only the speed. `policy` is what the gateway does to an answer."""
    essence = msgspec.structs.replace(job, prediction="", streamed=True)
    return hashlib.sha256(msgspec.json.encode(essence) + policy).digest()


def _key(fingerprint: str, digest: bytes) -> str:
    return answer_key(hashlib.sha256(fingerprint.encode() + digest).hexdigest())


class ExactCache:
    """When ARCA fails, or holds something else under a key, that is a miss."""

    def __init__(self, arca: ArcaLink, ttl_s: int) -> None:
        self._arca = arca
        self._ttl_s = ttl_s

    async def get(self, fingerprints: Iterable[str], digest: bytes) -> StoredAnswer | None:
        with contextlib.suppress(ArcaUnavailableError, msgspec.DecodeError, UnicodeDecodeError):
            async with self._arca.use() as client:
                values = await get_many(client, [_key(each, digest) for each in fingerprints])
            for answer in map(_decode, filter(None, values)):
                if answer.version == _FORMAT_VERSION:
                    return answer
        return None

    async def put(self, fingerprint: str, digest: bytes, answer: StoredAnswer) -> None:
        with contextlib.suppress(ArcaUnavailableError):
            async with self._arca.use() as client:
                value = msgspec.json.encode(answer)
                await client.set(_key(fingerprint, digest), value, ex=self._ttl_s)
