"""The stage that puts a session's history before a chat, and adds the turn to it afterwards."""

import contextlib

import msgspec

from reame.errors import bad_request
from reame.protocol.events import Finished
from reame.protocol.jobs import Generate
from reame.protocol.prompts import ChatPrompt, Message, ToolCall
from reame_gateway.message_json import decode_arguments
from reame_gateway.pipeline.request import Answer, Request, Update, Updates
from reame_gateway.pipeline.stage import Handler
from reame_gateway.sessions.session import Setting
from reame_gateway.sessions.store import SessionStore


class SessionTurns:
    def __init__(self, store: SessionStore) -> None:
        self._store = store

    def __call__(self, request: Request, rest: Handler) -> Updates:
        if request.session_id is None:
            return rest(request)
        return self._take_turn(request, request.session_id, rest)

    async def _take_turn(self, request: Request, session_id: str, rest: Handler) -> Updates:
        job, chat = _checked(request)
        async with self._store.locked(session_id):
            session = await self._store.read(session_id)
            salt, model = session.setting.salt or job.salt, request.model or session.setting.model
            if job.salt not in ("", salt):
                raise bad_request("This session has another `cache_salt`.", "cache_salt")
            prompt = msgspec.structs.replace(chat, messages=(*session.messages, *chat.messages))
            job = msgspec.structs.replace(job, prompt=prompt, salt=salt)
            # Kept out of the exact cache, where its text would outlive a DELETE.
            turn = request.but(job=job, model=model or "", reusable=False)
            received: list[Update] = []
            async with contextlib.aclosing(rest(turn)) as updates:
                async for update in updates:
                    received.append(update)
                    if not isinstance(update, Finished):
                        yield update
            answer = Answer.of(received)
            messages = (*chat.messages, _as_message(answer, request))
            setting = Setting(model, salt, chat.toolbox, chat.thinking, job.constraint)
            await self._store.add_turn(session_id, messages, setting)
        yield answer.end


def _checked(request: Request) -> tuple[Generate, ChatPrompt]:
    job = request.job
    if not isinstance(job, Generate) or not isinstance(job.prompt, ChatPrompt):
        raise bad_request("Only a chat can continue a session.", "session_id")
    if job.choices > 1:
        raise bad_request("A session goes on from one answer, so `n` must be 1.", "n")
    if job.no_store:
        raise bad_request("A session stores its turns, which `Cache-Control: no-store` forbids.")
    return job, job.prompt


def _as_message(answer: Answer, request: Request) -> Message:
    (text,) = answer.texts
    calls = (
        ToolCall(request.call_id(0, call.index), call.name, decode_arguments(call.arguments))
        for call in text.calls
    )
    return Message("assistant", text.text, tool_calls=tuple(calls), reasoning=text.reasoning)
