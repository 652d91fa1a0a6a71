"""Prints the model that `make run` serves when it is given none."""

import shutil
import sys

from reame.config.settings import home
from reame.errors import UserError
from reame.models import library
from reame.models.catalog import CATALOG, Entry, recommend
from reame.system.files import private_directory
from reame_workers.machine import available_bytes, usable_cores

# The family that the docs' figures are from, with the disk that each needs while it is converted.
_DISK_GB = {"smollm2-1.7b": 8.0, "smollm2-360m": 1.7, "smollm2-135m": 0.7}


def choose(memory_gb: float, disk_gb: float, cores: int) -> Entry:
    stored = [name for name, need_gb in _DISK_GB.items() if need_gb <= disk_gb or _is_here(name)]
    if entry := recommend(memory_gb, cores, among=stored):
        return entry
    smallest = min(_DISK_GB, key=_DISK_GB.__getitem__)
    raise UserError(
        f"the smallest model needs {CATALOG[smallest].memory_gb:.1f} GB of memory and "
        f"{_DISK_GB[smallest]} GB of disk, and this box has {memory_gb:.1f} and {disk_gb:.1f} GB "
        "free: make room, or name a model of your own with MODEL="
    )


def _is_here(name: str) -> bool:
    remote = library.as_remote(name)
    return bool(remote and library.local_file(remote))


def main() -> None:
    try:
        disk_gb = shutil.disk_usage(private_directory(home())).free / 1e9
        entry = choose(available_bytes() / 1e9, disk_gb, usable_cores())
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
    print(f"{entry.name} fits this box. For another model: make run MODEL=NAME", file=sys.stderr)
    print(entry.name)


if __name__ == "__main__":
    main()
