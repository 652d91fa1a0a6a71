"""What a task says about itself, for a terminal."""

from collections.abc import Iterator

from reame.batch.rows import Json
from reame.text.cells import as_text
from reame.text.terminal import format_table

_LONGEST_INPUT = 70
_METHODS = {
    "label": "chosen from the examples",
    "tags": "tags from the examples",
    "span": "copied from the input",
    "model": "written by the model",
}


def report_in_brief(task: Json) -> list[str]:
    report, lines = task["report"], []
    if report["accuracy"] is not None:
        lines.append(f"Of examples that were held out, {report['accuracy']:.0%} came out right.")
    if report["sure_share"] and report["sure_accuracy"] is not None:
        lines.append(
            f"It was sure of {report['sure_share']:.0%} of them, "
            f"and {report['sure_accuracy']:.0%} of those were right."
        )
    elif task["examples"]:
        lines.append(
            f"The examples do not yet show {task['precision']:.0%} precision, so no guess is sure."
        )
    if report["more_examples_help"] is not None:
        lines.append(
            f"More examples would help{'' if report['more_examples_help'] else ' little'}."
        )
    return ([" ".join(lines)] if lines else []) + ([task["warning"]] if task.get("warning") else [])


def describe_task(task: Json) -> Iterator[str]:
    """Its paragraphs."""
    report, count = task["report"], task["examples"]
    by_model = f", {task['model_examples']} of them a model's" if task["model_examples"] else ""
    yield f"{task['name']}: {count} examples{by_model}; precision {task['precision']:g}"
    if task["instructions"]:
        yield task["instructions"]
    yield from report_in_brief(task)
    fields = [
        [
            f["name"],
            _METHODS.get(f["method"], f["method"]),
            str(f["examples"]),
            _share(f["accuracy"]),
        ]
        for f in report["fields"]
    ]
    yield format_table([["FIELD", "ANSWER", "EXAMPLES", "RIGHT"], *fields])
    confusions = [
        [field["name"], _short(each["expected"]), _short(each["got"]), str(each["count"])]
        for field in report["fields"]
        for each in field["confusions"]
    ]
    if confusions:
        table = format_table([["FIELD", "EXPECTED", "GOT", "TIMES"], *confusions])
        yield f"The commonest confusions:\n{table}"
    suspects = [
        [each["field"], *map(_short, (each["value"], each["suggested"], each["input"]))]
        for each in report["suspects"]
    ]
    if suspects:
        table = format_table([["FIELD", "HAS", "LOOKS LIKE", "INPUT"], *suspects])
        yield f"Examples that may be mislabelled:\n{table}"
    if (checks := report["spot_checks"])["checked"]:
        yield f"Spot checks agreed with {checks['agreed']} of {checks['checked']} sure answers."


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.0%}"


def _short(value: object) -> str:
    if isinstance(value, dict):
        value = " | ".join(map(as_text, value.values()))
    text = " ".join(as_text(value).split()) or "(empty)"
    return text if len(text) <= _LONGEST_INPUT else f"{text[: _LONGEST_INPUT - 1]}…"
