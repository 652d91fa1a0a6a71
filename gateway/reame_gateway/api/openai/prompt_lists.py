"""What /v1/completions adds: a list of prompts in one request, and their echo."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Iterator, Sequence

import msgspec

from reame.protocol.events import Finished, Text
from reame.protocol.jobs import Generate
from reame.protocol.prompts import prompt_text
from reame_gateway.pipeline.request import Request, Started, Update, Updates, collect
from reame_gateway.pipeline.stage import Handler

# Enough to fill a few workers' batches, and far from filling one worker's queue.
_PROMPTS_AT_ONCE = 16

# An update or a failure, with the number of its prompt.
_Numbered = tuple[int, Update | Exception]


async def merged(requests: Sequence[Request], choices: int, serve: Handler) -> Updates:
    """Choices are numbered as at OpenAI: all of the first prompt's, then all of the second's."""
    queue: asyncio.Queue[_Numbered] = asyncio.Queue()
    waiting = enumerate(requests)

    async def work() -> None:
        await asyncio.gather(*(_drain(waiting, serve, queue) for _ in range(_PROMPTS_AT_ONCE)))

    ends: dict[int, Finished] = {}
    first: Started | None = None
    task = asyncio.create_task(work())
    try:
        early = await _until_accepted(queue, min(len(requests), _PROMPTS_AT_ONCE))
        while len(ends) < len(requests):
            match early.popleft() if early else await queue.get():
                case _, Exception() as error:
                    raise error
                case _, Started() as start if first is None:
                    yield (first := start)
                case number, Text() as text:
                    choice = number * choices + text.choice
                    yield msgspec.structs.replace(text, choice=choice)
                case number, Finished() as end:
                    ends[number] = end
    finally:
        task.cancel()
        await asyncio.wait([task])
    yield _total([ends[number] for number in range(len(requests))])


async def echo(request: Request, rest: Handler) -> Updates:
    """A stage that puts the prompt before each of its answers."""
    job, echoed = request.job, False
    assert isinstance(job, Generate)
    async with contextlib.aclosing(rest(request)) as updates:
        async for update in updates:
            yield update
            # An unstreamed answer that begins again drops all that came before, the echo too.
            if isinstance(update, Started) and not (echoed and job.streamed):
                echoed = True
                for choice in range(job.choices):
                    yield Text(prompt_text(job.prompt), choice=choice)


async def _until_accepted(queue: asyncio.Queue[_Numbered], prompts: int) -> deque[_Numbered]:
    """Holds the answers back until the first prompts have begun, so that a bad one gets a 400."""
    early, unstarted = deque[_Numbered](), set(range(prompts))
    while unstarted:
        number, update = await queue.get()
        if isinstance(update, Exception):
            raise update
        early.append((number, update))
        unstarted.discard(number)
    return early


async def _drain(
    waiting: Iterator[tuple[int, Request]],
    serve: Handler,
    queue: asyncio.Queue[_Numbered],
) -> None:
    for number, request in waiting:
        try:
            if request.streamed:
                async with contextlib.aclosing(serve(request)) as updates:
                    async for update in updates:
                        queue.put_nowait((number, update))
            else:  # Whole, since it may begin again on another worker.
                for update in (await collect(serve(request))).updates:
                    queue.put_nowait((number, update))
        except Exception as error:
            queue.put_nowait((number, error))
            return


def _total(ends: Sequence[Finished]) -> Finished:
    escalations = [end.escalated for end in ends if end.escalated is not None]
    return Finished(
        tuple(reason for end in ends for reason in end.reasons),
        sum(end.prompt_tokens for end in ends),
        sum(end.cached_tokens for end in ends),
        sum(end.completion_tokens for end in ends),
        sum(end.reasoning_tokens for end in ends),
        any(end.cut_by_context for end in ends),
        # The weakest, since a caller reads it to know whether to trust the reply.
        min((end.vote for end in ends if end.vote), key=lambda vote: vote.votes, default=None),
        any(escalations) if escalations else None,
    )
