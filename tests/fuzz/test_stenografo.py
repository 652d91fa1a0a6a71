"""Stenografo's readers: any source gives a sound sheet or a clear error."""

import functools
import io
import json
import zipfile
from unittest import mock

import openpyxl
import pytest
import sentencex
from hypothesis import example, given
from hypothesis import strategies as st

from reame.errors import UserError
from reame_gateway.concierge.stenografo import shapes
from reame_gateway.concierge.stenografo.files import condense_files
from reame_gateway.concierge.stenografo.html import parse_html
from tests.support.damage import EDITS, damaged
from tests.support.office_files import archive, docx, paragraph, pdf, xlsx


def assert_sheet_or_clear_error(name, content):
    try:
        facts = condense_files([(name, content)], 1)
    except UserError as error:
        assert str(error).startswith(f"{name}: ") and "\n" not in str(error)
        return
    assert facts and all(fact.strip() for fact in facts)
    assert "\n".join(facts).encode().splitlines() == list(map(str.encode, facts))


def joined(parts, separator="", most=6):
    return st.lists(parts, max_size=most).map(separator.join)


WORDS = [
    *("Tea", "ROOMS", "only", "料金", "Dogs?", "Open:", "We do not lend towels here. ", "a@b.c"),
    *("€5", "4,50", "$ 12", "99", "9:00–17:00", "2026-03-02", "²", "٣", "0"),
    *("~~old~~", "....", "===", "**", "- ", "# ", "© 2020", "sep=", "&lt;p&gt;", "  ", ": "),
    *'*|,;:".()。： \t\n\r\x0b\x1c\x85\xa0\xad\u0301\u200b\u2028\ufeff',
]
PHRASES = joined(st.sampled_from(WORDS), most=4)


def grids(cell_separator, row_separator, cells=PHRASES):
    return joined(joined(cells, cell_separator, 4), row_separator)


@given(
    st.sampled_from(["a.txt", "a.md", "a.csv"]),
    st.one_of(grids(separator, "\n") for separator in (",", ";", "\t", "   ", " | ", "\n")),
    st.sampled_from(["utf-8", "utf-8", "utf-16", "gb18030"]),
)
def test_any_text(name, text, encoding):
    assert_sheet_or_clear_error(name, text.encode(encoding))


TAGS = "p h1 h2 h5 div ul li dl dt dd b a span sup br del nav form button footer style title"
ATTRIBUTES = [
    *("", "", "", "hidden", "class=card", "class=faq", "class=cookie", "aria-expanded"),
    *("id=a", "role=tab href=#a", "href=tel:%0A1%FF", "itemscope", "itemprop=price"),
]
CELL_TAGS = st.sampled_from(["<td>", "<td>", "<th>", "<td colspan=2>", "<td rowspan=9999>"])


def elements(inner):
    element = "<{0} {1}>{2}</{0}>".format
    tags, attributes = st.sampled_from(TAGS.split()), st.sampled_from(ATTRIBUTES)
    cells = st.builds(str.__add__, CELL_TAGS, inner)
    tables = grids("", "<tr>", cells).map("<table><tr>{}</table>".format)
    return st.builds(element, tags, attributes, joined(inner, most=4)) | tables


@given(joined(st.recursive(PHRASES, elements, max_leaves=15), most=3))
def test_any_page(html):
    assert_sheet_or_clear_error("a.html", html.encode())


PROPERTIES = (
    "name price lowPrice priceCurrency opens closes dayOfWeek validFrom address acceptedAnswer text"
)
THINGS = st.recursive(
    PHRASES | st.sampled_from([None, True, 5, 1e99, "EUR", "XXX", "12.50", "Monday"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(PROPERTIES.split()), inner, min_size=2, max_size=5)
    ),
    max_leaves=12,
)
LANGUAGES = joined(
    st.sampled_from(["en", "ar", "zh", "root", "und", "US", "Hant", "@", "."]), "-", 3
)


@given(THINGS, LANGUAGES)
def test_any_schema_org_data(thing, language):
    script = f"<script type=application/ld+json>{json.dumps(thing)}</script>"
    assert_sheet_or_clear_error("a.html", f"<html lang='{language}'>{script}".encode())


def parts_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        return {part: file.read(part) for part in sorted(file.namelist())}


def as_workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    parts = parts_of(xlsx(book))
    del parts["docProps/core.xml"]  # It has the time, so it differs from run to run.
    return archive(parts)


def as_lines(pattern, rows):
    return "".join(pattern.format(*row) for row in rows)


WRITERS = {
    "a.xlsx": lambda rows: as_workbook([("Item", "Price"), *rows]),
    "a.docx": lambda rows: docx(as_lines(paragraph("{}: {}"), rows)),
    "a.pdf": lambda rows: pdf(
        [
            (x, 700 - 14 * n, text)
            for n, r in enumerate(rows)
            for x, text in zip((50, 300), r, strict=True)
        ]
    ),
    "a.csv": lambda rows: ("Item;Price\n" + as_lines("{};{}\n", rows)).encode(),
    "a.md": lambda rows: ("|Item|Price|\n|---|---|\n" + as_lines("|{}|{}|\n", rows)).encode(),
    "a.txt": lambda rows: as_lines("{} ........ {}\n", rows).encode(),
    "table.html": lambda rows: ("<table>" + as_lines("<tr><td>{}<td>{}", rows)).encode(),
    "cards.html": lambda rows: as_lines("<div><h3>{}</h3><p>{}</p></div>", rows).encode(),
    "terms.html": lambda rows: ("<dl>" + as_lines("<dt>{}<dd>{}", rows)).encode(),
}
ITEMS = ["Green tea", "Haircut", "SAUNA", "Room 12", "Day pass, adult", "Zip repair"]
PRICES = ["$3", "$1,200.50", "4,50 EUR", "CHF 17.00", "from $45", "$8 / night"]


@given(
    st.sampled_from(sorted(WRITERS)),
    st.permutations(ITEMS),
    st.permutations(PRICES),
    st.integers(2, 6),
)
@example("a.txt", ["Day pass, adult", "Haircut"], ["$3", "$1,200.50"], 2)  # It is not CSV.
def test_in_any_format_each_price_stays_with_its_own_item(name, items, prices, count):
    rows = list(zip(items, prices, strict=True))[:count]
    facts = condense_files([(name, WRITERS[name](rows))], 1)
    pairs = [(i, p) for fact in facts for i in items for p in prices if i in fact and p in fact]
    assert pairs == rows


@functools.cache
def sample(name):
    return WRITERS[name](list(zip(ITEMS, PRICES, strict=True)))


@given(st.sampled_from(sorted(WRITERS)), EDITS)
def test_a_damaged_file(name, edits):
    assert_sheet_or_clear_error(name, damaged(sample(name), edits))


@given(st.sampled_from(["a.docx", "a.xlsx"]), st.integers(0, 9), EDITS)
def test_a_sound_archive_with_a_damaged_part(name, index, edits):
    parts = parts_of(sample(name))
    part = list(parts)[index % len(parts)]
    assert_sheet_or_clear_error(name, archive(parts | {part: damaged(parts[part], edits)}))


@pytest.mark.parametrize("unit", ["<div>", "<li><ul>", "<b></i>"])
def test_a_page_so_deep_that_parsing_would_take_minutes_is_refused(unit):
    with pytest.raises(UserError, match="nests over"):
        condense_files([("a.html", unit.encode() * 400_000)], 1)


def test_tags_that_are_closed_or_need_no_closing_do_not_count_as_depth():
    unit = "<div></DIV><br><p><svg><path/></svg>"
    assert parse_html(unit * 10_001 + "Tea: €3").text() == "Tea: €3"


SENTENCES = [
    "We open at nine on every weekday. ",
    "本店は毎朝九時に開店しております。",
    "Ask Dr. Rossi about it at the desk. ",
]


@given(st.lists(st.sampled_from(SENTENCES), min_size=1, max_size=5), st.integers(1, 40))
@example(SENTENCES[1:2], 1000)
def test_a_paragraph_of_any_length_is_parted_in_windows_and_at_each_sentence(parts, repeats):
    with mock.patch("sentencex.segment", wraps=sentencex.segment) as segment:
        found = shapes.sentences("".join(parts * repeats).strip())
    assert found == [part.strip() for part in parts * repeats]
    assert all(len(call.args[1]) < 4000 for call in segment.call_args_list)
