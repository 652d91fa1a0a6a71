"""`reame batch` with examples, and `reame task`, against a real gateway that has no model."""

import csv
import itertools
import json
from pathlib import Path

import openpyxl
import pytest

from reame.cli.one_box import OneBox
from reame.config.sources import load_config
from reame.errors import UserError
from tests.support.servers import reame

OPENINGS = ("please", "hello,", "urgent:", "I think", "once more,", "sorry but")
TOPICS = {
    "billing": ("my invoice is wrong", "refund the invoice", "the invoice came twice"),
    "shipping": ("my parcel is late", "track the parcel", "the parcel was damaged"),
}
TAGGED = [
    (f"{opening} {text}", queue)
    for queue, texts in TOPICS.items()
    for opening, text in itertools.product(OPENINGS, texts)
]
INBOX = ["where is my parcel", "send the invoice again", "I forgot my password", ""]


def write(path, *rows):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def read(path="out.csv"):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def correct(rows, path):
    write(path, list(rows[0]), *(row.values() for row in rows))


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REAME_HOME", str(tmp_path_factory.mktemp("home")))
        # With no embedding model to be had, a task compares rows by their spelling.
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("REAME_TASKS_EMBEDDING_MODELS", "none")
        box = OneBox.private(load_config(None), model_on_demand=True)
        patch.setenv("REAME_SERVER_API_KEY", box.api_key)
        with box.in_background():
            yield box


@pytest.fixture
def task(run, box):
    return lambda *arguments: run("task", *arguments, "--server", box.url)


@pytest.fixture
def batch(run, box):
    rows = ((queue, number, text, "seen") for number, (text, queue) in enumerate(TAGGED))
    write("tagged.csv", ("Queue", "ID", "TEXT", "note"), *rows)
    write("in.csv", ("id", "text"), *enumerate(INBOX))

    def batch(*flags, source="in.csv", output="out.csv"):
        return run("batch", source, "-o", output, "--server", box.url, *flags)

    return batch


def test_examples_fill_in_a_column_and_leave_no_task_behind(batch, task):
    done = batch("--examples", "tagged.csv", "--fields", "queue")
    rows = read()
    assert done.status == 0 and list(rows[0]) == ["id", "text", "queue", "confidence", "review"]
    assert [row["queue"] for row in rows[:2]] == ["shipping", "billing"]
    assert all(0 <= float(row["confidence"]) < 1 for row in rows[:3]) and rows[2]["review"] == "yes"
    assert list(rows[3].values()) == ["3", "", "", "", ""]
    assert "Deciding from text, and not from id" in done.told and "queue: 2 of 3" in done.told
    assert "batch-" not in task("list").out
    assert "nothing was left" in batch("--examples", "tagged.csv", "--fields", "queue").told


def test_a_partly_filled_workbook_is_its_own_examples(batch):
    book = openpyxl.Workbook()
    book.active.append(["review", "queue", "money"])
    for text, queue in TAGGED:
        book.active.append([text, queue, "Yes" if queue == "billing" else "No"])
    book.active.append([INBOX[1]])
    book.active.append([INBOX[0], "by hand"])
    book.save("in.xlsx")
    batch("--fields", "queue,money", source="in.xlsx", output="out.xlsx")
    header, first, *_, blank, half = openpyxl.load_workbook("out.xlsx").active.values
    assert header == ("review", "queue", "money", "confidence", "review_answer")
    assert first == (TAGGED[0][0], "billing", "Yes", 1, None)
    assert (blank[1:3], half[1:3]) == (("billing", "Yes"), ("by hand", "No")) and half[3] < 1


def test_a_corrected_output_teaches_its_corrections_and_none_of_its_guesses(batch, task, folder):
    batch("--examples", "tagged.csv", "--fields", "queue")
    rows = read()
    rows[2]["queue"] = "login"
    correct(rows[::-1], "checked.csv")
    write("next.csv", ("text",), ("I forgot my password again",), ("track my parcel",))
    for flags in ((), ("--task", "taught")):  # The first run replaces the output that was checked.
        done = batch("--examples", "checked.csv", "--fields", "queue", *flags, source="next.csv")
        assert [row["queue"] for row in read()] == ["login", "shipping"]
        assert f"Learning from {len(TAGGED) + 1} examples" in done.told
    task("export", "taught", "-o", "taught.json")
    examples = json.loads((folder / "taught.json").read_text())["examples"]
    assert {each["input"]["text"] for each in examples} & {*INBOX} == {INBOX[2]}
    (folder / "out.csv.progress").unlink()
    with pytest.raises(UserError, match="there are no examples of queue"):
        batch("--examples", "checked.csv", "--fields", "queue", output="other.csv")


def test_a_correction_in_the_output_is_kept_and_learned_by_the_same_command(batch):
    write("in.csv", ("text",), ("I forgot my password",), ("forgot my password, help",))
    batch("--examples", "tagged.csv", "--fields", "Queue")
    rows = read()
    rows[0]["Queue"] = "login"
    correct(rows, "out.csv")
    for _ in range(2):
        batch("--examples", "tagged.csv", "--fields", "Queue")
        assert [(r["Queue"], r["confidence"] == "1") for r in read()] == [
            ("login", True),
            ("login", False),
        ]
    batch("--fields", "queue", source="out.csv", output="again.csv")
    assert read("again.csv") == read()


def test_bad_examples_are_named_by_their_rows(batch, task, folder):
    write("more.csv", ("text", "queue"), (TAGGED[0][0], "SHIPPING "), ("a poem", "poetry"))
    both = ("--examples", "tagged.csv", "--examples", "more.csv", "--fields", "queue")
    told = batch(*both).told
    assert "tagged.csv, line 2 has 'billing' for queue, but more.csv, line 2 has 'SHIPPING'" in told
    (folder / "s.json").write_text(json.dumps({"properties": {"queue": {"enum": list(TOPICS)}}}))
    with pytest.raises(UserError, match=r"more\.csv, line 3 cannot be an example: .*poetry"):
        batch(*both, "--schema", "s.json", "--task", "refused")
    assert "refused" not in task("list").out


@pytest.mark.parametrize(
    ("rows", "fields", "words"),
    [
        ([("text", "queue"), ("a", "b")], "team", r"has no column 'team'.*'queue'"),
        ([("text", "queue"), ("a", "")], "queue", "no row with queue filled in"),
        ([("id", "message", "queue"), (1, "a", "b")], "queue", "give the columns the same names"),
        ([("text", "reply"), ("a b", "One"), ("c d", "Two")], "reply", "add --model"),
    ],
)
def test_examples_that_cannot_be_used_say_why(batch, folder, rows, fields, words):
    write("bad.csv", *rows)
    with pytest.raises(UserError, match=words):
        batch("--examples", "bad.csv", "--fields", fields)
    assert not list(folder.glob("out.*"))


def test_a_named_task_is_used_again_shown_exported_imported_and_deleted(batch, task, folder):
    batch(
        "--examples",
        "tagged.csv",
        "--fields",
        "Queue",
        "--task",
        "desk",
        "--system",
        "Sort mail.",
        "--precision",
        0.9,
    )
    write("next.csv", ("day", "message"), ("Monday", "track my parcel"))
    batch("--task", "desk", source="next.csv", output="next-out.csv")
    assert read("next-out.csv")[0]["Queue"] == "shipping"
    shown = task("show", "desk").out
    assert shown.startswith(f"desk: {len(TAGGED)} examples; precision 0.9\n\nSort mail.")
    task("export", "desk", "-o", "desk.json")
    task("import", "copy", "desk.json")
    assert task("show", "copy").out == shown.replace("desk", "copy")
    write("more.csv", ("queue", "Text"), ("login", "I forgot my password"))
    assert f"has {len(TAGGED) + 1} examples" in task("import", "copy", "more.csv").out
    task("delete", "copy")
    (folder / "newer.json").write_text('{"format": "reame-task", "version": 2}')
    for arguments, words in (
        (("show", "copy"), "there is no task 'copy'"),
        (("delete", "copy"), "there is no task 'copy'"),
        (("import", "copy", "more.csv"), "there is no task 'copy'"),
        (("import", "copy", "newer.json"), "newer Reame"),
    ):
        with pytest.raises(UserError, match=words):
            task(*arguments)


def test_with_no_server_and_no_model_a_task_is_kept_in_the_home(batch):
    flags = ("--examples", "tagged.csv", "--fields", "queue", "--task", "local")
    done = reame("batch", "in.csv", "-o", "out.csv", *flags)
    assert done.returncode == 0 and read()[0]["queue"] == "shipping", done.stderr
    assert reame("task", "list").stdout.split()[3:] == ["local", str(len(TAGGED))]
