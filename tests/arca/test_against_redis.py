"""The same random commands go to ARCA and to a real redis-server, and the replies must agree."""

import socket

import hiredis
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.fleet import start_redis
from tests.support.servers import need

# The words that may fill each kind of place in a command. Few, so that commands meet.
WORDS = {
    "key": "a b c",
    "word": "x y 5 -3 2.5 9223372036854775807 007 \xe9 ",
    "int": "0 1 2 -1 -2 5 100 x -9223372036854775807",
    "float": "1 2.5 -0.25 1e2 x",
    "ttl": "100000 900000 0 -1 x 9223372036854775807",
    "at": "99999999000 99999999999 1 x",
    "if": "NX XX GT LT nx bad",
    "set": "NX XX GET KEEPTTL get bad EX",
    "id": "1 1-1 2-0 2-5 3 0-0 x 9-9",
    "auto": "1-* 2-* 0-*",
    "bound": "- + 1 2-0 (1-1 (2 3 x",
    "trim": "MAXLEN MINID",
    "glob": "* a ? [ab] [^a] [a-c]* \\a x*",
    "db": "0 1 99 x",
}
TEMPLATES = """
GET key; SET key word; SET key word set; SET key word set set; SET key word EX ttl
SET key word PXAT at set; SETNX key word; SETEX key ttl word; GETSET key word; GETDEL key; GETEX key
GETEX key PERSIST; GETEX key EX ttl; MGET key key; MSET key word key word; MSETNX key word key word
MSET key word key; APPEND key word; STRLEN key; INCR key; DECR key; INCRBY key int; DECRBY key int
GETRANGE key int int; GET; GET key key; NOSUCH word; DEL key key; UNLINK key; EXISTS key key
TYPE key; RENAME key key; RENAMENX key key; KEYS glob; DBSIZE; EXPIRE key ttl; EXPIREAT key at
EXPIREAT key at if; EXPIREAT key at if if; PERSIST key; TTL key; SELECT db; HSET key word word
HSET key word word word word; HSET key word word word; HSETNX key word word; HGET key word
HMGET key word word; HDEL key word word; HLEN key; HEXISTS key word; HGETALL key; HKEYS key
HVALS key; HINCRBY key word int; HSTRLEN key word; HMSET key word word; INCRBYFLOAT f float
HINCRBYFLOAT h x float; SADD key word word; SREM key word word; SMEMBERS key; SISMEMBER key word
SMISMEMBER key word word; SCARD key; SINTER key key; SUNION key key; SDIFF key key
SMOVE key key word; SPOP key 100; SPOP key 0; LPUSH key word word; RPUSH key word; LPOP key
RPUSHX key word
RPOP key; LPOP key int; RPOP key int; LLEN key; LRANGE key int int; LTRIM key int int
ZADD key float word; ZADD key float word float word; ZREM key word; ZSCORE key word; ZCARD key
ZRANGE key int int; ZRANGE key 0 -1 WITHSCORES; ZPOPMIN key; ZPOPMIN key 2; XADD key id word word
XADD key auto word word; XADD key MAXLEN int id word word; XADD key NOMKSTREAM id word word
XADD key id word; XLEN key; XRANGE key bound bound; XRANGE key - + COUNT int
XREVRANGE key bound bound; XDEL key id; XTRIM key trim 1; XREAD STREAMS key id
XREAD COUNT 1 STREAMS a b id id; XREAD STREAMS key $; MULTI; EXEC; EXEC; DISCARD; PING; PING word
ECHO word; FLUSHDB
"""
UNORDERED = {"KEYS", "HKEYS", "HVALS", "HGETALL", "SMEMBERS", "SINTER", "SUNION", "SDIFF", "SPOP"}
DUMP = (
    "EXEC; TYPE _; GET _; HGETALL _; SMEMBERS _; LRANGE _ 0 -1; ZRANGE _ 0 -1; XRANGE _ - +; TTL _"
)


def strategy(template):
    return st.tuples(
        *(st.sampled_from(WORDS[w].split(" ") if w in WORDS else [w]) for w in template.split())
    )


COMMANDS = st.one_of([strategy(each) for each in TEMPLATES.strip().replace("\n", ";").split(";")])


class Connection:
    def __init__(self, port, protocol):
        self._socket = socket.create_connection(("127.0.0.1", port), 10)
        self._reader = hiredis.Reader()
        self._queued = []
        self.send(("HELLO", protocol))

    def send(self, words):
        """Returns the reply's first byte, which is its type, and its value."""
        self._socket.sendall(hiredis.pack_command(words))
        data = b""
        while (reply := self._reader.gets()) is False:
            data += (chunk := self._socket.recv(65536))
            assert chunk
            self._reader.feed(chunk)
        if reply == b"QUEUED":
            self._queued.append(words[0])
        elif words[0] == "MULTI" and reply == b"OK":
            self._queued = []
        elif words[0] == "EXEC" and isinstance(reply, list):
            return list(map(comparable, self._queued, reply))
        return data[:1], comparable(words[0], reply)

    def close(self):
        self._socket.close()


def comparable(name, reply):
    if isinstance(reply, hiredis.ReplyError):
        return str(reply)
    if name == "TTL" and isinstance(reply, int) and reply > 0:
        return round(reply, -3)
    return sorted(reply) if name in UNORDERED and isinstance(reply, list | set) else reply


@pytest.fixture(scope="module")
def redis_server(tmp_path_factory):
    need("redis-server")
    with start_redis(tmp_path_factory.mktemp("redis")) as process:
        yield process


@pytest.mark.parametrize("protocol", ["2", "3"])
@settings(max_examples=max(200, settings().max_examples))
@given(st.lists(COMMANDS, min_size=10, max_size=40))
def test_arca_answers_as_redis_does(arca, redis_server, protocol, commands):
    ours, theirs = Connection(arca.port, protocol), Connection(redis_server.port, protocol)
    dump = [tuple(each.replace("_", key).split()) for key in "abc" for each in DUMP.split(";")]
    try:
        for words in [("FLUSHALL",), *commands, *dump]:
            assert ours.send(words) == theirs.send(words), words
    finally:
        ours.close()
        theirs.close()
