"""A real worker whose engine the test steps by hand, on any backend."""

from collections import deque
from concurrent.futures import Future
from types import SimpleNamespace
from unittest import mock

import msgspec

from reame.config.settings import Config
from reame.protocol.events import Failed, Finished, Text, join_texts
from reame.protocol.jobs import Generate, Prefill, Sampling, Score
from reame.protocol.prompts import ChatPrompt, TextPrompt
from reame_workers import text_worker
from reame_workers.drafting import proposer
from reame_workers.drafting.palimpsest import archive
from reame_workers.engine import engine, pace
from reame_workers.prefix import disk
from tests.support.scripted import ByteTokenizer, ScriptedBackend

GREEDY = Sampling(temperature=0)


def configured(**sections):
    return msgspec.convert(sections, Config)


def job_of(prompt, *, warm=False, continuation="", **fields):
    """Builds a job from plain text or messages, with the prompt's own fields as keywords."""
    own = {
        name: fields.pop(name)
        for name in ("toolbox", "thinking", "continues", "suffix", "literal")
        if name in fields
    }
    if isinstance(prompt, str | tuple):
        prompt = (TextPrompt if isinstance(prompt, str) else ChatPrompt)(prompt, **own)
    if warm:
        return Prefill(prompt, fields.get("salt", ""), constraint=fields.get("constraint"))
    return Score(prompt, continuation) if continuation else Generate(prompt, **fields)


class Run:
    """One job, and what its listener has heard."""

    def __init__(self):
        self.events = []
        self.request = self.sequence = None

    @property
    def text(self):
        return "".join(event.text for event in self.events if isinstance(event, Text))

    def whole(self, choice=0):
        return join_texts([e for e in self.events if isinstance(e, Text) and e.choice == choice])

    @property
    def answer(self):
        return list(self.sequence.tokens[self.sequence.prompt_length :])

    @property
    def end(self):
        ends = [event for event in self.events if isinstance(event, Finished | Failed)]
        assert ends in ([], self.events[-1:]), "a job ends once, and then says nothing more"
        return ends[0] if ends else None


class BackgroundTasks:
    """Takes the place of the disk's and the archive's threads, which a scripted step outruns.

    A task runs between two steps, or when its result is awaited, so every run is the same.
    """

    def __init__(self):
        self._queue = deque()

    def submit(self, task, *args):
        future = Future()
        future.result = lambda: (self.run(), Future.result(future))[1]
        self._queue.append((future, task, args))
        return future

    def run(self):
        """Returns whether there was any task."""
        any_task = bool(self._queue)
        while self._queue:
            future, task, args = self._queue.popleft()
            future.set_result(task(*args))
        return any_task


class Rig:
    def __init__(
        self, backend=None, tokenizer=None, *, digest="model", draft_model=None, **sections
    ):
        self.backend = backend or ScriptedBackend()
        # The fixed cost of a step and the cost of a row, on a fake clock, so that no test is timed.
        self.cost, self._now = (0.9, 0.1), 0.0
        self.charge(self.backend)
        config = configured(**{"cache": {"block_tokens": 8}, **sections})
        self._background = BackgroundTasks()
        with (
            mock.patch.object(text_worker, "ModelThread", self._capture),
            mock.patch.object(disk, "ThreadPoolExecutor", return_value=self._background),
            mock.patch.object(archive, "ThreadPoolExecutor", return_value=self._background),
            self._clock(pace),
        ):
            self.worker = text_worker.TextWorker(
                self.backend, tokenizer or ByteTokenizer(), "rig", digest, config, draft_model
            )

    def charge(self, backend, share=1.0):
        """Makes each of the backend's runs take that share of a step's time."""
        run = backend.run

        def timed_run(spans):
            self._now += share * (self.cost[0] + self.cost[1] * sum(len(s.tokens) for s in spans))
            return run(spans)

        backend.run = timed_run

    def _clock(self, module):
        return mock.patch.object(module, "time", SimpleNamespace(perf_counter=lambda: self._now))

    def _capture(self, the_engine, _wake, _watched):
        self.engine = the_engine
        return SimpleNamespace(gauges=the_engine.gauges())

    @property
    def counters(self):
        return self.worker.stats().counters

    def drafts(self, name):
        return sum(getattr(source, name) for source in self.worker.stats().drafts.values())

    def submit(self, prompt, max_tokens=8, sampling=GREEDY, **fields):
        run = Run()
        job = job_of(prompt, sampling=sampling, max_tokens=max_tokens, **fields)
        run.request = self.worker.prepare(job, run.events.append)
        run.sequence = run.request.first_sequence
        self.engine.add(run.sequence)
        return run

    def step(self):
        """Runs one batch, waiting for the disk if it must. False if none is left."""
        self._background.run()
        while True:
            with self._clock(engine), self._clock(proposer):
                if self.engine.step():
                    return True
            if self.engine.idle:
                return False
            assert self._background.run(), "the engine is stuck"

    def finish(self):
        while self.step():
            pass
        self._background.run()

    def ask(self, *args, **fields):
        run = self.submit(*args, **fields)
        self.finish()
        return run


def plain_rig(backend=None, tokenizer=None):
    """The reference: no cache and no speculation."""
    return Rig(backend, tokenizer, cache={"enabled": False}, speculative={"enabled": False})
