"""Scenarios of one request, which stores nothing that must be kept."""

import aiohttp

from bench.soak import dialects
from bench.soak.caller import Call
from bench.soak.dialects import Dialect
from bench.soak.faults import Fault
from bench.soak.fleets import EMBEDDER
from bench.soak.questions import Question
from bench.soak.user import User

_CHATS = (
    dialects.CHAT,
    dialects.RESPONSES,
    dialects.ANTHROPIC,
    dialects.OLLAMA_CHAT,
    dialects.OLLAMA_GENERATE,
)
_OPTIONS = ((("best_of", 3),), (("temperature", 0.5), ("seed", 7)))
# A repeat that skips the exact cache meets the prefix cache and the archive's drafts instead.
_HEADERS = (None, None, None, {"Cache-Control": "no-cache"})


async def chat(user: User) -> None:
    question = user.questions.draw(user.chance)
    if user.chance.random() < 0.1:
        question = question._replace(options=user.chance.choice(_OPTIONS))
    await _ask(user, dialects.CHAT, question)


async def completion(user: User) -> None:
    question = user.questions.draw(user.chance)._replace(is_raw=True, has_schema=False)
    await _ask(user, dialects.COMPLETIONS, question)


async def response(user: User) -> None:
    await _ask(user, dialects.RESPONSES, user.questions.draw(user.chance))


async def anthropic(user: User) -> None:
    await _ask(user, dialects.ANTHROPIC, user.questions.draw(user.chance))


async def ollama(user: User) -> None:
    dialect = user.chance.choice((dialects.OLLAMA_CHAT, dialects.OLLAMA_GENERATE))
    await _ask(user, dialect, user.questions.draw(user.chance))


async def disconnect(user: User) -> None:
    """Others may be waiting for the same answer, or ask for it later."""

    async def leave(response: aiohttp.ClientResponse) -> None:
        await response.content.readline()
        response.close()

    call = user.chance.choice(_CHATS).streamed(user.questions.draw(user.chance))
    await user.caller.send(call._replace(read=leave))


async def embeddings(user: User) -> None:
    texts = [user.questions.draw(user.chance).texts[1] for _ in range(user.chance.randint(1, 2))]
    body = {"model": EMBEDDER, "input": texts}
    reply = await user.caller.send(Call("POST", "/v1/embeddings", body, [Fault.EMBEDDER_KILLED]))
    for text, item in zip(texts, reply["data"], strict=True):
        await user.reference.check_embedding(text, item["embedding"])


async def _ask(user: User, dialect: Dialect, question: Question) -> None:
    call = user.chance.choice((dialect.whole, dialect.streamed))(question)
    answer = await user.caller.send(call._replace(headers=user.chance.choice(_HEADERS)))
    await user.reference.check_answer(question, answer)
