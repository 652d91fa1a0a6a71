"""Predicts the next token from earlier text that matches the end of the context."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from reame_workers.drafting.source import DraftContext, Proposal, TokenArray

# Matches are compared up to this length, because longer ones predict no better.
WINDOW = 32
_STEPS_BACK = np.arange(1, WINDOW + 1)


# The length of a match, and the token that followed it.
Match = tuple[int, int]


def matches_at(text: TokenArray, ends: NDArray[np.intp], context: TokenArray) -> list[Match]:
    """How far back from each of `ends` the text agrees with the end of the context."""
    recent = context[: -WINDOW - 1 : -1]
    agrees = text.take(ends[:, None] - _STEPS_BACK[: len(recent)], mode="wrap") == recent
    lengths = np.minimum(np.logical_and.accumulate(agrees, axis=1).sum(axis=1), ends)
    return list(zip(lengths.tolist(), text[ends].tolist(), strict=True))


def vote(matches: list[Match], kind: str = "vote") -> Proposal:
    """Counts give the token its probability, as in SuffixDecoding; longer matches count for more.

    The first of `matches` wins a tie.
    """
    weights: dict[int, int] = {}
    for length, token in matches:
        weights[token] = weights.get(token, 0) + length**3
    winner = max(weights, key=weights.__getitem__)
    lengths = [length for length, token in matches if token == winner]
    longest, votes = max(lengths), len(lengths)
    # The first occurrence counts for more the longer its match is. Each further one counts in full.
    confidence = (votes - 1 + 2 * longest / (longest + 3)) / (votes + 1)
    prior = confidence * weights[winner] / sum(weights.values())
    return Proposal(winner, prior, f"{kind} {longest.bit_length()} {int(prior * 8)}")


def votes(matches: list[Match], context: DraftContext) -> Iterator[Proposal]:
    """Yields the best token. If it is not in the input, also yields the best token that is."""
    yield (best := vote(matches))
    if context.in_input(best.token) is False:
        found = set(filter(context.in_input, {token for _, token in matches}))
        if found:
            yield vote([match for match in matches if match[1] in found], "quoted")
