"""Tasks by themselves: a stream that a big model teaches, a batch, and many examples."""

import contextlib
import csv
import itertools
import json
import statistics
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

from bench import learned
from bench.client import Client
from bench.data import Labelled
from bench.figures import Comparison, Figure
from bench.fleet import Boxes, start_arca
from bench.parts.setting import Setting
from bench.plot import Panel, draw
from bench.processes import REAME, Process
from reame.config.settings import TasksConfig, home
from reame.models.library import obtain

_STREAM_ROWS, _MANY_EXAMPLES = 3000, 50_000


def stream(setting: Setting) -> Comparison:
    """No examples, and the true labels as the escalation model."""
    work = learned.triage(setting.data, 0)
    rows, results = work.scored[:_STREAM_ROWS], []
    with (
        _oracle({text.strip(): values for text, values in rows}) as url,
        _gateway(setting, escalation_endpoint=url) as (client, _),
    ):
        work.define(client, "work")
        for start in range(0, len(rows), 50):
            inputs = [text for text, _ in rows[start : start + 50]]
            results += client.call("/v1/tasks/work/run", {"inputs": inputs})["results"]
            client.call("/v1/tasks/work/examples", {"examples": []})  # Returns once it has learned.
    escalated = [each["source"] == "escalation" for each in results]
    right = [each["output"] == values for each, (_, values) in zip(results, rows, strict=True)]
    third = len(rows) // 3
    own = [is_right for is_right, asked in zip(right, escalated, strict=True) if not asked]
    figures = [
        Figure("right", 100 * statistics.mean(right), "%"),
        Figure("right, of those it answered itself", 100 * statistics.mean(own or [0]), "%"),
        *(
            Figure(
                f"escalated, third {n + 1}",
                100 * statistics.mean(escalated[n * third :][:third]),
                "%",
            )
            for n in range(3)
        ),
    ]
    return _table("task-stream", figures)


def curve(setting: Setting) -> str:
    """The SVG of accuracy and time against the number of examples."""
    work = learned.triage(setting.data, 5000)
    counts = [n for n in (0, 100, 300, 600, 1000, 2000, 3000, 5000) if n <= len(work.examples)]
    texts, right, sure, each_ms = [text for text, _ in work.scored[:1000]], [], [], []
    with _gateway(setting) as (client, _):
        work.define(client, "work")
        for count in counts:
            learned.teach(client, "work", work.examples[:count])
            results = client.call("/v1/tasks/work/run", {"inputs": texts})["results"]
            right.append(work.accuracy([each["output"] for each in results]))
            sure.append(100 * statistics.mean(each["sure"] for each in results))
            started = time.perf_counter()
            for text in texts[:100]:
                client.call("/v1/tasks/work/run", {"inputs": [text]})
            each_ms.append(1000 * (time.perf_counter() - started) / len(texts[:100]))
    return draw(
        Panel(
            "Messages routed to the right queue",
            "examples seen",
            "%",
            counts,
            {"right": right, "sure": sure},
        ),
        Panel(
            "Time for a row, one request at a time",
            "examples seen",
            "ms",
            counts,
            {"Reame": each_ms},
        ),
    )


def batch(setting: Setting) -> Comparison:
    """The whole command, from its start to its end, with empty caches."""
    work, table = learned.triage(setting.data, 2000), Comparison("task-batch")
    for _ in range(setting.rounds):
        folder = setting.fresh("batch")
        (folder / "models").symlink_to(home() / "models")
        _write_csv(
            folder / "tagged.csv", ["text", "queue"], [[t, v["queue"]] for t, v in work.examples]
        )
        seconds = []
        for name, rows in (
            ("first", work.scored),
            ("few", work.scored[:1]),
            ("again", work.scored),
        ):
            _write_csv(source := folder / f"{name}.csv", ["text"], [[text] for text, _ in rows])
            flags = [
                "-o",
                folder / f"{name}-out.csv",
                "--examples",
                folder / "tagged.csv",
                "--fields",
                "queue",
            ]
            started = time.perf_counter()
            if Process(
                [*REAME, "batch", source, *flags], folder / "log", {"home": folder}
            ).child.wait():
                raise RuntimeError((folder / "log").read_text())
            seconds.append(time.perf_counter() - started)
        with (folder / "first-out.csv").open(encoding="utf-8-sig", newline="") as file:
            accuracy = work.accuracy(list(csv.DictReader(file)))
        figures = [
            Figure("rows", len(work.scored), ""),
            Figure("right", accuracy, "%"),
            Figure("the first command", seconds[0], "s"),
            Figure("a later one, for one row", seconds[1], "s"),
            Figure("a later one, for all rows", seconds[2], "s"),
            Figure(
                "rows a second, beyond the first row",
                len(work.scored) / (seconds[2] - seconds[1]),
                "",
            ),
        ]
        table.add("reame", figures)
    return table


def many_examples(setting: Setting) -> Comparison:
    """Two messages of one queue make each example, since no data set here has so many."""
    work = learned.triage(setting.data, _MANY_EXAMPLES)
    ordered = sorted(work.examples, key=lambda row: row[1]["queue"])
    pairs: Iterator[Labelled] = (
        (f"{first} {second}", values)
        for gap in range(1, len(ordered))
        for (first, values), (second, others) in zip(ordered, ordered[gap:], strict=False)
        if values == others
    )
    examples = list(itertools.islice(itertools.chain(work.examples, pairs), _MANY_EXAMPLES))
    with _gateway(setting) as (client, gateway), _peak_memory(gateway) as peak:
        work.define(client, "work")
        seconds = []
        for added in (examples[:-1], examples[-1:]):
            started = time.perf_counter()
            learned.teach(client, "work", added)
            seconds.append(time.perf_counter() - started)
        texts = [text for text, _ in work.scored[:1000]]
        results = client.call("/v1/tasks/work/run", {"inputs": texts})["results"]
    figures = [
        Figure("examples", len(examples), ""),
        Figure("storing, embedding and fitting", seconds[0], "s"),
        Figure("fitting alone", seconds[1], "s"),
        Figure("the gateway's peak memory", peak[0] / 2**20, "MB"),
        Figure("right", work.accuracy([each["output"] for each in results]), "%"),
    ]
    return _table("task-scale", figures)


@contextlib.contextmanager
def _gateway(setting: Setting, **settings: object) -> Iterator[tuple[Client, Process]]:
    """With the embedding workers, and no language model."""
    folder = setting.fresh("fleet")
    with start_arca(folder) as arca, Boxes(folder, f"127.0.0.1:{arca.port}") as boxes:
        for name in TasksConfig().embedding_models:
            boxes.workers(name, model=obtain(name).path, server_model_id=name)
        gateway = boxes.start_gateway(**settings)
        client = Client(gateway.port)
        gateway.wait_until(client.ready, "the gateway")
        yield client, gateway


@contextlib.contextmanager
def _oracle(outputs: Mapping[str, object]) -> Iterator[str]:
    """The URL of an OpenAI endpoint that knows every text's output."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            message = {"content": json.dumps(outputs[body["messages"][-1]["content"]])}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())

        def log_message(self, *_arguments: object) -> None:
            pass

    class Oracle(ThreadingHTTPServer):
        request_queue_size = 64

    with Oracle(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextlib.contextmanager
def _peak_memory(process: Process) -> Iterator[list[int]]:
    """Yields a list whose one item is the most that the process has had resident so far."""
    peak, ended, watched = [0], threading.Event(), psutil.Process(process.child.pid)

    def watch() -> None:
        while not ended.wait(0.05):
            peak[0] = max(peak[0], watched.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        ended.set()


def _write_csv(path: Path, header: list[str], rows: Sequence[list[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def _table(title: str, figures: Sequence[Figure]) -> Comparison:
    table = Comparison(title)
    table.add("reame", figures)
    return table
