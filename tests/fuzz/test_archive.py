"""Palimpsest's archive: damage loses records and changes none, and any record is safe to draft."""

import itertools
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reame_workers.drafting.palimpsest.archive import Palimpsest
from reame_workers.drafting.palimpsest.log import (
    NO_TENANT,
    ArchiveLog,
    Record,
    decode_file,
    encode_record,
)
from reame_workers.drafting.source import DraftContext
from tests.support.damage import EDITS, damaged

HEADER = b"REAMEPAL\1\0\0\0"
VOCABULARY = 3
IDS, TENANTS = (st.binary(min_size=size, max_size=size) for size in (8, 16))


@given(st.lists(st.builds(Record, IDS, TENANTS, st.binary()), max_size=5), EDITS)
def test_exactly_the_records_before_the_damage_are_read(records, edits):
    parts = [HEADER, *map(encode_record, records)]
    sound, (_, *ends) = b"".join(parts), itertools.accumulate(map(len, parts))
    assert list(decode_file(sound)) == records
    stored = damaged(sound, edits)
    intact = sum(stored.startswith(sound[:end]) for end in ends)
    assert list(decode_file(stored)) == records[:intact]


# Ids outside the vocabulary, the index's own separator, and bytes that make no whole id.
ODD_TOKENS = [struct.pack("<I", token) for token in (0, 1, 2, VOCABULARY, 2**31, 2**32 - 1)]
ANSWERS = st.lists(st.sampled_from([*ODD_TOKENS * 5, b"\1"]), max_size=60).map(b"".join)


@pytest.fixture(scope="module")
def palimpsest(tmp_path_factory):
    """Its index is so small that it often wraps around."""
    return Palimpsest(ArchiveLog(tmp_path_factory.mktemp("archive"), 1 << 20), 100, VOCABULARY)


@given(
    st.lists(st.builds(Record, st.binary(), st.just(NO_TENANT), ANSWERS)),
    st.lists(st.integers(0, VOCABULARY - 1), min_size=1),
)
def test_whatever_the_fleet_shares_only_real_tokens_are_drafted(palimpsest, records, context):
    palimpsest.forget().result()
    palimpsest.learn(records).result()
    tokens = np.array(context, np.uint32)
    for proposal in palimpsest.propose(DraftContext(tokens, b"", "", tokens[:0])):
        assert proposal.token in range(VOCABULARY) and 0 < proposal.prior <= 1
