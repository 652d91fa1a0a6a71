"""`reame rm` deletes what Reame stored of a model, and nothing else."""

import pytest

from reame.errors import UserError
from reame.models.nuc.copies import converted
from reame.models.removal import remove
from reame.text.terminal import format_size
from tests.support.other_programs import add_to_ollama, write
from tests.support.servers import reame
from tests.support.tiny_models import write_gguf_model


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path / "ollama"))
    return tmp_path


def test_a_model_goes_with_its_copies_and_the_others_stay(home, tiny):
    model = write(home / "models/smollm2-135m/m.gguf", tiny.read_bytes())
    copy, _ = converted(model)
    unfinished = write(copy.with_name(f".{copy.name}.1234.partial"), b"x" * 200_000)
    (home / "models/acme--other").mkdir()
    other = write_gguf_model(home / "models/acme--other/other.gguf", "qwen3")
    others_copy, _ = converted(other)
    size_bytes = sum(path.stat().st_size for path in (model, copy, unfinished))
    done = reame("rm", "smollm2-135m")
    assert (
        done.stdout.endswith(f"\nFreed {format_size(size_bytes)}.\n") and str(copy) in done.stdout
    )
    assert not any(path.exists() for path in (model.parent, copy, unfinished))
    assert other.exists() and others_copy.exists()
    with pytest.raises(UserError, match="smollm2-135m is not on this box"):
        remove("smollm2-135m")


@pytest.mark.parametrize("owner", ["Ollama", "LM Studio", "user", "user, in the home"])
def test_another_owners_file_stays_and_only_its_copy_goes(user, home, tiny, owner):
    if owner == "Ollama":
        name = "phi"
        file = add_to_ollama(user / "ollama", "registry.ollama.ai/library/phi/latest", tiny)
    elif owner == "LM Studio":
        name = "acme/m-GGUF:Q8_0"
        file = write(user / ".lmstudio/models/acme/m-GGUF/m-Q8_0.gguf", tiny.read_bytes())
    else:
        file = write((user if owner == "user" else home / "models") / "m.gguf", tiny.read_bytes())
        name = str(file)
    copy, _ = converted(file)
    size_bytes = copy.stat().st_size
    assert remove(name) == ({copy: size_bytes}, file) and not copy.exists()
    with pytest.raises(UserError, match="nothing was deleted"):
        remove(name)
    assert file.read_bytes() == tiny.read_bytes()


@pytest.mark.parametrize("reference", ["acme/m", "{folder}", "{folder}/m-00001-of-00002.gguf"])
def test_a_damaged_model_goes_by_any_name_and_the_users_files_beside_it_stay(home, reference):
    folder = home / "models/acme--m"
    shards = [write(folder / f"m-0000{n}-of-00002.gguf", b"torn") for n in (1, 2)]
    notes = write(folder / "notes.txt", b"mine")
    assert remove(reference.format(folder=folder)) == (dict.fromkeys(shards, 4), None)
    assert list(folder.iterdir()) == [notes]


@pytest.mark.parametrize("link", ["folder", "file", "hard"])
def test_a_link_goes_and_frees_nothing_and_its_target_stays(user, home, link):
    target, folder = write(user / "mine/m.gguf", b"GGUF"), home / "models/acme--m"
    (folder.parent if link == "folder" else folder).mkdir(parents=True)
    if link == "folder":
        folder.symlink_to(target.parent)
    elif link == "file":
        (folder / "m.gguf").symlink_to(target)
    else:
        (folder / "m.gguf").hardlink_to(target)
    with pytest.raises(UserError, match="nothing was deleted"):
        remove(str(target))
    assert list(remove("acme/m").freed.values()) == [0]
    assert target.exists() and not folder.exists()


def test_an_unfinished_download_goes(home):
    part = write(home / "models/.partial/acme--m--Q8_0/download/m.gguf", b"12345")
    write(part.with_name("next.incomplete"), b"678")
    assert remove("acme/m:Q8_0").freed == {part.parents[1]: 8}
    assert not part.parents[1].exists()


def test_an_empty_name_is_not_the_working_directory(home, monkeypatch):
    monkeypatch.chdir(write(home / "models/acme--m/m.gguf", b"GGUF").parent)
    with pytest.raises(UserError, match="name the model"):
        remove("")
