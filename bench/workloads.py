"""The workloads. Each gets a freshly started server, and returns what it measured."""

import inspect
import statistics
import sys
import textwrap
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bench import jobs
from bench.arms import Server
from bench.client import Answer, Client
from bench.data import Data
from bench.figures import Figure, timings
from bench.processes import Process, wait_until


class Workload(NamedTuple):
    run: Callable[[Server, Data], list[Figure]]
    # The mechanisms that it is there to measure: Reame's metrics must show them at work.
    relies_on: tuple[str, ...] = ()
    reame_only: bool = False


def _scored(server: Server, tasks: Sequence[jobs.Task]) -> list[Figure]:
    answers = server.client.ask_all([task.body for task in tasks])
    server.series = [answer.seconds for answer in answers]
    return timings(answers, [t.score(a.text) for t, a in zip(tasks, answers, strict=True)])


def _renamed(prefix: str, figures: list[Figure]) -> list[Figure]:
    return [figure._replace(name=f"{prefix}: {figure.name}") for figure in figures]


def _documents(server: Server, data: Data) -> list[Figure]:
    """`docqa`, then `restart`."""
    articles = data.articles()[:3]
    figures = _scored(server, [jobs.question(a, number) for number in range(4) for a in articles])
    if server.arm.is_reame:
        wait_until(lambda: not server.gauge("pending_saves"), "blocks to be written")
        counters = server.counters()
        raw_bytes = (counters["prefill_tokens"] + counters["generated_tokens"]) * server.gauge(
            "kv_token_bytes"
        )
        stored_bytes = sum(path.stat().st_size for path in server.directory.glob("cache/*/*"))
        figures.append(
            Figure("disk, of the distinct tokens' raw KV", 100 * stored_bytes / raw_bytes, "%")
        )
    server.restart()
    tasks = [jobs.question(article, 4) for article in articles]
    answers = server.client.ask_all([task.body for task in tasks])
    scores = [task.score(answer.text) for task, answer in zip(tasks, answers, strict=True)]
    return [
        *figures,
        Figure("restart: each", statistics.mean(answer.seconds for answer in answers), "s"),
        Figure("restart: accuracy", 100 * statistics.mean(scores), "%"),
    ]


def _warm(server: Server, data: Data) -> list[Figure]:
    """One document under two salts, so that neither request can use the other's KV."""
    first, second = data.articles()[:2]
    article = first._replace(text=f"{first.text} {second.text[:400]}")
    cold_s = server.client.first_token_s(jobs.question(article, 0, cache_salt="cold").body)
    body = jobs.question(article, 0, cache_salt="warm").body
    reply = server.client.call("/v1/warm", {"messages": body["messages"][:1], "cache_salt": "warm"})
    warm_s = server.client.first_token_s(body)
    return [
        Figure("document", reply["usage"]["prompt_tokens"], "tokens"),
        Figure("first token, cold", cold_s, "s"),
        Figure("first token, warmed", warm_s, "s"),
        Figure("sooner by", cold_s / warm_s, "times"),
    ]


def _prose(server: Server, _data: Data, clients: int = 1, count: int = 6) -> list[Figure]:
    started = time.perf_counter()
    answers = server.client.ask_all(jobs.prose(count), clients)
    rate = sum(answer.tokens for answer in answers) / (time.perf_counter() - started)
    figures = [*(timings(answers) if clients == 1 else []), Figure("throughput", rate, "tok/s")]
    if counters := server.counters():
        share = 1 - counters["model_seconds"] / counters["step_seconds"]
        figures.append(Figure("Python's share of a step", 100 * share, "%"))
    return figures


def _prose_beside_a_hog(server: Server, data: Data) -> list[Figure]:
    with Process([sys.executable, "-c", "while True: pass"], server.directory / "hog"):
        return _prose(server, data, count=2)


def _needles(server: Server, data: Data) -> list[Figure]:
    tasks = jobs.needles(data)
    figures = _scored(server, tasks[:-1])
    server.restart()
    return [*figures, Figure("after a restart", server.client.ask(tasks[-1].body).seconds, "s")]


def _autocomplete(server: Server, _data: Data) -> list[Figure]:
    source = inspect.getsource(textwrap)[-4400:]
    cursor = source.rindex("return ")
    seconds = [
        server.client.first_token_s(
            {"prompt": source[: cursor + typed], "temperature": 0, "max_tokens": 64}
        )
        for typed in range(12)
    ]
    return _renamed("first token", timings([Answer("", each, 0) for each in seconds])[:3])


def _exact_repeat(server: Server, _data: Data) -> list[Figure]:
    client, (body,) = Client(server.port), jobs.prose(1)
    first = client.ask(body)
    steps = server.counters()["steps"]
    repeats = [client.ask(body) for _ in range(200 if server.arm.is_reame else 2)]
    figures = [Figure("repeat", 1000 * statistics.median(each.seconds for each in repeats), "ms")]
    if server.arm.is_reame:
        if server.counters()["steps"] != steps or any(each.text != first.text for each in repeats):
            raise RuntimeError("a repeat ran the model, or got another answer")
        figures.append(Figure("gateway and ARCA, resident", server.process.resident_mb, "MB"))
    return figures


def _repeat(server: Server, _data: Data) -> list[Figure]:
    """With the exact cache skipped."""
    return timings(server.client.ask_all(jobs.prose(1) * 4))


_PREFIX = ("prefix cache",)
_DRAFTS = ("drafts",)
_GRAMMAR = (*_PREFIX, "forced tokens")
WORKLOADS = {
    "extract": Workload(lambda server, data: _scored(server, jobs.extract(data)), _GRAMMAR),
    "extract-free": Workload(
        lambda server, data: _scored(server, jobs.extract(data, schema=False)), _PREFIX
    ),
    "triage": Workload(lambda server, data: _scored(server, jobs.triage(data)), _GRAMMAR),
    "docqa": Workload(_documents, (*_PREFIX, "disk")),
    "warm": Workload(_warm, _PREFIX, reame_only=True),
    "prose": Workload(_prose, _DRAFTS),
    "prose-4": Workload(lambda server, data: _prose(server, data, clients=4, count=8), _DRAFTS),
    "prose-hog": Workload(_prose_beside_a_hog, _DRAFTS),
    "needles": Workload(_needles, (*_PREFIX, "disk")),
    "autocomplete": Workload(_autocomplete, _PREFIX),
    "rewrite": Workload(lambda server, data: _scored(server, jobs.rewrites(data)), ("lookup",)),
    "list": Workload(lambda server, _: _scored(server, jobs.numbered_lists())),
    "repeat-exact": Workload(_exact_repeat, ("exact cache",)),
    "repeat": Workload(_repeat, ("archive",)),
    "math": Workload(lambda server, data: _scored(server, jobs.sums(data))),
}
