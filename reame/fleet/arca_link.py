"""The connection to ARCA, or to Redis or Valkey. Every use has a deadline, and may fail."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator
from typing import Any, cast
from urllib.parse import quote, urlsplit

import redis.asyncio
import structlog
from redis import exceptions
from redis.asyncio.retry import Retry
from redis.backoff import ConstantBackoff, NoBackoff

from reame.config.settings import Config
from reame.errors import ARCA_DAMAGED, UserError
from reame.system.network import local_arca_socket

log = structlog.get_logger()

# A request gives up on the cache after this long, and computes its answer instead.
_REQUEST_TIMEOUT_S = 0.5
_BACKGROUND_TIMEOUT_S = 2.0
_MAX_CONNECTIONS = 32
# How long ARCA may take to restart, and how often a patient caller tries it meanwhile.
_RESTART_S, _RECONNECT_INTERVAL_S = 8.0, 0.1
# ARCA counts as full for this long after it has refused a write.
_FULL_FOR_S = 3.0
_FAULTS = (exceptions.RedisError, exceptions.RedisClusterException, OSError)


class ArcaUnavailableError(Exception):
    """ARCA did not do what was asked. The message says why, and holds no key or value."""


class ArcaFullError(ArcaUnavailableError):
    """ARCA refused a write, because it is at its limit or its disk takes no more."""


def normal_url(text: str) -> str:
    url = text if "://" in text else f"redis://{text}"
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme == "unix" and parts.path:
            return url
        if parts.scheme in ("redis", "rediss") and parts.hostname and (parts.port or url == text):
            return url
    raise UserError("write ARCA's address as host:port, redis://host:port or rediss://host:port")


async def get_many(client: redis.asyncio.Redis, keys: list[str]) -> list[bytes | None]:
    """MGET, split by slot where the server is a Cluster."""
    if not keys:
        return []
    return cast(list[bytes | None], await getattr(client, "mget_nonatomic", client.mget)(keys))


class ArcaLink:
    def __init__(self, url: str, password: str | None) -> None:
        self.url = normal_url(url)
        parts = urlsplit(self.url)
        # Without its password, for logs.
        self.address = parts.netloc.rpartition("@")[2] or parts.path
        self._options: dict[str, Any] = {
            # A local socket is guarded by its file's permissions instead.
            "password": None if self.is_local else password,
            # redis-py's own timeouts and ten retries are replaced by those of `use`.
            "socket_timeout": None,
            "retry": Retry(NoBackoff(), 1, supported_errors=(exceptions.ConnectionError,)),
        }
        try:
            redis.asyncio.ConnectionPool.from_url(self.url).make_connection()  # type: ignore[no-untyped-call]
        except (TypeError, ValueError, exceptions.RedisError) as error:
            raise UserError(f"the options in ARCA's address are wrong: {error}") from None
        self._client: redis.asyncio.Redis | None = None
        self._patient_client: redis.asyncio.Redis | None = None
        self._connecting = asyncio.Lock()
        # redis-py raises when its pool is full; this makes callers queue instead.
        self._connections = asyncio.Semaphore(_MAX_CONNECTIONS)
        self.healthy = True
        self._refused_at = self._down_at = -math.inf

    @classmethod
    def configured(cls, config: Config) -> "ArcaLink":
        """The remote ARCA if one is set, or else the one that holds this home."""
        local = f"unix://{quote(str(local_arca_socket(config.arca_directory)))}"
        return cls(config.arca.remote or local, config.arca.password)

    @property
    def is_local(self) -> bool:
        return self.url.startswith("unix:")

    @property
    def full(self) -> bool:
        return time.monotonic() - self._refused_at < _FULL_FOR_S

    async def check(self) -> None:
        """At start-up a wrong password is an error, but ARCA being down is not."""
        with contextlib.suppress(*_FAULTS):
            try:
                async with asyncio.timeout(_BACKGROUND_TIMEOUT_S):
                    await self._connect()
            except exceptions.AuthenticationError:
                raise UserError(
                    f"ARCA at {self.address} refused the password: set arca.password to its own"
                ) from None

    @contextlib.asynccontextmanager
    async def use(
        self, *, background: bool = False, patient: bool = False, timeout_s: float | None = None
    ) -> AsyncIterator[redis.asyncio.Redis]:
        """Yields a client, with a deadline on the block.

        After a failure only `background` callers try again, so requests never queue up behind a
        hung server. Once one of them succeeds, every caller may use it again.

        A `patient` caller waits for a server that is restarting. Its commands must be safe to
        repeat, since one whose reply was lost is sent again.
        """
        if not self.healthy and not background:
            raise ArcaUnavailableError("it is down")
        timeout_s = timeout_s or (_BACKGROUND_TIMEOUT_S if background else _REQUEST_TIMEOUT_S)
        try:
            async with asyncio.timeout(timeout_s), self._connections:
                client = self._client or await self._connect()
                may_return = self.healthy or time.monotonic() - self._down_at < _RESTART_S
                yield self._patient(client) if patient and may_return else client
        except _FAULTS as error:
            # The text of a refused command quotes its arguments.
            reason = type(error).__name__
            if not isinstance(error, exceptions.ResponseError):
                self._set_health(False, reason)
            elif ARCA_DAMAGED in str(error):
                reason = ARCA_DAMAGED
            elif isinstance(error, exceptions.OutOfMemoryError) or "MISCONF" in str(error):
                self._refused_at = time.monotonic()
                raise ArcaFullError("it is full") from error
            raise ArcaUnavailableError(reason) from error
        self._set_health(True)

    async def aclose(self) -> None:
        for client in filter(None, [self._client, self._patient_client]):
            await client.aclose()

    def _patient(self, client: redis.asyncio.Redis) -> redis.asyncio.Redis:
        if isinstance(client, redis.asyncio.RedisCluster):  # Its nodes take over from each other.
            return client
        if self._patient_client is None:
            pause, tries = _RECONNECT_INTERVAL_S, round(_RESTART_S / _RECONNECT_INTERVAL_S)
            retry = Retry(ConstantBackoff(pause), tries, (exceptions.ConnectionError,))
            options: dict[str, Any] = self._options | {"retry": retry}
            self._patient_client = redis.asyncio.Redis.from_url(self.url, **options)
        return self._patient_client

    async def _connect(self) -> redis.asyncio.Redis:
        async with self._connecting:
            if self._client is None:
                self._client = await self._open()
        return self._client

    async def _open(self) -> redis.asyncio.Redis:
        """The URL does not say whether it names one server or a node of a Cluster."""
        async with redis.asyncio.Redis.from_url(self.url, **self._options) as probe:
            clustered = (await probe.info("cluster")).get("cluster_enabled")
        if clustered:
            cluster = redis.asyncio.RedisCluster.from_url(self.url, **self._options)
            return cast(redis.asyncio.Redis, cluster)  # Its commands have the same form.
        return redis.asyncio.Redis.from_url(self.url, **self._options)

    def _set_health(self, healthy: bool, reason: str = "") -> None:
        if healthy and not self.healthy:
            log.info("ARCA is back", address=self.address)
        elif self.healthy and not healthy:
            self._down_at = time.monotonic()
            log.warning(
                "ARCA is unreachable; serving without it", address=self.address, reason=reason
            )
        self.healthy = healthy
