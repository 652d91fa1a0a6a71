"""The selector on words alone, what the models may say, and the semantic cache's vetoes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reame.protocol.events import Text
from reame_gateway.concierge import consulting
from reame_gateway.concierge.index import FactIndex
from reame_gateway.concierge.selector import by_evidence, by_words
from reame_gateway.pipeline.semantic_cache import is_vetoed

FACTS = [
    "Haircut: £20",
    "Haircut – Duration: 30 minutes",
    "Children's haircut: £12",
    "Beard trim: £9",
    "Hours – Mon-Fri: 9:00-18:00",
    "Hours – Saturday: 9:00-13:00",
    "Info: We do not do perms.",
    "Telefono: 0521 000 111",
    "Colorazione completa: 45,00 €",
    "Haircut – Notes: Wash included; over-16s only",
    "Shave with towel: £15",
    "Shave without towel: £11",
    "Pulizia del viso: 48 €",
    "Pagamenti: Accettiamo il bancomat.",
    "P. IVA: 00000000417",
    "Reviews: “They did my whole beard dye for just £5, and I was out in no time!”",
    "Info: Students get 10% off.",
    "Lezione di trucco: 30 €",
    "Durata trucco: 40 minuti",
    "Sauna – Members: £4",
    "Sauna – Non-members: £7",
    "Tisane: 2,50 l'etto",
]
INDEX = FactIndex(FACTS)


def select(question):
    query = INDEX.read(question)
    clear = by_words(INDEX, query)
    return by_evidence(INDEX, query, None).facts if clear is None else clear


@pytest.mark.parametrize(
    ("question", "numbers"),
    [
        ("How much is a haircut?", [0]),
        ("how long does a hiarcut take", [1]),
        ("Price of a haircut for my son?", [2]),
        ("Are you open on Wednesday?", [4]),
        ("What are your opening hours?", [4, 5]),
        ("How much is a perm?", [6]),
        ("What's your phone number?", [7]),
        ("QUANTO COSTA LA COLORAZIONE", [8]),
        ("How much is a shave without a towel?", [11]),
        ("How much is a shave with a towel?", [10]),
        ("How much is that neat trim?", [3]),
        ("Avete il POS?", [13]),
        ("Qual è la vostra partita IVA?", [14]),
        ("Is there a student discount?", [16]),
        ("How much is a whole beard dye?", []),
        ("Quanto dura la lezione di trucco?", [18]),
        ("How much is the sauna for members?", [19]),
        ("How much is the sauna for non-members?", [20]),
        ("Quanto costano le tisane?", [21]),
        ("How much is a nose trim?", []),
        ("How long does a beard trim take?", []),
        ("How much is a manicure?", []),
        ("What is your email?", []),
        ("Quanto dura la colorazione?", []),
        ("???", []),
    ],
)
def test_it_answers_offers_or_refuses(question, numbers):
    assert select(question) == [FACTS[number] for number in numbers]


@given(st.text() | st.lists(st.sampled_from(" ".join(FACTS).split())).map(" ".join))
def test_no_question_and_no_reply_of_a_model_yields_anything_but_a_fact(text):
    assert set(select(text)) <= set(FACTS)
    for reply in (text, f'{{"fact": "{text}"}}', '{"fact": "Haircut: £1"}', '{"fact": ["x"]}'):
        assert set(consulting.chosen(Text(reply), FACTS) or ()) <= set(FACTS)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Is 12 prime?", "Is 13 prime?"),
        ("A table for two", "A table for three"),
        ("What is 3 + 4?", "What is 3 * 4?"),
        ("Trains from Rome to Milan", "Trains from Milan to Rome"),
        ("Paris weather today", "Rome weather today"),
        ("Why can I log in?", "Why can't I log in?"),
        ("Pizza con glutine", "Pizza senza glutine"),
        ("open on monday?", "open on sunday?"),
    ],
)
def test_numbers_names_and_negation_veto_a_paraphrase(first, second):
    assert is_vetoed(first, second)
    assert not is_vetoed(first, f"Please, {first}")
