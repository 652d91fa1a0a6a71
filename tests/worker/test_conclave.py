"""Several candidates from one prefill, and their vote."""

import pytest

from reame.protocol.events import Failed, Text, Vote
from reame.protocol.jobs import Constraint, Sampling
from reame.protocol.prompts import Message
from reame_workers.engine import conclave
from tests.support.rig import Rig, plain_rig
from tests.support.scripted import ScriptedBackend, repetitive, replying

ASK = (Message("user", "How many? " * 8),)
SEEDED = Sampling(temperature=1, seed=7)


def ballots(*texts):
    return [
        conclave.make_ballot(n, len(text), Text(text), whole=True) for n, text in enumerate(texts)
    ]


@pytest.mark.parametrize(
    "alike",
    [
        ("1200", "1,200", "$1,200.00", "So she has 3 * 400 = 1200 eggs left.", "1.200,00 €"),
        ("The answer is 42, since 6 times 7.", r"We get \boxed{42}, after 3 steps", "42."),
        ("3.5", "3,5", "Step 1 gives 7.\n\nHalf of that is 3.50 kg."),
        ("5", "2 + 3 = 5", "x = 5", "It is 5.", "Total: $5", "5 dollars"),
        ("Paris", " paris.", "**PARIS**"),
        ('{"a": 1, "b": [2.0]}', '```json\n{"b":[2],"a":1}\n```'),
    ],
)
def test_one_result_in_many_spellings_is_one_vote(alike):
    assert len({ballot.result for ballot in ballots(*alike)}) == 1


def test_different_results_are_different_votes():
    texts = ["5", "-5", "0.5", "50", "1/5", "iPhone 15 case", "iPhone 15 charger", "C", "C++"]
    texts += ["2024-01-05", "2023-01-05", "[1, 2]", "[2, 1]", '{"a": "5"}', '{"a": 5}', "👍", "👎"]
    texts += [f"It opens on {each}." for each in ("9:30", "10:30", "2024-03-15", "2023-07-15")]
    texts += ["-5 degrees", "5 degrees", "x < 5", "x > 5", "```json" + " " * 9000 + "x"]
    texts += ["Debit: 70", "Credit: 70", "x >= 7", "x <= 7"]
    texts += ["Yes, within 30 days.", "No, only within 30 days."]
    assert len({ballot.result for ballot in ballots(*texts)}) == len(texts)


def test_prose_elects_the_text_most_like_the_others_and_other_ties_the_request_as_asked():
    prose = [
        "cats sleep all the day",
        "the sea is salty and cold",
        "the sea is salty and very deep",
    ]
    assert conclave.elect(ballots(*prose, "the sea is very deep"), 4) == ([2, 3, 1, 0], 3)
    assert conclave.elect(ballots("It comes to 1.", "It comes to 2.", "3"), 3) == ([0, 1, 2], 1)


def test_a_blank_or_unfinished_answer_has_no_vote():
    assert conclave.make_ballot(0, 1, Text(" "), whole=True) is None
    assert conclave.make_ballot(0, 9, Text("First we add 2 and 3"), whole=False) is None
    assert conclave.make_ballot(0, 1, Text("Yes"), whole=False)


@pytest.mark.parametrize("rewindable", [True, False])
@pytest.mark.parametrize("cache", [True, False])
def test_the_prompt_is_read_once_and_the_candidates_share_each_step(rewindable, cache):
    rig = Rig(
        ScriptedBackend(rewindable=rewindable),
        cache={"enabled": cache},
        speculative={"enabled": False},
    )
    run = rig.ask(ASK, 8, SEEDED, choices=4, candidates=4)
    assert rig.counters.prefill_tokens == run.end.prompt_tokens
    assert rig.backend.batches[-7:] == [[1, 1, 1, 1]] * 7
    assert (run.end.reasons, run.end.completion_tokens) == (("length",) * 4, 32)
    assert len({run.whole(choice).text for choice in range(4)}) == 4
    assert run.whole(0).text == plain_rig().ask(ASK, 8, SEEDED).text


def test_more_candidates_than_the_batch_or_the_pool_holds_give_the_same_answers():
    runs = [
        Rig(ScriptedBackend(repetitive, **size)).ask(ASK, 60, SEEDED, choices=6, candidates=6)
        for size in ({"parallel": 8}, {"parallel": 1}, {"parallel": 8, "cells": 200})
    ]
    assert len({tuple(run.whole(choice) for choice in range(6)) for run in runs}) == 1


def test_the_majority_overrules_the_greedy_answer_and_stragglers_stop():
    rambling = "Well, " + "let me think. " * 20 + "It is 7."
    rig = Rig(ScriptedBackend(replying(rambling, *(f"{c}12" for c in "$ \n€*")), parallel=5))
    run = rig.ask(ASK, 400, candidates=5)
    assert "12" in run.text and run.end.vote.votes >= 3 and run.end.reasons == ("stop",)
    assert run.end.completion_tokens < 40
    assert (rig.counters.requests, rig.counters.cancelled_requests) == (1, 0)


def test_drafts_do_not_change_the_verdict():
    answers = [f"{word} {'and so on, ' * n}it is {n % 2}." for n, word in enumerate("ABCDEF")]
    for seed in range(12):
        backends = (ScriptedBackend(replying(*answers), parallel=7) for _ in range(2))
        plain, drafted = plain_rig(next(backends)), Rig(next(backends))
        drafted.ask(ASK, 200, Sampling(temperature=1, seed=99 + seed))
        first, second = (
            rig.ask(ASK, 200, Sampling(temperature=0, seed=seed), candidates=7)
            for rig in (plain, drafted)
        )
        assert (first.text, first.end.vote) == (second.text, second.end.vote)
        assert drafted.drafts("accepted")


def test_an_answer_that_the_grammar_decides_is_unanimous():
    run = Rig().ask(ASK, 9, constraint=Constraint("choice", '["only"]'), candidates=3)
    assert (run.text, run.end.vote) == ("only", Vote(3, 3))


@pytest.mark.parametrize("steps", [0, 1, 6])
def test_cancelling_ends_every_candidate_with_one_event(steps):
    rig = Rig(cache={"enabled": False})
    run = rig.submit(ASK, 200, SEEDED, choices=6, candidates=6)
    for _ in range(steps):
        rig.step()
    run.request.cancel()
    rig.finish()
    assert isinstance(run.end, Failed)
    assert rig.backend.free_cells == rig.backend.traits.pool_cells
