"""What the prefix cache reuses and keeps, on the scripted backend."""

import errno
import shutil
from unittest import mock

import pytest

from reame.protocol.prompts import Message
from tests.support.rig import Rig, plain_rig
from tests.support.scripted import ScriptedBackend

DOCUMENT = " ".join(str(n * n) for n in range(75))[:296]


def blocks(home):
    return sorted(home.glob("cache/blocks/*-*"), key=lambda path: int(path.name.split("-")[0]))


def test_reuse_in_ram_is_exact_to_the_token():
    rig = Rig()
    rig.ask("the quick brown fox")
    run = rig.ask("the quick brown cat")
    assert run.end.cached_tokens == len("the quick brown ")
    assert run.text == plain_rig().ask("the quick brown cat").text


def test_a_generated_turn_is_not_read_again():
    rig = Rig()
    first = rig.ask("question", 30)
    assert rig.ask(f"question{first.text} and?").end.cached_tokens == len("question") + 29


@pytest.mark.parametrize("rewindable", [True, False])
def test_requests_that_arrive_together_read_their_common_start_once(rewindable):
    rig = Rig(ScriptedBackend(rewindable=rewindable))
    runs = [rig.submit(DOCUMENT + question) for question in ("who?", "how?", "and?")]
    rig.finish()
    assert rig.counters.prefill_tokens == len(DOCUMENT) + 3 * 4
    assert runs[2].text == plain_rig().ask(DOCUMENT + "and?").text


def test_a_long_read_survives_a_restart():
    Rig().ask(DOCUMENT + "who?")
    rig = Rig()
    run = rig.ask(DOCUMENT + "how?")
    assert run.end.cached_tokens == rig.counters.disk_hit_tokens == len(DOCUMENT)
    assert run.text == plain_rig().ask(DOCUMENT + "how?").text


def test_a_prompt_that_ends_on_a_block_boundary_still_gets_its_logits():
    first = Rig().ask(DOCUMENT)
    again = Rig().ask(DOCUMENT)
    assert (again.text, again.end.cached_tokens) == (first.text, len(DOCUMENT) - 1)


def test_a_short_read_reaches_the_disk_only_when_used_twice_or_warmed(home):
    rig = Rig()
    rig.ask("s" * 40 + "one", 300)
    assert not blocks(home)
    rig.ask("s" * 40 + "two" * 20)
    assert len(blocks(home)) == 5
    rig.ask("w" * 16, warm=True)
    assert len(blocks(home)) == 7


def test_branches_share_their_blocks_on_disk(home):
    rig = Rig()
    for branch in "abc":
        rig.ask(DOCUMENT + branch * 16, warm=True)
    assert len(blocks(home)) == len(DOCUMENT) // 8 + 3 * 2


def test_no_store_leaves_nothing_behind(home):
    rig = Rig()
    rig.ask(DOCUMENT, no_store=True)
    assert not blocks(home) and not list(home.glob("archive/*/*"))
    assert rig.ask(DOCUMENT).end.cached_tokens == 0


def test_salts_and_models_share_nothing():
    rig = Rig()
    rig.ask(DOCUMENT, salt="tenant")
    assert rig.ask(DOCUMENT, salt="other").end.cached_tokens == 0
    assert Rig(digest="another model").ask(DOCUMENT, salt="tenant").end.cached_tokens == 0
    assert Rig().ask(DOCUMENT, salt="tenant").end.cached_tokens > 0


def test_blocks_of_another_engine_version_are_a_miss():
    Rig().ask(DOCUMENT)
    newer = ScriptedBackend()
    object.__setattr__(newer.traits, "engine", "scripted/2")
    assert Rig(newer).ask(DOCUMENT).end.cached_tokens == 0


@pytest.mark.parametrize(
    "damage", [lambda d: d[:-1], lambda d: d[:70] + b"?" + d[71:], lambda d: b""]
)
def test_a_damaged_block_is_a_miss_and_is_written_again(home, damage):
    expected = Rig().ask(DOCUMENT).text
    victim = blocks(home)[3]
    victim.write_bytes(damage(victim.read_bytes()))
    rig = Rig()
    run = rig.ask(DOCUMENT)
    assert (run.text, run.end.cached_tokens, rig.counters.blocks_damaged) == (expected, 24, 1)
    assert Rig().ask(DOCUMENT).end.cached_tokens == len(DOCUMENT) - 1


def test_a_full_disk_is_a_miss_and_nothing_more(home):
    rig = Rig()
    with mock.patch("pathlib.Path.write_bytes", side_effect=OSError(errno.ENOSPC, "No space")):
        assert rig.ask(DOCUMENT).text == plain_rig().ask(DOCUMENT).text
    assert rig.counters.block_write_failures and not list(home.glob("cache/blocks/*.*"))
    assert rig.ask(DOCUMENT).end.cached_tokens == len(DOCUMENT) - 1
    assert blocks(home)


def test_the_cache_directory_may_be_deleted_under_a_running_worker(home):
    rig = Rig()
    rig.ask(DOCUMENT)
    shutil.rmtree(home / "cache")
    rig.ask(DOCUMENT[::-1])
    assert blocks(home)


def test_a_prefix_reaches_the_disk_before_a_small_pool_drops_it():
    rig = Rig(ScriptedBackend(cells=320))
    for document in (DOCUMENT, DOCUMENT[::-1], DOCUMENT[1:]):
        rig.submit(document)
    rig.finish()
    assert rig.ask(DOCUMENT + "?").end.cached_tokens == len(DOCUMENT)


def test_many_short_requests_do_not_push_a_document_out_of_ram():
    rig = Rig(cache={"max_size_mb": 0})
    rig.ask(DOCUMENT)
    for n in range(40):
        rig.ask(f"row {n:02}", 2)
    assert rig.ask(DOCUMENT + "?").end.cached_tokens >= len(DOCUMENT)


class TestModelsThatCannotBeRewound:
    @staticmethod
    def rig():
        return Rig(ScriptedBackend(rewindable=False))

    @staticmethod
    def chat(question):
        return (Message("system", DOCUMENT), Message("user", question))

    def test_the_history_is_checkpointed_before_the_generation_prompt(self):
        self.rig().ask(self.chat("who?"))
        edited = (*self.chat("who?"), Message("assistant", "(edited)"), Message("user", "and?"))
        run = self.rig().ask(edited)
        assert run.end.cached_tokens == len(f"<system:{DOCUMENT}><user:who?>")
        assert run.text == plain_rig().ask(edited).text

    def test_a_checkpoint_is_made_where_two_prompts_parted(self):
        rig = self.rig()
        cached = [rig.ask(self.chat(question)).end.cached_tokens for question in ("a?", "b?", "c?")]
        assert cached == [0, 0, len(f"<system:{DOCUMENT}><user:")]
        assert self.rig().ask(self.chat("d?")).end.cached_tokens == cached[2]

    def test_a_warmed_system_prompt_serves_any_question_after_a_restart(self):
        self.rig().ask(self.chat("")[:1], warm=True)
        assert self.rig().ask(self.chat("why?")).end.cached_tokens > len(DOCUMENT)
