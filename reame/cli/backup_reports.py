"""Runs a backup or a restore on the configured ARCA, and says how it went."""

from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from reame.cli.home_arca import reaching_arca, without_size_limit
from reame.config.settings import Config
from reame.errors import UserError
from reame.fleet.arca_link import ArcaFullError, ArcaLink, ArcaUnavailableError
from reame.fleet.backup.file import reading_backup, writing_backup
from reame.fleet.backup.kinds import KINDS
from reame.fleet.backup.restoring import Outcome, restore
from reame.fleet.backup.saving import save
from reame.fleet.directories import directories_of
from reame_arca.database import DATABASE_FILE

_HEADINGS = {
    Outcome.SAME: "Already there",
    Outcome.EXPIRED: "Expired since the backup",
    Outcome.DIFFERENT: "Not restored, because ARCA has another version",
}


async def back_up(config: Config, output: Path) -> str:
    if not config.arca.remote:
        _require_database(config)
    async with reaching_arca(without_size_limit(config)) as arca:
        place = _place(config, arca)
        try:
            with writing_backup(output) as backup:
                counts = await save(arca, backup)
        except ArcaUnavailableError as error:
            raise UserError(f"no backup was made, since {place} failed ({error})") from None
    return f"Copied {_describe(counts)} from {place} to {output}."


async def restore_from(config: Config, path: Path, say: Callable[[str], None]) -> str:
    """`say` is told of each item that ARCA has in another version, since there may be many."""
    counts = defaultdict[Outcome, Counter[str]](Counter)
    with reading_backup(path) as backup:
        async with reaching_arca(without_size_limit(config)) as arca:
            place = _place(config, arca)
            try:
                async for item, outcome in restore(arca, backup):
                    counts[outcome][item.kind] += 1
                    if outcome is Outcome.DIFFERENT:
                        say(f"Kept the {item.kind} {item.name}, which differs from the backup's.")
            except ArcaUnavailableError as error:
                raise UserError(
                    f"restored {_describe(counts[Outcome.RESTORED])}, and then {place} failed "
                    f"({error}). {_way_out(error)}, and run this again to restore the rest"
                ) from None
    lines = [f"Restored {_describe(counts[Outcome.RESTORED])} to {place}."]
    lines += [
        f"{_HEADINGS[each]}: {_describe(counts[each])}." for each in _HEADINGS if counts[each]
    ]
    if counts[Outcome.DIFFERENT]:
        lines.append("To get the backup's version of one, delete it and restore again.")
    return "\n".join(lines)


def _require_database(config: Config) -> None:
    """Or a mistaken home would put an empty backup in the place of a good one."""
    used = [each for each in directories_of("arca", config) if (each / DATABASE_FILE).exists()]
    if config.arca_directory not in used:
        setting = f"REAME_ARCA_DIRECTORY to {used[-1]}" if used else "REAME_HOME to Reame's home"
        raise UserError(
            f"{config.arca_directory} holds no ARCA, so there is nothing to back up: "
            f"set {setting}, or name a fleet's ARCA with --arca"
        )


def _place(config: Config, arca: ArcaLink) -> str:
    return f"ARCA at {arca.address}" if config.arca.remote else f"ARCA in {config.arca_directory}"


def _way_out(error: ArcaUnavailableError) -> str:
    if isinstance(error, ArcaFullError):
        return "Raise arca.max_size_mb (on Redis, maxmemory) or make room on its disk"
    return "Check it"


def _describe(counts: Counter[str]) -> str:
    parts = [
        f"{count:,} {kind.name if count == 1 else kind.plural}"
        for kind in reversed(KINDS)
        if (count := counts[kind.name])
    ]
    return ", ".join(parts) or "nothing"
