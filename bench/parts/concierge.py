"""The concierge's exams, its speed and its memory."""

import itertools
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence

import psutil

from bench import exam
from bench.client import Client, Json
from bench.figures import Comparison, Figure
from bench.fleet import start_server
from bench.parts.setting import Setting
from bench.processes import REAME, Process, free_port
from reame.config.settings import ConciergeConfig
from reame.models.library import obtain
from reame_gateway.concierge.models import RETRIEVAL_MODEL

_PATH = "/v1/concierge/exam"
_NEEDS_PAGES = "This needs the real pages in --data: see bench/exams/real."

# For each of an exam's marks, whether each question earned it.
Marks = dict[str, list[bool]]


def serve(setting: Setting) -> Process:
    """`reame run --concierge`, with no language model."""
    port, home = free_port(), setting.fresh("home")
    (home / "sheet.txt").write_text("Tea: 2 €")
    command = [*REAME, "run", "--concierge", home / "sheet.txt", "--port", port]
    models = {
        "concierge_embedding_model": obtain(RETRIEVAL_MODEL).path,
        "concierge_rerank_model": obtain(ConciergeConfig().rerank_model).path,
    }
    return start_server(command, home / "log", port, home=home, **models)


def exams(setting: Setting) -> Comparison:
    comparison = Comparison("concierge")
    with serve(setting) as server:
        client = Client(server.port)
        comparison.add("held out", _shares(_sit(client, exam.businesses("held-out"))[0]))
        if text := setting.data.xquad():
            comparison.add("XQuAD", _shares(_sit(client, exam.xquad(text))[0]))
    return comparison


def real_pages(setting: Setting) -> Comparison | str:
    if not (folder := setting.data.pages()):
        return _NEEDS_PAGES
    comparison, pages = Comparison("held-out real pages"), exam.real(folder, "held-out")
    overall: Marks = defaultdict(list)
    with serve(setting) as server:
        for language in sorted({page.language for page in pages}):
            marks, _ = _sit(Client(server.port), [p for p in pages if p.language == language])
            comparison.add(language, _shares(marks))
            for mark, earned in marks.items():
                overall[mark] += earned
    comparison.add("all", _shares(overall))
    return comparison


def speed(setting: Setting) -> Comparison | str:
    """On the real tuning pages. Memory is that of all of Reame's processes, on Linux."""
    if not (folder := setting.data.pages()):
        return _NEEDS_PAGES
    with serve(setting) as server:
        _, seconds = _sit(Client(server.port), exam.real(folder, "tuning"))
        main = psutil.Process(server.child.pid)
        memory = [each.memory_full_info() for each in (main, *main.children(recursive=True))]
    comparison = Comparison("concierge's speed")
    figures = [
        Figure("median question", 1000 * statistics.median(seconds), "ms"),
        Figure("95th percentile", 1000 * statistics.quantiles(seconds, n=20)[-1], "ms"),
        Figure("anonymous memory", sum(each.rss - each.shared for each in memory) / 1e6, "MB"),
        Figure("with the mapped files", sum(each.pss for each in memory) / 1e6, "MB"),
    ]
    comparison.add("reame", figures)
    return comparison


def many_facts(setting: Setting) -> Comparison:
    """A catalogue of 10,000 made-up products, asked about in its own words and in others."""
    comparison, colours = (
        Comparison("10,000 facts"),
        "red blue green black white grey pink brown gold silver",
    )
    materials = "oak pine steel glass wool linen leather clay brass bamboo"
    things = "table chair lamp shelf bench stool desk mirror basket vase"
    names = itertools.product(
        ["small", "medium", "large", "tall", "low", "wide", "narrow", "round", "square", "folding"],
        *map(str.split, (colours, materials, things)),
    )
    products = [" ".join(name) for name in names]
    text = "\n".join(f"{name}: €{10 + number % 490}" for number, name in enumerate(products))
    with serve(setting) as server:
        client, started = Client(server.port), time.perf_counter()
        _put(client, text)
        figures = [Figure("embedded in", time.perf_counter() - started, "s")]
        for kind, wording in (
            ("clear", "How much is the {}?"),
            ("unclear", "How much for a sturdy {}?"),
        ):
            seconds = [_ask(client, wording.format(name))[1] for name in products[::97]]
            figures.append(Figure(f"{kind} question", 1000 * statistics.median(seconds), "ms"))
    comparison.add("selector", figures)
    return comparison


def _sit(client: Client, sittings: Sequence[exam.Exam]) -> tuple[Marks, list[float]]:
    """The marks, and each question's time."""
    marks, seconds = defaultdict(list), []
    for name, source, questions, _ in sittings:
        facts = _put(client, source)
        for question in questions:
            reply, taken = _ask(client, question.text)
            if not {*reply["facts"], *reply["closest"]} <= set(facts):
                raise RuntimeError(f"{name}: an answer is not one of the facts")
            seconds.append(taken)
            for mark, earned in question.grade(reply["facts"], reply["closest"]).items():
                marks[mark].append(earned)
    return marks, seconds


def _put(client: Client, text: str) -> list[str]:
    """Returns the facts, once both models are ready for them."""
    described, deadline = client.call(_PATH, {"text": text}, "PUT"), time.monotonic() + 600
    while "warning" in described:
        if time.monotonic() > deadline:
            raise RuntimeError(described["warning"])
        time.sleep(1)
        described = client.call(_PATH)
    return list(described["facts"])


def _ask(client: Client, question: str) -> tuple[Json, float]:
    started = time.perf_counter()
    return client.call(f"{_PATH}/ask", {"question": question}), time.perf_counter() - started


def _shares(marks: Marks) -> list[Figure]:
    return [Figure(mark, 100 * statistics.mean(each), "%") for mark, each in sorted(marks.items())]
