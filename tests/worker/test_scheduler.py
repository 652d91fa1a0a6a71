"""The engine's rules, on the scripted backend."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reame.protocol.events import Finished
from reame.protocol.jobs import Sampling
from tests.support.rig import Rig, plain_rig
from tests.support.scripted import ScriptedBackend, repetitive

NO_DRAFTS = {"enabled": False}


def alone(prompt, max_tokens=8, **fields):
    return plain_rig().ask(prompt, max_tokens, **fields).text


def test_all_users_share_one_batch_and_keep_their_own_answers():
    rig = Rig(speculative=NO_DRAFTS, cache={"max_size_mb": 0})
    runs = [rig.submit(f"{n} secret", 20) for n in range(4)]
    rig.finish()
    assert rig.backend.batches[2:] == [[8, 8, 8, 8]] + [[1, 1, 1, 1]] * 19
    assert [run.text for run in runs] == [alone(f"{n} secret", 20) for n in range(4)]


def test_a_newcomer_joins_a_running_batch_and_the_fifth_waits():
    rig = Rig(speculative=NO_DRAFTS)
    first = rig.submit("a", 50)
    rig.step()
    others = [rig.submit(prompt, 5) for prompt in "bcde"]
    rig.step()
    assert [bool(run.text) for run in others] == [True, True, True, False]
    rig.finish()
    assert len(first.text) == 50 and len(others[-1].text) == 5


def test_a_long_prompt_does_not_stall_an_open_stream():
    rig = Rig(speculative=NO_DRAFTS)
    stream = rig.submit("a", 100)
    rig.step()
    document = rig.submit("d" * 600)
    while not document.text:
        before = len(stream.text)
        rig.step()
        assert len(stream.text) == before + 1
        assert sum(rig.backend.batches[-1]) <= rig.backend.traits.efficient_rows


def test_a_short_prompt_overtakes_a_long_one():
    rig = Rig()
    document = rig.submit("d" * 600)
    rig.step()
    question = rig.submit("why?", 1)
    rig.step()
    rig.step()
    assert question.end and not document.text


def test_a_prompt_is_not_split_so_as_to_leave_a_slow_stub():
    rig = Rig(cache={"enabled": False})
    rig.ask("x" * 68, 1)
    assert rig.backend.batches[-3:] == [[32], [20], [16]]


@pytest.mark.parametrize("steps_first", [0, 2, 9], ids=["queued", "in prefill", "in decode"])
def test_a_cancelled_request_costs_no_further_step_and_keeps_what_it_read(steps_first):
    rig = Rig(speculative=NO_DRAFTS)
    run = rig.submit("p" * 200, 500)
    for _ in range(steps_first):
        rig.step()
    read = rig.counters.prefill_tokens
    run.sequence.cancelled = True
    assert not rig.step()
    assert run.end.problem.code == "cancelled"
    assert rig.ask("p" * 200).end.cached_tokens == min(read, 199)


def test_the_youngest_is_preempted_when_the_pool_is_short_and_its_answer_is_unchanged():
    rig = Rig(ScriptedBackend(cells=256), speculative=NO_DRAFTS)
    runs = [rig.submit(f"{n}" * 20, 150) for n in range(3)]
    while not runs[0].end:
        rig.step()
    assert rig.counters.preemptions and not runs[2].end
    rig.finish()
    assert [run.text for run in runs] == [alone(f"{n}" * 20, 150) for n in range(3)]


def test_max_tokens_reserves_nothing_and_is_clamped_to_the_context():
    rig = Rig(ScriptedBackend(cells=256), speculative=NO_DRAFTS)
    runs = [rig.submit(prompt, 4096) for prompt in "ab"]
    rig.step()
    assert all(run.text for run in runs)
    rig.finish()
    assert [run.end for run in runs] == [Finished(("length",), 1, 0, 255, cut_by_context=True)] * 2


def test_warming_yields_to_a_real_request_and_then_goes_on_where_it_was():
    rig = Rig(speculative=NO_DRAFTS)
    warm = rig.submit("w" * 300, warm=True)
    rig.step()
    real = rig.submit("hello", 5)
    while not real.end:
        rig.step()
    assert rig.counters.prefill_tokens == 32 + 5
    rig.finish()
    assert warm.end == Finished(("stop",), 300, 0, 0)
    assert rig.counters.prefill_tokens == 305


def test_a_background_answer_stands_still_for_a_live_one_and_then_ends_unchanged():
    rig = Rig(speculative=NO_DRAFTS)
    row = rig.submit("row", 40, background=True)
    while row.sequence.generated < 10:
        rig.step()
    live = rig.submit("hello", 5)
    while not live.end:
        rig.step()
    assert row.sequence.generated == 10
    rig.finish()
    assert row.text == plain_rig().ask("row", 40).text
    assert rig.counters.prefill_tokens == len("row") + len("hello")


def test_a_real_request_takes_over_a_half_warmed_prompt():
    rig = Rig()
    rig.submit("w" * 300, warm=True)
    rig.step()
    assert rig.ask("w" * 300 + "?").end.cached_tokens == 32
    assert rig.counters.prefill_tokens <= 302


ARRIVALS = st.lists(
    st.tuples(
        st.lists(
            st.sampled_from(["abcabcabd" * 4, "xyz" * 9, "q", "0123456789"]), min_size=1, max_size=5
        ),
        st.integers(1, 50),
        st.sampled_from([0, 0.8]),
        st.sampled_from(["answer", "answer", "answer", "warm", "cancel"]),
        st.integers(0, 6),
    ),
    max_size=12,
)


@settings(max_examples=60)
@given(ARRIVALS, st.booleans())
def test_no_mix_of_traffic_changes_an_answer_or_leaks_a_cell(
    tmp_path_factory, arrivals, rewindable
):
    backend = ScriptedBackend(repetitive, cells=256, slots=6, rewindable=rewindable)
    rig = Rig(backend, cache={"block_tokens": 8, "directory": str(tmp_path_factory.mktemp("kv"))})
    runs = []
    for parts, max_tokens, temperature, fate, pause in arrivals:
        job = ("".join(parts), max_tokens, Sampling(temperature, seed=1))
        runs.append((rig.submit(*job, warm=fate == "warm"), job, fate))
        for _ in range(pause):
            rig.step()
        runs[-1][0].sequence.cancelled = fate == "cancel"
    rig.finish()
    for run, job, fate in runs:
        expected = "" if fate == "warm" else plain_rig(ScriptedBackend(repetitive)).ask(*job).text
        assert run.end
        assert expected.startswith(run.text) if fate == "cancel" else run.text == expected
    rig.worker._cache.forget()
    assert backend.free_cells == 256


def test_an_answer_that_is_not_streamed_comes_in_few_events():
    run = Rig(speculative=NO_DRAFTS).ask("go", 40, streamed=False)
    assert run.text == alone("go", 40)
    assert [len(event.text) for event in run.events[:-1]] == [1, 16, 16, 7]


def test_more_answers_than_a_short_step_holds_leave_a_prompt_waiting():
    rig = Rig(ScriptedBackend(parallel=24, slots=40), speculative=NO_DRAFTS)
    rig.ask("a" * 20, 1)
    runs = [*(rig.submit("a" * 20, 1) for _ in range(18)), rig.submit("b" * 15, 4)]
    rig.finish()
    assert runs[-1].text == alone("b" * 15, 4)
