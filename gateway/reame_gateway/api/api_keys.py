"""The keys that a gateway accepts, and the names by which its logs and metrics know them."""

import re

from aiohttp import web

from reame.config.settings import ServerConfig
from reame.errors import UserError
from reame.system.http import carries_bearer, is_secret
from reame_gateway.names import NAME, NAME_RULE

# The name of `server.api_key`.
_DEFAULT_NAME = "default"
_NAMED_KEY = re.compile(rf"({NAME.pattern}):(.+)")
# Anthropic's clients send their key in this header.
_KEY_HEADER = "x-api-key"


class ApiKeys:
    def __init__(self, config: ServerConfig) -> None:
        """Raises UserError. It names an entry by its place, since any part may be a secret."""
        self._names = {config.api_key: _DEFAULT_NAME} if config.api_key else {}
        for place, entry in enumerate(config.api_keys, 1):
            if not (match := _NAMED_KEY.fullmatch(entry)):
                raise UserError(
                    f"server.api_keys: write entry {place} as NAME:KEY, without spaces, and with "
                    f"a NAME of {NAME_RULE}"
                )
            name, key = match.groups()
            if self._names.setdefault(key, name) != name:
                raise UserError(
                    f"server.api_keys: the key of entry {place} already has another name, so "
                    "their callers could not be told apart: give each name a key of its own"
                )

    @property
    def names(self) -> list[str]:
        return sorted(set(self._names.values()))

    def name_in(self, request: web.Request) -> str | None:
        """The name of the key that the request carries, if it is one of these."""
        offered = request.headers.get(_KEY_HEADER, "")
        for key, name in self._names.items():
            if carries_bearer(request, key) or is_secret(offered, key):
                return name
        return None

    def redact(self, text: str) -> str:
        # Longest first, because one key may be a part of another.
        for key in sorted(self._names, key=len, reverse=True):
            text = text.replace(key, "***")
        return text


def offers_key(request: web.Request) -> bool:
    return "Authorization" in request.headers or _KEY_HEADER in request.headers
