"""One concierge at work: the owner's links first, then the selector, then the escalation model."""

import asyncio
import contextlib
import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from reame.errors import RequestError
from reame.protocol.jobs import Constraint, Generate, Sampling
from reame.protocol.prompts import ChatPrompt, Message
from reame_gateway.concierge.encoders import Encoders
from reame_gateway.concierge.evidence import Comparison
from reame_gateway.concierge.follow_ups import completed, responsive_lines
from reame_gateway.concierge.index import Index
from reame_gateway.concierge.models import Models
from reame_gateway.concierge.probes import SMALL_TALK, examples
from reame_gateway.concierge.selector import SURE, Selection, Shortlist
from reame_gateway.concierge.sheet import Sheet, question_key
from reame_gateway.concierge.weights import fitted_weights

_MOST_OFFERED, _MOST_CLOSEST = 7, 3
# A confidence between these leaves room for the escalation model to know better.
_DOUBT = (0.05, 0.85)
_NOT_STATED = "Not stated"
_SMALL_TALK_CHANCE = 0.5


class Finding(NamedTuple):
    facts: Sequence[str] = ()
    tier: Literal["selector", "escalation"] = "selector"
    closest: Sequence[str] = ()
    # How many lines fit as well as the facts do, but were left out.
    more: int = 0
    is_small_talk: bool = False

    @property
    def status(self) -> str:
        return ("not_found", "answered", "ambiguous")[min(len(self.facts), 2)]


class Concierge:
    def __init__(self, revision: bytes, sheet: Sheet, models: Models) -> None:
        """Takes seconds for 10,000 facts, and may run on any thread."""
        self.revision, self.sheet, self._models = revision, sheet, models
        index = Index(sheet)
        self._links = {question_key(question): fact for question, fact in index.links.items()}
        self.encoders = Encoders(index, models)

    async def ask(self, question: str, previous: str, *, no_store: bool) -> Finding:
        if linked := self._links.get(question_key(question)):
            return Finding([linked])
        await self.encoders.prepare()
        comparison = await self.encoders.compare(question)
        if _is_small_talk(comparison):
            return Finding(is_small_talk=True)
        selection = await self._select(comparison)
        if previous and (selection.confidence < SURE or len(selection.best) > 1):
            selection = await self._follow_up(comparison, previous) or selection
        facts = selection.best if selection.confidence >= SURE else []
        finding = Finding(facts[:_MOST_OFFERED], more=len(facts[_MOST_OFFERED:]))
        if _DOUBT[0] < selection.confidence < _DOUBT[1] and len(facts) < 2:
            finding = await self._escalate(selection, no_store) or finding
        closest = [] if finding.facts else selection.ranking[:_MOST_CLOSEST]
        return finding._replace(closest=closest)

    async def _select(self, comparison: Comparison) -> Selection:
        shortlist = await asyncio.to_thread(Shortlist, comparison, fitted_weights())
        if not comparison.meanings:
            return shortlist.select(None)
        return shortlist.select(await self.encoders.rerank(comparison.question, shortlist.texts))

    async def _follow_up(self, later: Comparison, previous: str) -> Selection | None:
        """The answer to both questions together, if it is sure and responds to the later one."""
        joined = completed(later, await self.encoders.compare(previous))
        selection = await self._select(await self.encoders.compare(joined))
        responsive = itertools.compress(later.index.facts, responsive_lines(later))
        responds = selection.best[0] in responsive
        return selection if responds and selection.confidence >= SURE else None

    async def _escalate(self, selection: Selection, no_store: bool) -> Finding | None:
        """The reply is only looked up among the candidates, so it cannot invent a fact."""
        upstream, timeout_s = self._models.upstream, self._models.settings.model_timeout_seconds
        if not (upstream and timeout_s):
            return None
        with contextlib.suppress(RequestError, TimeoutError, ValueError, RecursionError):
            async with asyncio.timeout(timeout_s):
                (reply,), _ = await upstream.generate(_choosing(selection, no_store), not no_store)
            match msgspec.json.decode(reply.text):
                case {"fact": str(fact)} if fact in (*selection.ranking, _NOT_STATED):
                    return Finding([fact] if fact in selection.ranking else [], "escalation")
        return None


def _is_small_talk(comparison: Comparison) -> bool:
    if comparison.meanings:
        _, asked = comparison.meanings
        return bool(asked.small_talk[0] > _SMALL_TALK_CHANCE)
    known = (question_key(each.text) for each in examples() if each.topic == SMALL_TALK)
    return question_key(comparison.question) in known


def _choosing(selection: Selection, no_store: bool) -> Generate:
    """For any OpenAI endpoint, so with a plain schema and no logprobs."""
    schema = {
        "type": "object",
        "properties": {"fact": {"type": "string", "enum": [*selection.ranking, _NOT_STATED]}},
        "required": ["fact"],
        "additionalProperties": False,
    }
    instructions = (
        "Answer the customer's question by copying one of these facts. If none gives the answer, "
        f'or the question is about something else, copy "{_NOT_STATED}". '
        'Reply as {"fact": "..."}.\n'
    )
    system = Message("system", "\n".join([instructions, *selection.ranking]))
    return Generate(
        ChatPrompt((system, Message("user", selection.question))),
        Sampling(temperature=0),
        constraint=Constraint("json_schema", msgspec.json.encode(schema).decode()),
        streamed=False,
        no_store=no_store,
    )
