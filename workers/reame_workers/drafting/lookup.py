"""Drafts by copying: from the request's own text, or from the answer that the client predicted."""

from collections.abc import Iterator

import numpy as np

from reame_workers.drafting.matching import Match, matches_at, vote, votes
from reame_workers.drafting.source import DraftContext, Proposal, TokenArray

_MAX_MATCHES = 32


def _matches_in(text: TokenArray, context: TokenArray) -> list[Match]:
    """Where the context's last token occurs in `text`, latest first."""
    ends = np.flatnonzero(text[:-1] == context[-1])[::-1] + 1
    if len(ends) > _MAX_MATCHES:
        # For a common token, keep the latest matches, and those that also match the previous token.
        longer = ends[_MAX_MATCHES // 2 :][text[ends[_MAX_MATCHES // 2 :] - 2] == context[-2:][0]]
        ends = np.concatenate([ends[: _MAX_MATCHES // 2], longer[: 4 * _MAX_MATCHES]])
    return matches_at(text, ends, context) if len(ends) else []


class PromptLookup:
    name = "lookup"

    def propose(self, context: DraftContext) -> Iterator[Proposal]:
        if matches := _matches_in(context.tokens, context.tokens):
            yield from (found := list(votes(matches, context)))
            # When examples precede the real input, the longest match is in an example, and the
            # latest is in the input.
            if all(each.token != matches[0][1] for each in found):
                yield vote(matches[:1], "latest")


class Prediction:
    name = "prediction"

    def propose(self, context: DraftContext) -> Iterator[Proposal]:
        if len(context.prediction) and (matches := _matches_in(context.prediction, context.tokens)):
            yield vote(matches)
