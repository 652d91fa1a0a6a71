"""The concierge's exams, and the selector's speed."""

import itertools
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence

from bench import exam
from bench.client import Client, Json
from bench.figures import Comparison, Figure
from bench.fleet import start_server
from bench.parts.setting import Setting
from bench.processes import REAME, Process, free_port
from reame.config.settings import ConciergeConfig
from reame.models.library import obtain
from reame_workers.backends.choice import converted

_PATH = "/v1/concierge/exam"
_SELECTOR_ALONE = {"concierge_model_timeout_seconds": 0}


def serve(setting: Setting, **settings: object) -> Process:
    port, home = free_port(), setting.fresh("home")
    command = [*REAME, "run", converted(setting.model)[0], "--serve", "--port", port]
    embedder = obtain(ConciergeConfig().embedding_model).path
    server = start_server(
        command, home / "log", port, home=home, concierge_embedding_model=embedder, **settings
    )
    server.wait_until(Client(port).ready, "the model")
    return server


def exams(setting: Setting) -> Comparison:
    comparison, held_out = Comparison("concierge"), exam.businesses("held-out")
    with serve(setting) as server:
        comparison.add("held out", _sit(Client(server.port), held_out))
    with serve(setting, **_SELECTOR_ALONE) as server:
        client = Client(server.port)
        comparison.add("held out, no model", _sit(client, held_out))
        comparison.add("tuning, no model", _sit(client, exam.businesses("tuning")))
        if text := setting.data.xquad():
            comparison.add("XQuAD, no model", _sit(client, exam.xquad(text)))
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
    with serve(setting, **_SELECTOR_ALONE) as server:
        client, started = Client(server.port), time.perf_counter()
        while "warning" in client.call(_PATH, {"text": text}, "PUT"):
            time.sleep(5)
        figures = [Figure("embedded in", time.perf_counter() - started, "s")]
        for kind, wording in (
            ("clear", "How much is the {}?"),
            ("unclear", "How much for a sturdy {}?"),
        ):
            seconds = [_ask(client, wording.format(name))[1] for name in products[::97]]
            figures.append(Figure(f"{kind} question", 1000 * statistics.median(seconds), "ms"))
    comparison.add("selector", figures)
    return comparison


def _sit(client: Client, sittings: Sequence[exam.Exam]) -> list[Figure]:
    marks, seconds = defaultdict(list), defaultdict(list)
    for name, source, questions, _ in sittings:
        facts = client.call(_PATH, {"text": source}, "PUT")["facts"]
        client.call(f"{_PATH}/warm", {})
        for question in questions:
            reply, taken = _ask(client, question.text)
            if not set(reply["facts"]) <= set(facts):
                raise RuntimeError(f"{name}: an answer is not one of the facts")
            seconds[reply["tier"]].append(taken)
            if not question.marks:
                marks["unanswerable: refused"].append(not reply["facts"])
                continue
            met = question.is_met_by(reply["answer"] or "")
            marks[f"{question.kind}: right"].append(met and reply["status"] == "answered")
            marks[f"{question.kind}: right, or among those offered"].append(met)
            marks[f"{question.kind}: a wrong fact"].append(bool(reply["facts"]) and not met)
    return [
        *(_share(name, values) for name, values in sorted(marks.items())),
        *(Figure(f"{tier}: questions", len(each), "") for tier, each in seconds.items()),
        *(
            Figure(f"{tier}: median", 1000 * statistics.median(each), "ms")
            for tier, each in seconds.items()
        ),
    ]


def _ask(client: Client, question: str) -> tuple[Json, float]:
    started = time.perf_counter()
    return client.call(f"{_PATH}/ask", {"question": question}), time.perf_counter() - started


def _share(name: str, values: Sequence[bool]) -> Figure:
    return Figure(name, 100 * statistics.mean(values), "%")
