"""The stage that gives a chat the passages of `reame run --docs`, and names their files."""

import contextlib

from msgspec.structs import replace

from reame.errors import RequestError
from reame.protocol.events import Citation, Finished, Text
from reame.protocol.jobs import Generate, may_be_stored
from reame.protocol.prompts import ChatPrompt
from reame_gateway.documents.passages import Passage
from reame_gateway.documents.prompts import questions_with_passages, sources_line, with_passages
from reame_gateway.documents.search import Documents
from reame_gateway.pipeline.request import Request, Updates
from reame_gateway.pipeline.stage import Handler

# The passages for each question, by its place among the messages.
_Found = dict[int, list[Passage]]


class DocumentChat:
    """It stands before the caches, so that an answer is stored under the passages that it had."""

    def __init__(self, documents: Documents) -> None:
        self._documents = documents

    def __call__(self, request: Request, rest: Handler) -> Updates:
        chat = request.job.prompt
        if request.relayed or not isinstance(chat, ChatPrompt):
            return rest(request)
        return self._answer(request, chat, rest)

    async def _answer(self, request: Request, chat: ChatPrompt, rest: Handler) -> Updates:
        found = await self._search(chat, remember=may_be_stored(request.job))
        latest = _latest(found)
        async with contextlib.aclosing(_ask(request, chat, found, rest)) as updates:
            async for update in updates:
                if isinstance(update, Finished):
                    for choice in _choices_in_prose(request, update):
                        yield Text(sources_line(latest), choice=choice)
                    sources = (Citation(each.file, each.heading, each.text) for each in latest)
                    update = replace(update, sources=tuple(sources))
                yield update

    async def _search(self, chat: ChatPrompt, *, remember: bool) -> _Found:
        await self._documents.update()
        found = {}
        for at in questions_with_passages(chat.messages):
            earlier = (each.content for each in reversed(chat.messages[:at]) if each.role == "user")
            question, previous = chat.messages[at].content, next(earlier, "")
            found[at] = await self._documents.search(question, previous, remember=remember)
        return found


def _latest(found: _Found) -> list[Passage]:
    """A follow-up for which nothing is found is answered from the passages before it."""
    return next(filter(None, reversed(found.values())), [])


async def _ask(request: Request, chat: ChatPrompt, found: _Found, rest: Handler) -> Updates:
    """If the prompt is too long, it is tried again with only the last question's passages."""
    prompt = replace(chat, messages=with_passages(chat.messages, found))
    try:
        job = replace(request.job, prompt=prompt)
        async with contextlib.aclosing(rest(request.but(job=job))) as updates:
            async for update in updates:
                yield update
    except RequestError as error:
        if error.problem.code != "context_length_exceeded" or len(found) < 2:
            raise
        fewer = {max(found): _latest(found)}
        async with contextlib.aclosing(_ask(request, chat, fewer, rest)) as updates:
            async for update in updates:
                yield update


def _choices_in_prose(request: Request, end: Finished) -> list[int]:
    """A line of sources would break JSON, and has no place beside a tool call."""
    if not isinstance(request.job, Generate) or request.job.constraint:
        return []
    return [choice for choice, reason in enumerate(end.reasons) if reason != "tool_calls"]
