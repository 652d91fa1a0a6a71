"""How a table becomes a task's schema and examples."""

import pytest

from reame.errors import UserError
from reame.text.examples import draft_task, evidence_columns, read_labels
from reame.text.review_columns import Guess, find_review_columns
from reame.text.tables import TableFile


def records(text):
    return list(TableFile("t.csv", text.encode()).table().records())


def test_the_schema_follows_the_cells_and_a_blank_beside_a_value_is_empty():
    rows = records("Text;Urgent;n;price;zip;who\na;YES;1;4,50;007;Ann\nb;no;2;;120;\nc;;;;;\n")
    draft = draft_task(rows, ["urgent", "n", "price", "zip", "who"])
    types = [field["type"] for field in draft.schema["properties"].values()]
    assert types == ["boolean", "integer", ["number", "null"], "string", "string"]
    assert draft.examples == [
        {
            "input": "a",
            "output": {"urgent": True, "n": 1, "price": 4.5, "zip": "007", "who": "Ann"},
        },
        {"input": "b", "output": {"urgent": False, "n": 2, "price": None, "zip": "120", "who": ""}},
    ]
    assert draft.places == ["row 2", "row 3"]


@pytest.mark.parametrize(
    ("rows", "is_finished", "optional"),
    [
        (["x,y"] * 6 + ["x,"] * 6, True, {"a"}),
        (["x,y", "x,"] * 6, True, {"a", "b"}),
        (["x,y", "x,"] * 6, False, set()),
        (["x,y", "x,y", "x,", ","] * 3, False, set()),
        (["x,y", ",y", "x,", ","] * 3, False, {"a", "b"}),
    ],
    ids=["b-stops", "examples", "b-is-to-do", "few-gaps", "done-row-by-row"],
)
def test_a_blank_is_empty_only_where_the_row_was_finished(rows, is_finished, optional):
    table = records("text,a,b\n" + "".join(f"t,{row}\n" for row in rows))
    assert read_labels(table, ["a", "b"], str, is_finished=is_finished).optional == optional


def test_identifiers_are_no_evidence_but_amounts_and_dates_are():
    lines = [
        f"{n},{n * 37 % 11}-AB,{n * 7919 % 1000},2026-03-0{n}T10:00,{n * 613 % 997},word {n},,q"
        for n in range(1, 9)
    ]
    table = records("\n".join(["row,code,Ticket ID,when,amount,text,unused,queue", *lines]))
    assert evidence_columns(table, ["Queue"]) == ["when", "amount", "text"]


def test_of_an_output_only_what_a_person_did_is_an_example():
    table = records(
        "text,queue,confidence,review\n"
        "given,a,1,\nuntouched,a,0.9,\nflagged,a,0.4,yes\nchanged,b,0.4,yes\n"
        "cleared,a,0.4,\nmarked,a,0.9,ok\nfailed and filled,b,,\n"
    )

    def guesses(record):
        return [Guess({"queue": "a"}, "yes" if record.cells["confidence"] == "0.4" else "")]

    labels = read_labels(table, ["queue"], str, find_review_columns(table), guesses)
    taught = {row.cells["text"] for row in labels.rows}
    assert taught == {"given", "changed", "cleared", "marked", "failed and filled"}
    without_record = [example["input"] for example in draft_task(table, ["queue"]).examples]
    assert without_record == ["given", "failed and filled", "marked"]


def test_a_table_that_gives_no_examples_says_why():
    with pytest.raises(UserError, match="no column 'queue'"):
        draft_task(records("text,tag\na,b\n"), ["queue"])
    with pytest.raises(UserError, match="row 3 cannot be an example: it has 3 cells"):
        draft_task(records("text,tag\na,b\nc,d,e\nf,g\n"), ["tag"])


def test_a_sheets_own_confidence_and_reviews_are_not_taken_for_an_outputs():
    assert find_review_columns(records("confidence,review\n0.8,great mug\n0.2,it broke\n")) is None
