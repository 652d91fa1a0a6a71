"""The workloads. Each gets a freshly started server, and returns what it measured."""

import inspect
import json
import math
import statistics
import sys
import textwrap
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bench import described, jobs, learned
from bench.arms import Server
from bench.client import Answer, Client, Json
from bench.data import Data
from bench.figures import Figure, timings
from bench.processes import REAME, Process, wait_until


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


def _alone_and_best_of_5(server: Server, body: Json) -> list[Answer]:
    """Under two salts, so that neither helps the other."""
    return [server.client.ask({**body, "best_of": n, "cache_salt": str(n)}) for n in (1, 5)]


def _conclave_of_one_length(server: Server, _data: Data) -> list[Figure]:
    """Essays, which every candidate writes up to the limit."""
    pairs = [_alone_and_best_of_5(server, body) for body in jobs.prose(4)]
    alone_s, five_s = (sum(each.seconds for each in side) for side in zip(*pairs, strict=True))
    return [Figure("best of 5 takes", five_s / alone_s, "times")]


def _conclave(server: Server, data: Data, problems: int) -> list[Figure]:
    tasks, figures, totals_s = jobs.sums(data, problems), [], []
    pairs = [_alone_and_best_of_5(server, task.body) for task in tasks]
    for name, answers in zip(("one answer", "best of 5"), zip(*pairs, strict=True), strict=True):
        right = statistics.mean(t.score(a.text) for t, a in zip(tasks, answers, strict=True))
        totals_s.append(sum(answer.seconds for answer in answers))
        figures += [
            Figure(f"{name}: each", totals_s[-1] / len(tasks), "s"),
            Figure(f"{name}: tokens", statistics.mean(each.tokens for each in answers), "tokens"),
            Figure(f"{name}: accuracy", 100 * right, "%"),
            Figure(
                f"{name}: standard error", 100 * math.sqrt(right * (1 - right) / len(tasks)), "%"
            ),
        ]
    return [*figures, Figure("best of 5 takes", totals_s[1] / totals_s[0], "times")]


def _session(server: Server, data: Data) -> list[Figure]:
    first, second = data.articles()[:2]
    messages = [{"role": "system", "content": f"{first.text} {second.text[:600]}"}]
    path = f"/v1/sessions/{server.client.call('/v1/sessions', {'messages': messages})['id']}"
    server.client.call(f"{path}/save", {})
    server.restart()
    started = time.perf_counter()
    reply = server.client.call(f"{path}/load", {})
    load_s = time.perf_counter() - started
    started = time.perf_counter()
    server.client.call("/v1/warm", {"messages": messages, "cache_salt": "cold"})
    cold_s = time.perf_counter() - started
    return [
        Figure("session", reply["usage"]["prompt_tokens"], "tokens"),
        Figure("reading it again", cold_s, "s"),
        Figure("loading it after a restart", load_s, "s"),
        Figure("faster by", cold_s / load_s, "times"),
    ]


def _run_batch(server: Server, bodies: Sequence[Json]) -> list[str]:
    source, output = server.directory / "in.jsonl", server.directory / "out.jsonl"
    lines = (
        {"custom_id": str(number), "url": "/v1/chat/completions", "body": body}
        for number, body in enumerate(bodies)
    )
    source.write_text("\n".join(map(json.dumps, lines)))
    command = [*REAME, "batch", source, "-o", output, "--server", f"127.0.0.1:{server.port}"]
    if Process(command, server.directory / "batch.log").child.wait():
        raise RuntimeError((server.directory / "batch.log").read_text())
    replies = (json.loads(line)["response"]["body"] for line in output.read_text().splitlines())
    return [reply["choices"][0]["message"]["content"] for reply in replies]


def _overnight(server: Server, data: Data, clients: int | None) -> list[Figure]:
    """200 `extract` rows. Without `clients`, Reame runs them through `reame batch`."""
    tasks, started = jobs.extract(data, rows=data.rows or 200), time.perf_counter()
    if clients is None and server.arm.is_reame:
        texts = _run_batch(server, [task.body for task in tasks])
    else:
        texts = [a.text for a in server.client.ask_all([t.body for t in tasks], clients or 4)]
    scores = [task.score(text) for task, text in zip(tasks, texts, strict=True)]
    return [
        Figure("each row", (time.perf_counter() - started) / len(tasks), "s"),
        Figure("accuracy", 100 * statistics.mean(scores), "%"),
    ]


_PREFIX = ("prefix cache",)
_DRAFTS = ("drafts",)
_GRAMMAR = (*_PREFIX, "forced tokens")
WORKLOADS = {
    "extract": Workload(lambda server, data: _scored(server, jobs.extract(data)), _GRAMMAR),
    "extract-free": Workload(
        lambda server, data: _scored(server, jobs.extract(data, schema=False)), _PREFIX
    ),
    "described": Workload(
        lambda server, data: _scored(server, described.venues(data, shown=True)), _GRAMMAR
    ),
    "described-hidden": Workload(
        lambda server, data: _scored(server, described.venues(data, shown=False)), _GRAMMAR
    ),
    "triage": Workload(lambda server, data: _scored(server, jobs.triage(data)), _GRAMMAR),
    "task-triage-0": Workload(learned.workload(lambda data: learned.triage(data, 0))),
    "task-triage": Workload(learned.workload(lambda data: learned.triage(data, 2000))),
    "task-extract": Workload(learned.workload(learned.extract)),
    "task-slots": Workload(learned.workload(learned.slots)),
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
    "conclave": Workload(
        lambda server, data: _conclave(server, data, data.rows or 50), reame_only=True
    ),
    "conclave-equal": Workload(_conclave_of_one_length, reame_only=True),
    "session": Workload(_session, ("disk",), reame_only=True),
    "batch": Workload(lambda server, data: _overnight(server, data, None), _GRAMMAR),
    "batch-serial": Workload(lambda server, data: _overnight(server, data, 1), _GRAMMAR),
}
