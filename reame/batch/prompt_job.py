"""A batch that asks a model about each row of a table, and puts the answers in columns."""

import dataclasses
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import msgspec

from reame.batch.chat_calls import send_pending
from reame.batch.client import Client
from reame.batch.ledger import Ledger, Planned, digest_of
from reame.batch.rows import Call, Json, Remark
from reame.batch.schemas import closed_fields, fields_of, has_descriptions, with_its_root_inline
from reame.batch.sheet import Answer, Sheet, SheetOptions, SheetRow
from reame.batch.template import Template
from reame.batching.result import Result
from reame.errors import UserError
from reame.text.cells import find_column
from reame.text.tables import TableFile

_WHOLE_ANSWER = "answer"


@dataclasses.dataclass(frozen=True)
class Question:
    """What is asked of every row."""

    prompt: str
    system: str | None
    schema: Json | None
    max_tokens: int
    temperature: float
    best_of: int
    # None leaves it to the model.
    thinking: bool | None = None


class PromptJob:
    sorts_requests = True

    def __init__(
        self,
        ledger: Ledger,
        source: TableFile,
        question: Question,
        options: SheetOptions,
        weights: Callable[[], str | None] = lambda: None,
    ) -> None:
        """`weights` tells the model from others, as far as that is known without the server."""
        self._ledger, self._question = ledger, question
        self._template = Template(question.prompt)
        self._schema = question.schema and with_its_root_inline(question.schema)
        self._fields = fields_of(self._schema or {})
        table = self._template.table_in(source)
        redoes_input = any(find_column(name, table.columns) for name in options.redo)
        self._sheet = Sheet(
            ledger,
            table,
            options,
            list(self._fields) or [_WHOLE_ANSWER],
            self._template.fields,
            in_place=options.fill_blanks or redoes_input,
        )
        facts = {
            "prompt": question.prompt,
            "system prompt": question.system,
            "schema": question.schema,
            "--temp": question.temperature,
            "--best-of": question.best_of,
            "choice of --think": question.thinking,
        } | ({"chosen model": model} if (model := weights()) else {})
        if self._sheet.redone:
            self._begin_redo(digest_of([self._sheet.redone, facts]).hex())
        ledger.claim(facts)
        ledger.limit_answers(question.max_tokens)

    def plan(self) -> Iterator[Planned]:
        is_repeatable = self._question.temperature == 0
        for row in self._sheet.rows(self._sheet.filled_cells):
            record, prompt = row.record, None
            if not record.fault and len(row.settled) < len(self._sheet.fields):
                try:
                    prompt = self._template.fill(record.cells)
                except ValueError as error:
                    record = record._replace(fault=str(error))
            yield Planned(record, {"prompt": prompt} if prompt else None, is_repeatable)

    def needs_server(self) -> bool:
        return self._ledger.count().requests > 0

    async def compute(self, client: Client) -> str:
        return await send_pending(client, self._ledger, self._call, _check_schema)

    def remark(self, result: Result) -> Remark | None:
        return self._read(result).remark

    def place(self, line: int) -> str:
        return self._sheet.table.place(line)

    def write(self, path: Path, remarks: Collection[str]) -> list[str]:
        self._ledger.remember("redo", None)
        whole = {"properties": {_WHOLE_ANSWER: self._schema}}
        closed = closed_fields(self._schema if self._schema and self._fields else whole)
        return self._sheet.write(path, self._sheet.filled_cells, self._answer, {}, remarks, closed)

    def _begin_redo(self, redo: str) -> None:
        """Unless this very redo was begun and stopped, in which case it goes on."""
        if self._ledger.recall("redo") != redo:
            with self._ledger.transaction():
                self._sheet.edits.keep_all_but(self._sheet.redone)
                self._ledger.clear()
                self._ledger.remember("redo", redo)

    def _call(self, request: Json) -> Call:
        question = self._question
        system = [{"role": "system", "content": question.system}] if question.system else []
        body: Json = {
            "messages": [*system, {"role": "user", "content": request["prompt"]}],
            "max_tokens": question.max_tokens,
            "temperature": question.temperature,
            "best_of": question.best_of,
        }
        if question.thinking is not None:
            body["chat_template_kwargs"] = {"enable_thinking": question.thinking}
        if self._schema is not None:
            # Other keys would have no column to go to.
            closed = {"additionalProperties": False} if self._fields else {}
            schema = {"name": "row", "schema": closed | self._schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
            if not has_descriptions(self._schema):
                body["show_schema"] = False
        return Call("/chat/completions", body)

    def _answer(self, row: SheetRow, result: Result | None) -> Answer:
        if row.record.fault:
            return Answer.failed(row.record.fault)
        return self._read(result) if result else Answer({}, {})

    def _read(self, result: Result) -> Answer:
        if result.fault:
            return Answer.failed(result.fault)
        try:
            choice = result.body["choices"][0]
            text = (choice["message"]["content"] or "").strip()
            if choice.get("finish_reason") == "length":
                return self._cut_off(text, choice["message"].get("reasoning_content"))
            value: Any = text if self._schema is None else msgspec.json.decode(text)
            values = {field: value.get(field) for field in self._fields}
        except (LookupError, TypeError, AttributeError, msgspec.DecodeError):
            return Answer.failed("the server's answer is not in the form that was asked for")
        return Answer(values or {_WHOLE_ANSWER: value}, {})

    def _cut_off(self, text: str, reasoning: str | None) -> Answer:
        if reasoning and not text:
            return Answer.failed("the model was still thinking: raise --max-tokens, or --no-think")
        if self._schema is not None:
            return Answer.failed("the answer was cut off: raise --max-tokens, or bound the schema")
        if not text:
            return Answer.failed("the answer was cut off before it began: raise --max-tokens")
        warning = Remark("warning", "the answer was cut off: raise --max-tokens for all of it")
        return Answer({_WHOLE_ANSWER: text}, {}, warning)


def _check_schema(result: Result) -> None:
    blames_schema = result.error.get("param") == "response_format"
    if blames_schema and "cannot be followed" not in str(result.fault):
        raise UserError(f"cannot use the schema: {result.fault}")
