"""Encodings, workbooks, and tables whose columns are not known beforehand."""

import datetime
import io

import openpyxl
import pytest

from reame.errors import UserError
from reame.text.decoding import decode_text
from reame.text.tables import Dialect, TableFile

CZECH = (
    "Datum;Částka;Poznámka\r\n02.03.2026;-349,00;Nákup: železářství U Řeky, šrouby a hřebíky\r\n"
)
CHINESE = (
    "交易记录明细\n共2笔记录\n交易对方,商品说明,金额\n示例早餐店,豆浆和油条,8.50\n,石油,4.00\n"
)


def cells(file, wanted=()):
    return [record.cells for record in file.table(wanted).records()]


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        sheet["A3"].number_format = "00000"
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CZECH, "cp1250"),
        (CHINESE, "gbk"),
        (CHINESE, "utf-16"),
        ("товар,цена\nДубовый стол,900\n", "cp1251"),
        ("Item,Price\n" + "Main hall,£18 an hour\n" * 9, "cp1252"),
        ("plain\n" * 50_000 + CZECH, "cp1250"),
    ],
    ids=range(6),
)
def test_the_encoding_is_detected(text, encoding):
    assert decode_text(text.encode(encoding), "it") == text


def test_a_named_encoding_is_used_and_a_wrong_one_is_reported():
    content = "a\nř\n".encode("cp852")
    assert cells(TableFile("t.csv", content, encoding="cp852")) == [{"a": "ř"}]
    for encoding, words in (("ascii", "not all in ascii"), ("rot13", "no encoding 'rot13'")):
        with pytest.raises(UserError, match=words):
            cells(TableFile("t.csv", content, encoding=encoding))


def test_the_header_and_the_dialect_are_found_with_no_column_to_look_for():
    wallet, bank = TableFile("w.csv", CHINESE.encode()), TableFile("b.csv", CZECH.encode("cp1250"))
    assert [row["商品说明"] for row in cells(wallet)] == ["豆浆和油条", "石油"]
    assert next(wallet.rows()) == (1, ["交易记录明细"])
    assert (wallet.table().dialect, bank.table().dialect) == (Dialect(), Dialect(";", ",", True))
    lone = cells(TableFile("t", b"text\nred, round\nblue;soft\nflat\ngreen\nsmall\n"))
    assert lone[:2] == [{"text": "red, round"}, {"text": "blue;soft"}]
    assert cells(TableFile("t", b"Stock; March\na,b\n1,2\n3,4\n"))[0] == {"a": "1", "b": "2"}


def test_without_a_header_columns_are_named_by_position():
    file = TableFile(
        "t.csv", b"2026-03-02;-12,40;Bakery\n2026-03-03;-61,00;Fuel\n", has_header=False
    )
    assert [row["3"] for row in cells(file, ["3"])] == ["Bakery", "Fuel"]
    with pytest.raises(UserError, match="named 1 to 3"):
        file.table(["4"])


def test_a_workbook_gives_dates_numbers_and_leading_zeros_as_they_are_shown():
    rows = [
        ["Orders"],
        ["zip", "day", "price", "paid"],
        [501, datetime.date(2026, 3, 2), 0.1 + 0.2, True],
        [],
        ["007", datetime.datetime(2026, 3, 2, 8, 10), 14.0, None, "a note"],
    ]
    content = workbook(Notes=[["about"], ["this"]], Orders=rows)
    assert cells(TableFile("t.xlsx", content), ["zip"]) == [
        {"zip": "00501", "day": "2026-03-02", "price": 0.3, "paid": True},
        {"zip": "007", "day": "2026-03-02 08:10:00", "price": 14, "paid": "", "": "a note"},
    ]
    assert cells(TableFile("t.xlsx", content)) == [{"about": "this"}]
    assert TableFile("t.xlsx", content, sheet="orders").table().place(3).endswith("'Orders', row 3")
    with pytest.raises(UserError, match=r"no sheet 'x'.*'Orders'"):
        TableFile("t.xlsx", content, sheet="x").table()
    with pytest.raises(UserError, match="damaged"):
        TableFile("t.xlsx", content[:900]).table()
