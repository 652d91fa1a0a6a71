"""`reame backup` and `reame restore` on a box where nothing runs."""

import contextlib
import re
import shutil
import sqlite3
from pathlib import Path

import pytest

from bench.processes import free_port
from tests.support.servers import assert_one_line, reame

RELEASED = Path(__file__).parent.parent / "released" / "0.1" / "arca.sqlite"
# Written by the first Reame that made backups, from RELEASED.
VERSION_1 = Path(__file__).parent / "version-1.backup"
USERS_DATA = """
SELECT key, field, members.value FROM keys JOIN members ON owner = id
WHERE CAST(key AS TEXT) GLOB 'reame:session:*' OR CAST(key AS TEXT) GLOB 'reame:concierge:*'
    OR CAST(key AS TEXT) GLOB 'reame:unanswered:*'
ORDER BY key, field
"""


def users_data(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return [(key, value) for key, _, value in database.execute(USERS_DATA)]


@pytest.fixture
def database(home):
    (home / "arca").mkdir(parents=True)
    return Path(shutil.copy(RELEASED, home / "arca"))


def test_a_stopped_box_of_the_first_release_is_copied_to_another(database, file, tmp_path):
    done = reame("backup", "-o", file)
    assert done.returncode == 0 and str(database.parent) in done.stdout
    assert file.stat().st_mode & 0o777 == 0o600
    assert reame("restore", file, home=tmp_path / "other").returncode == 0
    assert users_data(tmp_path / "other/arca/arca.sqlite") == users_data(database) != []


def test_the_way_out_of_a_truncated_database_works(database, tmp_path):
    expected = users_data(database)
    database.write_bytes(database.read_bytes()[:6000])
    for command in (["backup", "-o", tmp_path / "new"], ["erase"], ["restore", VERSION_1]):
        assert_one_line(reame(*command), f"{database} is damaged", "delete it", "reame restore")
    database.unlink()
    assert reame("erase").returncode == 0
    assert reame("restore", VERSION_1).returncode == 0
    assert users_data(database) == expected


def test_damage_that_shows_only_on_reading_names_the_same_way_out(database, tmp_path):
    with contextlib.closing(sqlite3.connect(database)) as connection:
        query = "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?"
        page, size = connection.execute(query, ["members"]).fetchone()
    with database.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    for command in (["sessions"], ["concierges"], ["backup", "-o", tmp_path / "new"], ["erase"]):
        done = reame(*command)
        assert done.returncode == 1
        assert re.search("reame: .*arca.sqlite is damaged.*reame restore", done.stderr), command


def test_a_backup_replaces_nothing_by_mistake(database, file, tmp_path):
    assert_one_line(reame("backup", "-o", database), "is no backup")
    shutil.copy(VERSION_1, file)
    assert_one_line(reame("backup", "-o", file, home=tmp_path / "mistyped"), "REAME_HOME")
    assert_one_line(reame("backup", "-o", file, "--arca", f"127.0.0.1:{free_port()}"), "no backup")
    assert file.read_bytes() == VERSION_1.read_bytes() and users_data(database)
