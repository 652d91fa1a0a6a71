"""Reads a batch's input file, checks it, and puts its requests in the order of sending."""

import io
from typing import NamedTuple

import msgspec

from reame.batching.openai_format import RequestLine, Url, read_requests
from reame.errors import UserError
from reame.text.cells import Record
from reame_gateway.batches.store import Fault

_MAX_FAULTS = 100


class Row(NamedTuple):
    record: Record
    # Without its model.
    body: bytes


class Plan(NamedTuple):
    # Prompts that start alike follow each other, so that the prefix cache serves them.
    rows: list[Row]
    # As the file names it. None if it has faults.
    model: str | None
    faults: list[Fault]


def plan_of(content: bytes, endpoint: Url) -> Plan:
    """As at OpenAI, a file has one endpoint and one model, and any fault in its form fails it."""
    rows: list[Row] = []
    faults: list[Fault] = []
    first: RequestLine | None = None
    try:
        for record, line in read_requests(io.StringIO(content.decode()), "The file"):
            first = first or line
            if not (line and first):
                faults.append(_fault("invalid_request", record, record.fault))
            elif fault := _mismatch(record, line, first, endpoint):
                faults.append(fault)
            else:
                body = {key: value for key, value in line.body.items() if key != "model"}
                rows.append(Row(record, msgspec.json.encode(body)))
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        faults.append(Fault("invalid_json_line", "The file is not UTF-8.", line_number))
    except UserError as error:
        faults.append(Fault("invalid_json_line", f"{error}.", 1))
    if faults:
        return Plan([], None, faults[:_MAX_FAULTS])
    if not first:
        return Plan([], None, [Fault("empty_file", "The file has no requests.")])
    return Plan(sorted(rows, key=lambda row: row.body), first.body.get("model"), [])


def _mismatch(record: Record, line: RequestLine, first: RequestLine, endpoint: Url) -> Fault | None:
    model = line.body.get("model")
    if line.url != endpoint:
        return _fault("invalid_url", record, f"its url is not the batch's endpoint, {endpoint}")
    if not isinstance(model, str | None):
        return _fault("invalid_request", record, "its model is not a name")
    if model != first.body.get("model"):
        return _fault("mismatched_model", record, "its model is not the first request's")
    return None


def _fault(code: str, record: Record, reason: str | None) -> Fault:
    return Fault(code, f"Line {record.line}: {reason}.", record.line)
