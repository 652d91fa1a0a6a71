"""RESP: the commands that ARCA reads, and the replies that it writes."""

import itertools

import hiredis
from hypothesis import given
from hypothesis import strategies as st

from reame_arca.replies import CommandError, encode
from reame_arca.requests import ANONYMOUS, TRUSTED, ProtocolError, RequestParser
from tests.support.damage import EDITS, damaged

# Arguments that look like the protocol, and sizes at which a length gains a digit.
SYNTAX = [b"*", b"$", b"0", b"1", b"2", b"-", b"\r\n", b"\r", b"\n", b"a", b'"', b"'", b"\\", b" "]
NOISE = st.lists(st.sampled_from([*SYNTAX, b"*2\r\n", b"$1\r\n", b"\\x", b"\0"])).map(b"".join)
ARGUMENTS = st.binary() | NOISE | st.sampled_from([9, 10, 99, 100, 999, 1000]).map(bytes)
COMMANDS = st.lists(st.lists(ARGUMENTS, min_size=1, max_size=4), min_size=1, max_size=4)
CHUNK_SIZES = st.lists(st.integers(1, 40), min_size=1, max_size=5)


def read(data, chunk_sizes=(1 << 30,), limits=TRUSTED):
    """The commands, and whether a protocol error came after them."""
    parser, commands, at = RequestParser(limits), [], 0
    sizes = itertools.cycle(chunk_sizes)
    try:
        while at < len(data):
            parser.feed(data[at : (at := at + next(sizes))])
            while (command := parser.next_command()) is not None:
                commands.append(list(command))
    except ProtocolError as error:
        assert str(error).isprintable()
        return commands, True
    return commands, False


def as_array(command):
    return hiredis.pack_command(tuple(command))


def as_inline(command):
    quoted = ('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"' for word in command)
    return " ".join(quoted).encode() + b"\r\n"


@given(COMMANDS, st.lists(st.sampled_from([as_array, as_inline]), min_size=1), CHUNK_SIZES)
def test_arrays_and_inline_commands_come_back_however_they_are_split(commands, forms, sizes):
    data = b"".join(form(each) for each, form in zip(commands, itertools.cycle(forms)))
    assert read(data) == read(data, sizes) == (commands, False)


@given(st.lists(ARGUMENTS, min_size=1, max_size=5), EDITS)
def test_a_command_that_arrives_alone_is_read_as_one_that_arrives_in_pieces(command, edits):
    """The parser has a quicker way for it."""
    assert read(as_array(command)) == ([command], False)
    data = damaged(as_array(command), edits)
    assert read(data) == read(data, [3])


@given(COMMANDS, st.integers(0), CHUNK_SIZES)
def test_a_command_that_is_cut_short_is_neither_run_nor_refused(commands, at, sizes):
    packed = list(map(as_array, commands))
    ends = list(itertools.accumulate(map(len, packed)))
    at %= ends[-1]
    whole = [command for command, end in zip(commands, ends, strict=True) if end <= at]
    assert read(b"".join(packed)[:at], sizes) == (whole, False)


@given(COMMANDS, COMMANDS, EDITS, NOISE, CHUNK_SIZES)
def test_damage_spares_earlier_commands_and_does_not_depend_on_chunks(
    sound, later, edits, noise, sizes
):
    data = b"".join(map(as_array, sound)) + damaged(b"".join(map(as_array, later)), edits) + noise
    outcome = read(data)
    assert outcome[0][: len(sound)] == sound
    assert read(data, sizes) == outcome


@given(st.integers(1, 2 * ANONYMOUS.arguments), st.integers(-1, 1), st.integers(100, 20_000))
def test_a_command_is_refused_if_and_only_if_it_is_over_a_limit(count, excess, chunk_size):
    command = [b"a"] * (count - 1) + [bytes(ANONYMOUS.argument_bytes + excess)]
    is_over = count > ANONYMOUS.arguments or excess > 0
    outcome = read(as_array(command), [chunk_size], ANONYMOUS)
    assert outcome == ([] if is_over else [command], is_over)


def test_a_value_in_very_many_chunks_is_read():
    """If each chunk made the parser go over the earlier ones, this would take many minutes."""
    command = [b"SET", b"key", bytes(1 << 20)]
    assert read(as_array(command), [4]) == ([command], False)


REPLIES = st.recursive(
    st.none() | ARGUMENTS | st.integers(-(2**63), 2**63 - 1), st.lists, max_leaves=8
)
RESP3_REPLIES = REPLIES | st.floats(allow_nan=False) | st.dictionaries(ARGUMENTS, REPLIES)


@given(st.tuples(REPLIES, st.just(False)) | st.tuples(RESP3_REPLIES, st.just(True)), NOISE)
def test_a_client_reads_each_reply_as_it_was_meant_even_after_an_error(case, quoted):
    (reply, resp3), reader = case, hiredis.Reader()
    reader.feed(encode(CommandError(f"ERR {quoted.decode()}"), resp3) + encode(reply, resp3))
    assert isinstance(reader.gets(), hiredis.ReplyError)
    assert reader.gets() == reply
    assert not reader.has_data()
