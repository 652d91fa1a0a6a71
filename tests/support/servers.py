"""Real processes for tests: Reame's roles, and the outside programs that it is checked against."""

import contextlib
import http.client
import json
import os
import shutil
import subprocess
from typing import NamedTuple

import openai
import psutil
import pytest

from bench.arms import read_counters
from bench.client import Client
from bench.processes import REAME, Process, free_port

# A pool of 4,352 tokens for SmolLM2-135M, which starts quickly; and a thread, since tests run two
# at a time.
SMALL = {"memory_kv_mb": 96, "model_context_length": 2048, "model_threads": 1}
DOCUMENT = " ".join(f"Crate {n} holds {n * 37 % 91} jars of honey." for n in range(30))


def missing(what):
    """Skips for a user, and fails in CI, where a skip would hide a check that never ran."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"needs {what}")


def need(program):
    return shutil.which(program) or missing(program)


def reame(*arguments, stdin=b"", **settings):
    """Runs a command to its end."""
    environment = os.environ | {
        f"REAME_{key.upper()}": str(value) for key, value in settings.items()
    }
    done = subprocess.run(
        [*REAME, *map(str, arguments)],
        input=stdin,
        env=environment,
        capture_output=True,
        timeout=120,
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done


def assert_one_line(done, *words):
    assert done.returncode == 1
    assert done.stderr.startswith("reame: ") and done.stderr.count("\n") == 1, done.stderr
    for word in words:
        assert word in done.stderr


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def text(self):
        assert self.status == 200, self.body
        choice = self.json["choices"][0]
        return choice["message"]["content"] if "message" in choice else choice["text"]

    @property
    def cached(self):
        return self.json["usage"]["prompt_tokens_details"]["cached_tokens"]

    @property
    def events(self):
        data = [line[6:].decode() for line in self.body.split(b"\n\n") if line]
        return [each if each == "[DONE]" else json.loads(each) for each in data]


class Api:
    """A gateway, as a client sees it."""

    def __init__(self, port, key=None):
        self.port, self.key, self.url = port, key, f"http://127.0.0.1:{port}"
        self.headers = {"Authorization": f"Bearer {key}"} if key else {}
        self.openai = openai.OpenAI(base_url=f"{self.url}/v1", api_key=key or "-", max_retries=0)

    @contextlib.contextmanager
    def opened(self, path, body=None, headers=None, method=None):
        """Sends a request, yields its connection, and hangs up."""
        data = json.dumps(body) if isinstance(body, dict) else body
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        ) as connection:
            connection.request(
                method or ("GET" if body is None else "POST"),
                path,
                data,
                self.headers | (headers or {}),
            )
            yield connection

    def send(self, *request, **options):
        with self.opened(*request, **options) as connection:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def chat(self, user, system=None, headers=None, **fields):
        return self.send("/v1/chat/completions", chat_body(user, system, **fields), headers)

    def ready(self):
        return Client(self.port, self.headers).ready()

    def counters(self):
        return read_counters(Client(self.port, self.headers))

    def workers(self):
        report = self.send("/metrics", headers={"Accept": "application/json"}).json
        return {worker["id"]: worker["stats"] for worker in report["workers"] if worker["stats"]}

    def gauge(self, name):
        return sum(stats["gauges"][name] for stats in self.workers().values())


def chat_body(user, system=None, **fields):
    messages = [{"role": "system", "content": system}] if system else []
    return {
        "messages": [*messages, {"role": "user", "content": user}],
        "temperature": 0,
        "max_tokens": 8,
        **fields,
    }


def endless(user="Tell a story.", **fields):
    """A request that runs until it is cancelled: its end-of-turn token is banned."""
    return chat_body(
        user, **{"max_tokens": 1500, "logit_bias": {"0": -100, "2": -100, "4": -100}, **fields}
    )


@contextlib.contextmanager
def serving(model, home, *flags, **settings):
    """`reame run --serve`, once it is ready."""
    port = free_port()
    home.mkdir(exist_ok=True)
    command = [*REAME, "run", *filter(None, [model]), "--serve", "--port", port, *flags]
    with Process(command, home / f"{port}.log", {"home": home, **SMALL, **settings}) as process:
        api = Api(port, settings.get("server_api_key"))
        api.process = process
        process.wait_until(api.ready, "reame run")
        yield api
