"""ARCA against redis-server, by redis-benchmark: 50 clients, 1 KB values, no pipelining."""

import subprocess
import time

import hiredis
import redis

from bench.figures import Comparison, Figure
from bench.fleet import start_arca, start_redis
from bench.parts.setting import Setting
from bench.processes import Process, is_listening

_VALUE_BYTES, _REQUESTS, _FEW_KEYS, _MANY_KEYS = 1024, 100_000, 10_000, 1_000_000
# redis-benchmark's own SET always sends the same value, and SQLite does not write a row that has
# not changed. So this also measures a SET whose value ends in 12 random digits.
_TESTS = {
    "SET": ["-t", "SET"],
    "GET": ["-t", "GET"],
    "SET of new values": ["SET", "key:__rand_int__", "__rand_int__".rjust(_VALUE_BYTES, "x")],
}


def _rate(server: Process, test: str, keys: int) -> float:
    flags = {"-p": server.port, "-c": 50, "-d": _VALUE_BYTES, "-n": _REQUESTS, "-r": keys}
    command = ["redis-benchmark", "--csv", *(str(word) for flag in flags.items() for word in flag)]
    report = subprocess.check_output([*command, *_TESTS[test]], text=True)
    return float(report.splitlines()[-1].split('"')[3])


def _fill(server: Process, start: int, stop: int) -> None:
    """With the keys that redis-benchmark asks for."""
    command, value = ["redis-cli", "-p", str(server.port), "--pipe"], bytes(_VALUE_BYTES)
    for first in range(start, stop, _FEW_KEYS):
        sets = (("SET", f"key:{n:012}", value) for n in range(first, first + _FEW_KEYS))
        data = b"".join(map(hiredis.pack_command, sets))  # type: ignore[arg-type]
        subprocess.run(command, input=data, check=True, capture_output=True)


def against_redis(setting: Setting) -> Comparison:
    comparison = Comparison("arca")
    with (
        start_arca(setting.fresh("arca")) as arca,
        start_redis(setting.fresh("redis"), "--appendonly", "yes") as peer,
    ):
        for tests in (["SET", "GET"], ["SET of new values"]):
            for _ in range(setting.rounds):
                for name, server in (("redis-server", peer), ("arca", arca)):
                    rates = [Figure(test, _rate(server, test, _FEW_KEYS), "op/s") for test in tests]
                    comparison.add(name, rates)
    return comparison


def a_million_keys(setting: Setting) -> Comparison:
    comparison = Comparison("arca-million")
    with start_arca(setting.fresh("few")) as few, start_arca(setting.fresh("many")) as many:
        _fill(few, 0, _FEW_KEYS)
        _fill(many, 0, _MANY_KEYS)
        for _ in range(setting.rounds):
            for server, keys in ((few, _FEW_KEYS), (many, _MANY_KEYS)):
                rate, memory_mb = _rate(server, "GET", keys), server.anonymous_mb
                figures = [Figure("GET", rate, "op/s"), Figure("anonymous memory", memory_mb, "MB")]
                comparison.add(
                    f"{keys:,} keys",
                    [*figures, Figure("ready after kill -9", _restart_s(server), "s")],
                )
    return comparison


def _restart_s(server: Process) -> float:
    server.kill()
    started = time.perf_counter()
    server.start()
    server.wait_until(lambda: is_listening(server.port), "ARCA")
    with redis.Redis("127.0.0.1", server.port) as client:
        if not client.get(f"key:{0:012}"):
            raise RuntimeError("a key was lost")
    return time.perf_counter() - started
