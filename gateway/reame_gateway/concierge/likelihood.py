"""The small model's opinion of a few facts: how much likelier each one makes the question.

A small model that is asked to choose, or to say Yes or No, is right less often than the selector.
But it knows that *logs* follows *Firewood*, and that shows in the logprobs of the visitor's own
words. It writes nothing, so no question can make it invent a value.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reame.protocol.events import Text
from reame.protocol.jobs import Prefill, Score
from reame.protocol.prompts import TextPrompt
from reame_gateway.concierge.index import Floats
from reame_gateway.concierge.selector import Selection
from reame_gateway.concierge.words import stems_in

# Each costs the model a reading of the fact and of the question, as far as these characters.
MOST_JUDGED, _FACT_CHARACTERS, _QUESTION_CHARACTERS = 4, 300, 200
# A careful guess at the shortest tokens, and the room that the examples and a question need.
_BYTES_PER_TOKEN, _SPARE_TOKENS = 2.2, 600
_NO_FACT = "(none)"
_EXAMPLES = """\
Each fact is followed by a customer's question that it answers, in the customer's own words.

Fact: Fringe trim: £6
Question: What do you charge to tidy up my bangs?

Fact: Cucina: Non serviamo piatti di carne.
Question: Posso mangiare una bistecca da voi?

Fact: Rooms: The terrace is not heated.
Question: Will we be cold if we sit outside?

Fact: Orlo dei pantaloni: 8 €
Question: Quanto viene accorciare un paio di jeans?

"""
# In nats. It keeps the evidence near 1, as the selector's is.
_SCALE = 10
_WORD = re.compile(rb"[\w\x80-\xff]+")


class Opinion(NamedTuple):
    constant: float
    selector_odds: float
    # The logprob of the question's other words after this fact, less that after no fact.
    fresh: float
    # The same for the words that the fact has. A near miss has some too, and any model can copy.
    copied: float
    # Both together, over those of the best of the other facts.
    lead: float


# `python -m bench.parts concierge-fit-model` works these out from the tuning exams, here for
# SmolLM2-1.7B and, on 22 of the businesses, 360M. A tiny model often misses a link, so its
# silence says less.
WEIGHTS = Opinion(constant=-1.42, selector_odds=0.7, fresh=2.86, copied=-1.05, lead=2.65)
TINY_WEIGHTS = Opinion(constant=-0.46, selector_odds=0.83, fresh=2.36, copied=-1.66, lead=1.92)
_TINY_PARAMETERS = 1e9
# A model that has not read the sheet learns the trade from any one fact, so each gains more.
_GAIN_WITHOUT_THE_SHEET = 0.8


def weights_for(parameters: int, sheet: Sequence[str]) -> Opinion:
    weights = TINY_WEIGHTS if parameters < _TINY_PARAMETERS else WEIGHTS
    return weights._replace(constant=weights.constant - (0 if sheet else _GAIN_WITHOUT_THE_SHEET))


def background(facts: Sequence[str], context_tokens: int) -> Sequence[str]:
    """The whole sheet if it fits: the same for every question, and so read once."""
    size = sum(len(fact.encode()) + 1 for fact in facts)
    return facts if size / _BYTES_PER_TOKEN + _SPARE_TOKENS < context_tokens else ()


def warming_job(sheet: Sequence[str]) -> Prefill:
    return Prefill(TextPrompt(_opening(sheet), literal=True))


def scoring_jobs(sheet: Sequence[str], facts: Sequence[str], question: str) -> list[Score]:
    """One for no fact, and then one for each."""
    opening, asked = _opening(sheet), " ".join(question.split())[:_QUESTION_CHARACTERS]
    return [
        Score(
            TextPrompt(f"{opening}Fact: {fact[:_FACT_CHARACTERS]}\nQuestion:", literal=True),
            f" {asked}",
        )
        for fact in (_NO_FACT, *facts)
    ]


def opinions(judged: Selection, replies: Sequence[Text]) -> Floats:
    """A row of Opinion for each fact, from the replies to its `scoring_jobs`."""
    length = min(len(reply.logprobs) for reply in replies)  # A small context may have cut some.
    logprobs = np.array([[each.logprob for each in r.logprobs[:length]] for r in replies])
    gains = (logprobs[1:] - logprobs[0]) / _SCALE
    totals, rows = gains.sum(axis=1), []
    asked = _stems_by_token([each.piece for each in replies[0].logprobs[:length]])
    for number, (fact, odds) in enumerate(judged.odds.items()):
        given = stems_in(fact[:_FACT_CHARACTERS])
        copied = sum(
            gain for gain, stems in zip(gains[number], asked, strict=True) if stems & given
        )
        lead = totals[number] - max(np.delete(totals, number), default=0)
        rows.append(Opinion(1, odds, totals[number] - copied, copied, np.clip(lead, -1, 1)))
    return np.array(rows, np.float32)


def reviewed(judged: Selection, replies: Sequence[Text], weights: Opinion) -> Selection:
    odds = opinions(judged, replies) @ np.array(weights)
    return Selection.of(dict(zip(judged.odds, odds.tolist(), strict=True)))


def _stems_by_token(pieces: Sequence[bytes]) -> list[frozenset[str]]:
    """Those of the word that each token is part of."""
    stems, ends = [frozenset[str]()] * len(pieces), np.cumsum(list(map(len, pieces)))
    for word in _WORD.finditer(b"".join(pieces)):
        first, last = np.searchsorted(ends, [word.start() + 1, word.end()])
        for token in range(first, last + 1):
            stems[token] |= stems_in(word[0].decode(errors="ignore"))
    return stems


def _opening(sheet: Sequence[str]) -> str:
    lines = "\n".join(sheet)
    return f"A business's website says:\n\n{lines}\n\n{_EXAMPLES}" if sheet else _EXAMPLES
