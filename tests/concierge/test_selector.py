"""The selector on words alone, and how it reads dates and kinds of value."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reame_gateway.concierge.evidence import Comparison
from reame_gateway.concierge.index import Index
from reame_gateway.concierge.selector import SURE, Shortlist
from reame_gateway.concierge.sheet import Sheet
from reame_gateway.concierge.terms import Kinds
from reame_gateway.concierge.weights import fitted_weights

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
INDEX = Index(Sheet(tuple(FACTS)))


def select(question):
    return Shortlist(Comparison(INDEX, question, fitted_weights()), fitted_weights()).select(None)


@pytest.mark.parametrize(
    ("question", "numbers"),
    [
        ("How much is a haircut?", [0]),
        ("Are you open on Wednesday?", [4]),
        ("QUANTO COSTA LA COLORAZIONE", [8]),
        ("How much is a shave without a towel?", [11]),
        ("How much is a shave with a towel?", [10]),
        ("Qual è la vostra partita IVA?", [14]),
        ("Is there a student discount?", [16]),
        ("How much is the sauna for members?", [19]),
        ("How much is the sauna for non-members?", [20]),
        ("Quanto costano le tisane?", [21]),
        ("How much is a nose trim?", []),
        ("How much is a manicure?", []),
        ("What is your email?", []),
        ("???", []),
    ],
)
def test_it_answers_or_refuses(question, numbers):
    selection = select(question)
    facts = selection.best if selection.confidence >= SURE else []
    assert facts == [FACTS[number] for number in numbers]


@given(st.text() | st.lists(st.sampled_from(" ".join(FACTS).split())).map(" ".join))
def test_no_question_yields_anything_but_facts(text):
    selection = select(text)
    assert {*selection.best, *selection.ranking} <= set(FACTS) and 0 <= selection.confidence <= 1


@pytest.mark.parametrize(
    ("line", "fitting", "contradicting"),
    [
        ("Pitch – August: £30", "A pitch in August", "A pitch in June"),
        ("Pré ( Octobre à Avril ): 260 €", "Le pré en décembre ?", "Le pré en juillet ?"),
        ("Geöffnet: Mo-Fr 9-18", "Haben Sie mittwochs so offen?", "Und am Sonntag?"),
        ("Lunes a Jueves: 13:00", "¿Abrís el martes?", "¿Abrís el sabado?"),
        ("定休日: 日曜", "日曜日は休みですか", "月曜日は休みですか"),
        ("Camera – 3 notti: 90 €", "Per 3 notti?", "Per 2 notti?"),
    ],
)
def test_another_date_or_count_rules_a_line_out(line, fitting, contradicting):
    index = Index(Sheet((line,)))
    assert not Comparison(index, fitting, fitted_weights()).ruled_out[0]
    assert Comparison(index, contradicting, fitted_weights()).ruled_out[0]


@pytest.mark.parametrize(
    ("value", "kinds"),
    [
        ("CHF 155 · 80 Min.", {"price", "duration"}),
        ("約60分", {"duration"}),
        ("9:00–18:00", {"clock_time"}),
        ("Via dei Tigli 12, 43100 Parma", {"address"}),
        ("01632 960 111 · hi@shop.example", {"phone", "email"}),
    ],
)
def test_a_value_shows_its_kinds(value, kinds):
    assert {kind for kind, has in Kinds.of(value)._asdict().items() if has} == kinds
