"""From a page, a list or a table to facts."""

import csv
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from selectolax.lexbor import LexborHTMLParser

from bench.exam import businesses
from reame.errors import UserError
from reame_gateway.concierge.stenografo.condense import condense

EXAMS = businesses("tuning") + businesses("cluttered")


def table(*rows):
    return "<table>" + "".join(f"<tr>{row}" for row in rows) + "</table>"


def json_ld(thing, language="en"):
    script = f'<script type="application/ld+json">{json.dumps(thing)}</script>'
    return f"<html lang={language}>{script}<body>"


def cases(**named):
    return pytest.mark.parametrize(("source", "facts"), named.values(), ids=named.keys())


@pytest.mark.parametrize("exam", EXAMS, ids=lambda exam: exam.name)
def test_no_word_is_invented_no_number_is_lost_and_a_sheet_stays_as_it_is(exam):
    facts, shown = condense(exam.source), exam.source
    if exam.name.endswith(".html"):
        page = LexborHTMLParser(shown)
        page.strip_tags(["script", "style"])
        for notice in page.css("body > [class*=consent]"):
            notice.decompose()
        shown = re.sub(r"©[^\d.]*\d{4}", "", page.body.text(separator=" "))
    elif exam.name.endswith(".csv"):
        rows = list(csv.reader(shown.splitlines()))
        shown = " ".join(cell for row in rows[1:] for cell in row)
    sheet = "\n".join(facts)
    words = LexborHTMLParser(exam.source).text() + exam.source
    assert [word for word in re.findall(r"[^\W\d]+", sheet) if word not in words] == []
    assert [each for each in re.findall(r"\d[\d.,:]*\d", shown) if each not in sheet] == []
    assert [q.text for q in exam.questions if q.marks and not any(map(q.is_met_by, facts))] == []
    assert condense(sheet) == facts


@cases(
    cards_of_divs=(
        "<div><div class=c><div>Cut</div><div>€20</div></div><div class=c><div>Dye</div><div>"
        "€45</div><div>By appointment only</div></div></div>",
        ["Cut: €20", "Dye: €45 · By appointment only"],
    ),
    name_and_duration_beside_the_price=(
        "<h2>Chats</h2>"
        "<div class=r><div><span>Démêlage</span><span>30 min</span></div><span>33 €</span></div>"
        "<div class=r><div><span>Griffes</span><span>10 min</span></div><span>9 €</span></div>",
        ["Chats – Démêlage: 33 € · 30 min", "Chats – Griffes: 9 € · 10 min"],
    ),
    no_feature_labels_a_price=(
        "<div class=card><h3>Main hall</h3><p>Room for a dance.</p><ul><li>Sprung floor"
        "<li>Step-free entrance</ul><div>From £18/hour</div><a href=#b>Book the hall</a></div>",
        ["Main hall: From £18/hour · Room for a dance. Sprung floor · Step-free entrance"],
    ),
    names_and_prices_that_take_turns=(
        "<h2>Bar</h2><p>Tee<p>2,50 €<p>Kaffee<p>ab 3 €<p>Alle Preise mit Steuer",
        ["Bar – Tee: 2,50 €", "Bar – Kaffee: ab 3 €", "Bar: Alle Preise mit Steuer"],
    ),
    descriptions_before_the_price=(
        "<h2>Pizze</h2><p>Marinara<p>Aglio e origano<p>6 €<p>Diavola<p>Salame<p>8 €",
        ["Pizze – Marinara: 6 € · Aglio e origano", "Pizze – Diavola: 8 € · Salame"],
    ),
    descriptions_after_a_named_price=(
        "<h2>Pizze</h2><p>Dal forno<p>Marinara 6 €<p>Aglio e origano<p>Diavola 8 €<p>Salame",
        [
            "Pizze: Dal forno",
            "Pizze: Marinara 6 € · Aglio e origano",
            "Pizze: Diavola 8 € · Salame",
        ],
    ),
    name_and_price_above_a_description=(
        "<ul><li><a href=#><div><span>Soup</span><span>$8</span></div><p>With leeks</p></a></ul>",
        ["Soup: $8 · With leeks"],
    ),
    a_price_before_its_name=(
        "<ul><li><span>8 €</span>Marinara<li><span>11 €</span>Diavola</ul>",
        ["Marinara: 8 €", "Diavola: 11 €"],
    ),
    cents_in_a_box_of_their_own=(
        "<h3>Basic</h3><div><span>€</span><span>8</span><div>50</div></div>",
        ["Basic: €8⁵⁰"],
    ),
    a_price_before_a_name_that_has_another=(
        "<h3>Lessons</h3><p><b>£185</b> <span>Five hours, save £5</span>"
        "<p><b>£360</b> <span>Ten hours, save £20</span>",
        ["Lessons: Five hours, save £5 · £185", "Lessons: Ten hours, save £20 · £360"],
    ),
    a_grid_with_a_title_and_a_blank_corner=(
        "<div><h3>Noleggio</h3><div><span></span><span>Feriali</span><span>Festivi</span></div>"
        "<div><span>Lettino</span><span>€ 8</span><span>€ 14</span></div></div>",
        ["Noleggio – Lettino – Feriali: € 8", "Noleggio – Lettino – Festivi: € 14"],
    ),
    an_accordion=(
        "<div aria-expanded=false><a href=''>Refunds</a></div><div><p>Until the day before.</div>",
        ["Refunds: Until the day before."],
    ),
    days_and_hours=(
        "<h2>Zeiten</h2><p>Dienstag<br>10:00 - 13:00<br>14:00 - 18:00<br>Samstag<br>9:00 - 12:00",
        ["Zeiten – Dienstag: 10:00 - 13:00 · 14:00 - 18:00", "Zeiten – Samstag: 9:00 - 12:00"],
    ),
    a_heading_in_a_wrapper_of_its_own=(
        "<div class=top><p>Dogs</p><h2>Grooming</h2></div><div class=grid>"
        "<div><h2>Bath</h2><h1>£20</h1></div><div><h2>Trim</h2><h1>£30</h1></div></div>",
        ["Dogs – Grooming – Bath: £20", "Dogs – Grooming – Trim: £30"],
    ),
    a_cards_title_ends_with_it=(
        "<h2>Rooms</h2><div><h3>Single</h3><p>€50</div><div><h3>Double</h3><p>€80</div>"
        "<p>Breakfast is included.<footer><p>Parking is free.",
        [
            "Rooms – Single: €50",
            "Rooms – Double: €80",
            "Rooms: Breakfast is included.",
            "Parking is free.",
        ],
    ),
    tabs=(
        "<ul><li><a role=tab href=#w>Damen</a><li><a role=tab href=#m>Herren</a></ul>"
        "<div id=w><p>Schnitt: 40 €</div><div id=m hidden><p>Schnitt: 25 €</div>",
        ["Damen – Schnitt: 40 €", "Herren – Schnitt: 25 €"],
    ),
    terms_that_share_a_definition=(
        "<dl><dt>Monday<dt>Friday<dd>8am – 7pm</dl>",
        ["Monday, Friday: 8am – 7pm"],
    ),
    an_answer_stays_whole=(
        "<h2>FAQ</h2><details><summary>駐車場はありますか？</summary><p>はい。三台まで停められます。"
        "</details><div><button>Do you take dogs too?</button><div>Yes. They must be on a lead.",
        [
            "駐車場はありますか？: はい。三台まで停められます。",
            "Do you take dogs too?: Yes. They must be on a lead.",
        ],
    ),
    sentences_with_their_conditions_and_abbreviations=(
        "<h2>Sauna</h2><p>Der Eintritt kostet 9 € inkl. Handtuch und Bademantel. Nur mit Termin. "
        "Kinder unter zwölf haben keinen Zutritt.",
        [
            "Sauna: Der Eintritt kostet 9 € inkl. Handtuch und Bademantel. Nur mit Termin.",
            "Sauna: Kinder unter zwölf haben keinen Zutritt.",
        ],
    ),
    an_address_stays_whole=(
        "<h4>Address</h4><p>The Old School<br>Example Lane, Sampleton<br>ZZ1 1ZZ",
        ["Address: The Old School · Example Lane, Sampleton · ZZ1 1ZZ"],
    ),
    no_label_is_invented=(
        "<title>Boote</title><nav><a href=/>Start</a> <a href=/2>Seite 2</a>"
        "<p><a href=tel:1>030 5550100</a></nav><p><a href=mailto:boot@example.org>Schreiben</a>",
        ["Boote: 030 5550100 · Schreiben (boot@example.org)"],
    ),
    a_title_alone_is_a_statement=(
        "<h2>Camp</h2><div><h3>Pets welcome</h3></div><h2>Links</h2><a href=/>Home</a>",
        ["Camp: Pets welcome"],
    ),
    raised_cents=(
        "<p>Cut: €19<sup>99</sup><p>Dye: <b>$9</b><i>50</i><p>Wash: €4.<sup>50</sup>",
        ["Cut: €19⁹⁹", "Dye: $9⁵⁰", "Wash: €4.50"],
    ),
    deep_nesting=("<div>" * 3000 + "Deep: 1", ["Deep: 1"]),
)
def test_a_value_gets_the_titles_that_lead_to_it(source, facts):
    assert condense(source) == facts


@cases(
    blank_header_cell=(
        "<table><caption>Tretboot</caption><thead><tr><th>Dauer<th></thead>"
        "<tr><td>30 Minuten<td>9 €<tr><td>60 Minuten<td>14 €</table>",
        ["Tretboot – 30 Minuten: 9 €", "Tretboot – 60 Minuten: 14 €"],
    ),
    rows_named_in_a_later_column=(
        table("<th>Moto<th>Auto<th>Lavaggio<th>Durata", "<td>6€<td>14€<td>No<td>Al giorno"),
        [
            "Moto: 6€ · Lavaggio: No · Durata: Al giorno",
            "Auto: 14€ · Lavaggio: No · Durata: Al giorno",
        ],
    ),
    spanning_rows=(
        table("<th>Room<th>Season<th>Price", "<td rowspan=2>Twin<td>Low<td>€60", "<td>High<td>€90"),
        ["Twin – Low – Price: €60", "Twin – High – Price: €90"],
    ),
    spanning_headers=(
        table(
            "<th rowspan=2><th colspan=2>Summer",
            "<th>Night<th>Week",
            "<th>Tent<td>€9<td>€50",
            "<th>Van<td colspan=2>Not allowed",
        ),
        [
            "Tent – Summer Night: €9",
            "Tent – Summer Week: €50",
            "Van: Not allowed",
        ],
    ),
    a_duration_stays_with_its_price=(
        table("<td>Cura<td>Durata<td>Prezzo", "<td>Viso<td>60 min<td>48 €"),
        ["Viso – Prezzo: 48 € · Durata: 60 min"],
    ),
    a_bare_number_takes_its_columns_name=(
        table("<th>人数<th>料金", "<td>2<td>3,000円", "<td>3<td>4,200円"),
        ["人数 2 – 料金: 3,000円", "人数 3 – 料金: 4,200円"],
    ),
    a_first_row_that_is_no_header=(
        table("<td>Mon<td>Closed", "<td>Tue<td>9:00-17:00"),
        ["Mon: Closed", "Tue: 9:00-17:00"],
    ),
    titles_between_rows=(
        table("<td colspan=2>Cats", "<td>Bath<td>£9", "<td colspan=2>Dogs", "<td>Bath<td>£15"),
        ["Cats – Bath: £9", "Dogs – Bath: £15"],
    ),
    titles_in_the_corners=(
        table("<th>Ladies<th>Price", "<td>Cut<td>£30", "<th>Gents<th>Price", "<td>Cut<td>£20")
        + table("<th>Dogs<th>", "<td>Cut<td>£25"),
        ["Ladies – Cut – Price: £30", "Gents – Cut – Price: £20", "Dogs – Cut: £25"],
    ),
    descriptions_between_rows=(
        table("<td>Pasta<td>9 €", "<td colspan=2>With pesto", "<td>Soup<td>5 €", "<td>Leek"),
        ["Pasta: 9 € · With pesto", "Soup: 5 € · Leek"],
    ),
    all_in_bold=(
        table("<th>Twin<th>€50", "<th>Loft<th>on request", "<th>Suite<th>€90"),
        ["Twin: €50", "Loft: on request", "Suite: €90"],
    ),
    columns_side_by_side=(
        "<div><div>Tea<br>Cake</div><div>£2<br>£4</div></div>",
        ["Tea: £2", "Cake: £4"],
    ),
    several_items_in_a_row=(
        table("<td>Tea<br>Cake<td>£2<br>£4") + table("<td>Soup<td>£5<td>Pie<td>£7"),
        ["Tea: £2", "Cake: £4", "Soup: £5", "Pie: £7"],
    ),
    inside_a_layout_table=(
        table("<td><a href=/>Home</a><td>" + table("<th>Flat<th>Week", "<td>Attic<td>€400")),
        ["Attic – Week: €400"],
    ),
    made_of_divs=(
        "<div><div><p>Bike<p>Day<p>Week</div><div><p>City<p>£9<p>£40</div>"
        "<div><p>Cargo<p>£20<p>£90</div></div>",
        ["City – Day: £9", "City – Week: £40", "Cargo – Day: £20", "Cargo – Week: £90"],
    ),
)
def test_a_cell_gets_the_names_of_its_row_and_column(source, facts):
    assert condense(source) == facts


@pytest.mark.parametrize(
    "source",
    [
        "<p>Cut: <del>25 €</del> 19 €",
        "Cut: <del>25 €</del> 19 €",
        "<dl><dt>Cut<dd><s>25 €</s> 19&nbsp;€</dl>",
        "<p>Cut: <i style='text-decoration:line-through'>25 €</i> 19 €",
        "<html><style>p{margin:0}.was{text-decoration:line-through}</style>"
        "<p>Cut: <span class=was>25 €</span> 19 €",
        "Cut: ~~25 €~~ 19 €",
        "- **Cut**: ~~25 €~~ 19 €",
    ],
)
def test_a_price_that_was_struck_out_is_left_out(source):
    assert condense(source) == ["Cut: 19 €"]


@pytest.mark.parametrize(
    "clutter",
    [
        "<p hidden>Staff: €5</p><div style='display: none'><p>Code: 4471</div>",
        "<div class=cookie-bar>Wir speichern Cookies 12 Monate. <a href=#>OK</a></div>",
        "<div>Questo sito usa dei cookie. <button>Accetta</button></div>",
        "<section><form><label>Guests</label><select><option>Up to 12</select><p>We hate spam too."
        "</p><button>Pay</button></form><div><div><span>Hours:</span><span>-</span></div>"
        "<div><span>Total price:</span><span>£0</span></div></div></section>",
        "<p>“The best day of our whole holiday. We will be back.”",
        "<footer>© 2026 Mill Lane Ltd. All rights reserved.</footer>",
    ],
    ids=["hidden", "notice", "unnamed notice", "form", "praise", "copyright"],
)
def test_what_is_no_fact_is_left_out(clutter):
    assert condense(f"<p>Cut: €20</p>{clutter}") == ["Cut: €20"]


@cases(
    cookies_for_sale=(
        "<ul class=cookies><li>Oat cookies: £2 <a href=/>Buy</a></ul>",
        ["Oat cookies: £2 Buy"],
    ),
    a_fee_in_a_form=(
        "<form><p>Cleaning: 30 €</p><input></form><p>Entry: 0 €",
        ["Cleaning: 30 €", "Entry: 0 €"],
    ),
    a_page_in_a_form=("<div><form><h1>Rules</h1><p>No dogs.</form></div>", ["Rules: No dogs."]),
    a_title_too_far_up=(
        "<h1>Rates 2031</h1><h2>Cabins</h2><p>Night: €70",
        ["Cabins – Night: €70", "Rates 2031."],
    ),
)
def test_no_figure_or_rule_is_lost(source, facts):
    assert condense(source) == facts


@cases(
    leaders_and_a_note=(
        "SERVICING\nE-bike .... £85\n    Allow 3 days\nTandem .... £90",
        ["SERVICING – E-bike: £85 (Allow 3 days)", "SERVICING – Tandem: £90"],
    ),
    columns_with_a_gap=(
        "Tea\nItem   Small   Large\n----   -----   -----\nBlack  £2      £3\nGreen          £4",
        ["Tea – Black – Small: £2", "Tea – Black – Large: £3", "Tea – Green – Large: £4"],
    ),
    a_description_between_columns=(
        "Döner      6,50 €\nmit Reis\nLahmacun   3,00 €",
        ["Döner: 6,50 € (mit Reis)", "Lahmacun: 3,00 €"],
    ),
    bullets_and_gaps=("-  MOT   £45\n-  Tyre  £60", ["MOT: £45", "Tyre: £60"]),
    decimal_commas_are_no_csv=("Bar\nTea 4,50\nCake 6,00", ["Bar: Tea 4,50", "Bar: Cake 6,00"]),
    justified_prose=(
        "Deposits are  not refunded  if you cancel  later than two whole days\n"
        "before arrival,  and we  do not take  dogs.",
        [
            "Deposits are not refunded if you cancel later than two whole days "
            "before arrival, and we do not take dogs."
        ],
    ),
    a_paragraph=(
        "We open at nine on weekdays. Dogs are welcome in the garden.",
        ["We open at nine on weekdays.", "Dogs are welcome in the garden."],
    ),
    a_footnote=(
        "~ PRIMI ~\nGnocchi* .... 10,50\nsolo il giovedì\nCoperto: incluso\n\n* surgelati",
        ["PRIMI – Gnocchi: 10,50 (solo il giovedì) (surgelati)", "PRIMI – Coperto: incluso"],
    ),
    markdown_lists=(
        "# Hive\n## Extras\n- Parking\n  - Cars[^1]: $8 per day\n\n[^1]: For members only.",
        ["Extras – Parking – Cars: $8 per day (For members only.)"],
    ),
    csv=(
        "Item,Price,Days\nRug,£14,6\nCoat,£9,2",
        ["Rug – Price: £14 · Days: 6", "Coat – Price: £9 · Days: 2"],
    ),
)
def test_text_is_read_by_its_layout(source, facts):
    assert condense(source) == facts


SHOP = {
    "@type": "Store",
    "name": "Radhaus",
    "telephone": "+49 30 5550100",
    "address": {"streetAddress": "Weg 4", "postalCode": "10115", "addressLocality": "Berlin"},
    "openingHoursSpecification": [
        {
            "dayOfWeek": ["https://schema.org/Monday", "Friday"],
            "opens": "09:00:00",
            "closes": "18:00",
        },
        {"dayOfWeek": "Sunday", "opens": "00:00", "closes": "00:00"},
    ],
    "makesOffer": {"itemOffered": {"name": "Tandem"}, "price": 1200.5, "priceCurrency": "EUR"},
    "review": {"name": "Toll", "email": "kunde@example.org"},
}


@cases(
    in_the_pages_language=(
        json_ld({"@graph": [SHOP]}, "de-DE"),
        [
            "Radhaus: +49 30 5550100",
            "Radhaus: Weg 4, 10115, Berlin",
            "Radhaus: Montag, Freitag 09:00–18:00",
            "Tandem: 1.200,50 €",
        ],
    ),
    questions=(
        json_ld(
            {"mainEntity": [{"name": "Dogs?", "acceptedAnswer": {"text": "<p>On a lead.</p>"}}]}
        ),
        ["Dogs?: On a lead."],
    ),
    not_twice=(
        json_ld({"name": "Tea", "offers": {"price": "3", "priceCurrency": "GBP"}}) + "<p>Tea: £3",
        ["Tea: £3"],
    ),
    microdata=(
        "<div itemscope><meta itemprop=name content=Kayak><div itemprop=offers itemscope>"
        "<meta itemprop=price content=15><meta itemprop=priceCurrency content=USD></div></div>",
        ["Kayak: $15.00"],
    ),
    broken=("<html lang=??><script type=application/ld+json>{oops</script><p>Tea: £3", ["Tea: £3"]),
)
def test_schema_org_data_adds_what_the_page_does_not_show(source, facts):
    assert condense(source) == facts


@pytest.mark.parametrize(
    "sheet",
    [
        ["b: 2", "  a:  1 "],
        ["Pizza**: €8", "Newsletter: monthly"],
        ["a: 1", "We love dogs.", "c: 3"],
        ["Dogs welcome", "a: 1", "b: 2", "c: 3", "d: 4"],
        ["Info: We open at nine on weekdays. Dogs are welcome in the garden."],
    ],
)
def test_a_sheet_that_its_owner_has_edited_stays_as_it_is(sheet):
    assert condense("\r\n".join(sheet) + "\r\n") == sheet


TAGS = "<p> </p> <h2> </h2> <table> <tr> <td> <th> <li> <b> <br> <footer> <nav> <div> <dt> <form>"
WORDS = ["€5", "12", "Cut", "only", "We do not lend towels here. ", "料金", "&lt;p&gt;", "  ", ": "]


@given(st.lists(st.sampled_from([*TAGS.split(), *WORDS, "---", *'#*|,;:".?~。- \n\t'])))
def test_any_text_gives_a_clear_error_or_a_sheet_that_reads_back_the_same(parts):
    try:
        facts = condense("".join(parts))
    except UserError:
        return
    assert condense("\n".join(facts)) == facts
