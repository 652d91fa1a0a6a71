"""From files and folders to facts."""

import itertools

import openpyxl
import pytest

from reame.errors import UserError
from reame_gateway.concierge.stenografo.files import condense_files, condense_paths
from tests.support.office_files import archive, docx, paragraph, pdf, xlsx
from tests.support.servers import assert_one_line, reame

CSV = "Item;Price\nCafé table;1.234,50 €\nChair;45,00 €\n"


def condense_file(name, data):
    return condense_files([(name, data)], count=1)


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
@pytest.mark.parametrize("name", ["prices.csv", "prices.txt"])
def test_encodings_separators_and_decimal_commas(name, content):
    facts = ["Café table – Price: 1.234,50 €", "Chair – Price: 45,00 €"]
    assert condense_file(name, content) == facts


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("name", ["exported.csv", "pasted"])
def test_neither_the_order_of_columns_nor_an_exports_date_changes_the_facts(name, order):
    rows = [("Price", "Code", "Item"), ("4.50", "K-19", "Key cutting"), ("12.00", "H-2", "Heels")]
    lines = "\n".join(",".join(row[at] for at in order) for row in rows)
    text = f"Price list\nExported: 2026-03-02\n\n{lines}\n"
    assert condense_file(name, text.encode()) == [
        "Key cutting – Price: 4.50 · Code: K-19",
        "Heels – Price: 12.00 · Code: H-2",
    ]


def test_a_rule_above_or_below_a_table_is_kept():
    text = f"Shop\nAll prices include VAT.\n{CSV}Sofa;90 €\nWe do not deliver.\n"
    facts = condense_file("prices.csv", text.encode())
    assert (facts[0], facts[-1]) == ("All prices include VAT.", "We do not deliver.")


def test_a_remark_at_the_foot_of_a_table_takes_no_columns_name():
    text = "Kind,Item,Price\nHome,Rug,14.00\nHome,Duvet,19.00\nHome,Sheet,4.00\nPhone,555 0100\n"
    assert condense_file("prices.csv", text.encode())[-1] == "Phone: 555 0100"


def test_rows_of_one_name_keep_what_tells_them_apart():
    text = "Room,Guests,Night,Week\nTwin,1,€60,€350\nTwin,2,€90,€500\n"
    assert condense_file("rooms.csv", text.encode())[-1] == "Twin – Week: €500 · Guests: 2"


def test_a_first_row_with_figures_is_no_header():
    assert condense_file("hours.csv", b"Mon,9-17\nTue,9-13\n") == ["Mon: 9-17", "Tue: 9-13"]


def test_a_workbook_gives_its_visible_sheets_with_numbers_as_they_are_shown():
    book = openpyxl.Workbook()
    for name, price, form in (
        ("Dogs", 22.5, "#,##0.00\\ [$€-407]"),
        ("Cats", 18, '"£"#,##0.00'),
        ("Members", 0.15, "0%"),
        ("Costs", 3, "0"),
    ):
        sheet = book.create_sheet(name)
        sheet.append(["Service", "Rate"])
        sheet.append(["Bath", price])
        sheet["B2"].number_format = form
    book["Costs"].sheet_state = "hidden"
    assert condense_file("rates.xlsx", xlsx(book)) == [
        "Dogs – Bath – Rate: 22.50 €",
        "Cats – Bath – Rate: £18.00",
        "Members – Bath – Rate: 15%",
    ]


def test_a_word_document_gives_its_headings_and_tables_whatever_its_pictures_weigh():
    cells = "".join(f"<w:tc>{paragraph(text)}</w:tc>" for text in ("Kayak", "15 €"))
    body = f"{paragraph('Hire', 'Heading2')}<w:tbl><w:tr>{cells}</w:tr></w:tbl>"
    picture = {"word/media/photo.png": b"\x89PNG" + bytes(9 << 20)}
    data = docx(body + paragraph("Bring a towel."), **picture)
    assert condense_file("Hire.DOCX", data) == ["Hire – Kayak: 15 €", "Hire: Bring a towel."]


def test_a_pdf_gives_its_columns():
    rows = [("Boat", "Hour", "Day"), ("Kayak", "$15", "$40"), ("Canoe", "$18", "$55")]
    cells = [
        (50 + 150 * x, 686 - 14 * y, t) for y, row in enumerate(rows) for x, t in enumerate(row)
    ]
    data = pdf([(50, 700, "HIRE"), *cells], [], [(50, 700, "Dogs may come aboard.")])
    assert condense_file("hire.pdf", data) == [
        "HIRE – Kayak – Hour: $15",
        "HIRE – Kayak – Day: $40",
        "HIRE – Canoe – Hour: $18",
        "HIRE – Canoe – Day: $55",
        "Dogs may come aboard.",
    ]


def test_a_pdf_with_lists_side_by_side_is_read_one_list_after_the_other():
    lists = {50: ["FOOD", "Soup", "Pasta", "Cake"], 330: ["DRINKS", "Tea", "Beer", "Wine"]}
    names = [(x, 700 - 14 * y, name) for x in lists for y, name in enumerate(lists[x])]
    prices = [(x + 180, y, f"${len(name)}") for x, y, name in names if name.istitle()]
    assert condense_file("menu.pdf", pdf(names + prices)) == [
        f"{title} – {name}: ${len(name)}" for title, *items in lists.values() for name in items
    ]


def test_a_folder_is_one_sheet_where_each_page_keeps_its_title(tmp_path):
    (tmp_path / "site" / "rooms").mkdir(parents=True)
    (tmp_path / "site" / ".git").mkdir()
    footer = "<footer><p>Phone: 555 0100"
    for name, text in {
        "site/rooms/attic.html": f"<h1>Attic</h1><h2>Rates</h2><p>Night: €60{footer}",
        "site/rooms/suite.html": f"<h1>Suite</h1><h2>Rates</h2><p>Night: €95{footer}",
        "site/empty.html": "<script></script>",
        "site/style.css": "a: 1",
        "site/~$lock.docx": "a: 2",
        "site/.git/notes.txt": "a: 3",
        "more.txt": "Dogs: €5",
    }.items():
        (tmp_path / name).write_text(text)
    assert reame("condense", tmp_path / "site", tmp_path / "more.txt").stdout.splitlines() == [
        "Attic – Rates – Night: €60",
        "Phone: 555 0100",
        "Suite – Rates – Night: €95",
        "Dogs: €5",
    ]


def test_a_folder_without_sources_or_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match="found 0 files"):
        condense_paths([tmp_path])
    assert_one_line(reame("condense", tmp_path / "gone.html"), "cannot read", "gone.html")


def wide_workbook():
    book = openpyxl.Workbook()
    book.active["XFD1"] = "far"
    return xlsx(book)


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("blank.txt", lambda: b" \n", "empty"),
        ("header.csv", lambda: b"Item,Price\n", "no facts"),
        ("titled.csv", lambda: b"Prices\nExported: 2 March 2026\nItem,Price\n", "no facts"),
        ("photo.png", lambda: b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        ("long.txt", lambda: b"a: 1\n" * 900_000, "over 4 MB"),
        ("many.txt", lambda: b"a: 1\n" * 50_001, "over 50000 facts"),
        ("line.txt", lambda: b"a: " + b"1" * 4000, "over 4000 characters"),
        ("huge.pdf", lambda: bytes(33 << 20), "over 32 MB"),
        ("bomb.docx", lambda: docx(" " * (9 << 20)), "unpacks to over"),
        ("bomb.xlsx", lambda: archive({"xl/media/a.png": "<" * (9 << 20)}), "unpacks to over"),
        ("bomb.pdf", lambda: pdf([(0, 0, "a" * (9 << 20))]), "unpacks to over"),
        ("wide.xlsx", wide_workbook, "over 100 columns"),
        ("cut.docx", lambda: docx("")[:60], "damaged"),
        ("cut.pdf", lambda: pdf([])[:60], "damaged"),
        ("locked.pdf", lambda: pdf([(0, 0, "a")], password="x"), "password"),
        ("scan.pdf", lambda: pdf([]), "only pictures"),
        ("book.pdf", lambda: pdf(*[[]] * 201), "201 pages"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value else "",
)
def test_what_cannot_be_used_is_refused_with_its_name_and_the_cause(name, make, words):
    with pytest.raises(UserError, match=f"^{name}: .*{words}"):
        condense_file(name, make())


def test_short_notes_do_not_take_the_place_of_names():
    text = "Price,Notes,Job\n£4,Brass only,Key cutting\n£12,,Heel repair\n£8,Fitted,Watch battery\n"
    text += "£9,Any size,Engraving\n"
    labels = [fact.split(" – ")[0] for fact in condense_file("prices.csv", text.encode())]
    assert labels == ["Key cutting", "Heel repair", "Watch battery", "Engraving"]
