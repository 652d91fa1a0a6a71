"""Records what a release stores, sends and offers, by running that release.

    python -m tests.released.record RELEASED_PYTHON FOLDER CHAT_MODEL EMBEDDING_MODEL

RELEASED_PYTHON is the interpreter of an environment that has the release installed. Run this once
for each release, into a new folder. A folder that has been committed is never recorded again.
"""

import contextlib
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import redis

from bench.fleet import start_server
from bench.processes import Process, free_port, wait_until
from tests.support.endpoint import mock_endpoint
from tests.support.servers import SMALL, Api, chat_body
from tests.support.tiny_models import write_hf_model

# So that the stored answers outlive the project.
FIFTY_YEARS_S = 50 * 365 * 86400
CLOCK = {
    "type": "function",
    "function": {
        "name": "clock",
        "description": "The time in a zone",
        "strict": True,
        "parameters": {
            "type": "object",
            "properties": {"zone": {"enum": ["UTC", "CET"]}},
            "required": ["zone"],
            "additionalProperties": False,
        },
    },
}
CALL_CLOCK = {
    "tools": [CLOCK],
    "tool_choice": {"type": "function", "function": {"name": "clock"}},
    "parallel_tool_calls": False,
    "max_tokens": 60,
}
SHEET = "Tè verde: 2 €\nFirewood: 6 € a bag\nOak parquet: €80 per m²\nOpening hours: 9:00 to 17:00"
SCHEMA = {"properties": {"kind": {"enum": ["food", "tool"]}}, "required": ["kind"]}
CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
SAMPLING = {"top_p": 0.9, "top_k": 20, "min_p": 0.1, "seed": 7, "logit_bias": {"5": -2}}
PENALTIES = {"presence_penalty": 0.1, "frequency_penalty": 0.2, "repetition_penalty": 1.1}
# A name, a route, a body and headers: between them, every field of a job and of an event.
REQUESTS = [
    ("chat", CHAT, chat_body("Say «hi».", "Be brief."), {}),
    ("stream", CHAT, chat_body("Count.", stream=True, stream_options={"include_usage": True}), {}),
    ("sampling", CHAT, chat_body("Hi", temperature=0.7, stop=["\n"], **SAMPLING, **PENALTIES), {}),
    ("logprobs", CHAT, chat_body("Yes?", max_tokens=2, logprobs=True, top_logprobs=2), {}),
    ("tools", CHAT, chat_body("What time is it?", **CALL_CLOCK), {}),
    ("conclave", CHAT, chat_body("2+2?", n=2, best_of=3), {}),
    ("thinking", CHAT, chat_body("Why?", reasoning_effort="none"), {}),
    ("private", CHAT, chat_body("Secret", cache_salt="s"), {"Cache-Control": "no-store"}),
    ("prediction", CHAT, chat_body("Echo", prediction={"type": "content", "content": "Echo"}), {}),
    *(
        (form["type"], CHAT, chat_body("A pear is a", max_tokens=20, response_format=form), {})
        for form in [
            {"type": "json_schema", "json_schema": {"name": "row", "schema": SCHEMA}},
            {"type": "json_object"},
            {"type": "regex", "regex": "[0-9]{3}"},
            {"type": "choice", "choices": ["food", "tool"]},
        ]
    ),
    ("text", TEXT, {"prompt": "Once upon", "temperature": 0, "max_tokens": 4}, {}),
    ("tokens", TEXT, {"prompt": [504, 905], "temperature": 0, "max_tokens": 4}, {}),
    ("refused", TEXT, {"prompt": "def f(", "suffix": "):", "temperature": 0}, {}),
    ("warm", "/v1/warm", {"messages": [{"role": "system", "content": "Prices"}]}, {}),
    (
        "embed",
        "/v1/embeddings",
        {"input": "Tea", "truncate": True, "encoding_format": "base64"},
        {},
    ),
]
BATCHES = {
    "table.csv": ["in.csv", "--prompt", "Sort: {name}", "--system", "Shop", "--schema", "row.json"],
    "calls.jsonl": ["in.jsonl"],
    "sampled.tsv": ["in.csv", "--prompt", "{name}", "--temp", "1", "--max-tokens", "12"],
}
SETTINGS = "from reame.config_sources import SETTINGS; print(*SETTINGS)"


class Recorder:
    def __init__(self, python, folder, scratch):
        self.python, self.folder, self.scratch = python, folder, scratch
        self.reame = [python, "-m", "reame"]
        self.jobs = []

    def run(self, *arguments):
        done = subprocess.run([*self.reame, *map(str, arguments)], capture_output=True, check=True)
        return done.stdout.decode()

    def write(self, name, value):
        (self.folder / name).write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")

    def serve(self, home, *arguments, **settings):
        port = free_port()
        command = [*self.reame, *arguments, "--port", port]
        settings = {"home": self.scratch / home, **SMALL, **settings}
        return start_server(command, self.scratch / f"{port}.log", port, **settings)

    def model_archive_and_batches(self):
        shape = {"intermediate_size": 32, "tie_word_embeddings": True}
        weights = write_hf_model(self.scratch / "tiny", "llama", 32, **shape)
        model = self.folder / "tiny.nuc"
        self.run("convert", weights, "-o", model, "--quant", "Q8_0")
        with self.serve("box", "run", model, "--serve", model_context_length=512) as server:
            api = Api(server.port)
            server.wait_until(api.ready, "the server")
            bodies = [
                chat_body("Hi", max_tokens=40),
                chat_body("Ho", max_tokens=40, cache_salt="s"),
            ]
            answers = [{"body": body, "text": api.send(CHAT, body).text} for body in bodies]
            wait_until(lambda: api.gauge("archive_tokens") > 100, "the archive")
            self.write("tiny.json", {"answers": answers, "archived": api.gauge("archive_tokens")})
            self.batches(api, model)
        shutil.copytree(self.scratch / "archive", self.folder / "archive")

    def batches(self, api, model):
        shutil.copytree(self.scratch / "box/archive", self.scratch / "archive")
        (folder := self.folder / "batch").mkdir()
        names = ["pear", "axe", "tè", "saw", "plum", "drill"]
        (folder / "in.csv").write_text("sku;name\n" + "".join(map("7;{}\n".format, names)))
        calls = [
            {"custom_id": n, "method": "POST", "url": CHAT, "body": chat_body(n)} for n in names
        ]
        (folder / "in.jsonl").write_text("".join(json.dumps(call) + "\n" for call in calls))
        (folder / "row.json").write_text(json.dumps(SCHEMA) + "\n")
        with contextlib.chdir(folder):
            for output in ("table.csv", "calls.jsonl"):
                self.interrupted_batch(api, output)
            self.run(
                "batch",
                *BATCHES["sampled.tsv"],
                "-o",
                "sampled.tsv",
                "--model",
                model,
                "--limit",
                3,
            )
        self.write("batch/commands.json", BATCHES)

    def interrupted_batch(self, api, output):
        """The server answers three rows and then hangs, and the batch is stopped with Ctrl-C."""
        permits, over = threading.Semaphore(3), threading.Event()

        def answer(body):
            if not permits.acquire(blocking=False):
                over.wait()
            return 200, api.send(CHAT, body).body

        with mock_endpoint() as proxy:
            proxy.behave = answer
            proxy.models = api.send("/v1/models").json["data"]
            command = [*self.reame, "batch", *BATCHES[output], "-o", output, "--server", proxy.url]
            with Process(command, self.scratch / "batch.log") as batch:
                batch.wait_until(lambda: len(proxy.calls) > 3, "the first rows")
                time.sleep(3)
                batch.child.send_signal(signal.SIGINT)
                batch.child.wait()
            over.set()

    def fleet(self, chat_model, embedding_model):
        """Each worker stands behind a proxy, which notes the jobs and events that pass."""
        with contextlib.ExitStack() as stack:
            arca = stack.enter_context(self.serve("store", "arca"))
            settings = {
                "arca_remote": f"127.0.0.1:{arca.port}",
                "cache_response_ttl_seconds": FIFTY_YEARS_S,
            }
            for model in (chat_model, embedding_model):
                proxy = stack.enter_context(mock_endpoint())
                arguments = ["worker", model, "--advertise", proxy.url]
                worker = stack.enter_context(self.serve("worker", *arguments, **settings))
                proxy.behave = lambda _, proxy=proxy, port=worker.port: self.relay(proxy, port)
            api = Api(stack.enter_context(self.serve("gateway", "gateway", **settings)).port)
            wait_until(lambda: api.send("/health").json["workers"] == 2, "the workers")
            exchanges = [self.exchange(api, *request) for request in REQUESTS]
            store = redis.Redis(port=arca.port)
            keys = sorted(store.keys("reame:worker:*")) + store.keys("reame:gateway:*")
            beats = {key.decode(): store.get(key).decode() for key in keys}
            with self.serve("gateway", "gateway", cache_responses=False, **settings) as uncached:
                self.scoring(Api(uncached.port))
            # A concierge would store hundreds of embeddings, and the fixture should be small.
            worker.stop()
            wait_until(lambda: api.send("/health").json["workers"] == 1, "the embedder to leave")
            self.write("arca.json", self.user_data(api))
            self.write(
                "wire.json", {"heartbeats": beats, "exchanges": exchanges, "jobs": self.jobs}
            )
        with contextlib.closing(
            sqlite3.connect(self.scratch / "store/arca/arca.sqlite")
        ) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        shutil.copy(self.scratch / "store/arca/arca.sqlite", self.folder)

    def relay(self, proxy, port):
        job, headers = proxy.request.body, proxy.request.headers
        reply = Api(port).send("/jobs", job, {"Authorization": headers["Authorization"]})
        self.jobs.append({"job": job.decode(), "events": reply.body.decode()})
        return reply.status, reply.body

    def exchange(self, api, name, route, body, headers):
        reply = api.send(route, body, headers)
        request = {"name": name, "route": route, "body": body, "headers": headers}
        return request | self.jobs.pop() | {"status": reply.status, "reply": reply.body.decode()}

    def scoring(self, api):
        """A concierge that is in doubt has the model score the question."""
        sheet = {"text": "Haircut: £20\nBeard trim: £9\nShave: £14"}
        api.send("/v1/concierge/barber", sheet, method="PUT")
        api.send("/v1/concierge/barber/ask", {"question": "How much is a quick beard tidy?"})
        api.send("/v1/concierge/barber", method="DELETE")
        self.jobs = [next(each for each in self.jobs if "dictation" in each["job"])]

    def user_data(self, api):
        """Returns what the release showed of each thing that it stored."""
        start = {
            "messages": [{"role": "system", "content": "Sei un orologio ⏰"}],
            "cache_salt": "s",
        }
        session = api.send("/v1/sessions", start).json["id"]
        turn = api.chat("What time is it?", session_id=session, **CALL_CLOCK).json
        call = turn["choices"][0]["message"]["tool_calls"][0]
        result = {"role": "tool", "tool_call_id": call["id"], "content": "12:00"}
        api.send(
            CHAT, chat_body("") | {"messages": [result], "session_id": session, "tools": [CLOCK]}
        )
        api.send(f"/v1/sessions/{session}/save", {})
        api.chat("Thanks", session_id=session, tools=[CLOCK])
        sheet = {"text": SHEET, "origins": ["https://shop.example"]}
        api.send("/v1/concierge/shop", sheet, method="PUT")
        for question in ("Do you sell cars?", "Do you sell cars?", "Is there a dentist?", "Logs?"):
            api.send("/v1/concierge/shop/ask", {"question": question})
        api.send("/v1/concierge/shop/ask", {"question": "How much are logs?"})
        api.send("/v1/concierge/shop/warm", {})
        paths = [f"/v1/sessions/{session}", "/v1/concierge/shop", "/v1/concierge/shop/unanswered"]
        return {path: api.send(path).json for path in paths}

    def names(self):
        commands = re.findall(r"^  (\w+) ", self.run("--help").partition("Commands:")[2], re.M)
        flags = {
            command: re.findall(
                r"(?:^  |, )(--?[a-z-]+)", self.run(*command.split(), "--help"), re.M
            )
            for command in ["", *commands]
        }
        settings = subprocess.check_output([self.python, "-c", SETTINGS], text=True).split()
        run = ["run", self.folder / "tiny.nuc", "--serve"]
        with self.serve("names", *run, model_context_length=512) as server:
            server.wait_until(Api(server.port).ready, "the server")
            page = Api(server.port).send("/metrics").body.decode()
        metrics = re.findall(r"^# TYPE (\S+)", page, re.M)
        self.write("names.json", {"flags": flags, "settings": settings, "metrics": metrics})


def main(python, folder, chat_model, embedding_model):
    folder = Path(folder).absolute()
    folder.mkdir()
    # In a folder of its own, so that `python -m reame` finds the release and not this checkout.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ["REAME_HOME"] = f"{scratch}/home"
        recorder = Recorder(python, folder, Path(scratch))
        recorder.model_archive_and_batches()
        recorder.fleet(chat_model, embedding_model)
        recorder.names()


if __name__ == "__main__":
    main(*sys.argv[1:])
