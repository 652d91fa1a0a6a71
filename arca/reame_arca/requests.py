"""Parses the commands that clients send, as RESP arrays or inline. It does no I/O.

hiredis's reader is made for replies: it breaks on an inline command, and allocates whatever size a
header declares. Checking the headers first is already all the work of parsing.
"""

import codecs
import re
from typing import NamedTuple

_ARRAY = re.compile(rb"\*(-?[0-9]{1,10})\r\n").match
_BULK = re.compile(rb"\$([0-9]{1,10})\r\n").match
# The headers that a short command may have, and what each declares. All `Limits` allow these.
_SHORT_BYTES = 4096
_SHORT_COUNTS = {b"*%d\r\n" % count: count for count in range(1, 10)}
_SHORT_SIZES = {b"$%d" % size: size for size in range(_SHORT_BYTES)}
_HEADER_BYTES = 16
_INLINE_BYTES = 64 << 10
_INLINE_WORD = re.compile(
    rb"""\s*(?:"((?:\\.|[^"\\])*)"|'((?:\\'|[^'])*)'|([^\s"']+))(?=\s|$)""", re.DOTALL
).match
_ESCAPE = re.compile(rb"\\(x[0-9a-fA-F]{2}|[nrtba])|\\(.)", re.DOTALL)
_HTTP_REQUEST = re.compile(rb"\S+ \S+ HTTP/[0-9]|(?i:host:|post )").match


class Limits(NamedTuple):
    arguments: int
    argument_bytes: int


TRUSTED = Limits(arguments=1 << 20, argument_bytes=32 << 20)
# Before it has authenticated, a client may send only enough for AUTH and HELLO.
ANONYMOUS = Limits(arguments=10, argument_bytes=16 << 10)


class ProtocolError(Exception):
    """The stream cannot be understood any further."""


class RequestParser:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        # Bytes fed that are not yet part of a returned command.
        self.held_bytes = 0
        self._data = b""
        self._at = 0
        # Chunks are joined only once they can complete something, so a large value is copied once.
        self._chunks: list[bytes] = []
        self._chunk_bytes = 0
        self._missing_bytes = 0
        self._arguments: list[bytes] = []
        self._expected = 0

    def feed(self, chunk: bytes) -> None:
        if self.held_bytes:
            self._chunk_bytes += len(chunk)
            self._chunks.append(chunk)
        else:
            self._data = chunk
        self.held_bytes += len(chunk)

    def next_command(self) -> list[bytes] | None:
        """Returns None when more bytes are needed."""
        untouched = not (self._at or self._expected or self._chunks)
        if untouched and (short := _short_command(self._data)):
            self._data, self.held_bytes = b"", 0
            return short
        while self._expected or self.held_bytes:
            command = self._parse()
            if command is None:
                if not self._chunks or self._chunk_bytes < self._missing_bytes:
                    return None
                rest = self._data[self._at :]
                self._data = b"".join([rest, *self._chunks] if rest else self._chunks)
                self._at, self._chunks, self._chunk_bytes, self._missing_bytes = 0, [], 0, 0
                continue
            self.held_bytes = len(self._data) - self._at + self._chunk_bytes
            if not self.held_bytes:
                self._data, self._at = b"", 0
            if command:
                return command
        return None

    def _parse(self) -> list[bytes] | None:
        """One command from the joined bytes; an empty one for a blank line."""
        data, at = self._data, self._at
        if at == len(data):
            return None
        if self._expected:
            return self._parse_arguments(data, at)
        if data[at] != ord("*"):
            return self._parse_inline()
        header = _ARRAY(data, at)
        if not header or int(header[1]) > self.limits.arguments:
            return self._incomplete("invalid multibulk length")
        self._expected = max(0, int(header[1]))
        return self._parse_arguments(data, header.end())

    def _parse_arguments(self, data: bytes, at: int) -> list[bytes] | None:
        arguments, largest = self._arguments, self.limits.argument_bytes
        for _ in range(self._expected - len(arguments)):
            self._at = at
            header = _BULK(data, at)
            if not header or (size := int(header[1])) > largest:
                return self._incomplete("invalid bulk length")
            end = header.end() + size
            at = end + 2
            if at > len(data):
                self._missing_bytes = at - len(data)
                return None
            if data[end:at] != b"\r\n":
                raise ProtocolError("a bulk string is longer than its length says")
            arguments.append(data[end - size : end])
        self._at, self._arguments, self._expected = at, [], 0
        return arguments

    def _incomplete(self, complaint: str) -> list[bytes] | None:
        """A header that did not match is either cut short or wrong."""
        header = self._data[self._at : self._at + _HEADER_BYTES]
        if self._expected and header[:1] not in (b"", b"$"):
            raise ProtocolError(f"expected '$', got {chr(header[0])!a}")
        if b"\n" in header or len(header) == _HEADER_BYTES:
            raise ProtocolError(complaint)
        return None

    def _parse_inline(self) -> list[bytes] | None:
        end = self._data.find(b"\n", self._at, self._at + _INLINE_BYTES)
        if end < 0:
            if len(self._data) - self._at >= _INLINE_BYTES:
                raise ProtocolError("too big inline request")
            return None
        line, self._at = self._data[self._at : end].strip(), end + 1
        # A web page can make a browser post to this port, with commands in the body.
        if _HTTP_REQUEST(line):
            raise ProtocolError("this port speaks the Redis protocol, not HTTP")
        return _split_words(line)


def _short_command(data: bytes) -> list[bytes] | None:
    """Reads bytes that are exactly one short command, as most are, with a single split."""
    count = _SHORT_COUNTS.get(data[:4])
    if not count or len(data) > _SHORT_BYTES or data[-2:] != b"\r\n":
        return None
    # The last argument is not split, so it may hold CRLF. Any other that does has the wrong size.
    at = 2 * count
    lines = data[:-2].split(b"\r\n", at)
    if len(lines) <= at:
        return None
    while at and _SHORT_SIZES.get(lines[at - 1]) == len(lines[at]):
        at -= 2
    return None if at else lines[2::2]


def _split_words(line: bytes) -> list[bytes]:
    words, at = [], 0
    while at < len(line):
        word = _INLINE_WORD(line, at)
        if not word:
            raise ProtocolError("unbalanced quotes in request")
        if word[1] is not None:
            words.append(_ESCAPE.sub(_unescape, word[1]))
        else:
            words.append(word[3] or word[2].replace(b"\\'", b"'"))
        at = word.end()
    return words


def _unescape(escape: re.Match[bytes]) -> bytes:
    return escape[2] or codecs.decode(escape[0], "unicode_escape").encode("latin-1")
