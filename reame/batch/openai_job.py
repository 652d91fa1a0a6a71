"""A batch in OpenAI's own format: a request on each line, and a response on each line."""

import contextlib
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from reame.batch.chat_calls import send_pending
from reame.batch.client import Client
from reame.batch.ledger import Ledger, Planned, digest_of
from reame.batch.rows import Call, Json, Remark, Result
from reame.errors import UserError
from reame.text.cells import Record
from reame.text.json_lines import read_json_lines
from reame.text.tables import TableFile


class _Line(msgspec.Struct):
    custom_id: str
    url: Literal["/v1/chat/completions", "/v1/completions", "/v1/embeddings"]
    body: Json
    method: Literal["POST"] = "POST"


class OpenAiJob:
    sorts_requests = True

    def __init__(
        self, ledger: Ledger, source: TableFile, weights: Callable[[], str | None]
    ) -> None:
        lines = read_json_lines(source.lines(), str(source)) if source.is_json else ()
        if not any("custom_id" in line.cells or "body" in line.cells for line in lines):
            raise UserError(
                f"{source} is not in OpenAI's Batch format: "
                "say what to ask of each row, as in --prompt 'Tag: {description}'"
            )
        if ledger.output.suffix.lower() in (".csv", ".tsv", ".xlsx"):
            raise UserError("OpenAI's Batch format is answered in JSON Lines: name a .jsonl output")
        self._ledger, self._source = ledger, source
        ledger.claim({"prompt": None} | ({"chosen model": model} if (model := weights()) else {}))

    def plan(self) -> Iterator[Planned]:
        lines = read_json_lines(self._source.lines(), str(self._source))
        for number, cells, fault in _with_repeats_marked(lines):
            record = Record(number, {"custom_id": cells.get("custom_id")}, fault)
            try:
                line = msgspec.convert(cells, _Line)
            except msgspec.ValidationError as error:
                yield Planned(record._replace(fault=fault or f"it is not a request: {error}"))
                continue
            if fault:
                yield Planned(record)
                continue
            body = {k: v for k, v in line.body.items() if k not in ("stream", "stream_options")}
            # The ledger sorts by these bytes, and the prompt first brings like prompts together.
            prompt = {key: body[key] for key in ("model", "messages", "prompt") if key in body}
            yield Planned(record, {"url": line.url, "body": prompt | body}, _is_repeatable(body))

    def needs_server(self) -> bool:
        return self._ledger.count().requests > 0

    async def compute(self, client: Client) -> str:
        return await send_pending(client, self._ledger, _call)

    def remark(self, result: Result) -> Remark | None:
        return Remark("error", result.fault) if result.fault else None

    def place(self, line: int) -> str:
        return f"{self._source}, line {line}"

    def write(self, path: Path, remarks: Collection[str]) -> list[str]:
        with path.open("wb") as file:
            for record, result in self._ledger.rows():
                file.write(msgspec.json.encode(_output_line(record, result)) + b"\n")
        return []


def _call(request: Json) -> Call:
    return Call(request["url"].removeprefix("/v1"), request["body"])


def _is_repeatable(body: Json) -> bool:
    return "input" in body or body.get("temperature") == 0 or body.get("seed") is not None


def _output_line(record: Record, result: Result | None) -> Json:
    token = digest_of([record.line, record.cells]).hex()[:24]
    response = result and {
        "status_code": result.status,
        "request_id": f"req_{token}",
        "body": result.body,
    }
    error = {"code": "invalid_request", "message": f"Line {record.line}: {record.fault}"}
    line = {"id": f"batch_req_{token}", **record.cells, "response": response}
    return line | {"error": error if record.fault else None}


def _with_repeats_marked(records: Iterable[Record]) -> Iterator[Record]:
    """Callers find their answers by `custom_id`. The ids seen go to a temporary file, not RAM."""
    with contextlib.closing(sqlite3.connect("")) as seen:
        seen.execute("CREATE TABLE ids (id TEXT PRIMARY KEY, line INTEGER)")
        for record in records:
            if isinstance(name := record.cells.get("custom_id"), str):
                seen.execute("INSERT OR IGNORE INTO ids VALUES (?, ?)", (name, record.line))
                (first,) = seen.execute("SELECT line FROM ids WHERE id = ?", (name,)).fetchone()
                if first != record.line:
                    yield record._replace(fault=f"line {first} has the same custom_id")
                    continue
            yield record
