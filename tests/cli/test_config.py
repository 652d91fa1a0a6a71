import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from reame.config.sources import load_config
from reame.errors import UserError
from tests.support import references

INI = """\
; Reame
[server]
port = 9000        ; inline comment
api_key = "a%b;c"
allowed_hosts = a.example, b.example
parallel =
[cache]
compress = off     # another
"""


def load(tmp_path, text, encoding="utf-8", flags=None):
    (tmp_path / "reame.ini").write_bytes(text.encode(encoding))
    return load_config(tmp_path / "reame.ini", flags)


def test_a_flag_beats_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    assert load(tmp_path, INI).server.port == 9000
    monkeypatch.setenv("REAME_SERVER_PORT", "9001")
    assert load(tmp_path, INI, flags={"server.port": None}).server.port == 9001
    assert load(tmp_path, INI, flags={"server.port": 0}).server.port == 0
    monkeypatch.setenv("REAME_SERVER_PORT", "")
    assert load(tmp_path, INI).server.port == 9000


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (INI, "utf-8"),
        (INI, "utf-8-sig"),
        (INI.replace("\n", "\r\n"), "utf-16"),
        (INI.replace("Reame", "perché"), "cp1252"),
        (
            INI.replace("[server]", "[ Server ]")
            .replace("port", "PORT")
            .replace("\napi", "\n    api"),
            "utf-8",
        ),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    config = load(tmp_path, text, encoding)
    server = config.server
    assert (server.port, server.api_key, server.parallel) == (9000, "a%b;c", 8)
    assert server.allowed_hosts == ("a.example", "b.example") and not config.cache.compress


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[server]\nprot = 1", "unknown key 'prot' in [server]; did you mean server.port?"),
        ("[server]\nthreads = 1", "it belongs in [model]"),
        ("[sever]\nport = 1", "did you mean server?"),
        ("[server]\nport = 99999", "port must be a whole number from 0 to 65535, not '99999'"),
        ("[model]\nthreads = 0", "from 1 to 512"),
        ("[cache]\nenabled = maybe", "true or false"),
        ("[memory]\nkv_cache_type = f8", "one of auto, f16, q4_0, q8_0"),
        ("port = 1", "line 1: put a [section] line above it"),
        ("[server]\nport", "line 2: write it as key = value"),
        ("[server]\nport = 1\nport = 2", "already exists"),
        ("\0\1\2", "is not text"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, words):
    with pytest.raises(UserError) as caught:
        load(tmp_path, text)
    assert words in str(caught.value) and "\n" not in str(caught.value)


def test_a_misspelt_variable_is_named(monkeypatch):
    monkeypatch.setenv("REAME_SERVER_APIKEY", "secret")
    with pytest.raises(UserError, match="did you mean REAME_SERVER_API_KEY"):
        load_config()


@pytest.mark.parametrize("path", references.PAGES, ids=lambda path: path.name)
def test_the_references_are_up_to_date(path):
    # In a new process, since click keeps the first help option that any test had it make.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        rendered = pool.submit(references.render, path).result()
    assert path.read_text() == rendered, "run `make docs`"
