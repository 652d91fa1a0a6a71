"""`reame erase` finds what a setting moved out of the home."""

import shutil

from bench.processes import wait_until
from tests.support.servers import DOCUMENT, reame, serving

FRESH = {"Cache-Control": "no-cache"}


def blocks_in(cache):
    return list(cache.glob("blocks/*-*"))


def serve_a_document(tiny, home, cache, **settings):
    """Returns how many of its tokens were read from the cache."""
    with serving(tiny, home, cache_directory=cache, **settings) as api:
        cached = api.chat("Secret plan", DOCUMENT, FRESH).cached
        api.send("/v1/sessions", {"messages": [{"role": "user", "content": "Secret plan"}]})
        wait_until(lambda: blocks_in(cache), "blocks")
    return cached


def test_a_plain_erase_empties_the_moved_cache_and_the_moved_arca(tiny, home, tmp_path):
    cache, arca = tmp_path / "cache", tmp_path / "arca"
    serve_a_document(tiny, home, cache, arca_directory=arca)
    assert b"Secret plan" in (arca / "arca.sqlite").read_bytes()
    (cache / "blocks" / "notes.txt").write_text("not Reame's")
    done = reame("erase")
    assert done.returncode == 0 and str(cache) in done.stdout and str(arca) in done.stdout
    assert not blocks_in(cache) and (cache / "blocks" / "notes.txt").exists()
    assert not any(b"Secret plan" in path.read_bytes() for path in arca.glob("arca.sqlite*"))


def test_an_erase_with_the_setting_also_empties_the_homes_own_cache(tiny, home, tmp_path):
    serve_a_document(tiny, home, home / "cache")
    assert reame("erase", cache_directory=tmp_path / "elsewhere").returncode == 0
    assert not blocks_in(home / "cache")


def test_blocks_that_an_erase_could_not_reach_go_at_the_next_start(tiny, home, tmp_path):
    """Their disk was not mounted, or a release that kept no list of directories wrote them."""
    cache = tmp_path / "cache"
    serve_a_document(tiny, home, cache)
    shutil.move(cache, tmp_path / "unmounted")
    assert reame("erase").returncode == 0
    shutil.move(tmp_path / "unmounted", cache)
    assert serve_a_document(tiny, home, cache) == 0
    assert serve_a_document(tiny, home, cache) > 500, "blocks written since then are kept"
