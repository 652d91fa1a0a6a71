"""Palimpsest as a draft source, and the thread that feeds it."""

import contextlib
import hashlib
import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from reame.fleet.keys import CORPUS_ENTRIES
from reame_workers.drafting.matching import votes
from reame_workers.drafting.palimpsest.index import SuffixIndex
from reame_workers.drafting.palimpsest.log import NO_TENANT, ArchiveLog, Record
from reame_workers.drafting.source import DraftContext, Proposal
from reame_workers.tokens import Tokens

# The end of the prompt is kept with an answer, so that an answer's first tokens can be drafted.
PROMPT_TAIL_TOKENS = 16
# Longer answers are stored in parts, which bounds what a capped stream can hold.
_RECORD_TOKENS = 2048


def _tenant_of(salt: str) -> bytes:
    return hashlib.sha256(salt.encode()).digest()[:16] if salt else NO_TENANT


class Palimpsest:
    """Any thread may call it. Every method but `propose` queues its work and returns at once."""

    name = "corpus"

    def __init__(self, log: ArchiveLog, capacity_tokens: int, vocabulary_size: int) -> None:
        self.index = SuffixIndex(capacity_tokens, vocabulary_size)
        # Called with each new record, to share it with the fleet.
        self.on_record: Callable[[Record], None] = lambda _: None
        self._log = log
        self._mask_key = secrets.token_bytes(16)
        # The ids of the newest records. Only those can still be in the fleet's stream.
        self._known: dict[bytes, None] = {}
        self._thread = ThreadPoolExecutor(1, "palimpsest")
        self._thread.submit(self._load)

    def propose(self, context: DraftContext) -> Iterator[Proposal]:
        if matches := self.index.matches(self._mask(_tenant_of(context.salt)), context.tokens):
            yield from votes(matches, context)

    def remember(self, salt: str, tokens: Tokens, answer_start: int) -> None:
        for start in range(answer_start, len(tokens), _RECORD_TOKENS):
            part = tokens[max(0, start - PROMPT_TAIL_TOKENS) : start + _RECORD_TOKENS]
            self._thread.submit(
                self._store, Record(secrets.token_bytes(8), _tenant_of(salt), part.tobytes())
            )

    def learn(self, records: Sequence[Record]) -> Future[None]:
        """Indexes answers from other workers. ARCA stores them, so they are not logged here."""
        return self._thread.submit(self._index_new, records)

    def forget(self) -> Future[None]:
        """Empties the index. When the future is done, no earlier answer can still reach the log."""
        return self._thread.submit(self.index.clear)

    def settled(self) -> Future[None]:
        return self._thread.submit(lambda: None)

    def _load(self) -> None:
        for records in self._log.read():
            self._index_new(records)

    def _store(self, record: Record) -> None:
        self._index_new([record])
        self.on_record(record)
        with contextlib.suppress(OSError):  # On a full disk, the record lasts only until a restart.
            self._log.append(record)

    def _index_new(self, records: Sequence[Record]) -> None:
        new = [r for r in records if r.id not in self._known and len(r.tokens) % 4 == 0]
        self.index.add([(self._mask(r.tenant), np.frombuffer(r.tokens, np.uint32)) for r in new])
        self._known.update((record.id, None) for record in new)
        if len(self._known) > 3 * CORPUS_ENTRIES:
            self._known = dict.fromkeys(list(self._known)[-2 * CORPUS_ENTRIES :])

    def _mask(self, tenant: bytes) -> int:
        return int.from_bytes(hashlib.blake2s(tenant, key=self._mask_key, digest_size=4).digest())
