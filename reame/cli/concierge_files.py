"""Keeps the concierge `default` in step with the files of `--concierge`, and with the settings."""

import asyncio
import contextlib
from collections.abc import Sequence
from pathlib import Path

import structlog

from reame.errors import RequestError, UserError
from reame_gateway.concierge.catalog import Concierges, normal_origin
from reame_gateway.concierge.sheet import Source
from reame_gateway.concierge.stenografo.files import condense_paths, files_in

log = structlog.get_logger()

_NAME = "default"
_POLL_S = 0.5

# Each file's path, size and time of change.
_Stamps = list[tuple[Path, int, int]]


class ConciergeFiles:
    def __init__(self, paths: Sequence[Path], origins: Sequence[str]) -> None:
        """Reads the files, so that a bad one is reported before anything starts."""
        self._paths = paths
        self._origins = origins
        self._stamps = self._look()
        self._facts = condense_paths(paths)

    async def open(self, concierges: Concierges) -> None:
        try:
            await self._merge(concierges)
        except RequestError as error:
            raise UserError(f"cannot open the concierge: {error}") from None

    async def await_models(self, concierges: Concierges) -> None:
        concierge = await concierges.find(_NAME)
        if concierge and (warning := await concierge.encoders.prepare()):
            log.warning(warning)

    async def follow(self, concierges: Concierges) -> None:
        seen = self._stamps
        while True:
            await asyncio.sleep(_POLL_S)
            earlier, seen = seen, await asyncio.to_thread(self._look)
            # Files that are still changing may be half written.
            if seen == self._stamps or seen != earlier:
                continue
            try:
                self._facts = await asyncio.to_thread(condense_paths, self._paths)
                await self._merge(concierges)
                log.info("the concierge's files changed", facts=len(self._facts))
            except UserError as error:
                log.warning("the concierge keeps its facts", reason=str(error))
            except RequestError:
                continue  # ARCA is down, so the next round tries again.
            self._stamps = seen

    async def _merge(self, concierges: Concierges) -> None:
        source = Source(tuple(self._facts), tuple(map(normal_origin, self._origins)))
        concierge = await concierges.change(_NAME, lambda sheet: sheet.with_source(source))
        if edits := set(concierge.sheet.facts) - set(source.facts):
            log.info("the concierge keeps edited lines that its files lack", lines=len(edits))

    def _look(self) -> _Stamps:
        with contextlib.suppress(OSError, UserError):
            stats = ((file, file.stat()) for file in files_in(self._paths))
            return [(file, stat.st_size, stat.st_mtime_ns) for file, stat in stats]
        return []
