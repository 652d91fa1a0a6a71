"""Who may call: the API key, and the Host and Origin checks that keep web pages out.

A server on loopback is within reach of every page in the owner's browser, directly or through DNS
rebinding, and such a request gives itself away by its Origin or its Host.
"""

from urllib.parse import urlsplit

import structlog
from aiohttp import web

from reame.config.settings import ServerConfig
from reame.errors import Problem, RequestError
from reame.system.network import is_loopback
from reame_gateway.api.api_keys import ApiKeys, offers_key
from reame_gateway.api.pages import PAGE_PATHS
from reame_gateway.api.visitors import Visit, Visitors

log = structlog.get_logger()

_ALLOWED_ORIGIN = web.RequestKey("allowed_origin", str)
# Probes carry no key.
_OPEN_PATHS = ("/health", "/ready")

# The name of the key that the request carried.
KEY_NAME = web.RequestKey("key_name", str)
# What the log says of a request that was refused for its key. No part of the key is in it.
KEY_REFUSAL = web.RequestKey("key_refusal", dict[str, str])


class Guard:
    def __init__(self, config: ServerConfig, visitors: Visitors) -> None:
        self._visitors = visitors
        self.keys = ApiKeys(config)
        self._hosts = {_host_name(host) for host in config.allowed_hosts}
        self._any_host = "*" in self._hosts or not (self._hosts or is_loopback(config.host))
        self._origins = {origin.lower().rstrip("/") for origin in config.allowed_origins}

    async def check(self, request: web.Request) -> web.Response | None:
        """Raises if the request may not pass. Returns the reply to a CORS preflight."""
        host, origin = request.headers.get("Host", "localhost"), request.headers.get("Origin")
        name = _host_name(host)
        if not (self._any_host or is_loopback(name) or name in self._hosts):
            message = f"The host {name[:100]!r} is not allowed: add it to server.allowed_hosts."
            raise RequestError(Problem(403, "host_not_allowed", message))
        if request.path in PAGE_PATHS:
            return None
        visit = Visit.of(request) if origin else None
        is_visitor = bool(origin and visit and await self._visitors.admits(visit, origin))
        if origin and (visit or self._lists(origin)):
            # The widget may read a refusal too, so that it can say what is wrong.
            request[_ALLOWED_ORIGIN] = origin
        if origin and not (is_visitor or self._lists(origin) or origin.partition("://")[2] == host):
            message = (
                f"The origin {origin[:100]!r} is not allowed: add it to server.allowed_origins, "
                "or to a concierge's origins."
            )
            raise _refusal(request, Problem(403, "origin_not_allowed", message))
        if request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers:
            return _preflight(request)
        if key_name := self.keys.name_in(request):
            request[KEY_NAME] = key_name
        elif visit and is_visitor:
            self._visitors.count(request, visit)
        elif self.keys.names and request.path not in _OPEN_PATHS:
            request[KEY_REFUSAL] = {
                "refused_key": "wrong" if offers_key(request) else "missing",
                "client": self._visitors.identify(request),
            }
            message = "The API key is missing or wrong: send it as `Authorization: Bearer KEY`."
            raise _refusal(request, Problem(401, "invalid_api_key", message))
        return None

    async def add_cors_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        if origin := request.get(_ALLOWED_ORIGIN):
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Expose-Headers"] = "*"
            response.headers["Vary"] = "Origin"

    def _lists(self, origin: str) -> bool:
        return "*" in self._origins or origin.lower() in self._origins


def _refusal(request: web.Request, problem: Problem) -> RequestError:
    """Names in the log a site whose widget is turned away, since only the owner can let it in."""
    if (origin := request.headers.get("Origin")) and (visit := Visit.of(request)):
        log.warning(
            "this site is not among the concierge's origins",
            origin=origin[:100],
            concierge=visit.concierge[:64],
        )
    return RequestError(problem)


def _host_name(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def _preflight(request: web.Request) -> web.Response:
    allowed = {
        "Access-Control-Allow-Methods": "GET, POST, PUT, DELETE",
        "Access-Control-Allow-Headers": request.headers.get("Access-Control-Request-Headers", ""),
        "Access-Control-Max-Age": "600",
    }
    return web.Response(status=204, headers=allowed)
