"""Puts a new output in place, and keeps the old one beside it if anything would be lost."""

import contextlib
import glob
import hashlib
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path

from reame.batch.ledger import Ledger
from reame.batch.progress import tell
from reame.errors import UserError
from reame.system.files import PARTIAL_SUFFIX, replacing


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def replacing_output(ledger: Ledger, source_digest: str, rows: int) -> Iterator[Path]:
    """Yields the file to write. What the block stores in the ledger is committed with it."""
    output = ledger.output
    try:
        for abandoned in output.parent.glob(f".{glob.escape(output.name)}.*{PARTIAL_SUFFIX}"):
            abandoned.unlink()
        with replacing(output, durable=True) as partial, ledger.transaction():
            yield partial
            reason = output.exists() and _reason_to_keep(ledger, source_digest, rows)
            if reason:
                keep_copy(output, partial, reason)
            last = {"digest": file_digest(partial), "source": source_digest, "rows": rows}
            # A kill may leave either file in place, and neither must then look edited.
            ledger.remember("replaced output", output.exists() and file_digest(output))
            ledger.remember("output", last)
            ledger.remember("answers discarded", False)
        ledger.remember("replaced output", None)
    except OSError as error:
        raise UserError(
            f"cannot write {output} ({error.strerror}): mend that and run the same "
            "command, which has the answers already"
        ) from None


def keep_copy(old: Path, new: Path, reason: str) -> None:
    """Copies `old` aside and says so, unless `new`, which is to replace it, holds all of it."""
    if not _continues(new, old):
        tell(f"{old} {reason}, so it is kept as {_back_up(old)}.")


def has_new_edits(ledger: Ledger) -> bool:
    """Whether the output was changed since the batch last wrote it."""
    last = ledger.recall("output")
    if last is None or not ledger.output.exists():
        return False
    return file_digest(ledger.output) not in (last["digest"], ledger.recall("replaced output"))


def _reason_to_keep(ledger: Ledger, source_digest: str, rows: int) -> str | None:
    last = ledger.recall("output")
    if last is None:
        return "was there already"
    if last["digest"] != file_digest(ledger.output):
        return "was changed since the last run"
    if last["rows"] > rows:
        return f"had {last['rows']} rows"
    if last["source"] != source_digest:
        return "was made from an earlier input"
    return "had other answers" if ledger.recall("answers discarded") else None


def _continues(new: Path, old: Path) -> bool:
    """Whether the new file starts with all of the old one."""
    with new.open("rb") as longer, old.open("rb") as start:
        while piece := start.read(1 << 16):
            if longer.read(len(piece)) != piece:
                return False
    return True


def _back_up(output: Path) -> Path:
    """The name has another ending, so that a script's `*.csv` does not take the copy in."""
    endings = (".bak" if number == 1 else f".{number}.bak" for number in itertools.count(1))
    names = (output.with_name(output.name + ending) for ending in endings)
    backup = next(name for name in names if not name.exists())
    with replacing(backup, durable=True) as partial:
        shutil.copy2(output, partial)
    return backup
