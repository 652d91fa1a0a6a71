"""Makes one answer of the answers to a list of prompts."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence

import msgspec

from reame.messages import Finished, Text
from reame_gateway.updates import Order, Source, Started, Update, collect

# Enough to fill a few workers' batches, and far from filling one worker's queue.
_PROMPTS_AT_ONCE = 16

# With the number of its prompt.
_Heard = tuple[int, Update | Exception]


async def merged(orders: Sequence[Order], serve: Callable[[Order], Source]) -> Source:
    """Choices are numbered as at OpenAI: all of the first prompt's, then all of the second's."""
    heard: asyncio.Queue[_Heard] = asyncio.Queue()
    waiting = enumerate(orders)

    async def work() -> None:
        await asyncio.gather(*(_drain(waiting, serve, heard) for _ in range(_PROMPTS_AT_ONCE)))

    ends: dict[int, Finished] = {}
    first: Started | None = None
    task = asyncio.create_task(work())
    try:
        early = await _until_accepted(heard, min(len(orders), _PROMPTS_AT_ONCE))
        while len(ends) < len(orders):
            match early.popleft() if early else await heard.get():
                case _, Exception() as error:
                    raise error
                case _, Started() as start if first is None:
                    yield (first := start)
                case number, Text() as text:
                    choice = number * orders[number].job.choices + text.choice
                    yield msgspec.structs.replace(text, choice=choice)
                case number, Finished() as end:
                    ends[number] = end
    finally:
        task.cancel()
        await asyncio.wait([task])
    yield _total([ends[number] for number in range(len(orders))])


async def echoing(order: Order, source: Source) -> Source:
    """Puts the prompt before each of its answers."""
    async with contextlib.aclosing(source):
        echoed = False
        async for update in source:
            yield update
            # Unless streamed, an answer that begins again drops what came before.
            if isinstance(update, Started) and not (echoed and order.job.streamed):
                echoed = True
                for choice in range(order.job.choices):
                    yield Text(order.job.prompt_text, choice=choice)


async def _until_accepted(heard: asyncio.Queue[_Heard], prompts: int) -> deque[_Heard]:
    """Holds the answers back until the first prompts have begun, so that a bad one gets a 400."""
    early, unheard = deque[_Heard](), set(range(prompts))
    while unheard:
        number, update = await heard.get()
        if isinstance(update, Exception):
            raise update
        early.append((number, update))
        unheard.discard(number)
    return early


async def _drain(
    waiting: Iterator[tuple[int, Order]],
    serve: Callable[[Order], Source],
    heard: asyncio.Queue[_Heard],
) -> None:
    for number, order in waiting:
        try:
            if order.job.streamed:
                async with contextlib.aclosing(serve(order)) as updates:
                    async for update in updates:
                        heard.put_nowait((number, update))
            else:  # Whole, since it may begin again on another worker.
                for update in (await collect(serve(order))).updates:
                    heard.put_nowait((number, update))
        except Exception as error:
            heard.put_nowait((number, error))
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
