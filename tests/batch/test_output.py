"""What an output holds, and that a later run loses none of a person's work."""

import csv
import datetime
import json
import zipfile
from pathlib import Path

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

from reame.errors import UserError

ROWS = "sku,name\n1,pear\n2,axe\n3,pear\n4,saw\n"
TWO_FIELDS = {"properties": {"kind": {"enum": ["food", "tool"]}, "note": {"type": "string"}}}


def column(name, path="out.csv"):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        return [row[name] for row in csv.DictReader(file)]


def edit(old, new, path="out.csv"):
    content = Path(path).read_bytes()
    assert old.encode() in content
    Path(path).write_bytes(content.replace(old.encode(), new.encode()))


@pytest.fixture(autouse=True)
def files(folder):
    (folder / "in.csv").write_text(ROWS)
    (folder / "schema.json").write_text(json.dumps(TWO_FIELDS))


def test_a_corrected_cell_outlives_a_rerun_a_limit_and_a_changed_input(ask, folder):
    ask()
    edit("3,pear,PEAR", "3,pear,=mine")
    assert "edited in out.csv: 1" in ask().told
    assert column("answer") == ["PEAR", "AXE", "=mine", "SAW"] and not list(folder.glob("*.bak"))
    assert "had 4 rows, so it is kept as out.csv.bak" in ask("--limit", 2).told
    assert column("answer", "out.csv.bak") == ["PEAR", "AXE", "=mine", "SAW"]
    (folder / "in.csv").write_text("sku,name\n0,fig\n" + ROWS[9:].replace("saw", "file"))
    assert ask().asked == ["fig", "file"]
    assert column("answer") == ["FIG", "PEAR", "AXE", "=mine", "FILE"]
    (folder / "out.csv").unlink()
    assert not ask().asked and column("answer")[3] == "PEAR"


def test_an_output_that_a_spreadsheet_sorted_and_respelled_keeps_its_edits(ask, folder):
    ask()
    saved = "sku;name;answer;mine\n4;saw;SAW;x\n2,0;axe;hatchet;\n3;pear;PEAR;\n1;pear;fruit;\n"
    (folder / "out.csv").write_text(saved)
    assert "was changed since the last run" in ask().told
    assert column("answer") == ["fruit", "hatchet", "PEAR", "SAW"]
    assert (folder / "out.csv.bak").read_text() == saved
    edit("2,axe", "22,axe", "in.csv")
    for _ in range(2):
        assert not ask().asked and column("answer")[1] == "hatchet"


def test_an_unrelated_file_is_kept_and_no_backup_replaces_another(ask, folder):
    for text, backup in (("my thesis", "out.csv.bak"), ("my diary", "out.csv.2.bak")):
        (folder / "out.csv").write_text(text)
        assert f"kept as {backup}" in ask().told and (folder / backup).read_text() == text
    (folder / "in.csv").write_text(ROWS + "5,nut\n")
    assert "kept as" not in ask().told and len(column("answer")) == 5


def test_sampled_answers_stay_when_rows_move(ask, folder):
    draws = iter(range(99))
    ask("--temp", 1, answer=lambda _: str(next(draws)))
    before = column("answer")
    (folder / "in.csv").write_text("sku,name\n0,fig\n" + ROWS[9:])
    assert ask("--temp", 1).asked == ["fig"] and column("answer")[1:] == before


def test_one_column_is_redone_with_a_new_prompt_and_the_others_stay(ask):
    done = ask("--schema", "schema.json", answer=lambda text: {"kind": "tool", "note": text})
    assert "kind: 4 of 4 rows tool\n" in done.told and "note:" not in done.told
    edit("4,saw,tool", "4,saw,blade")
    better = {"prompt": "{name}?", "answer": lambda _: {"kind": "food", "note": "new"}}
    with pytest.raises(UserError, match=r"the prompt changed.*--redo"):
        ask("--schema", "schema.json", **better)
    for flags, asked in ((["--redo", "kind"], ["axe?", "pear?"]), ([], [])):
        assert ask("--schema", "schema.json", *flags, **better).asked == asked
        assert column("kind") == ["food", "food", "food", "blade"]
        assert column("note") == ["pear", "axe", "pear", "saw"]
    assert column("kind", "out.csv.bak") == ["tool", "tool", "tool", "blade"]
    with pytest.raises(UserError, match="the answers are kind, note"):
        ask("--schema", "schema.json", "--redo", "name", **better)


def test_only_blanks_are_filled_in_the_input_and_in_the_output(ask, folder):
    (folder / "in.csv").write_text("name,Kind,note\npear,food,ripe\naxe,,sharp\nsaw,,\n")
    flags, answer = ("--schema", "schema.json"), lambda _: {"kind": "tool", "note": "new"}
    assert ask(*flags, "--fill-blanks", answer=answer).asked == ["axe", "saw"]
    assert (column("Kind"), column("note")) == (["food", "tool", "tool"], ["ripe", "sharp", "new"])
    ask(*flags, "--redo", "note", output="again.csv", answer=answer)
    assert column("note", "again.csv") == ["new"] * 3 and column("Kind", "again.csv")[0] == "food"
    ask(output="free.csv")
    edit("AXE", "", "free.csv")
    for flags, cell in (((), ""), (("--fill-blanks",), "AXE")):
        ask(*flags, output="free.csv")
        assert column("answer", "free.csv")[1] == cell


def test_an_answer_that_was_cut_off_is_marked_and_an_empty_one_fails(ask):
    assert ask(end="length").status == 0
    assert column("answer")[0] == "PEAR" and "cut off" in column("warning")[0]
    assert ask(output="thought.csv", answer=lambda _: None, end="length").status == 3
    assert "cut off before it began" in column("error", "thought.csv")[0]


def test_the_inputs_dialect_is_offered(ask, folder):
    (folder / "in.csv").write_bytes(
        "name;Částka\r\nželezářství U Řeky;-349,00\r\n".encode("cp1250")
    )
    (folder / "schema.json").write_text('{"properties": {"share": {"type": "number"}}}')
    flags, answer = ("--schema", "schema.json"), lambda _: {"share": 0.5}
    assert "--keep-dialect" in ask(*flags, answer=answer).told and column("share") == ["0.5"]
    ask(*flags, "--keep-dialect", answer=answer)
    expected = "\ufeffname;Částka;share\r\nželezářství U Řeky;-349,00;0,5\r\n"
    assert (folder / "out.csv").read_bytes().decode() == expected


def test_a_file_without_a_header_is_asked_about_by_position(ask):
    assert ask("--no-header", prompt="{2}").asked == ["axe", "name", "pear", "saw"]
    assert column("2")[0] == "name" and column("answer")[0] == "NAME"


def test_a_workbook_comes_back_as_it_was_with_answers_as_text(ask, folder):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Stock")
    for row in (["Stock list"], ["zip", "name", "day", "twice"], [501, "=x", None, "=A3*2"], []):
        sheet.append(row)
    sheet.append(["007", "a\tb & <c>", datetime.date(2026, 3, 2)])
    sheet["B3"].data_type, sheet["A3"].number_format = "s", "00000"
    sheet["D2"].font = Font(bold=True)
    (chart := BarChart()).add_data(Reference(sheet, 1, 3, 1, 3))
    sheet.add_chart(chart)
    book.save("in.xlsx")
    files = {"source": "in.xlsx", "output": "out.xlsx"}
    ask(**files)
    after = openpyxl.load_workbook("out.xlsx")
    stock = after["Stock"]
    assert [row[:4] for row in stock.values] == list(
        openpyxl.load_workbook("in.xlsx")["Stock"].values
    )
    assert [cell.value for cell in stock["E"]] == [None, "answer", "=X", None, "A\tB & <C>"]
    assert stock["E3"].data_type == "s" and stock["E2"].font.bold
    with zipfile.ZipFile("in.xlsx") as old, zipfile.ZipFile("out.xlsx") as new:
        changed = [part for part in old.namelist() if old.read(part) != new.read(part)]
    assert changed == ["xl/worksheets/sheet2.xml"]
    stock["E5"] = 12.5
    after.save("out.xlsx")
    assert (
        not ask(**files).asked and openpyxl.load_workbook("out.xlsx")["Stock"]["E5"].value == 12.5
    )
    (folder / "schema.json").write_text('{"properties": {"twice": {}}}')
    with pytest.raises(UserError, match="row 3: an answer would replace the formula in column D"):
        ask("--schema", "schema.json", "--redo", "twice", **files, answer=lambda _: {"twice": 1})


def test_a_new_workbook_holds_text_as_text(ask, folder):
    (folder / "in.csv").write_text("sku,name\n007,=1+1\n008,bell\a\n")
    ask(output="out.xlsx")
    _, first, _ = openpyxl.load_workbook("out.xlsx").active.rows
    assert [(c.value, c.data_type) for c in first] == [("007", "s"), ("=1+1", "s"), ("=1+1", "s")]
    assert ask(source="out.xlsx").asked == ["=1+1", "bell\a"]


@pytest.mark.parametrize(
    ("schema", "columns"),
    [
        ({"$ref": "#/$defs/R", "$defs": {"R": {"properties": {"k": {}}}}}, "k"),
        ({"properties": {"k": {}}, "anyOf": [{"required": ["k"]}]}, "k"),
        ({"properties": {"k": {}}, "allOf": [{"properties": {"more": {}}}]}, "answer"),
    ],
)
def test_a_schema_is_closed_only_where_each_field_has_its_column(
    ask, endpoint, folder, schema, columns
):
    (folder / "schema.json").write_text(json.dumps(schema))
    ask("--schema", "schema.json", answer=lambda _: {"k": 1})
    sent = endpoint.calls[0][2]["response_format"]["json_schema"]["schema"]
    header = (folder / "out.csv").read_text().splitlines()[0]
    assert (header, "additionalProperties" in sent) == (f"sku,name,{columns}", columns == "k")


@pytest.mark.parametrize(("field", "shown"), [({}, False), ({"description": "Its use"}, None)])
def test_the_model_reads_only_a_schema_with_descriptions(ask, endpoint, folder, field, shown):
    (folder / "schema.json").write_text(json.dumps({"properties": {"description": field}}))
    ask("--schema", "schema.json", answer=lambda _: {"description": "A table"})
    assert endpoint.calls[0][2].get("show_schema") is shown
