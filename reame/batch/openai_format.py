"""A batch in OpenAI's own format: a request on each line, and a response on each line."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, TextIO

import msgspec

from reame.batch.rows import Call, Json, Result
from reame.errors import UserError
from reame.text.cells import Record
from reame.text.tables import TableFile


class _Line(msgspec.Struct):
    custom_id: str
    url: Literal["/v1/chat/completions", "/v1/completions", "/v1/embeddings"]
    body: Json
    method: Literal["POST"] = "POST"


class OpenAiFormat:
    def __init__(self, source: TableFile, output: Path) -> None:
        lines = source.table().records() if source.is_json else ()
        if not any("custom_id" in line.cells or "body" in line.cells for line in lines):
            raise UserError(
                f"{source} is not in OpenAI's Batch format: "
                "say what to ask of each row, as in --prompt 'Tag: {description}'"
            )
        if output.suffix.lower() in (".csv", ".tsv"):
            raise UserError("OpenAI's Batch format is answered in JSON Lines: name a .jsonl output")
        self._source = source

    @property
    def identity(self) -> dict[str, object]:
        return {"prompt": None}

    @property
    def max_tokens(self) -> int | None:
        return None

    def plan(self) -> Iterator[tuple[Record, Json | None]]:
        for number, cells, fault in _with_repeats_marked(self._source.table().records()):
            record = Record(number, {"custom_id": cells.get("custom_id")}, fault)
            try:
                line = msgspec.convert(cells, _Line)
            except msgspec.ValidationError as error:
                yield record._replace(fault=fault or f"it is not a request: {error}"), None
                continue
            if fault:
                yield record, None
                continue
            body = {k: v for k, v in line.body.items() if k not in ("stream", "stream_options")}
            # The ledger sorts by these bytes, and the prompt first brings like prompts together.
            prompt = {key: body[key] for key in ("model", "messages", "prompt") if key in body}
            yield record, {"url": line.url, "body": prompt | body}

    def call(self, request: Json) -> Call:
        return Call(request["url"].removeprefix("/v1"), request["body"])

    def is_repeatable(self, request: Json) -> bool:
        body = request["body"]
        return "input" in body or body.get("temperature") == 0 or body.get("seed") is not None

    def fault(self, result: Result) -> str | None:
        return result.fault

    def write(
        self, rows: Iterable[tuple[Record, Result | None]], file: TextIO, *, faulty: bool
    ) -> None:
        for record, result in rows:
            token = hashlib.sha256(msgspec.json.encode([record.line, record.cells])).hexdigest()[
                :24
            ]
            response = result and {
                "status_code": result.status,
                "request_id": f"req_{token}",
                "body": result.body,
            }
            error = {"code": "invalid_request", "message": f"Line {record.line}: {record.fault}"}
            line = {"id": f"batch_req_{token}", **record.cells, "response": response}
            file.write(
                msgspec.json.encode(line | {"error": error if record.fault else None}).decode()
                + "\n"
            )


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
