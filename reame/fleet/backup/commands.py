"""Sends commands to ARCA, each with a deadline of its own, since a whole backup has none."""

from collections.abc import AsyncIterator
from typing import Any

from reame.fleet.arca_link import ArcaLink

Command = tuple[str | bytes | int, ...]

_TIMEOUT_S = 30
# The next match may be millions of keys away.
_SCAN_TIMEOUT_S = 600
_KEYS_PER_SCAN = 1000


class Commands:
    """Every method raises ArcaUnavailableError."""

    def __init__(self, arca: ArcaLink) -> None:
        self._arca = arca

    async def run(self, *command: str | bytes | int) -> Any:
        async with self._arca.use(background=True, timeout_s=_TIMEOUT_S) as client:
            return await client.execute_command(*command)  # type: ignore[no-untyped-call]

    async def run_together(self, *commands: Command) -> list[Any]:
        """In one transaction, so their keys must share a Cluster's slot."""
        async with (
            self._arca.use(background=True, timeout_s=_TIMEOUT_S) as client,
            client.pipeline(transaction=True) as pipe,
        ):
            for command in commands:
                pipe.execute_command(*command)
            return await pipe.execute()

    async def scan(self, pattern: str) -> AsyncIterator[bytes]:
        async with self._arca.use(background=True, timeout_s=_TIMEOUT_S) as client:
            await client.ping()
            keys = client.scan_iter(pattern, count=_KEYS_PER_SCAN)
        while True:
            async with self._arca.use(background=True, timeout_s=_SCAN_TIMEOUT_S):
                key = await anext(keys, None)
            if key is None:
                return
            yield key
