"""Each message about a damaged file names a way out, and that way works."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from reame.errors import UserError
from reame.models import hub, library
from reame.models.inventory import facts_of


def refusal(reference):
    with pytest.raises(UserError) as refused:
        facts_of(library.obtain(reference).path)
    return str(refused.value)


@pytest.mark.parametrize("kept_bytes", [0, 1000])
def test_a_downloaded_model_is_fetched_again_once_its_folder_is_gone(tiny, monkeypatch, kept_bytes):
    def download(_repo, _revision, files, folder):
        folder.mkdir()
        shutil.copy(tiny, folder / files[0])

    monkeypatch.setattr(hub, "choose_files", lambda *_: ["tiny.gguf"])
    monkeypatch.setattr(hub, "download", download)
    path = library.obtain("maker/tiny").path
    path.write_bytes(tiny.read_bytes()[:kept_bytes])
    shutil.rmtree(re.search("delete the folder (.*?), and", refusal("maker/tiny"))[1])
    assert facts_of(library.obtain("maker/tiny").path).kind == "text"


def test_the_command_for_a_damaged_nuc_file_mends_it(tiny, tmp_path):
    library.convert(str(tiny), path := tmp_path / "my model.nuc", None)
    path.write_bytes(path.read_bytes()[:1000])
    *command, output = shlex.split(re.search("`(.*)`", refusal(str(path)))[1])
    assert command == ["reame", "convert", "MODEL", "-o"]
    library.convert(str(tiny), Path(output), None)
    assert facts_of(path).kind == "text"
