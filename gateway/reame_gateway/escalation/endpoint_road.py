"""The road to a bigger model behind any OpenAI endpoint.

The request is written anew from the job, so none of the caller's headers can travel with it.
"""

import contextlib
import hashlib
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import msgspec

from reame.config import EscalationConfig
from reame.errors import Problem, RequestError
from reame.messages import Finished, Text
from reame.network import api_base
from reame_gateway.escalation import wire
from reame_gateway.escalation.conformance import conforms
from reame_gateway.updates import Order

# Both mark a request that must not be escalated again. A proxy drops the header, but passes on
# OpenAI's `user` field.
RELAY_HEADER, RELAY_USER = "X-Reame-Relay", "reame-relay"

_MAX_REPLY_BYTES = 64 << 20
# The caller sets the deadline.
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10)


class _Model(msgspec.Struct):
    owned_by: str | None = None


class _Models(msgspec.Struct):
    data: list[_Model]


class EndpointRoad:
    def __init__(self, settings: EscalationConfig, http: aiohttp.ClientSession) -> None:
        assert settings.endpoint
        self._base = api_base(settings.endpoint, "escalation.endpoint")
        self._model = settings.model_id
        self._http = http
        self._headers = {RELAY_HEADER: "1", "Content-Type": "application/json"}
        if settings.api_key:
            self._headers["Authorization"] = f"Bearer {settings.api_key}"

    @property
    def identity(self) -> list[str]:
        parts = urlsplit(self._base)
        return [parts.netloc, parts.path, self._model or ""]

    def leads_from(self, model: str) -> bool:
        return True

    async def ask(self, order: Order) -> tuple[tuple[Text, ...], Finished]:
        path = "/completions" if isinstance(order.job.prompt, str) else "/chat/completions"
        data = await self._send(path, order)
        try:
            texts, end = wire.read_reply(data, order.job)
            is_fit = all(conforms(text, order.job) for text in texts)
        except (ValueError, RecursionError):
            raise _failure("unreadable_reply") from None
        if not is_fit:
            raise _failure("constraint_broken")
        return texts, end

    async def warm(self, order: Order) -> None:
        """Only a Reame can be warmed, and no other server gets to see the text."""
        if await self._is_a_reame():
            await self._send("/warm", order)

    async def _is_a_reame(self) -> bool:
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
            models = msgspec.json.decode(await self._call("/models", None, {}), type=_Models)
            return any(model.owned_by == "reame" for model in models.data)
        return False

    async def _send(self, path: str, order: Order) -> bytes:
        body = wire.write_request(order.job) | {"model": self._model or "reame", "user": RELAY_USER}
        if order.job.salt and await self._is_a_reame():
            body["cache_salt"] = hashlib.sha256(order.job.salt.encode()).hexdigest()
        control = "no-store" if order.job.no_store else "" if order.reusable else "no-cache"
        return await self._call(path, body, {"Cache-Control": control} if control else {})

    async def _call(self, path: str, body: dict[str, Any] | None, headers: dict[str, str]) -> bytes:
        data = bytearray()
        try:
            async with self._http.request(
                "GET" if body is None else "POST",
                self._base + path,
                data=None if body is None else msgspec.json.encode(body),
                headers=self._headers | headers,
                timeout=_TIMEOUT,
                allow_redirects=False,
            ) as response:
                if response.status != 200:
                    raise _failure(f"http_{response.status}")
                async for piece in response.content.iter_any():
                    data += piece
                    if len(data) > _MAX_REPLY_BYTES:
                        raise _failure("reply_too_large")
        except aiohttp.ClientError as error:
            raise _failure(type(error).__name__) from None
        return bytes(data)


def _failure(code: str) -> RequestError:
    return RequestError(Problem(502, code, "The escalation endpoint failed."))
