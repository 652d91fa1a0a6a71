"""Makes a batch's calls, and waits out a server that is busy or restarting."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

import aiohttp
import msgspec
import uvloop

from reame.batch.rows import Call, Json
from reame.batching.patience import PATIENCE_S, Patience, StalledError
from reame.batching.result import Result
from reame.errors import UserError
from reame.protocol.heartbeats import ModelKind, Pace

T = TypeVar("T")

# At the start, a server that does not answer at all is more likely a wrong address than a restart.
_START_PATIENCE_S = 5.0
_QUERY_TIMEOUT_S = 10.0
# For a server that does not say how large its batch is.
_USUAL_PARALLEL = 4


class _Model(msgspec.Struct):
    id: str
    kind: ModelKind = "text"


class _Models(msgspec.Struct):
    data: list[_Model]


class _Worker(msgspec.Struct):
    kind: ModelKind
    parallel: int
    pace: Pace


class _Report(msgspec.Struct):
    workers: list[_Worker]


class Server(NamedTuple):
    base_url: str
    api_key: str | None
    timeout_s: float
    # None for the server's default.
    model: str | None = None


class Fleet(NamedTuple):
    # How many requests fill every worker's batch.
    parallel: int = _USUAL_PARALLEL
    prompt_token_s: float = 0.0


class Reply(NamedTuple):
    result: Result
    from_cache: bool


class Client:
    def __init__(self, http: aiohttp.ClientSession, server: Server) -> None:
        self.server = server
        self._http = http
        self._base_url = server.base_url
        self._patience = Patience(_START_PATIENCE_S)

    async def models(self) -> dict[str, ModelKind]:
        """The default model comes first."""
        result, _ = await self._send_until_answered("GET", "/models", None, _QUERY_TIMEOUT_S)
        with contextlib.suppress(msgspec.ValidationError):
            return {model.id: model.kind for model in msgspec.convert(result.body, _Models).data}
        raise UserError(f"{self._base_url} does not answer as an OpenAI server: check the URL")

    async def fleet(self) -> Fleet | None:
        url = f"{self._base_url.removesuffix('/v1')}/metrics"
        with contextlib.suppress(aiohttp.ClientError, TimeoutError, ValueError):
            async with self._http.get(
                url, timeout=aiohttp.ClientTimeout(_QUERY_TIMEOUT_S)
            ) as response:
                report = msgspec.json.decode(await response.read(), type=_Report)
            if workers := [worker for worker in report.workers if worker.kind == "text"]:
                token_s = sum(worker.pace.prompt_token_s for worker in workers) / len(workers)
                return Fleet(sum(worker.parallel for worker in workers), token_s)
        return None

    async def send(self, call: Call) -> Reply:
        return await self.request("POST", call.path, call.body)

    async def request(self, method: str, path: str, body: Json | None = None) -> Reply:
        data = None if body is None else msgspec.json.encode(body)
        return await self._send_until_answered(method, path, data, None)

    async def _send_until_answered(
        self, method: str, path: str, data: bytes | None, timeout_s: float | None
    ) -> Reply:
        from_cache = False

        async def attempt() -> Result:
            nonlocal from_cache
            result, from_cache = await self._send_once(method, path, data, timeout_s)
            return result

        try:
            result = await self._patience.until_answered(attempt)
        except StalledError as error:
            raise UserError(
                f"cannot use {self._base_url} ({error}): "
                "when it is ready, the same command goes on from here"
            ) from None
        return Reply(result, from_cache)

    async def _send_once(
        self, method: str, path: str, data: bytes | None, timeout_s: float | None
    ) -> Reply:
        try:
            async with (
                asyncio.timeout(timeout_s),
                self._http.request(
                    method, self._base_url + path, data=data, allow_redirects=False
                ) as response,
            ):
                content = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            return Reply(Result(503, {"error": f"no answer: {type(error).__name__}"}), False)
        self._patience.limit_s = PATIENCE_S
        if response.status in (401, 403):
            raise UserError(
                f"{self._base_url} refused us with status {response.status}: "
                "set REAME_SERVER_API_KEY to its key"
            )
        try:
            result = Result(response.status, msgspec.json.decode(content, type=dict))
        except ValueError:
            result = Result(max(response.status, 400), {"error": "the reply is not JSON"})
        return Reply(result, response.headers.get("X-Reame-Cache") == "hit")


def with_client(server: Server, work: Callable[[Client], Awaitable[T]]) -> T:
    """Runs `work` on an event loop of its own."""
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    headers |= {"Authorization": f"Bearer {server.api_key}"} if server.api_key else {}
    # The server has the deadline for an answer. This one is for a server that has hung.
    timeout = aiohttp.ClientTimeout(sock_connect=_QUERY_TIMEOUT_S, sock_read=2 * server.timeout_s)

    async def connected() -> T:
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(
            headers=headers, timeout=timeout, connector=connector
        ) as http:
            return await work(Client(http, server))

    return uvloop.run(connected())
