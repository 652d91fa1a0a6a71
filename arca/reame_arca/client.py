"""One client's connection: it feeds the parser, runs commands in order, and bounds its buffers."""

import asyncio
import sqlite3
from typing import cast

import structlog

from reame_arca.commands.streams import WouldBlock
from reame_arca.commands.table import dispatch
from reame_arca.group_commit import GroupCommit
from reame_arca.replies import CommandError, Null, Reply, encode
from reame_arca.requests import ANONYMOUS, TRUSTED, ProtocolError, RequestParser
from reame_arca.session import ServerState, Session

log = structlog.get_logger()

# Unparsed input. Reading never pauses, since clients send a whole pipeline before they read any
# reply; a client that never reads is stopped by this limit instead.
_MAX_INPUT_BYTES = 64 << 20
_MAX_ANONYMOUS_INPUT_BYTES = 1 << 20
_MAX_INPUT_BYTES_OF_ALL = 256 << 20
# The most that one client may run in a round, so that the others are not kept waiting.
_ROUND_COMMANDS, _ROUND_BYTES = 1024, 256 << 10
# How long a closing connection may take to read its last replies.
_LINGER_S = 10


class Client(asyncio.Protocol):
    def __init__(
        self,
        shared: ServerState,
        commits: GroupCommit,
        password: bytes | None,
        clients: set["Client"],
    ) -> None:
        self._shared = shared
        self._commits = commits
        self._clients = clients
        self._database = shared.store.database
        self._session = Session(shared, password)
        self._parser = RequestParser(TRUSTED)
        self._loop = asyncio.get_running_loop()
        # This round's replies, and how many of them came before any uncommitted write.
        self._replies: list[bytes] = []
        self._committed_replies = 0
        self._counted_bytes = 0
        self._congested = False
        self._input_ended = False
        self._blocked: WouldBlock | None = None
        self._block_timer: asyncio.TimerHandle | None = None
        self._block_expired = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        peer = transport.get_extra_info("peername")
        self._session.peer = f"{peer[0]}:{peer[1]}" if peer else "local"
        self._clients.add(self)
        self._shared.sessions.add(self._session)
        self._shared.counts["total_connections_received"] += 1

    def connection_lost(self, _error: Exception | None) -> None:
        self._quit()
        self._session.end_transaction()
        self._clients.discard(self)
        self._shared.sessions.discard(self._session)

    def data_received(self, data: bytes) -> None:
        if not self._session.quitting:
            self._parser.feed(data)
            self._commits.join(self)

    def eof_received(self) -> bool:
        """A client may close its side and still read: `printf 'PING\\r\\n' | nc` does."""
        self._input_ended = True
        self._commits.join(self)
        return not self._blocked

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._wake()

    def hang_up(self) -> None:
        self._quit()
        self.flush()

    def run_commands(self) -> None:
        try:
            if self._blocked:
                self._retry(self._blocked)
            self._run_parsed()
            if self._parser.held_bytes or self._counted_bytes:
                self._check_input()
        except ProtocolError as error:
            self._answer(CommandError(f"ERR Protocol error: {error}"))
            self._quit()
        except Exception:  # A fault in one command must not end the round for all clients.
            log.exception("a command failed")
            self._answer(CommandError("ERR internal error; ARCA's log has the cause"))
            self._quit()

    def fail_uncommitted(self, error: bytes) -> None:
        self._replies[self._committed_replies :] = [error] * (
            len(self._replies) - self._committed_replies
        )

    def flush(self) -> None:
        replies, self._replies, self._committed_replies = self._replies, [], 0
        if not self._transport.is_closing():
            self._transport.write(b"".join(replies))
            if self._session.quitting:
                self._transport.close()
                self._loop.call_later(_LINGER_S, self._transport.abort)

    def _run_parsed(self) -> None:
        session, parser, reply_bytes = self._session, self._parser, 0
        while parser.held_bytes or self._input_ended:
            if session.quitting or self._congested or self._blocked:
                return
            if len(self._replies) >= _ROUND_COMMANDS or reply_bytes > _ROUND_BYTES:
                self._wake()
                return
            parser.limits = TRUSTED if session.authenticated else ANONYMOUS
            if (words := parser.next_command()) is None:
                session.quitting = self._input_ended
                return
            try:
                reply_bytes += self._answer(self._dispatch(words))
            except WouldBlock as blocked:
                self._block(blocked)

    def _dispatch(self, words: list[bytes]) -> Reply:
        try:
            return dispatch(self._session, words)
        except sqlite3.Error as error:
            return self._commits.roll_back(error)

    def _answer(self, reply: Reply) -> int:
        self._replies.append(data := encode(reply, self._session.resp3))
        if not self._database.dirty:
            self._committed_replies = len(self._replies)
        return len(data)

    def _quit(self) -> None:
        self._session.quitting = True
        self._parser = RequestParser(ANONYMOUS)
        self._count_input(0)
        self._unblock()

    def _check_input(self) -> None:
        size = self._parser.held_bytes
        self._count_input(size)
        limit = _MAX_INPUT_BYTES if self._session.authenticated else _MAX_ANONYMOUS_INPUT_BYTES
        crowded = self._shared.counts["input_bytes"] > _MAX_INPUT_BYTES_OF_ALL
        if size > limit or (crowded and size > _MAX_ANONYMOUS_INPUT_BYTES):
            if self._congested:
                self._transport.abort()  # It is not reading, so it would never see the error.
            raise ProtocolError("too much input is waiting to be run")

    def _count_input(self, size: int) -> None:
        self._shared.counts["input_bytes"] += size - self._counted_bytes
        self._counted_bytes = size

    def _wake(self) -> None:
        self._commits.join(self)

    def _block(self, blocked: WouldBlock) -> None:
        self._blocked = blocked
        self._shared.counts["blocked_clients"] += 1
        for key in blocked.keys:
            self._shared.observe((self._session.db.number, key), self._wake)
        if blocked.timeout_ms:
            self._block_timer = self._loop.call_later(blocked.timeout_ms / 1000, self._expire_block)

    def _expire_block(self) -> None:
        self._block_expired = True
        self._wake()

    def _retry(self, blocked: WouldBlock) -> None:
        reply = self._dispatch(blocked.retry)
        if reply is not Null.ARRAY or self._block_expired or self._input_ended:
            self._unblock()
            self._answer(reply)

    def _unblock(self) -> None:
        if self._blocked:
            for key in self._blocked.keys:
                self._shared.ignore((self._session.db.number, key), self._wake)
            self._shared.counts["blocked_clients"] -= 1
        if self._block_timer:
            self._block_timer.cancel()
        self._blocked, self._block_timer, self._block_expired = None, None, False
