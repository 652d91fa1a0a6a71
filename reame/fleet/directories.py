"""The home's list of the directories that settings have moved out of it.

`reame erase` is usually run without the server's settings, and must find those directories anyway.
"""

from pathlib import Path
from typing import Literal

import msgspec
import structlog

from reame.config.settings import Config, home
from reame.errors import UserError
from reame.system.files import locked, private_directory, replacing

log = structlog.get_logger()

Kind = Literal["blocks", "arca"]

_FORMAT_VERSION = 1


class _Listing(msgspec.Struct):
    version: int
    directories: dict[str, list[str]] = {}


def directories_of(kind: Kind, config: Config) -> list[Path]:
    """The one that is configured, the default one, and all that this home has used."""
    used = map(Path, _read().directories.get(kind, ()))
    return list(dict.fromkeys([_directory(kind, config), _directory(kind, Config()), *used]))


def is_moved(kind: Kind, config: Config) -> bool:
    return _directory(kind, config) != _directory(kind, Config())


def note_directory(kind: Kind, config: Config) -> None:
    """A home that cannot be written does not stop a server whose data is elsewhere."""
    if not is_moved(kind, config):
        return
    directory = str(_directory(kind, config))
    try:
        with locked(private_directory(home()) / "directories.lock"):
            listing = _read()
            if directory not in (used := listing.directories.setdefault(kind, [])):
                used.append(directory)
                with replacing(_path(), durable=True) as partial:
                    partial.write_bytes(msgspec.json.encode(listing))
    except (OSError, UserError, UnicodeError) as error:
        message = "`reame erase` will find this directory only if it is given the same setting"
        log.warning(message, directory=directory, reason=str(error))


def _directory(kind: Kind, config: Config) -> Path:
    return config.blocks_directory if kind == "blocks" else config.arca_directory


def _path() -> Path:
    return home() / "directories.json"


def _read() -> _Listing:
    try:
        listing = msgspec.json.decode(_path().read_bytes(), type=_Listing)
    except FileNotFoundError:
        return _Listing(_FORMAT_VERSION)
    except (OSError, ValueError) as error:
        raise UserError(f"cannot read {_path()} ({error}): mend it, or delete it") from None
    if listing.version > _FORMAT_VERSION:
        raise UserError(f"{_path()} was written by a newer Reame: upgrade")
    return listing
