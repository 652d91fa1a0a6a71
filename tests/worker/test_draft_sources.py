import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reame.protocol.heartbeats import Pace
from reame.protocol.prompts import ChatPrompt, Message
from reame_workers.backends.protocol import ExpertUse
from reame_workers.drafting.controller import DraftOption, marginal_costs, select
from reame_workers.drafting.forms import FormRules
from reame_workers.drafting.input_words import InputWords
from reame_workers.drafting.matching import vote, votes
from reame_workers.drafting.palimpsest.index import SuffixIndex
from reame_workers.drafting.palimpsest.log import NO_TENANT, ArchiveLog, Record, decode_file
from reame_workers.drafting.source import DraftContext
from reame_workers.drafting.step_cost import BatchShape, StepCost
from tests.support.scripted import ByteTokenizer


def text(*tokens):
    return np.array(tokens, np.uint32)


def next_token(index, *context, mask=0):
    matches = index.matches(mask, text(*context))
    return vote(matches).token if matches else None


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("1. tea\n2. milk\n", "3."),
        ("  9) nine\n", "  10)"),
        ("Fruit:\n- fig\n", "-"),
        ("| a | b |\n", "| --- | --- |\n"),
        ("| a | b |\n|-", "--|---|\n"),
        ("| a | b |\n| --- | --- |\n| 1 | 2 |\n", ""),
        ("def f():\n    x = 1\n", "   "),
        ('[{"name": "a", "price": 1}, {"name": "b", "', 'price":'),
        ('[{"name": "a", "price": 1}, {"', ""),
        ("Plain prose.\nMore of it", ""),
    ],
)
def test_forms(answer, expected):
    forms, written = FormRules(ByteTokenizer()), answer.encode()
    while proposals := list(forms.propose(DraftContext(text(), written, "", text()))):
        written += bytes([proposals[0].token])
    assert written.decode() == answer + expected


def test_the_longest_match_beats_the_commonest_and_counts_decide_among_equals():
    index = SuffixIndex(10_000, 1000)
    index.add(
        [(0, text(1, 2, 3, 4, 5, 100))] + [(0, text(9, 4, 5, 200))] * 5 + [(0, text(8, 4, 5, 300))]
    )
    assert next_token(index, 1, 2, 3, 4, 5) == 100
    assert next_token(index, 7, 4, 5) == 200
    assert next_token(index, 5, 100) is None
    assert next_token(index, 1, 2, 3, 4, 5, mask=0xABCDEF01) is None


def test_more_sightings_and_longer_matches_raise_the_probability():
    def prior(sightings, *context):
        index = SuffixIndex(10_000, 1000)
        index.add([(0, text(*range(1, 12)))] * sightings)
        return vote(index.matches(0, text(*context))).prior

    assert prior(1, 9, 10) < prior(1, *range(1, 11)) < prior(5, *range(1, 11)) < 1


def test_a_full_index_forgets_the_oldest_text():
    index = SuffixIndex(1000, 100_000)
    for start in range(0, 5000, 100):
        index.add([(0, text(*range(start, start + 100)))])
    assert index.size < 1000
    assert next_token(index, 10, 11, 12) is None
    assert all(next_token(index, n, n + 1, n + 2) == n + 3 for n in range(4210, 5000, 100))


RECORDS = [Record(bytes([n] * 8), NO_TENANT, bytes([n] * 4 * n)) for n in range(1, 6)]


@given(st.data())
def test_a_torn_or_damaged_archive_loses_only_its_tail(tmp_path_factory, data):
    directory = tmp_path_factory.mktemp("archive")
    log = ArchiveLog(directory, 1 << 20)
    for record in RECORDS:
        log.append(record)
    (path,) = directory.iterdir()
    whole = path.read_bytes()
    assert list(decode_file(whole)) == RECORDS
    at = data.draw(st.integers(0, len(whole) - 1))
    intact = sum(whole.index(record.id) + 28 + len(record.tokens) <= at for record in RECORDS)
    path.write_bytes(
        whole[:at] + data.draw(st.sampled_from([b"", bytes([whole[at] ^ 1]) + whole[at + 1 :]]))
    )
    ArchiveLog(directory, 1 << 20).append(RECORDS[0])
    assert list(log.read()) == [RECORDS[:intact], RECORDS[:1]]


def test_the_archive_keeps_to_its_budget_and_keeps_the_newest(tmp_path):
    log = ArchiveLog(tmp_path, 200_000)
    for n in range(1000):
        log.append(Record(n.to_bytes(8), NO_TENANT, bytes(1000)))
    assert 150_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 202_000
    kept = [int.from_bytes(record.id) for records in log.read() for record in records]
    assert kept == list(range(1000 - len(kept), 1000))


def fitted_cost(seconds_of):
    cost = StepCost(Pace(0.02, 0.05), efficient_rows=64)
    for _ in range(20):
        for rows in (1, 1, 1, 2, 3, 4, 5, 8, 12, 16):
            cost.observe(BatchShape().joined(rows, rows, 500), seconds_of(rows))
    return cost


def test_the_cost_model_learns_that_four_rows_can_cost_less_than_three():
    def tiled(rows):
        return 0.02 + 0.07 * (rows // 4) + 0.03 * (rows % 4)

    predicted = fitted_cost(tiled).seconds(
        [BatchShape().joined(rows, rows, 500) for rows in (1, 3, 4, 16)]
    )
    assert predicted == pytest.approx([tiled(rows) for rows in (1, 3, 4, 16)], rel=0.1)


@pytest.mark.parametrize(("chances", "taken"), [([0.9, 0.6, 0.3], 2), ([0.3], 0), ([0.5] * 9, 4)])
def test_a_draft_token_is_sent_when_it_should_save_more_than_its_row_costs(chances, taken):
    cost = fitted_cost(lambda rows: 0.03 + 0.02 * rows)
    options = [DraftOption(0, 1, 500, probability) for probability in chances]
    # The step already has many forced tokens, which must not make drafts look less useful.
    batch = BatchShape().joined(8, 1, 500)
    assert len(select(cost, marginal_costs(cost, [500]), batch, options, room=4)) == taken


def test_a_draft_is_priced_by_the_experts_that_it_adds():
    def sent(experts, rows):
        cost = StepCost(Pace(0.005, 0.05), 64, experts)
        batch, options = BatchShape().joined(rows, 1, 500), [DraftOption(0, 1, 500, 0.4)]
        return len(select(cost, marginal_costs(cost, [500]), batch, options, room=4))

    olmoe = ExpertUse(chosen_share=8 / 64, weight_share=0.7)
    assert (sent(None, rows=1), sent(olmoe, rows=1), sent(olmoe, rows=40)) == (1, 0, 1)


def test_a_value_that_the_input_mentions_is_proposed_beside_the_commoner_one():
    chat = ChatPrompt(
        (Message("system", "English food"), Message("user", "It is a Chinese place."))
    )
    context = DraftContext(text(), b'{"food": "', "", text(), InputWords(chat, ByteTokenizer()))
    english, chinese, end = (ByteTokenizer().encode_fragment(each)[0] for each in 'EC"')
    matches = [(9, english), (9, english), (9, chinese), (9, end)]
    assert [each.token for each in votes(matches, context)] == [english, chinese]
    assert [context.in_input(token) for token in (english, chinese, end)] == [False, True, None]
    assert context._replace(answer=b"Chi").in_input(chinese) is False
