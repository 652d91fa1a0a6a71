"""Lets the visitors of a site that the owner has listed ask its concierge, at a limited rate."""

import ipaddress
import math
import re
import time
from typing import NamedTuple

from aiohttp import web

from reame.config.settings import Config
from reame.errors import Problem, RequestError, UserError
from reame_gateway.concierge.catalog import Concierges

_PUBLIC_PATH = re.compile(r"/v1/concierge/([^/]+)/(ask|suggest|warm)")
_REMEMBERED_ALLOWANCES = 100_000
# One household or phone has all of such a network.
_IPV6_PREFIX = 64

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Visit(NamedTuple):
    """A request of the kind that the widget makes."""

    concierge: str
    action: str

    @classmethod
    def of(cls, request: web.Request) -> "Visit | None":
        path = _PUBLIC_PATH.fullmatch(request.rel_url.raw_path)
        return cls(*path.groups()) if path and request.method in ("POST", "OPTIONS") else None


class Visitors:
    def __init__(self, concierges: Concierges, config: Config) -> None:
        self._concierges = concierges
        self._interval_s = 60 / config.concierge.requests_per_minute
        try:
            proxies = config.server.trusted_proxies
            self._proxies = [ipaddress.ip_network(each, strict=False) for each in proxies]
        except ValueError as error:
            raise UserError(f"server.trusted_proxies: {error}") from None
        # When each visitor will have its whole allowance for an action back.
        self._refilled_at: dict[tuple[str, str], float] = {}

    async def admits(self, visit: Visit, origin: str) -> bool:
        return origin.lower() in await self._concierges.origins(visit.concierge)

    def count(self, request: web.Request, visit: Visit) -> None:
        """A minute's allowance may be spent at once, and comes back evenly.

        Each action has its own, so that page views, which warm, leave that for questions whole.
        """
        allowance, now = (self.identify(request), visit.action), time.monotonic()
        refilled_at = max(now, self._refilled_at.get(allowance, now)) + self._interval_s
        if (wait_s := refilled_at - now - 60) > 1e-6:
            message = f"Too many requests: try again in {math.ceil(wait_s)} s."
            raise RequestError(
                Problem(429, "rate_limit_exceeded", message, retry_after_s=math.ceil(wait_s))
            )
        self._refilled_at.pop(allowance, None)
        self._refilled_at[allowance] = refilled_at
        if len(self._refilled_at) > _REMEMBERED_ALLOWANCES:
            del self._refilled_at[next(iter(self._refilled_at))]

    def identify(self, request: web.Request) -> str:
        """The nearest hop that is not our own proxy. Any further one is the visitor's claim."""
        forwarded = ",".join(request.headers.getall("X-Forwarded-For", ())).split(",")
        address = _parse(request.remote or "")
        while address and forwarded and any(address in network for network in self._proxies):
            if (claimed := _parse(forwarded.pop())) is None:
                break
            address = claimed
        if isinstance(address, ipaddress.IPv6Address):
            return str(ipaddress.ip_network((int(address), _IPV6_PREFIX), strict=False))
        return str(address)


def _parse(text: str) -> Address | None:
    try:
        address = ipaddress.ip_address(text.strip())
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
