"""A damaged progress file stops the batch with a way out, and that way works."""

import contextlib
import sqlite3

import pytest

from reame.errors import UserError


@pytest.mark.parametrize(
    "damage",
    [
        None,
        "UPDATE results SET body = x'7bff'",
        "UPDATE notes SET value = substr(value, 2)",
        "ALTER TABLE results RENAME COLUMN body TO bodx",
    ],
    ids=["truncated", "a result", "a note", "a table"],
)
def test_deleting_a_damaged_progress_file_starts_the_batch_again(ask, folder, damage):
    (folder / "in.csv").write_text("name\nada\nbob\n")
    ask()
    progress, output = folder / "out.csv.progress", (folder / "out.csv").read_bytes()
    if damage:
        with contextlib.closing(sqlite3.connect(progress)) as database:
            database.executescript(damage)
    else:
        progress.write_bytes(progress.read_bytes()[:6000])
    with pytest.raises(UserError, match=r"out\.csv\.progress is damaged: delete it"):
        ask()
    progress.unlink()
    assert ask().asked == ["ada", "bob"] and (folder / "out.csv").read_bytes() == output
