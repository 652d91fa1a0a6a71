"""Which workers have lately read the start of a prompt.

The gateway has no tokenizer, so it goes by a hash chain over the text. A wrong hint costs time and
nothing else.
"""

import asyncio
import contextlib
import hashlib
import time
from typing import NamedTuple

from reame.fleet.arca_link import ArcaLink, ArcaUnavailableError, get_many
from reame.fleet.keys import hint_key
from reame.protocol.jobs import TextJob
from reame.protocol.prompts import prompt_text

# Links lie further apart as the text goes on, so a prompt of any length has few of them.
_FIRST_LINK_BYTES, _LINK_GROWTH = 256, 1.3
_HOLDERS_KEPT = 32
_FRESH_S = 1.0
_TTL_S = 86_400
_REMEMBERED_LINKS = 10_000
_MAX_UNWRITTEN = 1000


class Chain(NamedTuple):
    text_bytes: int
    # The key of each link, and how many bytes of the text it covers.
    links: dict[str, int]


def chain_of(model: str, job: TextJob) -> Chain:
    text = prompt_text(job.prompt).encode()
    hasher = hashlib.blake2b(f"{model}\0{job.salt}\0".encode(), digest_size=12)
    links, start, end = {}, 0, _FIRST_LINK_BYTES
    while end <= len(text):
        hasher.update(text[start:end])
        links[hint_key(hasher.hexdigest())] = end
        start, end = end, max(end + _FIRST_LINK_BYTES, int(end * _LINK_GROWTH))
    return Chain(len(text), links)


class Hints:
    """Shared with other gateways through ARCA. The local copy covers the time until it is."""

    def __init__(self, arca: ArcaLink) -> None:
        self._arca = arca
        self._holders: dict[str, list[str]] = {}
        self._unwritten: dict[str, str] = {}
        self._asked: set[str] = set()
        self._asked_until = 0.0
        self._has_unwritten = asyncio.Event()

    async def load(self, chain: Chain) -> None:
        """Asks ARCA about the links that it has not been asked about just now."""
        if time.monotonic() > self._asked_until:
            self._asked, self._asked_until = set(), time.monotonic() + _FRESH_S
        if not (keys := [key for key in chain.links if key not in self._asked]):
            return
        with contextlib.suppress(ArcaUnavailableError):
            async with self._arca.use() as client:
                values = await get_many(client, keys)
            self._asked.update(keys)
            for key, value in zip(keys, values, strict=True):
                if value:
                    self._remember(key, value.decode(errors="replace").split())

    def held_bytes(self, chain: Chain) -> dict[str, int]:
        """How much of the text each worker is believed to hold."""
        return {
            worker_id: end
            for key, end in chain.links.items()
            for worker_id in self._holders.get(key, ())
        }

    def note(self, chain: Chain, worker_id: str) -> None:
        for key in chain.links:
            if worker_id not in self._holders.get(key, ()):
                self._remember(key, [worker_id])
                if len(self._unwritten) < _MAX_UNWRITTEN:
                    self._unwritten[key] = " ".join(self._holders[key])
                    self._has_unwritten.set()

    async def publish(self) -> None:
        """Writes the notes to ARCA in batches, off every request's path."""
        while await self._has_unwritten.wait():
            await asyncio.sleep(0.05)
            self._has_unwritten.clear()
            batch, self._unwritten = self._unwritten, {}
            with contextlib.suppress(ArcaUnavailableError):
                async with self._arca.use() as client, client.pipeline(transaction=False) as pipe:
                    for key, holders in batch.items():
                        pipe.set(key, holders, ex=_TTL_S)
                    await pipe.execute()

    def _remember(self, key: str, worker_ids: list[str]) -> None:
        merged = dict.fromkeys([*self._holders.pop(key, ()), *worker_ids])
        self._holders[key] = list(merged)[-_HOLDERS_KEPT:]
        if len(self._holders) > _REMEMBERED_LINKS:
            del self._holders[next(iter(self._holders))]
