"""Drafts and forced tokens change the speed and never the answer, on the scripted backend."""

import json
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reame.errors import RequestError
from reame.protocol.events import Finished
from reame.protocol.jobs import Constraint, Sampling
from reame_workers.drafting.draft_model import DraftModel
from tests.support.rig import Rig, plain_rig
from tests.support.scripted import (
    ByteTokenizer,
    ScriptedBackend,
    random_letters,
    reciting,
    repetitive,
)

SENTENCE = "the quick brown fox jumps over the lazy dog while five wizards box"
WORD = {"type": "string", "pattern": "^[a-e]{1,6}$"}
SCHEMA = Constraint(
    "json_schema",
    json.dumps(
        {
            "type": "object",
            "properties": {
                "name": WORD,
                "kind": {"enum": ["apple", "apricot", "bean"]},
                "note": WORD,
            },
            "required": ["name", "kind", "note"],
            "additionalProperties": False,
        }
    ),
)
JOBS = st.fixed_dictionaries(
    {
        "prompt": st.sampled_from(["abcabcabc", SENTENCE + " the", "abd"]),
        "max_tokens": st.integers(1, 70),
        "sampling": st.builds(
            Sampling,
            temperature=st.sampled_from([0, 0.7, 2]),
            frequency_penalty=st.sampled_from([0, 0.5]),
            seed=st.integers(0, 1),
        ),
        "stop": st.sampled_from([(), ("cab",), ("kind", "x")]),
        "constraint": st.sampled_from([None, None, SCHEMA, Constraint("regex", "(abc[de]-){2,9}")]),
        "logprobs": st.sampled_from([None, None, 2]),
    }
)


def steps_for(rig, *args, **fields):
    before = rig.counters.steps
    rig.ask(*args, **fields)
    return rig.counters.steps - before


@settings(max_examples=60)
@given(st.lists(JOBS, min_size=1, max_size=3))
def test_the_output_is_token_identical_with_speculation_on_and_off(jobs):
    rig, plain = Rig(ScriptedBackend(repetitive)), plain_rig(ScriptedBackend(repetitive))
    for _ in range(2):
        runs = [rig.submit(**job) for job in jobs]
        rig.finish()
        for run, job in zip(runs, jobs, strict=True):
            expected = plain.ask(**job)
            assert (run.answer, run.text, run.end.reasons) == (
                expected.answer,
                expected.text,
                expected.end.reasons,
            )
            logprobs = [
                [p for event in each.events[:-1] for p in event.logprobs]
                for each in (run, expected)
            ]
            assert logprobs[0] == logprobs[1]


def test_a_stop_a_limit_and_a_cancellation_hold_in_the_middle_of_a_draft():
    rig = Rig(ScriptedBackend(reciting(SENTENCE)))
    for _ in range(3):
        rig.ask("say it>", 99)
    assert steps_for(rig, "say it>", 99) <= 6
    assert rig.ask("say it>", 99, stop=("brown",)).text == "the quick "
    assert rig.ask("say it>", 7).end == Finished(("length",), 7, 6, 7)
    run = rig.submit("say it>", 99)
    rig.step()
    run.sequence.cancelled = True
    rig.finish()
    assert 1 < len(run.text) < len(SENTENCE) and SENTENCE.startswith(run.text)
    assert rig.ask(f"say it>{run.text}", 99).text == SENTENCE[len(run.text) :]


def test_forced_tokens_take_no_step_and_the_opening_is_read_with_the_prompt():
    rig = Rig(
        cache={"enabled": False}, speculative={"corpus": False, "lookup": False, "forms": False}
    )
    run = rig.submit("go", 99, constraint=SCHEMA)
    assert not run.events
    rig.finish()
    assert rig.backend.batches[2] == [len('go{"name": "')]
    # The extra step is for a run of forced tokens that does not fit in one batch.
    assert rig.counters.steps - 1 == len(run.answer) - rig.counters.forced_tokens < 17
    assert json.loads(run.text)["kind"] in ("apple", "apricot", "bean")


def test_an_answer_that_is_decided_from_the_start_takes_no_step():
    rig = Rig()
    run = rig.ask("go", 99, constraint=Constraint("choice", '["only"]'))
    assert (run.text, run.end.reasons, rig.counters.steps) == ("only", ("stop",), 0)


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        (reciting(SENTENCE), {"prediction": SENTENCE}),
        (random_letters, {"constraint": SCHEMA, "choices": 2, "candidates": 2}),
    ],
)
def test_tokens_are_counted_as_they_are_written(model, fields):
    """Otherwise the drafts' share of them passes 100% during a long answer."""
    rig = Rig(ScriptedBackend(model))
    run = rig.submit(">", 99, **fields)
    sequences = [run.sequence, *run.sequence.clones]
    while rig.step():
        generated, forced = rig.counters.generated_tokens, rig.counters.forced_tokens
        assert generated == sum(each.generated for each in sequences)
        assert forced == sum(each.forced for each in sequences)
        assert forced + rig.drafts("accepted") <= generated
    assert forced + rig.drafts("accepted") > generated / 2


def test_logprobs_turn_forced_tokens_off():
    rig = Rig()
    run = rig.ask("go", 99, constraint=SCHEMA, logprobs=0)
    assert sum(len(event.logprobs) for event in run.events[:-1]) == len(run.answer)
    assert rig.counters.forced_tokens == 0


@pytest.mark.parametrize(
    "constraint",
    [
        Constraint("regex", "(unclosed"),
        Constraint("json_schema", '{"type": "banana"}'),
        Constraint("json_schema", '{"$ref": "#/nowhere"}'),
        Constraint("json_schema", '{"type": "integer", "minimum": 5, "maximum": 1}'),
    ],
)
def test_a_constraint_that_cannot_compile_is_refused_before_it_is_queued(constraint):
    with pytest.raises(RequestError, match="cannot be compiled"):
        Rig().submit("go", constraint=constraint)


@pytest.mark.parametrize(
    ("source", "job"),
    [
        ("lookup", {"prompt": f"copy: {SENTENCE} >"}),
        ("prediction", {"prompt": "go>", "prediction": SENTENCE}),
    ],
)
def test_text_is_drafted_from_the_request(source, job):
    rig = Rig(ScriptedBackend(reciting(SENTENCE)))
    assert steps_for(rig, max_tokens=99, **job) < 25
    assert rig.worker.stats().drafts[source].accepted > 35


def test_the_archive_survives_a_restart_and_keeps_salts_apart():
    def restarted():
        rig = Rig(ScriptedBackend(reciting(SENTENCE)), speculative={"lookup": False})
        rig.finish()
        return rig

    restarted().ask("say it>", 99, salt="ours")
    assert steps_for(restarted(), "say it>", 99, salt="theirs") > 60
    assert steps_for(restarted(), "say it>", 99, salt="ours") < 20


class TestController:
    def test_it_stops_when_drafts_are_wrong_and_comes_back_by_itself(self):
        rig = Rig(ScriptedBackend(random_letters, context=4096))
        rig.cost = (0.7, 0.3)
        for n in range(6):
            rig.ask(f"noise {n}", 150)
        proposed, withheld = rig.drafts("proposed"), rig.drafts("withheld")
        rig.ask("more noise", 150)
        assert rig.drafts("proposed") - proposed <= 8
        # The sources are still asked and scored, but in under half of the 150 steps.
        assert 5 < rig.drafts("withheld") - withheld < 75
        rig.backend.model = reciting(SENTENCE)
        assert [steps_for(rig, "say it>", 99) for _ in range(3)][-1] < 20

    def test_a_quotation_is_drafted_after_a_long_stretch_with_nothing_to_draft(self):
        unseen = string.ascii_uppercase + string.digits + "!#$%&()*+"
        rig = Rig(ScriptedBackend(reciting(unseen + SENTENCE)))
        assert steps_for(rig, f"copy: {SENTENCE} >", 200) < len(unseen) + 25 + 8

    def test_it_learns_that_rows_have_become_costly_and_then_cheap_again(self):
        def drafted_share(cost):
            rig.cost, proposed = cost, []
            for n in range(15):
                rig.ask(f"{SENTENCE[n:]} {cost} the", 100)
                proposed.append(rig.drafts("proposed"))
            return (proposed[-1] - proposed[-6]) / 500

        rig = Rig(ScriptedBackend(repetitive))
        assert drafted_share((0.9, 0.1)) > 0.25
        assert drafted_share((0.02, 0.98)) < 0.05
        assert drafted_share((0.9, 0.1)) > 0.25

    def test_it_drafts_less_when_many_users_already_share_each_step(self):
        def drafted(users):
            rig = Rig(ScriptedBackend(repetitive), speculative={"corpus": False})
            rig.cost = (0.75, 0.25)
            rig.ask("abcabc", 300)
            for n in range(8):
                rig.submit(f"{n} {SENTENCE} the", 100)
                if (n + 1) % users == 0:
                    rig.finish()
            return rig.drafts("proposed")

        assert drafted(4) < 0.85 * drafted(1)

    @pytest.mark.parametrize(("share_of_a_step", "least", "most"), [(0.1, 150, 200), (2, 1, 30)])
    def test_a_draft_model_is_asked_only_while_it_earns_its_time(
        self, share_of_a_step, least, most
    ):
        small, off = ScriptedBackend(), {"corpus": False, "lookup": False, "forms": False}
        rig = Rig(draft_model=DraftModel(small, ByteTokenizer.size), speculative=off)
        rig.charge(small, share_of_a_step)
        assert rig.ask("go", 200).text == plain_rig().ask("go", 200).text
        assert least <= rig.drafts("accepted") <= most

    def test_draft_tokens_is_an_upper_bound(self):
        rig = Rig(ScriptedBackend(reciting(SENTENCE)), speculative={"draft_tokens": 3})
        for _ in range(3):
            rig.ask(">", 99)
        assert max(rows for (rows,) in rig.backend.batches[2:]) == 4

    def test_a_model_that_cannot_be_rewound_gets_forced_tokens_but_no_drafts(self):
        rig = Rig(ScriptedBackend(repetitive, rewindable=False))
        for _ in range(2):
            rig.ask("abcabc", 99, constraint=SCHEMA)
        assert rig.counters.forced_tokens and not rig.worker.stats().drafts


def test_a_prompt_of_one_token_may_have_a_prediction():
    assert Rig().ask("a", prediction="a" * 99).text == plain_rig().ask("a").text
