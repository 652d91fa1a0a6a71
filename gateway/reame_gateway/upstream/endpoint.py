"""A bigger model behind any OpenAI endpoint.

The request is written anew from the job, so none of the caller's headers can travel with it.
"""

import hashlib
from urllib.parse import urlsplit

import aiohttp
import msgspec

from reame.config.settings import EscalationConfig
from reame.errors import Problem, RequestError
from reame.protocol.jobs import Generate
from reame.protocol.prompts import ChatPrompt, Prompt
from reame.system.network import api_base
from reame_gateway.message_json import Json
from reame_gateway.upstream import openai_format
from reame_gateway.upstream.conformance import conforms
from reame_gateway.upstream.protocol import Reply
from reame_gateway.upstream.standard_job import standard_job, unwrapped

# Both mark a request that must not be escalated again. A proxy drops the header, but passes on
# OpenAI's `user` field.
RELAY_HEADER, RELAY_USER = "X-Reame-Relay", "reame-relay"

# How a server says that it has no list of models, or shows it to no such key.
_NO_MODEL_LIST = {f"http_{status}" for status in (401, 403, 404, 405, 501)}
_MAX_REPLY_BYTES = 64 << 20
# The caller sets the deadline.
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10)


class _Model(msgspec.Struct):
    owned_by: str | None = None


class _Models(msgspec.Struct):
    data: list[_Model]


class EndpointUpstream:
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

    def serves(self, model: str) -> bool:
        return False

    async def generate(self, job: Generate, reusable: bool) -> Reply:
        sent = standard_job(job)
        if sent != job and await self._is_a_reame():
            sent = job
        path = "/chat/completions" if isinstance(job.prompt, ChatPrompt) else "/completions"
        control = "no-store" if job.no_store else "" if reusable else "no-cache"
        body = openai_format.write_request(sent) | self._common_fields(sent.salt)
        data = await self._call(path, body, {"Cache-Control": control} if control else {})
        try:
            texts, end = openai_format.read_reply(data, sent)
            if sent.constraint and sent.constraint != job.constraint:
                texts = tuple(map(unwrapped, texts))
            is_fit = all(conforms(text, job) for text in texts)
        except (ValueError, RecursionError):
            raise _failure("unreadable_reply") from None
        if not is_fit:
            raise _failure("constraint_broken")
        return texts, end

    async def prefill(self, prompt: Prompt, salt: str) -> None:
        """Only a Reame can be warmed, and no other server gets to see the text."""
        if await self._is_a_reame():
            body = openai_format.write_prompt(prompt) | self._common_fields(salt)
            await self._call("/warm", body, {})

    def _common_fields(self, salt: str) -> Json:
        fields = {"model": self._model or "reame", "user": RELAY_USER}
        return fields | ({"cache_salt": hashlib.sha256(salt.encode()).hexdigest()} if salt else {})

    async def _is_a_reame(self) -> bool:
        try:
            models = msgspec.json.decode(await self._call("/models", None, {}), type=_Models)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return False
        except RequestError as error:
            if error.problem.code in _NO_MODEL_LIST:
                return False
            raise
        return any(model.owned_by == "reame" for model in models.data)

    async def _call(self, path: str, body: Json | None, headers: dict[str, str]) -> bytes:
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
