import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reame_workers.prefix.block_file import DamagedBlockError, decode_block, encode_block
from reame_workers.prefix.store import BlockStore

KEY = bytes(range(32))


def chain(letter, length):
    return [f"{8 * n}-{letter * 64}" for n in range(1, length + 1)]


def put(store, names):
    written = [store.write(name, bytes(1000), names) for name in names]
    store.touch(names)
    return written


@given(st.binary(max_size=300), st.booleans(), st.data())
def test_a_block_comes_back_whole_or_not_at_all(payload, compress, data):
    stored = encode_block(KEY, np.frombuffer(payload, np.uint8), compress=compress)
    assert decode_block(KEY, stored).tobytes() == payload
    at, flip = data.draw(st.integers(0, len(stored) - 1)), data.draw(st.integers(1, 255))
    for damaged in (stored[:at], stored[:at] + bytes([stored[at] ^ flip]) + stored[at + 1 :]):
        with pytest.raises(DamagedBlockError):
            decode_block(KEY, damaged)
    with pytest.raises(DamagedBlockError):
        decode_block(KEY[::-1], stored)


def test_half_precision_values_compress():
    values = np.random.default_rng(0).normal(size=1_000_000).astype(np.float16).view(np.uint8)
    assert len(encode_block(KEY, values, compress=True)) < 0.88 * len(values)


def test_the_least_recently_used_chain_loses_its_leaves_first(tmp_path):
    store = BlockStore(tmp_path, 10_000)
    put(store, chain("a", 5))
    put(store, chain("b", 5))
    store.touch(chain("a", 5))
    put(store, chain("c", 2))
    assert set(store.names()) == {*chain("a", 5), *chain("b", 3), *chain("c", 2)}


def test_a_chain_larger_than_the_budget_keeps_its_start(tmp_path):
    store = BlockStore(tmp_path, 3_500)
    assert put(store, chain("a", 5)) == [True, True, True, False, False]
    assert set(store.names()) == set(chain("a", 3))


def test_a_block_that_can_never_fit_evicts_nothing(tmp_path):
    store = BlockStore(tmp_path, 3_500)
    put(store, chain("a", 3))
    assert not store.write(chain("b", 1)[0], bytes(4000), ())
    assert len(store.names()) == 3


def test_a_start_applies_a_lowered_budget_and_clears_torn_writes_but_no_other_file(tmp_path):
    put(BlockStore(tmp_path, 10_000), chain("a", 8))
    (tmp_path / ".8-aa.1234.partial").write_bytes(b"torn")
    (tmp_path / "notes.txt").write_text("mine")
    BlockStore(tmp_path, 2_000).trim()
    assert {path.name for path in tmp_path.iterdir()} == {*chain("a", 2), "usage", "notes.txt"}


WRITER = """
import pathlib, sys
from reame_workers.prefix.store import BlockStore
print(flush=True)
for name in sys.stdin.read().split():
    BlockStore(pathlib.Path(sys.argv[1]), 20_000).write(name, bytes(1000), ())
"""


def test_processes_share_one_budget(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, tmp_path], **pipes) for _ in "abc"]
    for writer in writers:  # All have started before any writes, so that their writes overlap.
        with writer.stdout:
            writer.stdout.readline()
    for writer, letter in zip(writers, "abc", strict=True):
        with writer.stdin:
            writer.stdin.write(" ".join(chain(letter, 150)))
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert 15 <= len(BlockStore(tmp_path, 0).names()) <= 20
