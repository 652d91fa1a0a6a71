"""Deletes what Reame has stored of a model, and never a file of the user's or another program's."""

import contextlib
import os
import shutil
import stat
from pathlib import Path
from typing import NamedTuple

from reame.errors import UserError
from reame.models import inventory, library
from reame.models.gguf_file import shards
from reame.models.library import Remote
from reame.models.nuc.copies import locked_copies
from reame.system.files import locked


class Removal(NamedTuple):
    # The bytes that deleting each path freed.
    freed: dict[Path, int]
    # The model's file, if that is not Reame's to delete.
    kept: Path | None


def remove(reference: str) -> Removal:
    if not reference:  # As a path, it would mean the working directory.
        raise UserError("name the model to delete: `reame list` shows those on this box")
    source = library.identify(reference)
    if isinstance(source, Path):
        source = _installed_at(source) or source
    file = library.local_file(source) if isinstance(source, Remote) else source
    kept = file
    freed: dict[Path, int] = {}
    try:
        if file:  # Its copies go first, because they are found by its content.
            with locked_copies(file) as copies:
                freed |= {copy: _delete(copy) for copy in copies}
        if isinstance(source, Remote):
            freed |= _delete_unfinished_download(source)
            if installed := library.installed_file(source):
                kept, freed = None, freed | _uninstall(installed)
    except OSError as error:
        raise UserError(f"cannot delete {error.filename}: {error.strerror}") from None
    if not freed and kept:
        raise UserError(
            f"nothing was deleted: Reame did not download {kept}, and has no converted copy of it"
        )
    if not freed:
        raise UserError(f"{reference} is not on this box: `reame list` shows what is")
    return Removal(freed, kept)


def _installed_at(path: Path) -> Remote | None:
    """The model whose folder or file this is. A link from the home to it does not count."""
    for name, file in inventory.installed().items():
        folder = file.parent.parent.resolve() / file.parent.name
        if path.parent.resolve() / path.name in (folder, folder / file.name):
            return library.as_remote(name)
    return None


def _delete_unfinished_download(remote: Remote) -> dict[Path, int]:
    if not os.path.lexists(remote.staging):
        return {}
    with locked(remote.staging_lock):  # A download that is running ends first.
        if not remote.staging.is_dir():
            return {}
        freed_bytes = sum(map(_freed_by, remote.staging.rglob("*")))
        shutil.rmtree(remote.staging)
    return {remote.staging: freed_bytes}


def _uninstall(file: Path) -> dict[Path, int]:
    folder = file.parent
    if folder.is_symlink():  # What it leads to is the user's.
        return {folder: _delete(folder)}
    freed = {shard: _delete(shard) for shard in shards(file) if os.path.lexists(shard)}
    with contextlib.suppress(OSError):  # The user has put other files there.
        folder.rmdir()
    return freed


def _delete(path: Path) -> int:
    freed_bytes = _freed_by(path)
    path.unlink()
    return freed_bytes


def _freed_by(path: Path) -> int:
    """Deleting a link, or one of a file's several names, frees nothing."""
    status = path.lstat()
    return status.st_size if stat.S_ISREG(status.st_mode) and status.st_nlink == 1 else 0
