"""A rolling upgrade from Reame 0.1, one process at a time, while clients go on sending."""

import contextlib
import http.client
import itertools
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import orjson

from bench.client import Client, Json, chat
from bench.figures import Comparison, Figure
from bench.parts.setting import Setting
from bench.processes import REAME, Process, free_port, wait_until
from bench.release import unpack_release

RELEASE = "9149d7a"

# A gateway of 0.1 does not wait for ARCA to restart, so the last order shows what that loses.
_ORDERS = (
    ("worker", "gateway", "arca"),
    ("gateway", "arca", "worker"),
    ("arca", "worker", "gateway"),
)
_COPIES = {"arca": 1, "gateway": 2, "worker": 2}
_CLIENTS, _TURNS = 4, 3
# How many requests end between two steps, so that every mixture of releases gets traffic.
_REQUESTS_PER_STEP = 40
_CHAT = "/v1/chat/completions"
_FACT = "We open at 9 on Mondays."


class _Fleet(contextlib.ExitStack):
    """Each process keeps its home and its port when it is upgraded."""

    def __init__(self, directory: Path, model: Path) -> None:
        super().__init__()
        self._directory, self._model = directory, model
        self.ports = {role: [free_port() for _ in range(n)] for role, n in _COPIES.items()}
        self._running: dict[int, Process] = {}

    def replace(self, reame: Sequence[str], role: str, port: int) -> None:
        """As `systemctl restart` does: SIGTERM, its end, and then the start."""
        if port in self._running and (status := self._running[port].stop()):
            raise RuntimeError(f"the {role} ended with status {status}")
        home = self._directory / f"{role}-{port}"
        home.mkdir(exist_ok=True)
        settings: dict[str, object] = {"home": home, "model_path": self._model, "model_threads": 1}
        settings |= {"memory_kv_mb": 96, "model_context_length": 512}
        if role != "arca":
            settings["arca_remote"] = f"127.0.0.1:{self.ports['arca'][0]}"
        log = home / f"{len(list(home.glob('*.log')))}.log"
        process = self._running[port] = Process([*reame, role, "--port", port], log, settings)
        self.callback(process.kill)
        process.wait_until(lambda: f"{role} ready" in log.read_text().lower(), f"the {role}")

    def await_workers(self) -> None:
        def sees_all(port: int) -> bool:
            return bool(Client(port).call("/health")["workers"] == _COPIES["worker"])

        wait_until(lambda: all(map(sees_all, self.ports["gateway"])), "the workers")


class _Traffic:
    """It stands for clients behind a load balancer. No request is ever sent twice."""

    def __init__(self, ports: Sequence[int]) -> None:
        self._ports = ports
        self._numbers = itertools.count()
        self.seconds: list[float] = []
        self.losses: list[str] = []
        # The users' messages that each session has acknowledged.
        self._sessions: dict[str, list[str]] = {}
        self._send("/v1/concierge/shop", {"text": _FACT}, "PUT")

    @contextlib.contextmanager
    def flowing(self) -> Iterator[None]:
        stop = threading.Event()
        with ThreadPoolExecutor(_CLIENTS) as threads:
            clients = [threads.submit(self._run_client, stop) for _ in range(_CLIENTS)]
            try:
                yield
            finally:
                stop.set()
        for client in clients:
            client.result()

    def await_more(self) -> None:
        goal = len(self.seconds) + _REQUESTS_PER_STEP
        wait_until(lambda: len(self.seconds) >= goal, "traffic", 600)

    def count_wrong_sessions(self) -> int:
        def asked_in(session_id: str) -> list[str]:
            session = orjson.loads(self._send(f"/v1/sessions/{session_id}", None, "GET"))
            return [each["content"] for each in session["messages"] if each["role"] == "user"]

        return sum(asked_in(name) != asked for name, asked in self._sessions.items())

    def _run_client(self, stop: threading.Event) -> None:
        while not stop.is_set():
            session_id = None
            with self._counted():
                session_id = orjson.loads(self._send("/v1/sessions", {}))["id"]
                self._sessions[session_id] = []
            for _ in range(_TURNS):
                for request in (self._chat, self._stream, self._read_concierge):
                    with self._counted():
                        request()
                if session_id:
                    with self._counted():
                        self._take_turn(session_id)

    @contextlib.contextmanager
    def _counted(self) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        except (RuntimeError, OSError, http.client.HTTPException) as error:
            self.losses.append(repr(error))
        else:
            self.seconds.append(time.perf_counter() - started)

    def _chat(self) -> None:
        self._send(_CHAT, _question())

    def _take_turn(self, session_id: str) -> None:
        self._send(_CHAT, body := _question(session_id=session_id))
        self._sessions[session_id].append(body["messages"][0]["content"])

    def _stream(self) -> None:
        if not self._send(_CHAT, _question(stream=True)).endswith(b"data: [DONE]\n\n"):
            raise RuntimeError("a stream broke off")

    def _read_concierge(self) -> None:
        if _FACT.encode() not in self._send("/v1/concierge/shop", None, "GET"):
            raise RuntimeError("the concierge lost its fact")

    def _send(self, path: str, body: Json | None, method: str = "POST") -> bytes:
        """Takes the next gateway only if this one refuses the connection."""
        first = next(self._numbers)
        for offset in range(len(self._ports)):
            client = Client(self._ports[(first + offset) % len(self._ports)])
            with contextlib.suppress(ConnectionRefusedError):
                return client.send(path, body, method).read()
        raise RuntimeError("no gateway listens")


def _question(**fields: object) -> Json:
    return chat(f"Say something about the number {time.monotonic_ns()}.", max_tokens=8) | fields


def rolling(setting: Setting) -> Comparison:
    released, comparison = unpack_release(RELEASE, setting.fresh("release")), Comparison("upgrade")
    for order in _ORDERS * setting.rounds:
        comparison.add(", ".join(order), _upgrade(setting, released, order))
    return comparison


def _upgrade(setting: Setting, released: Sequence[str], order: Sequence[str]) -> list[Figure]:
    with _Fleet(setting.fresh("fleet"), setting.model) as fleet:
        for role, ports in fleet.ports.items():
            for port in ports:
                fleet.replace(released, role, port)
        fleet.await_workers()
        traffic, restart_s = _Traffic(fleet.ports["gateway"]), {}
        with traffic.flowing():
            traffic.await_more()
            for role in order:
                for port in fleet.ports[role]:
                    started = time.perf_counter()
                    fleet.replace(REAME, role, port)
                    restart_s[role] = time.perf_counter() - started
                    fleet.await_workers()
                    traffic.await_more()
        # The table has medians, in which one round's loss would not show.
        for loss, count in Counter(traffic.losses).items():
            click.echo(f"{', '.join(order)}: lost {count} to {loss}")
        return [
            Figure("answered", len(traffic.seconds), "requests"),
            Figure("lost", len(traffic.losses), "requests"),
            Figure(
                "with other turns than were acknowledged",
                traffic.count_wrong_sessions(),
                "sessions",
            ),
            Figure("ARCA's restart", restart_s["arca"], "s"),
            Figure("slowest", max(traffic.seconds), "s"),
        ]
