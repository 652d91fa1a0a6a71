import contextlib

import hiredis
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reame_arca.commands.arguments import glob
from reame_arca.requests import ANONYMOUS, TRUSTED, ProtocolError, RequestParser


def parse(data, size, limits=TRUSTED):
    parser, commands = RequestParser(limits), []
    for at in range(0, len(data), size):
        parser.feed(data[at : at + size])
        commands += iter(parser.next_command, None)
    return commands, parser.held_bytes


@given(
    st.lists(st.lists(st.binary(max_size=30), min_size=1, max_size=4), max_size=5),
    st.integers(1, 99),
)
def test_commands_are_the_same_however_their_bytes_arrive(commands, size):
    data = b"\r\n".join(hiredis.pack_command(tuple(command)) for command in commands)
    assert parse(data, 1) == parse(data, size) == (commands, 0)


@given(
    st.lists(
        st.sampled_from([b"*", b"$", b"1", b"2", b"-", b"\r\n", b"\n", b"a", b'"', b"\\", b" "])
    ).map(b"".join)
)
def test_noise_is_commands_or_a_protocol_error_whatever_its_chunks(data):
    def outcome(size):
        with contextlib.suppress(ProtocolError):
            return parse(data, size)[0]

    assert outcome(1) == outcome(1000)


@given(
    st.lists(st.sampled_from([b"", b"a", b"\r\n", b"a\r\n$1\r\nb", b"$1"]), min_size=1, max_size=3),
    st.integers(0, 40),
    st.integers(0, 2),
    st.sampled_from([b"", b"0", b"1", b"\r\n", b"$"]),
)
def test_a_command_that_arrives_whole_is_read_as_strictly_as_one_in_pieces(words, at, cut, added):
    def outcome(size):
        with contextlib.suppress(ProtocolError):
            return parse(edited, size)[0]

    data = hiredis.pack_command(tuple(words))
    assert parse(data, 1000) == ([words], 0)
    edited = data[:at] + added + data[at + cut :]
    assert outcome(1) == outcome(1000)


def test_inline_commands():
    line = b"""set  "a b\\n\\x41\\"" 'it\\'s' plain ""\r\nPING\n"""
    assert parse(line, 1)[0] == [[b"set", b'a b\nA"', b"it's", b"plain", b""], [b"PING"]]


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"*9999999999\r\n", "multibulk length"),
        (b"*x\r\n", "multibulk length"),
        (b"*1\r\n$999999999\r\n", "bulk length"),
        (b"*1\r\n$-1\r\n", "bulk length"),
        (b"*1\r\n$" + b"1" * 99, "bulk length"),
        (b"*1\r\n*1\r\n", "expected '\\$'"),
        (b"*1\r\n$1\r\nabc\r\n", "longer than"),
        (b"a" * 70_000, "too big"),
        (b'set "a\r\n', "unbalanced"),
        (b"POST / HTTP/1.1\r\n", "not HTTP"),
    ],
    ids=range(10),
)
def test_malformed_input(data, words):
    with pytest.raises(ProtocolError, match=words):
        parse(data, 4096)


def test_before_auth_only_small_commands_are_read():
    with pytest.raises(ProtocolError):
        parse(b"*1\r\n$100000\r\n", 99, ANONYMOUS)


def test_many_stars_do_not_make_a_pattern_slow():
    assert not glob(b"*a" * 40 + b"b")(b"a" * 5000)
