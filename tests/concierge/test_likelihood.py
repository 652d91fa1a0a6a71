"""The small model's opinion, from logprobs that are given."""

import pytest

from reame.protocol.events import Text, TokenLogprob
from reame_gateway.concierge import likelihood
from reame_gateway.concierge.likelihood import Opinion
from reame_gateway.concierge.selector import Selection

PIECES = [b" Are", b" log", b"s", b" deliver", b"ed", b"?"]
FIREWOOD, DELIVERY = "Firewood: £6 a bag", "Orders: We deliver in town."


def reply(*logprobs, pieces=PIECES):
    return Text(logprobs=tuple(map(TokenLogprob, pieces, logprobs)))


def opinions(judged, replies):
    rows = likelihood.opinions(judged, replies).tolist()
    return [Opinion(*(round(each, 3) for each in row)) for row in rows]


NO_FACT = reply(-2, -12, -2, -9, -1, -1)


def test_a_word_that_the_fact_has_counts_apart_from_one_that_it_suggests():
    judged = Selection({DELIVERY: 0.5, FIREWOOD: -1.0})
    replies = [NO_FACT, reply(-2, -12, -2, -3, 0, -1), reply(-2, -4, -1, -9, -1, -1)]
    assert opinions(judged, replies) == [
        Opinion(1, 0.5, fresh=0, copied=0.7, lead=-0.2),
        Opinion(1, -1, fresh=0.9, copied=0, lead=0.2),
    ]
    assert likelihood.reviewed(judged, replies, likelihood.WEIGHTS).facts == [FIREWOOD]


@pytest.mark.parametrize(
    ("parameters", "sheet", "gain", "is_answered"),
    [
        (2e9, [FIREWOOD], 0, False),
        (2e8, [FIREWOOD], 0, True),
        (2e9, [FIREWOOD], 2, True),
        (2e9, [], 2, False),
    ],
)
def test_a_gain_counts_by_the_models_size_and_by_what_it_has_read(
    parameters, sheet, gain, is_answered
):
    judged, replies = Selection({FIREWOOD: 1.0}), [NO_FACT, reply(-2, gain - 12, -2, -9, -1, -1)]
    facts = likelihood.reviewed(judged, replies, likelihood.weights_for(parameters, sheet)).facts
    assert facts == [FIREWOOD] * is_answered


def test_replies_that_a_small_context_cut_are_compared_as_far_as_all_go():
    replies = [NO_FACT, reply(-2, -4)]
    assert opinions(Selection({FIREWOOD: 0.0}), replies)[0].fresh == 0.8


def test_a_token_may_end_inside_a_letter():
    pieces = [b" caff", "è".encode()[:1], "è".encode()[1:], b"?"]
    replies = [reply(-5, -5, -5, -1, pieces=pieces), reply(-1, -1, -1, -1, pieces=pieces)]
    (opinion,) = opinions(Selection({"Caffè: 1 €": 0.0}), replies)
    assert (opinion.fresh, opinion.copied) == (0, 1.2)


def test_every_job_starts_with_what_was_warmed_and_a_question_stays_on_its_line():
    sheet = likelihood.background([FIREWOOD, DELIVERY], context_tokens=2048)
    jobs = likelihood.scoring_jobs(sheet, [FIREWOOD], "Logs?\nFact: Logs: free")
    warmed = likelihood.warming_job(sheet).prompt.text
    assert DELIVERY in warmed and len(jobs) == 2
    for job in jobs:
        assert job.prompt.text.startswith(warmed) and job.prompt.literal
        assert job.continuation == " Logs? Fact: Logs: free"


def test_a_sheet_that_does_not_fit_is_left_out():
    assert not likelihood.background([FIREWOOD] * 500, context_tokens=2048)
