"""Reads a table for the page that makes a task from a file. Nothing is stored.

The body is the file. These routes serve that page alone, and are no part of the API.
"""

import asyncio
import itertools
from collections import Counter
from collections.abc import Callable, Sequence

from aiohttp import web

from reame.errors import UserError, bad_request
from reame.text.cells import Record, plain_text
from reame.text.documents import check_archive
from reame.text.examples import (
    MAX_EXAMPLES,
    SAMPLE_ROWS,
    Draft,
    draft_task,
    evidence_columns,
    input_of,
    texts_by_key,
)
from reame.text.review_columns import find_review_columns
from reame.text.tables import Table, TableFile
from reame_gateway.api.json_io import json_response
from reame_gateway.message_json import Json

_MAX_UNPACKED_BYTES = 128 << 20
_SHOWN_VALUES = 4
_SHOWN_CHARACTERS = 80


def table_routes() -> list[web.RouteDef]:
    async def columns(request: web.Request) -> web.Response:
        return await _read(request, _describe)

    async def draft(request: web.Request) -> web.Response:
        fields, ignored = request.query.getall("field", []), request.query.getall("ignore", [])
        return await _read(request, lambda table: _draft(table, fields, ignored))

    return [web.post("/page/table/columns", columns), web.post("/page/table/draft", draft)]


async def _read(request: web.Request, reply: Callable[[Table], Json]) -> web.Response:
    name, sheet = request.query.get("name", "the file"), request.query.get("sheet")
    file = TableFile(name, data := await request.read(), sheet)

    def read() -> Json:
        if file.is_workbook:
            check_archive(data, _MAX_UNPACKED_BYTES)
        return reply(file.table())

    try:
        return json_response(await asyncio.to_thread(read))
    except UserError as error:
        raise bad_request(f"Cannot use {name}: {error}.") from None


def _records(table: Table) -> list[Record]:
    records = list(itertools.islice(table.records(), MAX_EXAMPLES + 1))
    if not records:
        raise UserError("it has no rows below its header")
    if len(records) > MAX_EXAMPLES:
        raise UserError(f"it has over {MAX_EXAMPLES:,} rows: give it to `reame batch`")
    return records


def _describe(table: Table) -> Json:
    records = _records(table)
    marks = find_review_columns(records[:SAMPLE_ROWS]) or ()
    evidence = evidence_columns(records[:SAMPLE_ROWS], marks)

    def column(name: str) -> Json:
        texts = Counter(filter(None, (plain_text(each.cells.get(name)) for each in records)))
        values = [text[:_SHOWN_CHARACTERS] for text, _ in texts.most_common(_SHOWN_VALUES)]
        filled = texts.total()
        return {"name": name, "filled": filled, "values": values, "is_evidence": name in evidence}

    sheets = []
    if table.file.is_workbook:
        with table.file.workbook() as book:
            sheets = list(book.sheets(None))
    columns = [column(name) for name in table.columns if name not in marks]
    return {"rows": len(records), "columns": columns, "sheet": table.sheet, "sheets": sheets}


def _draft(table: Table, fields: Sequence[str], ignored: Sequence[str]) -> Json:
    """The examples, and as `inputs` the rows that no example answers in full."""
    records = [
        record._replace(cells={k: cell for k, cell in record.cells.items() if k not in ignored})
        for record in _records(table)
    ]
    if fields:
        draft = draft_task(records, fields, table.place)
    else:
        sample = records[:SAMPLE_ROWS]
        draft = Draft({}, [], [], evidence_columns(sample, find_review_columns(sample) or ()))
    examples = zip(draft.places, draft.examples, strict=True)
    answered = {place for place, example in examples if len(example["output"]) == len(fields)}
    others = (record for record in records if table.place(record.line) not in answered)
    inputs = [input_of(texts_by_key(record.cells), draft.columns) for record in others]
    return draft._asdict() | {"inputs": list(filter(None, inputs))}
