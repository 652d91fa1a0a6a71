"""OpenAI's Batch format: each line of the input is a request, and of the output a response."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec

from reame.batching.result import Result
from reame.text.cells import Record
from reame.text.json_lines import read_json_lines

Url = Literal["/v1/chat/completions", "/v1/completions", "/v1/embeddings", "/v1/responses"]

_PROMPT_FIELDS = ("model", "instructions", "messages", "prompt")
_STREAM_FIELDS = ("stream", "stream_options")


class RequestLine(msgspec.Struct):
    custom_id: str
    url: Url
    body: dict[str, Any]
    method: Literal["POST"] = "POST"


def read_requests(lines: Iterable[str], origin: str) -> Iterator[tuple[Record, RequestLine | None]]:
    """A record has its line's `custom_id`, and a fault where there is no request.

    Each body starts with its prompt, so sorting by their bytes brings like prompts together.
    """
    for number, cells, fault in _with_repeats_marked(read_json_lines(lines, origin)):
        record = Record(number, {"custom_id": cells.get("custom_id")}, fault)
        try:
            request = msgspec.convert(cells, RequestLine)
        except msgspec.ValidationError as error:
            yield record._replace(fault=fault or f"it is not a request: {error}"), None
            continue
        body = {key: value for key, value in request.body.items() if key not in _STREAM_FIELDS}
        request.body = {key: body[key] for key in _PROMPT_FIELDS if key in body} | body
        yield record, None if fault else request


def output_line(record: Record, result: Result | None) -> bytes:
    token = hashlib.sha256(msgspec.json.encode([record.line, record.cells])).hexdigest()[:24]
    response = result and {
        "status_code": result.status,
        "request_id": f"req_{token}",
        "body": result.body,
    }
    error = {"code": "invalid_request", "message": f"Line {record.line}: {record.fault}"}
    line = {"id": f"batch_req_{token}", **record.cells, "response": response}
    return msgspec.json.encode(line | {"error": error if record.fault else None}) + b"\n"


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
