"""Opens users' data for a command that lists or tidies it, whether or not a server is running."""

import contextlib
from collections.abc import AsyncIterator

from reame.cli.home_arca import reaching_arca, without_size_limit
from reame.config.settings import Config
from reame.errors import UserError
from reame.fleet.arca_link import ArcaLink
from reame_arca.database import DATABASE_FILE
from reame_gateway.user_data import StoreError


@contextlib.asynccontextmanager
async def stored_data(config: Config) -> AsyncIterator[ArcaLink]:
    if not config.arca.remote and not (config.arca_directory / DATABASE_FILE).exists():
        raise UserError(
            f"{config.arca_directory} holds no ARCA: give the server's --config, or name its ARCA "
            "with --arca"
        )
    async with reaching_arca(without_size_limit(config)) as arca:
        try:
            yield arca
        except StoreError as error:
            raise UserError(
                f"ARCA at {arca.address} failed ({error.reason}): check it, and try again"
            ) from None
