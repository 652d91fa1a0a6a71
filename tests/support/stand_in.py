"""A stand-in for a worker, which speaks the real protocol and gives fixed answers.

It always thinks first, unless it is told not to. Then it calls its first tool if it has not yet
done so, or gives `PLACE` if it must give JSON, or else `ANSWER`. These words in the last message
change that: "overload", "break off", "run on" and "wait".
"""

import contextlib
import threading

import msgspec

from reame.errors import Problem
from reame.fleet.keys import WORKERS
from reame.protocol.events import Accepted, CallPiece, Failed, Finished, Text
from reame.protocol.heartbeats import Heartbeat, ModelCard, Pace
from reame.protocol.prompts import ChatPrompt
from reame.protocol.wire import decode_text_job, encode_event
from tests.support.endpoint import mock_endpoint

KEY = "sesame-1234"
MODEL = "stand-in"
THOUGHT, ANSWER, PLACE = "Let me think.", "It is sunny ☀.", '{"city": "Rome"}'
PROMPT_TOKENS, CACHED_TOKENS, ANSWER_TOKENS = 30, 20, 9
PLACE_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


@contextlib.contextmanager
def stand_in_worker(arca):
    """`jobs` lists what it was asked. A job that says "wait" ends once `release` is set."""
    with mock_endpoint() as worker:
        worker.jobs, worker.release = [], threading.Event()

        def behave(_body):
            worker.jobs.append(job := decode_text_job(worker.request.body))
            if "wait" in last_words(job):
                worker.release.wait(60)
            return 200, b"".join(map(encode_event, _events(job)))

        worker.behave = behave
        card = ModelCard(MODEL, "ab" * 32, "none", 4096, "print", "", 2, "text", 135_000_000, True)
        beat = Heartbeat("w-stand-in", worker.url, "token", card, Pace(0.01, 0.01), 1_700_000_000)
        arca.set(WORKERS.member_key(beat.id), msgspec.json.encode(beat))
        arca.sadd(WORKERS.key, beat.id)
        try:
            yield worker
        finally:
            worker.release.set()


def last_words(job):
    prompt = job.prompt
    return prompt.messages[-1].content if isinstance(prompt, ChatPrompt) else prompt.text


def turns(job):
    return [(message.role, message.content) for message in job.prompt.messages]


def _events(job):
    if "overload" in last_words(job):
        return [Failed(Problem(503, "queue_full", "The queue is full."))]
    is_chat = isinstance(job.prompt, ChatPrompt)
    thinks = is_chat and job.prompt.thinking is not False
    texts = [Text(reasoning=piece) for piece in _halves(THOUGHT)] if thinks else []
    if is_chat and job.prompt.toolbox and job.prompt.messages[-1].role != "tool":
        calls = [CallPiece(0, job.prompt.toolbox.callable[0].name)]
        calls += [CallPiece(0, arguments=piece) for piece in _halves(PLACE)]
        texts, reason = texts + [Text(calls=(call,)) for call in calls], "tool_calls"
    else:
        texts, reason = (
            texts + list(map(Text, _halves(PLACE if job.constraint else ANSWER))),
            "stop",
        )
    if "break off" in last_words(job):
        return [Accepted(), *texts[:-1], Failed(Problem(500, "internal_error", "It broke off."))]
    if "run on" in last_words(job):
        texts, reason = texts[:-1], "length"
    end = Finished((reason,), PROMPT_TOKENS, CACHED_TOKENS, ANSWER_TOKENS, 4 if thinks else 0)
    return [Accepted(), *texts, end]


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]
