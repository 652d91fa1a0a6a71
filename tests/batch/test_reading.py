"""Files as people save them, the prompt's template, and what goes into a cell."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reame.batch.template import Template
from reame.errors import UserError
from reame.text.cells import inert
from reame.text.tables import TableFile

CLEAN = 'sku,description\n007,"Café, ""crème"" €5"\n008,"two\nlines"\n'
ROWS = [["007", 'Café, "crème" €5'], ["008", "two\nlines"]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="rows.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        wanted = ["description"] if name.endswith(".csv") else []
        return list(TableFile(path).table(wanted).records())

    return read


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        CLEAN.replace(',"', ';"').replace("sku,", "sku;"),
        CLEAN.replace(',"', '\t"').replace("sku,", "sku\t"),
        "sep=,\nDescription\nExported today,,\n\n" + CLEAN + ",\n \n",
        CLEAN.replace("sku,description", " SKU , Description ,,"),
        CLEAN.replace('"\n', '"\r\n').replace("008", "sku,description\n008").rstrip(),
    ],
    ids=range(9),
)
def test_every_way_of_saving_gives_the_same_rows(read, content):
    assert [list(record.cells.values()) for record in read(content)] == ROWS


@given(
    st.lists(st.tuples(*[st.text('a,;\t"\n é', min_size=1).map("x{}".format)] * 2)),
    st.sampled_from(",;\t"),
)
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path_factory, rows, separator):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "written.csv"
    csv.writer(text, delimiter=separator).writerows([("sku", "description"), *rows])
    path.write_text(text.getvalue(), newline="")
    records = TableFile(path).table(["description"]).records()
    assert [tuple(each.cells.values()) for each in records] == rows


def test_one_column_keeps_its_commas_and_a_pasted_row_its_accents(read):
    records = read("description\nred, round; é\n".encode() + "thé\n".encode("cp1252"))
    assert [record.cells["description"] for record in records] == ["red, round; é", "thé"]


def test_a_row_that_starts_with_the_columns_name_is_no_header(read):
    rows = ["first", "Description, call us", "last one", "ok, thanks"]
    assert [r.cells["description"] for r in read("\n".join(["description", *rows]))] == rows


def test_a_row_of_several_lines_with_a_cell_too_many_stays_one_row(read):
    (record,) = read('a,a,a_2,description\n1,"one\ntwo\nthree",3,4,extra\n')
    assert list(record.cells.values()) == ["1", "one\ntwo\nthree", "3", "4,extra"] and record.fault


def test_a_last_column_without_a_name_is_kept(read):
    records = read("sku,description,,\n1,Oak,a note,\n2,Scarf,,\n")
    assert [list(r.cells.values()) for r in records] == [["1", "Oak", "a note"], ["2", "Scarf", ""]]
    assert not any(record.fault for record in records)


def test_a_missing_value_from_pandas_is_null(read):
    (record,) = read('{"a": "NaN \\" NaN", "b": NaN}', "rows.jsonl")
    assert record.cells == {"a": 'NaN " NaN', "b": None}


def test_a_broken_row_is_named_by_its_line_and_swallows_no_other(read):
    records = read('sku,description\n1,"never closed\n2,a,b\n\n3,"5" nails\n4,"fine, this"\n5\n')
    assert [(r.line, r.cells["description"], bool(r.fault)) for r in records] == [
        (2, '"never closed', False),
        (3, "a,b", True),
        (5, '"5" nails', False),
        (6, "fine, this", False),
        (7, "", False),
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("sku;name\n1;a", "'sku', 'name'"),
        (b"PK\3\4\0", "workbook"),
        (b"\1\2\3\0\0\0\7" * 9, "not text"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(read, content, words):
    with pytest.raises(UserError, match=words):
        read(content)


def test_json_lines_go_on_past_a_bad_one(read):
    records = read('\ufeff{"id": 123456789012345678901}\n\n{"id": \n[1]\n', "rows.jsonl")
    assert [(r.line, r.cells, bool(r.fault)) for r in records] == [
        (1, {"id": 123456789012345678901}, False),
        (3, {}, True),
        (4, {}, True),
    ]
    with pytest.raises(UserError, match="one object on each line"):
        read('[\n{"id": 1}\n]', "rows.jsonl")


def test_only_column_names_are_filled_in_and_only_once():
    template = Template('As {"a": {"b": 1}}, {} or {{this}}: {product name} {n}')
    filled = template.fill({"Product_Name": " {n}\r\nx ", "n": 2})
    assert filled == 'As {"a": {"b": 1}}, {} or {this}: {n}\nx 2'
    assert template.fill({"product name": "", "n": None}) is None


def test_no_answer_becomes_a_formula_and_numbers_stay_numbers():
    for text in ("=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", "\rx", "  =x", "＝x", "- a list"):
        assert inert(text) == f"'{text}"
    for text in ("-5", "+3.2", "a=b", "", "to do:\n- this;-5"):
        assert inert(text) == text
    assert inert("ok;=1+1;-2+A1\n@x\t=y\r=z") == "ok;'=1+1;'-2+A1\n'@x\t'=y\r'=z"
