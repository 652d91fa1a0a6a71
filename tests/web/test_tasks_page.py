"""The page that makes a task from a file, and on which its unsure rows are reviewed."""

import io

import openpyxl
import pytest
from playwright.sync_api import expect

from bench.processes import wait_until
from tests.support.browser import MARKUP, fits_the_screen, open_with_key
from tests.support.task_data import QUEUES, tickets

ODD_MESSAGES = [f"Zebras {MARKUP}", "Quel jour sommes-nous?", "0800 4711"]
ROWS = [
    ["Exported from the help desk"],
    ["ID", "Message", "Agent", "Queue"],
    *([n, text, "ab"[n % 2], queue] for n, (text, queue) in enumerate(tickets()[:60], 1)),
    *([n, text, "a", ""] for n, text in enumerate(ODD_MESSAGES, 61)),
]


def as_file(kind):
    if kind == "csv":
        quoted = (";".join('"{}"'.format(str(c).replace('"', '""')) for c in row) for row in ROWS)
        content = "\r\n".join(quoted).encode("utf-16")
    else:
        book, buffer = openpyxl.Workbook(), io.BytesIO()
        book.active.append(["Notes"])
        book.active.append(["See the next sheet."])
        sheet = book.create_sheet("Tickets")
        for row in ROWS:
            sheet.append(row)
        book.save(buffer)
        content = buffer.getvalue()
    return {"name": f"Help desk {kind}.{kind}", "mimeType": "text/plain", "buffer": content}


def examples(gateway, name):
    listed = gateway.send(f"/v1/tasks/{name}/examples").json["data"]
    return {each["input"]: each["output"] for each in listed}


@pytest.mark.parametrize(("kind", "screen"), [("csv", "page"), ("xlsx", "phone")])
def test_a_file_becomes_a_task_whose_unsure_rows_are_reviewed(gateway, request, kind, screen):
    page, name = request.getfixturevalue(screen), f"help-desk-{kind}"
    open_with_key(page, gateway, "tasks#+")
    page.get_by_label("CSV or Excel").set_input_files(as_file(kind))
    if kind == "xlsx":
        page.get_by_label("Sheet").select_option("Tickets")
    page.get_by_label("Fill in Queue").check()
    page.get_by_label("Read Agent").uncheck()
    page.get_by_label("Read Message").uncheck()
    page.get_by_role("button", name="Create the task").click()
    expect(page.get_by_text("Tick at least one column to read.")).to_be_visible()
    page.get_by_label("Read Message").check()
    assert fits_the_screen(page)
    page.get_by_role("button", name="Create the task").click()
    expect(page.get_by_text("Learned from 60 rows. Tried 3 untagged rows")).to_be_visible()

    task = gateway.send(f"/v1/tasks/{name}").json
    expect(page.locator("#accuracy")).to_have_text(
        f"{int(100 * task['report']['accuracy'] + 0.5)}%"
    )
    first = gateway.send(f"/v1/tasks/{name}/review").json["data"][0]
    expect(page.locator("#input")).to_have_text(first["input"])
    labels = first["choices"]["Queue"]
    expect(page.get_by_role("option")).to_have_text([f"{n}{x}" for n, x in enumerate(labels, 1)])
    assert fits_the_screen(page)
    if screen == "phone":
        page.get_by_role("option").nth(1).tap()
    else:
        page.keyboard.press("2")
    expect(page.locator("#examples")).to_have_text("61")
    assert examples(gateway, name)[first["input"]] == {"Queue": labels[1]}


def test_a_task_takes_a_file_of_untagged_rows(gateway, page):
    schema = {"type": "object", "properties": {"queue": {"enum": QUEUES}}}
    gateway.send("/v1/tasks/later", {"schema": schema}, method="PUT")
    taught = [{"input": text, "output": {"queue": queue}} for text, queue in tickets()[:60]]
    gateway.send("/v1/tasks/later/examples", {"examples": taught})
    open_with_key(page, gateway, "tasks#later")
    page.get_by_role("link", name="Add a file").click()
    expect(page.get_by_text("More rows for later")).to_be_visible()
    file = {"name": "new.csv", "mimeType": "text/csv", "buffer": b"id,text,queue\n1,Zebras,\n"}
    page.get_by_label("CSV or Excel").set_input_files(file)
    page.get_by_role("button", name="Add the rows").click()
    expect(page.locator("#input")).to_have_text("Zebras")
    assert gateway.send("/v1/tasks/later").json["schema"] == schema


def test_a_file_that_cannot_be_used_says_why(gateway, page):
    open_with_key(page, gateway, "tasks#+")
    for content, message in ((b"PK\3\4 torn", "bad.csv"), (b"a,b\n", "no rows below its header")):
        file = {"name": "bad.csv", "mimeType": "text/csv", "buffer": content}
        page.get_by_label("CSV or Excel").set_input_files(file)
        expect(page.locator("#create-note.error")).to_contain_text(message)


@pytest.fixture
def reviewing(gateway, page, request):
    """Opens a real task whose review lists the inputs `row 1` to `row 5`. Gives its name."""

    def start(properties, output, choices):
        name = request.node.name[-40:].lstrip("_")
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        assert gateway.send(f"/v1/tasks/{name}", {"schema": schema}, method="PUT").status == 200
        rows = [{"input": f"row {n}", "output": output, "choices": choices} for n in range(1, 6)]
        page.route("**/review", lambda route: route.fulfill(json={"data": rows}))
        open_with_key(page, gateway, f"tasks#{name}")
        expect(page.get_by_role("combobox")).to_be_focused()
        return name

    return start


ONE_FIELD = {"queue": {"enum": QUEUES}}, {"queue": QUEUES[0]}, {"queue": QUEUES}


def test_rows_follow_each_other_by_keyboard_while_a_refit_lasts(gateway, page, reviewing):
    name, held = reviewing(*ONE_FIELD), []
    page.route("**/examples", lambda route: held.append(route))
    # A digit; a filter; a skip; a choice that is taken back; and the likeliest label.
    for key in ("2", *"REF", "Enter", "Escape", "1", "ArrowLeft", "4", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_text("You skipped 1 row")).to_be_visible()
    expect(page.get_by_text("Saving 5 corrections")).to_be_visible()
    assert len(held) == 1
    page.route("**/examples", lambda route: route.continue_())
    held[0].continue_()
    expect(page.get_by_text("All saved.")).to_be_visible()
    chosen = {"row 1": 1, "row 2": 2, "row 4": 3, "row 5": 0}
    assert examples(gateway, name) == {row: {"queue": QUEUES[n]} for row, n in chosen.items()}
    page.get_by_role("button", name="Show the skipped rows").click()
    expect(page.locator("#input")).to_have_text("row 3")


def test_corrections_outlive_a_failure_and_a_reload(gateway, page, reviewing):
    name = reviewing(*ONE_FIELD)
    page.route("**/examples", lambda route: route.abort())
    page.keyboard.type("23")
    expect(page.get_by_text("2 corrections not saved yet")).to_be_visible()
    page.on("dialog", lambda leaving: leaving.accept())
    page.reload()
    expect(page.get_by_text("2 corrections not saved yet")).to_be_visible()
    expect(page.locator("#input")).to_have_text("row 3")
    page.unroute("**/examples")
    expect(page.get_by_text("All saved.")).to_be_visible()
    assert examples(gateway, name) == {"row 1": {"queue": QUEUES[1]}, "row 2": {"queue": QUEUES[2]}}
    assert page.evaluate("localStorage.length") == 0


def test_tags_nested_and_open_fields_and_a_value_that_is_refused(gateway, page, reviewing):
    order = {"type": "object", "properties": {"size": {"type": "integer"}}, "required": ["size"]}
    name = reviewing(
        {"tags": {"type": "array", "items": {"enum": ["red", MARKUP]}}, "order": order},
        {"tags": ["red"], "order": {"size": 7}},
        {"tags": ["red", MARKUP]},
    )
    # The refusal is held back until row 3 is on the screen, so that the order of rows is fixed.
    held = []
    page.route("**/examples", lambda route: held.append(route))
    page.keyboard.type("2\nbig\n")
    page.keyboard.press("Control+Enter")
    # Playwright passes requests to their handlers only while it is being called.
    wait_until(lambda: page.wait_for_timeout(10) or held, "the first correction", 30)
    page.route("**/examples", lambda route: route.continue_())
    held[0].continue_()
    expect(page.get_by_text("All saved.")).to_be_visible()
    assert examples(gateway, name) == {"row 2": {"tags": ["red"], "order": {"size": 7}}}
    page.keyboard.press("Escape")
    expect(page.get_by_text("This row was not saved.")).to_contain_text("order.size")
    page.keyboard.type("\n12\n")
    expect(page.locator("#progress")).to_contain_text("2 done")
    expect(page.get_by_text("All saved.")).to_be_visible()
    assert examples(gateway, name)["row 1"] == {"tags": ["red", MARKUP], "order": {"size": 12}}
    assert page.locator("main img, main b").count() == 0
