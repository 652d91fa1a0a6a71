"""Ways to damage bytes, as plain values that an `@example` can spell."""

from typing import NamedTuple

from hypothesis import strategies as st


class Edit(NamedTuple):
    # It wraps around, so that one edit suits data of any size.
    at: int
    written: bytes = b""
    # How many bytes it replaces. None is as many as it writes.
    removed: int | None = None


TO_THE_END = 1 << 40
PLACES = st.integers(0, 1 << 20)
# What a damaged size or count is most dangerous as.
EXTREMES = st.sampled_from([0, 1, 2, 31, 32, 64, 2**16, 2**31 - 1, 2**31, 2**32 - 1])
_BYTES = (
    st.binary(min_size=1, max_size=2)
    | EXTREMES.map(lambda number: number.to_bytes(4, "little"))
    | st.sampled_from([b"\xff" * 8, bytes(8), bytes(512)])
)
OVERWRITES = st.builds(Edit, PLACES, _BYTES, st.none())
_SHIFTS = st.builds(Edit, PLACES, st.binary(max_size=3), st.sampled_from([0, 1, 8, TO_THE_END]))
EDITS = st.lists(OVERWRITES | _SHIFTS, min_size=1, max_size=3)


def damaged(data, edits):
    for at, written, removed in edits:
        at %= len(data) + 1
        data = data[:at] + written + data[at + (len(written) if removed is None else removed) :]
    return data


def replace_file(path, data):
    """Writes a new file, because one that is still mapped must not change."""
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    return path
