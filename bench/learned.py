"""Workloads in which Reame learns a task from examples, beside a peer that is prompted."""

import json
import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bench import jobs
from bench.arms import Server
from bench.client import Client, Json, chat
from bench.data import Data, Labelled, split
from bench.figures import Figure

# A peer takes seconds for a row, so it gets only the first few. Reame is scored on those too.
_PEER_ROWS, _ROWS = 24, 1000
_PEER_SHOTS = 4


class Work(NamedTuple):
    instructions: str
    properties: Json
    examples: Sequence[Labelled]
    scored: Sequence[Labelled]
    # Whether a field that is rightly left empty counts as right, or not at all.
    counts_empty: bool = True

    def define(self, client: Client, name: str) -> None:
        schema = {"type": "object", "properties": self.properties, "required": [*self.properties]}
        client.call(
            f"/v1/tasks/{name}", {"schema": schema, "instructions": self.instructions}, "PUT"
        )

    def accuracy(self, outputs: Sequence[Json]) -> float:
        """Of the first rows' fields, in percent."""
        pairs = [
            (str(output.get(name, "")).lower().strip(), value.lower().strip())
            for output, (_, values) in zip(outputs, self.scored, strict=False)
            for name, value in values.items()
        ]
        return 100 * statistics.mean(a == b for a, b in pairs if a or b or self.counts_empty)


def triage(data: Data, examples: int) -> Work:
    rows = [(text, {"queue": queue}) for text, queue in data.tickets()]
    queues, (known, scored) = sorted({values["queue"] for _, values in rows}), split(rows)
    instructions = "Route the bank customer's message to one queue."
    return Work(
        instructions, {"queue": {"type": "string", "enum": queues}}, known[:examples], scored
    )


def extract(data: Data) -> Work:
    """A record has several texts. They all go to one side, and a scored record is used once."""

    def sides(rows: Sequence[Labelled]) -> list[list[Labelled]]:
        return [
            [(text, {name: facts.get(name, "") for name in jobs.FIELDS}) for text, facts in side]
            for side in split(rows, _record)
        ]

    known, scored = sides(data.restaurants())
    more = [row for row in sides(data.restaurants(every_text=True))[0] if row not in known]
    instructions = "Extract the facts about the venue from the text."
    return Work(instructions, _strings(jobs.FIELDS), [*known, *more][:300], scored)


def slots(data: Data) -> Work:
    rows = data.bookings()
    names = sorted({name for _, values in rows for name in values})
    known, scored = split([(text, {n: values.get(n, "") for n in names}) for text, values in rows])
    instructions = "Copy the details of the restaurant booking from the text."
    return Work(instructions, _strings(names), known[:300], scored, counts_empty=False)


def workload(build: Callable[[Data], Work]) -> Callable[[Server, Data], list[Figure]]:
    def run(server: Server, data: Data) -> list[Figure]:
        measure = _learned if server.arm.is_reame else _prompted
        return measure(server, build(data), data.rows or _PEER_ROWS)

    return run


def teach(client: Client, name: str, examples: Sequence[Labelled]) -> None:
    listed = [{"input": text, "output": values} for text, values in examples]
    client.call(f"/v1/tasks/{name}/examples", {"examples": listed})


def _learned(server: Server, work: Work, peer_rows: int) -> list[Figure]:
    """One chat request for each row, as the peer gets."""
    client, started = server.client, time.perf_counter()
    work.define(client, "work")
    teach(client, "work", work.examples)
    learning_s, outputs, sure = time.perf_counter() - started, [], []
    for text, _ in work.scored[:_ROWS]:
        started = time.perf_counter()
        reply = client.call("/v1/chat/completions", chat(text, model="task:work"))
        server.series.append(time.perf_counter() - started)
        outputs.append(json.loads(reply["choices"][0]["message"]["content"]))
        sure.append(reply["task"]["sure"])
    sure_right = [
        work._replace(scored=[row], counts_empty=True).accuracy([output]) == 100
        for row, output, is_sure in zip(work.scored, outputs, sure, strict=False)
        if is_sure
    ]
    return [
        *_compared(work, outputs[:peer_rows], server.series[:peer_rows]),
        Figure("all rows", len(outputs), ""),
        Figure("all rows: right", work.accuracy(outputs), "%"),
        Figure("all rows: sure", 100 * statistics.mean(sure), "%"),
        Figure("all rows: sure ones wholly right", 100 * statistics.mean(sure_right or [0]), "%"),
        Figure("all rows: each", 1000 * statistics.mean(server.series), "ms"),
        Figure("learning, with the workers' start", learning_s, "s"),
    ]


def _prompted(server: Server, work: Work, rows: int) -> list[Figure]:
    """With the prompts of `triage` and `extract`: the labels, or four examples."""
    if labels := next(iter(work.properties.values())).get("enum"):
        form = f'Reply as {{"queue": "..."}}.\nQueues: {", ".join(labels)}'
    else:
        form = jobs.fields_prompt(list(work.properties), work.examples[:_PEER_SHOTS])
    system, lead = f"{work.instructions} {form}", "" if labels else "Text: "
    fields = {"max_tokens": 320, "response_format": jobs.schema_format(work.properties)}
    answers = server.client.ask_all(
        [chat(lead + text, system, **fields) for text, _ in work.scored[:rows]]
    )
    server.series = [answer.seconds for answer in answers]
    return _compared(work, [jobs.json_in(answer.text) for answer in answers], server.series)


def _compared(work: Work, outputs: Sequence[Json], seconds: Sequence[float]) -> list[Figure]:
    return [
        Figure("first rows: warm", 1000 * statistics.mean(seconds[len(seconds) // 2 :]), "ms"),
        Figure("first rows: right", work.accuracy(outputs), "%"),
    ]


def _strings(names: Sequence[str]) -> Json:
    return {name: {"type": "string"} for name in names}


def _record(row: Labelled) -> str:
    """As the E2E set writes it."""
    return ", ".join(f"{name}[{value}]" for name, value in row[1].items())
