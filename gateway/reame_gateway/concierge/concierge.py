"""One concierge at work: the owner's links first, then the selector, then the escalation model."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from reame.errors import RequestError
from reame.protocol.jobs import Constraint, Generate, Sampling
from reame.protocol.prompts import ChatPrompt, Message
from reame_gateway.concierge.encoders import Encoders
from reame_gateway.concierge.index import Index
from reame_gateway.concierge.models import Models
from reame_gateway.concierge.selector import SURE, Selection, Shortlist, fitted_weights
from reame_gateway.concierge.sheet import Sheet, question_key

_MOST_OFFERED, _MOST_CLOSEST = 7, 3
# A confidence between these leaves room for the escalation model to know better.
_DOUBT = (0.05, 0.85)
_NOT_STATED = "Not stated"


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
        self._weights, index = fitted_weights(), Index(sheet)
        self._links = {question_key(question): fact for question, fact in index.links.items()}
        self.encoders = Encoders(index, models)

    async def ask(self, question: str, previous: str, *, no_store: bool) -> Finding:
        if linked := self._links.get(question_key(question)):
            return Finding([linked])
        await self.encoders.prepare()
        shortlist = await self._shortlist(question)
        if self.encoders.is_small_talk(shortlist.comparison):
            return Finding(is_small_talk=True)
        selection = await self._select(shortlist)
        if previous and (selection.confidence < SURE or len(selection.best) > 1):
            selection = await self._follow_up(shortlist, previous) or selection
        facts = selection.best if selection.confidence >= SURE else []
        finding = Finding(facts[:_MOST_OFFERED], more=len(facts[_MOST_OFFERED:]))
        if _DOUBT[0] < selection.confidence < _DOUBT[1] and len(facts) < 2:
            finding = await self._escalate(selection, no_store) or finding
        closest = [] if finding.facts else selection.ranking[:_MOST_CLOSEST]
        return finding._replace(closest=closest)

    async def _shortlist(self, question: str) -> Shortlist:
        comparison = await self.encoders.compare(question)
        return await asyncio.to_thread(Shortlist, comparison, self._weights)

    async def _select(self, shortlist: Shortlist) -> Selection:
        question = shortlist.comparison.question
        return shortlist.select(await self.encoders.rerank(question, shortlist.texts))

    async def _follow_up(self, shortlist: Shortlist, previous: str) -> Selection | None:
        """The answer to both questions together, if it is sure and responds to the later one."""
        joined = shortlist.completed_by(await self._shortlist(previous))
        selection = await self._select(await self._shortlist(joined))
        facts = np.array(shortlist.comparison.index.facts, object)
        responds = selection.best[0] in facts[shortlist.responsive()]
        return selection if responds and selection.confidence >= SURE else None

    async def _escalate(self, selection: Selection, no_store: bool) -> Finding | None:
        """The reply is only looked up among the candidates, so it cannot invent a fact."""
        upstream, timeout_s = self._models.upstream, self._models.timeout_s
        if not (upstream and timeout_s):
            return None
        with contextlib.suppress(RequestError, TimeoutError, ValueError, RecursionError):
            async with asyncio.timeout(timeout_s):
                (reply,), _ = await upstream.generate(_choosing(selection, no_store), not no_store)
            match msgspec.json.decode(reply.text):
                case {"fact": str(fact)} if fact in (*selection.ranking, _NOT_STATED):
                    return Finding([fact] if fact in selection.ranking else [], "escalation")
        return None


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
