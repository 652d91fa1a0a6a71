"""One concierge at work: the selector first, then the small model, then the bigger one."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import Literal, NamedTuple

from reame.errors import RequestError
from reame_gateway.concierge.index import FactIndex
from reame_gateway.concierge.judges import Judges
from reame_gateway.concierge.meanings import Meanings
from reame_gateway.concierge.models import Models
from reame_gateway.concierge.selector import Selection, by_evidence, by_words
from reame_gateway.concierge.sheet import Sheet, question_key

# A chance between these leaves room for the next tier to know better.
_DOUBT = (0.05, 0.9)


class Finding(NamedTuple):
    facts: Sequence[str]
    tier: Literal["selector", "model", "escalation"]
    closest: Sequence[str] = ()
    more: int = 0
    is_small_talk: bool = False

    @property
    def status(self) -> str:
        return ("not_found", "answered", "ambiguous")[min(len(self.facts), 2)]


class Concierge:
    def __init__(self, revision: bytes, sheet: Sheet, models: Models) -> None:
        """Takes seconds for 10,000 facts, and may run on any thread."""
        self.revision, self.sheet = revision, sheet
        self._timeout_s = models.timeout_s
        self._index = FactIndex(sheet.facts)
        self._meanings = Meanings(self._index, models.embeddings, models.registry)
        self._judges = Judges(sheet.facts, models)
        self._warming: asyncio.Task[bool] | None = None

    async def warning(self) -> str | None:
        """Starts on the embeddings, and says if the selector must do without them."""
        if await self._meanings.space():
            return None
        reason = self._meanings.trouble or "The facts are still being embedded."
        return f"Questions are matched on their words alone. {reason}"

    async def ask(self, question: str, _previous: str, *, no_store: bool) -> Finding:
        """If a model fails or takes too long, the tier before it stands."""
        links = {question_key(each): line for each, line in self.sheet.links.items()}
        if (linked := links.get(question_key(question))) in self.sheet.facts:
            return Finding([linked], "selector")
        query = self._index.read(question)
        if (clear := by_words(self._index, query)) is not None:
            return Finding(clear, "selector")
        selection = by_evidence(self._index, query, await self._meanings.sense_of(query))
        closest = list(selection.odds)[:3]
        finding = Finding(selection.facts, "selector")
        if not (self._timeout_s and _is_in_doubt(selection)):
            return finding if finding.facts else finding._replace(closest=closest)
        with contextlib.suppress(RequestError, TimeoutError):
            async with asyncio.timeout(self._timeout_s):
                selection = await self._judges.review(selection, question, no_store)
                finding = Finding(selection.facts, "model")
                if _is_in_doubt(selection):
                    choice = await self._judges.escalate(selection, question, no_store)
                    finding = finding if choice is None else Finding(choice, "escalation")
        return finding if finding.facts else finding._replace(closest=closest)

    async def warm(self) -> bool:
        """Whether the model has read the facts. However many visitors ask, it reads them once."""
        if not self._timeout_s:
            return False
        if not self._warming or self._warming.done():
            self._warming = asyncio.create_task(self._judges.warm())
        await asyncio.wait([warming := self._warming])
        return not warming.cancelled() and warming.result()

    def close(self) -> None:
        self._meanings.close()
        if self._warming:
            self._warming.cancel()


def _is_in_doubt(selection: Selection) -> bool:
    return _DOUBT[0] < selection.chance < _DOUBT[1]
