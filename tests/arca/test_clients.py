"""Real clients, with their defaults."""

import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import hiredis
import pytest
import redis

from bench.processes import wait_until
from tests.support.servers import missing, need

NODE_SCRIPT = """
const client = require("redis").createClient({ url: process.argv[1] });
client.connect().then(async () => {
  await client.hSet("h", { a: "1" });
  const replies = await client.multi().set("k", "v").incr("n").exec();
  console.log(JSON.stringify([replies, await client.get("k"), await client.hGetAll("h")]));
  await client.close();
});
"""


def tokens(*numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers)


def run(program, arca, *arguments, stdin=b""):
    command = [need(program), "-p", str(arca.port), *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=60, check=True)
    assert b"rror" not in done.stderr and b"WARNING" not in done.stderr, done.stderr
    return done.stdout.decode()


def test_redis_py(client):
    assert client.pipeline().set("n", 1).incr("n").hset("h", "f", "v").execute() == [True, 2, 1]
    assert client.info()["db0"]["keys"] == 2 and client.config_get("data*") == {"databases": "16"}
    assert client.client_setname("me") and client.client_getname() == "me"
    assert client.command()["get"]["arity"] == 2
    assert dict(client.hscan_iter("h")) == {b"f": b"v"}


def test_a_pipeline_larger_than_the_sockets_buffers(client):
    client.set("big", bytes(10_000))
    pipeline = client.pipeline(transaction=False)
    for n in range(2000):
        pipeline.set(f"k{n}", bytes(5000)).get("big")
    assert pipeline.execute()[-1] == bytes(10_000)


def test_a_scan_misses_no_key_that_stays(client):
    client.mset({f"k{n}": n for n in range(300)})
    seen = set()
    for key in client.scan_iter("k*", count=7):
        seen.add(key)
        client.pipeline().delete(key).set("k299", "changed", ex=len(seen) + 99).execute()
    assert len(seen) == 300


def test_keys_expire_and_are_then_deleted(client):
    before = client.info("stats")["expired_keys"]
    client.set("soon", "v", px=50)
    wait_until(lambda: client.get("soon") is None, "the key to expire")
    assert client.dbsize() == 0
    wait_until(lambda: client.info("stats")["expired_keys"] > before, "housekeeping")


def test_watch(client):
    with client.pipeline() as pipeline:
        pipeline.watch("k")
        client.set("k", "theirs")
        pipeline.multi()
        with pytest.raises(redis.WatchError):
            pipeline.set("k", "ours").execute()
    assert client.transaction(lambda p: (p.multi(), p.set("k", "ours")), "k") == [True]
    with client.pipeline() as pipeline:
        pipeline.watch("k")
        assert not client.set("k", "refused", nx=True)
        pipeline.multi()
        assert pipeline.set("k", "ours again").execute() == [True]


def test_trimming_takes_a_limit(client):
    for _ in range(3):
        client.xadd("limited", {"f": "v"}, maxlen=2, limit=5)
    assert client.xtrim("limited", 1, limit=5) == 1


def test_a_blocking_read_wakes_on_a_write_or_times_out(client):
    assert not client.xread({"s": "$"}, block=20)
    with ThreadPoolExecutor(1) as thread:
        read = thread.submit(client.xread, {"s": "$"}, block=4000)
        wait_until(lambda: client.info("clients")["blocked_clients"], "the read to block")
        entry_id = client.xadd("s", {"f": "v"})
        assert entry_id in str(read.result()).encode()


def test_observe_and_draft(client):
    def draft(*tail, k=4, corpus=()):
        return client.execute_command("ARCA.DRAFT", tokens(*tail), k, *corpus)

    assert client.execute_command("ARCA.OBSERVE", tokens(10, 11, 12, 13, 14)) in (b"OK", True)
    assert draft(10, 11, 12) == tokens(13, 14)
    assert draft(99, 12, k=1) == tokens(13)
    assert draft(13, 14) is draft(10, 11, 12, corpus=["other"]) is None
    for _ in range(2):
        client.execute_command("ARCA.OBSERVE", tokens(7, 12, 20, 21))
    client.xadd("reame:corpus:default", {"tokens": tokens(8, 12, 66), "tenant": "x"})
    assert (draft(8, 12), draft(11, 12)) == (tokens(20, 21), tokens(13, 14))
    with pytest.raises(redis.ResponseError, match="32-bit"):
        client.execute_command("ARCA.OBSERVE", b"abc")


def test_redis_cli(arca, client):
    assert run("redis-cli", arca, stdin=b'set k "a b"\nhset h f v\nget k\n') == "OK\n1\na b\n"
    assert sorted(run("redis-cli", arca, "--scan").split()) == ["h", "k"]
    assert "Biggest   hash found" in run("redis-cli", arca, "--bigkeys")
    commands = b"".join(hiredis.pack_command(("SET", f"p{n}", n)) for n in range(5000))
    assert "errors: 0, replies: 5000" in run("redis-cli", arca, "--pipe", stdin=commands)
    command = ["stdbuf", "-oL", "redis-cli", "-p", str(arca.port), "--stat"]
    need("stdbuf")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as stat:
        lines = [stat.stdout.readline() for _ in range(3)]
        stat.kill()
    assert lines[2].split()[0] == b"5002"


def test_redis_benchmark_runs_all_its_default_tests(arca, client):
    results = run("redis-benchmark", arca, "-n", "200", "--csv")
    assert all(f'"{name}' in results for name in ("PING_INLINE", "ZPOPMIN", "LRANGE_600", "MSET"))


def test_node_redis(arca, client):
    if subprocess.run([need("node"), "-e", "require('redis')"], capture_output=True).returncode:
        missing("node-redis on NODE_PATH (npm install redis)")
    command = ["node", "-e", NODE_SCRIPT, f"redis://127.0.0.1:{arca.port}"]
    assert subprocess.check_output(command, timeout=30) == b'[["OK",1],"v",{"a":"1"}]\n'
