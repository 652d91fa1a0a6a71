"""The arithmetic under tasks, with no server and no embedding model."""

import datetime
import math
import random

import numpy as np
import pytest
from scipy import sparse

from reame_gateway.learning import clusters
from reame_gateway.learning.calibration import Calibration, sure_threshold
from reame_gateway.learning.classifier import Classifier, Target
from reame_gateway.learning.kernel_ridge import KernelRidge
from reame_gateway.learning.neighbours import NgramIndex
from reame_gateway.learning.ngrams import NgramVectorizer, count_ngrams
from reame_gateway.learning.rows import RowEncoder, Rows
from reame_gateway.learning.span_tagger import SpanTagger, words_of
from tests.support.task_data import QUEUES, tickets, trips


def rows_of(inputs):
    cells = [{"": each} if isinstance(each, str) else each for each in inputs]
    return Rows(cells, np.zeros((len(cells), 0), np.float32))


def accuracy(examples, tests):
    labels = sorted({label for _, label in examples})
    target = Target(rows_of([""] * len(labels)), [[labels.index(it)] for _, it in examples])
    classifier = Classifier(rows_of([given for given, _ in examples]), [target])
    (choices,) = classifier.predict(rows_of([given for given, _ in tests])).fields
    return np.mean(
        [labels[i] == it for i, (_, it) in zip(choices.candidates[:, 0], tests, strict=True)]
    )


def test_an_examples_held_out_score_is_that_of_a_model_fitted_without_it():
    texts, queues = zip(*tickets()[:30], strict=True)
    targets = sparse.csr_array(np.eye(4, dtype=np.float32)[list(map(QUEUES.index, queues))])
    encoder = RowEncoder(rows_of(texts), rows_of([]), targets)
    encoded, first, rest = encoder(rows_of(texts)), np.arange(1), np.arange(1, 30)
    held_out = KernelRidge(encoded, targets, encoder.columns).fit(encoded, 1)
    without = KernelRidge(encoded[rest], targets[rest], encoder.columns)
    without.fit(encoded[rest], 1)
    unseen = without.predict(encoded[first])
    assert np.allclose(held_out.views, unseen.views, atol=5e-3) and np.ptp(unseen.views.joint) > 0.1
    assert np.allclose(held_out.nearest, unseen.nearest, atol=5e-3)


def test_the_index_gives_one_row_the_cosines_that_it_gets_among_others():
    counts = count_ngrams([text for text, _ in tickets()])
    vectorize = NgramVectorizer(counts)
    rows, queries = vectorize.weigh(counts), vectorize(["Refund my tent", "\uffff?", ""])
    index, exact = NgramIndex(rows), (queries @ rows.T).toarray()
    alone = np.concatenate([index.products(queries[[row]]) for row in range(3)])
    assert np.allclose(alone, index.products(queries), atol=1e-5)
    assert np.allclose(alone, exact, atol=3e-3) and exact.max() > 0.3


def test_many_examples_are_learned_in_clusters_even_if_most_are_alike(monkeypatch):
    for name, size in {
        "_MOST_UNCLUSTERED": 100,
        "_OWN": 40,
        "_MOST_OWN": 80,
        "_BEYOND": 40,
    }.items():
        monkeypatch.setattr(clusters, name, size)
    assert accuracy(tickets()[:150], tickets()[150:]) >= 0.95
    assert accuracy([("same", "a")] * 300 + [("other", "b")] * 5, [("same", "a")]) == 1


def payment(chance, amount_as, date_as):
    amount = round(math.exp(chance.uniform(3, 10)), 2)
    day = datetime.date(2030, 1, 1) + datetime.timedelta(chance.randrange(365))
    cells = {"note": chance.choice(tickets())[0], "amount": amount_as(amount), "date": date_as(day)}
    return cells | {"branch": chance.choice("NSEW"), "id": str(chance.random())[2:9]}, amount, day


@pytest.mark.parametrize(
    ("amount_as", "date_as"),
    [
        (str, str),
        ("${:,.2f}".format, "{:%m/%d/%Y}".format),
        (lambda it: f"{it:,.2f} €".translate(str.maketrans(".,", ",.")), "{:%d.%m.%y}".format),
    ],
)
@pytest.mark.parametrize(
    "rule",
    [
        lambda cells, amount, day: amount > 1500,
        lambda cells, amount, day: day.weekday() > 4,
        lambda cells, amount, day: amount > 300 and cells["branch"] in "NS",
    ],
)
def test_numbers_dates_and_categories_decide_beside_text_that_does_not(amount_as, date_as, rule):
    chance = random.Random(0)
    rows = [payment(chance, amount_as, date_as) for _ in range(400)]
    labelled = [(row[0], rule(*row)) for row in rows]
    assert accuracy(labelled[:250], labelled[250:]) >= 0.93


@pytest.mark.parametrize("spelling", ["−305", "(305)", "305-", "-$305", "$ -305", ".55", "0.55"])
def test_a_small_or_negative_number_is_read_as_one(spelling):
    examples = [({"x": str(number / 4)}, number > 4) for number in range(-40, 40)]
    assert accuracy(examples, [({"x": spelling}, False)]) == 1


def test_a_sure_threshold_keeps_its_precision_on_new_rows_and_needs_enough_of_them():
    random = np.random.default_rng(0)
    chances = random.beta(5, 1, (2, 3000))
    right = random.random(chances.shape) < chances
    overconfident = chances**0.3
    calibrate = Calibration.fit(overconfident[0], right[0])
    assert calibrate(overconfident[1]).mean() == pytest.approx(right[1].mean(), abs=0.02)
    sure = calibrate(overconfident[1]) >= sure_threshold(
        calibrate(overconfident[0]), right[0], 0.95
    )
    assert right[1][sure].mean() >= 0.95 and sure.mean() > 0.2
    assert sure_threshold(np.linspace(0.9, 1, 30), np.ones(30, bool), 0.95) == math.inf
    assert sure_threshold(np.linspace(0.9, 1, 60), np.ones(60, bool), 0.95) == 0.9


def tag(examples, texts):
    cells, new = [{"": text} for text, _ in examples], [{"": text} for text in texts]
    vectors = dict.fromkeys(words_of(cells + new), np.zeros(0, np.float32))
    tagger = SpanTagger(cells, [values for _, values in examples], vectors)
    return [[each.text for each in found] for found in tagger.predict(new, vectors)]


def test_spans_are_found_in_a_script_without_spaces():
    cities = ["東京", "大阪", "名古屋", "札幌", "福岡", "仙台"]
    examples = [(f"{a}から{b}までの切符", [a, b]) for a in cities for b in cities if a != b]
    assert tag(examples, ["横浜から鹿児島までの切符"]) == [["横浜", "鹿児島"]]


def test_a_field_that_an_example_leaves_out_is_not_learned_as_empty():
    examples = [
        (text, [values["origin"], values["destination"] if number % 4 == 0 else None])
        for number, (text, values) in enumerate(trips(80))
    ]
    assert tag(examples, ["I need to get to Perth from Boston"]) == [["Boston", "Perth"]]
