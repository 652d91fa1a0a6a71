"""From a page, a list or a table to facts."""

import csv
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from bench.exam import businesses
from reame.cli.condense import facts_of
from reame.errors import UserError
from reame_gateway.concierge.stenografo.condense import condense
from tests.support.servers import assert_one_line, reame

EXAMS = businesses("tuning")
PRICES = ["Café table: 1.234,50 €", "Chair: 45,00 €"]
PLACES = ["mill", "church", "quarry", "orchard", "castle", "forest", "station", "meadow"]
CSV = "Item;Price\nCafé table;1.234,50 €\nChair;45,00 €\n"


@pytest.mark.parametrize("exam", EXAMS, ids=lambda exam: exam.name)
def test_values_are_copies_no_number_is_lost_and_a_sheet_stays_as_it_is(exam):
    facts, text, spaced = condense(exam.source), exam.source, exam.source
    if exam.name.endswith(".html"):
        page = LexborHTMLParser(text)
        page.strip_tags(["script", "style"])
        text, spaced = page.body.text(), page.body.text(separator=" ")
    elif exam.name.endswith(".csv"):
        spaced = " ".join(cell for row in csv.reader(text.splitlines()) for cell in row)
    elif exam.name.endswith(".md"):
        text = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", text)
    # Elements side by side may be shown with a gap or without.
    sheet, text = "\n".join(facts), " ".join(f"{text} {spaced}".split()).replace("**", "")
    assert [fact for fact in facts if fact.partition(": ")[2] not in text] == []
    assert [each for each in re.findall(r"\d[\d.,:]*\d|\d", spaced) if each not in sheet] == []
    assert all(question.is_met_by(sheet) for question in exam.questions if question.marks)
    assert not re.search("(?i)cookie|newsletter|passionate|gallery|(?-i:Benvenut)", sheet)
    assert condense(sheet) == facts


@pytest.mark.parametrize(
    ("source", "facts"),
    [
        (
            "<div><div class=c><div>Cut</div><div>€20</div></div><div class=c><div>Dye</div><div>"
            "€45</div><div>By appointment only</div></div></div>",
            ["Cut: €20", "Dye (By appointment only): €45"],
        ),
        (
            "<h2>Sauna</h2><p>Entry is €9. By appointment only. We do not lend towels.</p>",
            ["Sauna: Entry is €9. By appointment only.", "Sauna: We do not lend towels."],
        ),
        ("<dl><dt>Cut</dt><dd><s>€25</s> €20&nbsp;each</dd></dl>", ["Cut: ~~€25~~ €20\xa0each"]),
        (
            "<nav><a href=/>Home</a> <a href=/2>Page 2</a><p><a href=tel:1>01632 960 111</a></p>"
            "</nav>",
            ["Phone: 01632 960 111"],
        ),
        (
            "<h2>Bakes</h2><ul class=cookies><li>Oat cookies: £2</li></ul>",
            ["Bakes – Oat cookies: £2"],
        ),
        (
            "<table><tr><th>Room<th>Season<th>Price<tr><td rowspan=2>Double<td>Low<td>€60<tr><td>"
            "High<td>€90</table>",
            ["Double – Low: €60", "Double – High: €90"],
        ),
        (
            "price,sku,name\n4.50,A1,Tea\n6.00,A2,Cake",
            ["Tea – price: 4.50", "Tea – sku: A1", "Cake – price: 6.00", "Cake – sku: A2"],
        ),
        ("Tea 4,50\nCake 6,00", ["Tea: 4,50", "Cake: 6,00"]),
        ("b: 2\n\n  a:  1 ", ["b: 2", "  a:  1 "]),
        ("<div>" * 3000 + "Deep: 1", ["Deep: 1"]),
        (
            "<p>Cut: €19<sup>99</sup><p>Dye: <b>$9</b><i>50</i><p>Wash: €4.<sup>50</sup>",
            ["Cut: €19⁹⁹", "Dye: $9⁵⁰", "Wash: €4.50"],
        ),
        (
            "<p hidden>Staff: €5</p><div style='display: none'><p hidden>Code: 4471</div>"
            "<div role=tabpanel hidden>Cut: <i style='text-decoration:line-through'>€25</i> €20",
            ["Cut: ~~€25~~ €20"],
        ),
        ("Pizza**: €8\nNewsletter: monthly", ["Pizza**: €8", "Newsletter: monthly"]),
        ("a: 1\nb: 2\nWe love dogs.\nc: 3", ["a: 1", "b: 2", "We love dogs.", "c: 3"]),
        (
            "Item,Price,Days,Notes\nRug,£14,6,per m2\nCoat,£9,2,We do not take fur",
            [
                "Rug (per m2): £14",
                "Rug – Days: 6",
                "Coat: £9",
                "Coat – Days: 2",
                "Coat – Notes: We do not take fur",
            ],
        ),
        (
            "SERVICING\nE-bike .... £85\n    allow 3 days\nTandem .... £90",
            ["SERVICING – E-bike (allow 3 days): £85", "SERVICING – Tandem: £90"],
        ),
        (
            "# Shop\n- E-bike: £85\n  - allow 3 days\n  - We collect it\n- Tandem: £90",
            ["E-bike: We collect it", "E-bike (allow 3 days): £85", "Tandem: £90"],
        ),
        (
            "HIRE    Day    Week\nHybrid  £21    £75\n\nHOURS\nMon      Closed",
            ["HIRE – Hybrid – Day: £21", "HIRE – Hybrid – Week: £75", "HOURS – Mon: Closed"],
        ),
        ("<p>Free collection over £30", ["Info: Free collection over £30"]),
        (
            "<div class=cookie-bar>This site keeps cookies for 12 months.</div><p>7 Mill Lane<br>"
            "Leeds LS7 0ZZ<p>01632 960 111 / hi@mill.example",
            [
                "Address: 7 Mill Lane Leeds LS7 0ZZ",
                "Phone: 01632 960 111",
                "Email: hi@mill.example",
            ],
        ),
        (
            "<h2>About us</h2><p>We love wood! Time stands still. We work across the county.",
            ["About us: We work across the county."],
        ),
        (
            "<p>Pass: £30 / month, £80 / term, £300 / year",
            ["Pass: £30 / month, £80 / term, £300 / year"],
        ),
        (
            "Tea\nItem   Small   Large\n----   -----   -----\nGreen          £4\nBlack  £2      £3",
            ["Tea – Green – Large: £4", "Tea – Black – Small: £2", "Tea – Black – Large: £3"],
        ),
        ("-  MOT   £45\n-  Tyre  £60", ["MOT: £45", "Tyre: £60"]),
        (
            "Deposits are  not refunded  if you cancel  later than two whole days\n"
            "before arrival,  and we  do not take  dogs.",
            [
                "Info: Deposits are not refunded if you cancel later than two whole days "
                "before arrival, and we do not take dogs."
            ],
        ),
        (
            "~ PRIMI ~\nGnocchi* .... 10,50\nsolo il giovedì\n  Coperto: incluso\n\n* surgelati",
            ["PRIMI – Gnocchi (solo il giovedì) (surgelati): 10,50", "PRIMI – Coperto: incluso"],
        ),
        (
            "<dl><dt>Monday<dt>Friday<dd>8am – 7pm</dl><p><a href=mailto:hi@vet.example>Write</a>",
            ["Monday, Friday: 8am – 7pm", "Email: hi@vet.example"],
        ),
        (
            "# Hive\n- Parking\n  - Cars[^1]\n    - $8 per day\n\n[^1]: Members only.",
            ["Parking – Cars (Members only): $8 per day"],
        ),
        (
            "<section id=cookies><p>Order cookies on our website 2 days ahead.</section>",
            ["Info: Order cookies on our website 2 days ahead."],
        ),
    ],
    ids=range(29),
)
def test_each_layout(source, facts):
    assert condense(source) == facts


LAKE = [f"The {place} lies beyond the lake." for place in PLACES]
ADVERTISEMENT = f"""<h2>Find your pace</h2><h3>Canoes</h3><p>{" ".join(LAKE)} We love it here!
    Life jackets are provided for all ages. We were young. We lend you a dry bag. Discover more!
    <ul><li>Old shoes work best.</ul>
    <div class=c><p>“The best day of our holiday. We will be back.”<p>A happy family</div>
    <div class=c><p>“It was worth all 40 miles. Do go.”<p>A visitor</div>
    <footer><form><h4>Fancy some news?</h4><p>Letters from the bank.</form><p>01632 960 111"""


def test_in_an_advertisement_a_sentence_must_state_something_or_be_listed():
    assert condense(ADVERTISEMENT) == [
        "Canoes: Life jackets are provided for all ages.",
        "Canoes: We lend you a dry bag.",
        "Canoes: Old shoes work best.",
        "Find your pace – Canoes: “It was worth all 40 miles. Do go.”",
        "Phone: 01632 960 111",
    ]


def test_a_sober_paragraph_of_an_advertisement_is_kept_whole():
    sober = ["Each hut has a stove.", "The lake is 5 minutes away."]
    facts = condense(f"<h2>Huts</h2><p>{' '.join(sober)}</p>{ADVERTISEMENT}")
    assert facts[:2] == [f"Huts: {each}" for each in sober]


def test_a_plain_description_keeps_every_sentence():
    assert condense(f"<h2>Walks</h2><p>{' '.join(LAKE)}") == [f"Walks: {each}" for each in LAKE]


@pytest.mark.parametrize(
    "content",
    [
        *(CSV.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")),
        CSV.replace(";", "\t").replace("\n", "\r\n").encode(),
        ("Price list;\n\n" + CSV + ";\n").encode(),
        'Item,Price\nCafé table,"1.234,50 €"\nChair,"45,00 €"'.encode(),
    ],
    ids=range(6),
)
def test_encodings_separators_and_decimal_commas(tmp_path, content):
    for name in ("prices.csv", "prices.txt"):
        (tmp_path / name).write_bytes(content)
        assert facts_of([tmp_path / name]) == PRICES


PIECES = '<p> </p> <h2> </h2> <table> <tr> <td> <th> <li> <b> <br> <footer> <nav> # * | --- , ; : "'


@given(st.lists(st.sampled_from([*PIECES.split(), "€5", "12", "Cut", "only", *".? \n\t"])))
def test_any_text_gives_labelled_lines_or_a_clear_error(parts):
    try:
        facts = condense("".join(parts))
    except UserError:
        return
    source = "".join(parts).splitlines()
    assert all((": " in fact or fact in source) and "\n" not in fact for fact in facts)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b" \n", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (b"a: 1\n" * 900_000, "over 4 MB"),
    ],
    ids=range(3),
)
def test_the_command_refuses_what_it_cannot_use(tmp_path, content, words):
    (tmp_path / "source").write_bytes(content)
    assert_one_line(reame("condense", tmp_path / "source"), words)
