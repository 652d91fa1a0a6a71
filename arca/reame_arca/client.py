"""One client's connection: it feeds the parser, runs commands in order, and bounds its buffers."""

import asyncio
import sqlite3
from typing import cast

from reame_arca.commands.streams import WouldBlock
from reame_arca.commands.table import dispatch
from reame_arca.group_commit import GroupCommit
from reame_arca.replies import CommandError, Null, Reply, encode
from reame_arca.requests import ANONYMOUS, TRUSTED, ProtocolError, RequestParser
from reame_arca.session import Session, Shared

# Unparsed input. Reading never pauses, since clients send a whole pipeline before they read any
# reply; a client that never reads is stopped by this limit instead.
_MAX_INPUT_BYTES = 64 << 20
_MAX_ANONYMOUS_INPUT_BYTES = 1 << 20
_MAX_INPUT_BYTES_OF_ALL = 256 << 20
# One client's share of a turn of the event loop.
_TURN_COMMANDS, _TURN_BYTES = 1024, 256 << 10
# How long a closing connection may take to read its last replies.
_LINGER_S = 10


class Client(asyncio.Protocol):
    def __init__(
        self, shared: Shared, commits: GroupCommit, password: bytes | None, everyone: set["Client"]
    ) -> None:
        self._shared = shared
        self._commits = commits
        self._everyone = everyone
        self._store = shared.store
        self._session = Session(shared, password)
        self._parser = RequestParser(TRUSTED)
        self._loop = asyncio.get_running_loop()
        # Replies that wait for a commit.
        self._held: list[bytes] = []
        self._counted_bytes = 0
        self._congested = False
        self._input_ended = False
        self._blocked: WouldBlock | None = None
        self._block_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        peer = transport.get_extra_info("peername")
        self._session.peer = f"{peer[0]}:{peer[1]}" if peer else "local"
        self._everyone.add(self)
        self._shared.sessions.add(self._session)
        self._shared.counts["total_connections_received"] += 1

    def connection_lost(self, _error: Exception | None) -> None:
        self._session.quitting = True
        self._session.end_transaction()
        self._unblock()
        self._count_input(0)
        self._everyone.discard(self)
        self._shared.sessions.discard(self._session)

    def data_received(self, data: bytes) -> None:
        if not self._session.quitting:
            self._parser.feed(data)
            self._work()

    def eof_received(self) -> bool:
        """A client may close its side and still read: `printf 'PING\\r\\n' | nc` does."""
        self._input_ended = True
        self._work()
        return not self._blocked

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._loop.call_soon(self._work)

    def hang_up(self) -> None:
        self._unblock()
        self._quit(b"")

    def release(self, replacement: bytes | None) -> None:
        held, self._held = self._held, []
        self._send(replacement * len(held) if replacement else b"".join(held))

    def _work(self) -> None:
        """Runs the commands that have arrived, or this turn's share of them."""
        session, parser = self._session, self._parser
        self._store.clock.tick()
        commands = sent_bytes = 0
        try:
            while not (session.quitting or self._congested or self._blocked):
                if commands == _TURN_COMMANDS or sent_bytes > _TURN_BYTES:
                    self._loop.call_soon(self._work)
                    break
                parser.limits = TRUSTED if session.authenticated else ANONYMOUS
                if (words := parser.next_command()) is None:
                    if self._input_ended:
                        self._quit(b"")
                    break
                commands += 1
                sent_bytes += self._run(words)
            if parser.held_bytes or self._counted_bytes:
                self._check_input()
        except ProtocolError as error:
            self._quit(encode(CommandError(f"ERR Protocol error: {error}"), resp3=False))
            if self._congested:
                self._transport.abort()  # It is not reading, so it would never see the error.

    def _run(self, words: list[bytes]) -> int:
        try:
            reply = dispatch(self._session, words)
        except WouldBlock as blocked:
            self._block(blocked)
            return 0
        except sqlite3.Error as error:
            reply = self._commits.abandon(error)
        return self._answer(encode(reply, self._session.resp3))

    def _answer(self, data: bytes) -> int:
        if self._held or self._store.database.dirty:
            self._held.append(data)
            self._commits.hold(self)
        else:
            self._send(data)
        return len(data)

    def _send(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)
            if self._session.quitting:
                self._transport.close()
                self._loop.call_later(_LINGER_S, self._transport.abort)

    def _quit(self, last_words: bytes) -> None:
        self._session.quitting = True
        self._parser = RequestParser(ANONYMOUS)
        self._count_input(0)
        if last_words or not self._held:
            self._answer(last_words)

    def _check_input(self) -> None:
        size = self._parser.held_bytes
        self._count_input(size)
        limit = _MAX_INPUT_BYTES if self._session.authenticated else _MAX_ANONYMOUS_INPUT_BYTES
        crowded = self._shared.counts["input_bytes"] > _MAX_INPUT_BYTES_OF_ALL
        if size > limit or (crowded and size > _MAX_ANONYMOUS_INPUT_BYTES):
            raise ProtocolError("too much input is waiting to be run")

    def _count_input(self, size: int) -> None:
        self._shared.counts["input_bytes"] += size - self._counted_bytes
        self._counted_bytes = size

    def _block(self, blocked: WouldBlock) -> None:
        self._blocked = blocked
        self._shared.counts["blocked_clients"] += 1
        for key in blocked.keys:
            self._shared.observe((self._session.db.number, key), self._wake)
        if blocked.timeout_ms:
            self._block_timer = self._loop.call_later(
                blocked.timeout_ms / 1000, self._resume, Null.ARRAY
            )

    def _wake(self) -> None:
        # Not at once: the writer may be in the middle of a transaction.
        self._loop.call_soon(self._retry)

    def _retry(self) -> None:
        if self._blocked:
            reply = dispatch(self._session, self._blocked.retry)
            if reply is not Null.ARRAY:
                self._resume(reply)

    def _resume(self, reply: Reply) -> None:
        self._unblock()
        self._answer(encode(reply, self._session.resp3))
        self._work()

    def _unblock(self) -> None:
        if self._blocked:
            for key in self._blocked.keys:
                self._shared.ignore((self._session.db.number, key), self._wake)
            self._shared.counts["blocked_clients"] -= 1
        if self._block_timer:
            self._block_timer.cancel()
        self._blocked = self._block_timer = None
