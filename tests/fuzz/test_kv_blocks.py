"""KV blocks, from a disk or a peer: the payload that was stored, or a miss."""

import struct

import numpy as np
import pytest
import xxhash
from hypothesis import example, given
from hypothesis import strategies as st

from reame.protocol.stats import Counters
from reame_workers.prefix.block_file import DamagedBlockError, decode_block, encode_block
from reame_workers.prefix.block_io import BlockIO
from reame_workers.prefix.blocks import Block
from reame_workers.prefix.store import BlockStore
from tests.support.damage import EDITS, Edit, damaged

BLOCK = Block(bytes(range(32)), 0, 8)
SIZE_AT, CHECKSUM_AT, BODY_AT = 16, 56, 64
PAYLOADS = st.builds(bytes.__mul__, st.binary(), st.sampled_from([1, 300]))


def encoded(payload, compress):
    return encode_block(BLOCK.key, np.frombuffer(payload, np.uint8), compress=compress)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("blocks")


@given(PAYLOADS, st.booleans(), EDITS)
def test_a_damaged_block_is_a_miss_and_is_deleted(folder, payload, compress, edits):
    sound, path, counters = encoded(payload, compress), folder / BLOCK.name, Counters()
    path.write_bytes(stored := damaged(sound, edits))
    blocks = BlockIO(BlockStore(folder, 1 << 20), counters, compress=compress)
    found = [each.tobytes() for _, each in blocks.read([BLOCK])]
    expected = ([payload], True, 0) if stored == sound else ([], False, 1)
    assert (found, path.exists(), counters.blocks_damaged) == expected


def stating(size):
    """A header and an empty zstd frame that agree on the payload's size."""
    frame = b"\x28\xb5\x2f\xfd\xc0\0" + struct.pack("<Q", size) + b"\1\0\0"
    return [Edit(SIZE_AT, struct.pack("<Q", size)), Edit(BODY_AT, frame)]


@given(PAYLOADS, st.booleans(), EDITS)
@example(b"", True, stating(2**60))
@example(b"", True, stating(2**63))
@example(b"", True, stating(5))
def test_a_block_that_was_damaged_before_its_checksum_has_its_stated_size_or_is_refused(
    payload, compress, edits
):
    data = damaged(encoded(payload, compress), edits)
    header, body = data[:CHECKSUM_AT], data[BODY_AT:]
    try:
        found = decode_block(BLOCK.key, header + xxhash.xxh3_64_digest(header + body) + body)
    except DamagedBlockError:
        return
    assert (len(found),) == struct.unpack_from("<Q", header, SIZE_AT)
