"""ARCA's own commands: add to a corpus of tokens, and ask it how a text goes on."""

from collections import Counter
from collections.abc import Iterator

from reame.fleet.keys import CORPUS_ENTRIES, CORPUS_FIELD, CORPUS_TENANT_FIELD, corpus_key
from reame_arca.collection import Collection
from reame_arca.commands.arguments import integer, pairs
from reame_arca.commands.streams import Trim, add_entry, decode_entries
from reame_arca.commands.table import NO_KEYS, Effect, command
from reame_arca.replies import CommandError, Reply
from reame_arca.session import Session

_TOKEN_BYTES = 4
# A longer match than this says no more about what follows.
_LONGEST_MATCH = 32
_LONGEST_DRAFT = 1024
# Only this many of the newest matches vote on the continuation.
_VOTERS = 256


def _checked(tokens: bytes) -> bytes:
    if not tokens or len(tokens) % _TOKEN_BYTES:
        raise CommandError("ERR tokens must be one or more little-endian 32-bit numbers")
    return tokens


def _key(corpus: bytes) -> bytes:
    return corpus_key("").encode() + corpus


@command(Effect.GROWS, "arca.observe", keys=NO_KEYS)
def observe(session: Session, tokens: bytes, corpus: bytes = b"default") -> Reply:
    add_entry(session, _key(corpus), b"*", [CORPUS_FIELD, _checked(tokens)], Trim(CORPUS_ENTRIES))
    session.shared.announce((session.db.number, _key(corpus)))
    return "OK"


@command(Effect.READS, "arca.draft", keys=NO_KEYS)
def draft(session: Session, tail: bytes, k: bytes, corpus: bytes = b"default") -> Reply:
    """What most often followed the longest end of `tail` that the corpus has seen go on."""
    if (count := integer(k)) < 1:
        raise CommandError("ERR k must be positive")
    stream = session.db.collection(_key(corpus), "stream")
    size = min(count, _LONGEST_DRAFT) * _TOKEN_BYTES
    best: list[bytes] = []
    low, high = 1, min(len(_checked(tail)) // _TOKEN_BYTES, _LONGEST_MATCH)
    while low <= high:  # If an end was seen, so was every shorter one.
        length = (low + high) // 2
        found = _continuations(stream, tail[-length * _TOKEN_BYTES :], size)
        if voters := [text for _, text in zip(range(_VOTERS), found, strict=False)]:
            best, low = voters, length + 1
        else:
            high = length - 1
    return _vote(best) or None


def _continuations(stream: Collection, ending: bytes, size: int) -> Iterator[bytes]:
    for _, fields in decode_entries(stream.items(reverse=True, containing=ending, limit=_VOTERS)):
        entry = dict(pairs(fields))
        # Text that was written under a cache salt must not reach other tenants.
        text = b"" if CORPUS_TENANT_FIELD in entry else entry.get(CORPUS_FIELD, b"")
        at = text.find(ending)
        while 0 <= at <= len(text) - len(ending) - _TOKEN_BYTES:
            if at % _TOKEN_BYTES == 0:
                yield text[at + len(ending) : at + len(ending) + size]
            at = text.find(ending, at + 1)


def _vote(continuations: list[bytes]) -> bytes:
    """Takes the commonest token at each position; the newest wins a tie."""
    chosen = b""
    while continuations := [text for text in continuations if len(text) > len(chosen)]:
        votes = Counter(text[: len(chosen) + _TOKEN_BYTES] for text in continuations)
        chosen = votes.most_common(1)[0][0]
        continuations = [text for text in continuations if text.startswith(chosen)]
    return chosen
