"""A batch that fills in a table's fields from examples, with a task on the gateway."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from reame.batch.client import Client, Server, with_client
from reame.batch.history import note_examples, note_guess
from reame.batch.ledger import Ledger, Planned, digest_of
from reame.batch.progress import tell
from reame.batch.rows import Json, Remark
from reame.batch.schemas import closed_fields
from reame.batch.sheet import Answer, Sheet, SheetOptions, SheetRow
from reame.batch.task_calls import add_examples, create_task, run_pending, temporary_task
from reame.batch.task_client import TaskClient
from reame.batch.task_report import report_in_brief
from reame.batch.task_setup import TaskOptions, TaskSetup, as_examples
from reame.batching.result import Result
from reame.errors import UserError
from reame.text.cells import Record, plain_text
from reame.text.examples import Labelled, field_cells, filled, known, texts_by_key
from reame.text.fields import may_be_empty, truth_spellings
from reame.text.review_columns import CONFIDENCE, HIGHEST_GUESS, REVIEW, UNSURE, Guess
from reame.text.tables import TableFile


class TaskJob:
    # With escalation a task learns as it goes, and rows sorted by their text are a poor sample.
    sorts_requests = False

    def __init__(
        self,
        ledger: Ledger,
        source: TableFile,
        options: TaskOptions,
        sheet_options: SheetOptions,
        server: Callable[[], Server],
        local_model: str | None,
    ) -> None:
        self._ledger, self._name = ledger, options.name
        name = options.name
        self._stored = with_client(server(), lambda c: TaskClient(c, name).find()) if name else None
        setup = TaskSetup(source, options, self._stored, ledger)
        self._source, self._fields = setup.source, setup.fields
        self._redone = sheet_options.redone_fields(self._fields)
        groups, self._optional = setup.read_examples(
            self._redone, fill_blanks=sheet_options.fill_blanks
        )
        self._form = setup.input_form(groups)
        self._sheet = Sheet(
            ledger,
            self._source.table,
            sheet_options,
            self._fields,
            self._form.columns,
            in_place=True,
        )
        rows = [*(row for group in groups for row in group), *self._corrections()]
        self._definition = setup.definition(rows)
        schema = self._definition["schema"]
        self._optional = frozenset(
            f for f in self._optional if may_be_empty(schema["properties"][f])
        )
        self._examples, self._rows = as_examples(rows, self._form, schema)
        if rows and not self._rows:
            raise UserError(f"no example has anything in {' or '.join(self._form.columns)}")
        self._spellings = {} if self._sheet.writer.is_json else self._truth_spellings()
        self._notes: list[str] = []
        self._closed = closed_fields(schema)
        self._unsure = 0
        self._claim(local_model)

    def plan(self) -> Iterator[Planned]:
        for row in self._sheet.rows(self._given):
            needs_answer = not row.record.fault and len(row.settled) < len(self._fields)
            given = needs_answer and self._form.make(texts_by_key(row.record.cells))
            yield Planned(row.record, {"input": given} if given else None)

    def needs_server(self) -> bool:
        return bool(self._name or self._ledger.count().requests)

    async def compute(self, client: Client) -> str:
        if self._examples.items:
            tell(f"Learning from {len(self._examples.items)} examples.")
        if self._name is None:
            async with temporary_task(client, self._ledger) as task:
                await create_task(task, self._definition, self._examples)
                return await self._run(client, task)
        task = TaskClient(client, self._name)
        if self._stored is None:
            await create_task(task, self._definition, self._examples)
        else:
            if self._definition != self._stored.definition:
                await task.define(self._definition)
            await add_examples(task, self._examples)
        return await self._run(client, task)

    def remark(self, result: Result) -> Remark | None:
        return Remark("error", result.fault) if result.fault else None

    def place(self, line: int) -> str:
        return self._sheet.table.place(line)

    def write(self, path: Path, remarks: Collection[str]) -> list[str]:
        note_examples(self._ledger, self._rows, self._form.columns)
        confidence, review = self._source.marks or (None, None)
        marks = {CONFIDENCE: confidence, REVIEW: review}
        notes = self._sheet.write(path, self._given, self._answer, marks, remarks, self._closed)
        if self._unsure:
            notes.append(f"Rows to review: {self._unsure}. Correct them, and the next run learns.")
        return [*self._notes, *notes]

    async def _run(self, client: Client, task: TaskClient) -> str:
        summary = await run_pending(client, task, self._ledger)
        found = await task.get()
        self._notes = report_in_brief(found)
        fields = found["report"]["fields"]
        self._closed += [field["name"] for field in fields if field["method"] in ("label", "tags")]
        return summary

    def _claim(self, local_model: str | None) -> None:
        """Results last only while the task is the same. A stored one may have learned since."""
        ledger = self._ledger
        ledger.claim({"prompt": ["a task's"]})
        task = digest_of([self._name, self._definition, self._examples.items, local_model]).hex()
        is_resumed = not ledger.differences({"finished": False})
        if ledger.recall("task") != task or (self._name and not is_resumed):
            ledger.forget_results()
        ledger.remember("task", task)

    def _corrections(self) -> Iterator[Labelled]:
        """What was edited in this batch's own output."""
        for row in self._sheet.rows(self._given) if self._sheet.edits else ():
            values = {field: kept.value for field, kept in row.kept.items() if kept.by_person}
            if values := values if len(self._fields) > 1 else filled(values):
                place = f"the row of {self._ledger.output} from {self.place(row.record.line)}"
                yield Labelled(place, texts_by_key(row.record.cells), values)

    def _truth_spellings(self) -> dict[str, dict[bool, str]]:
        return {f: truth_spellings(row.values.get(f) for row in self._rows) for f in self._fields}

    def _guess_confidence(self, record: Record) -> float | None:
        """For an input that is itself an output, in the rows that hold guesses."""
        return self._source.marks.guess_confidence(record.cells) if self._source.marks else None

    def _by_person(self, record: Record) -> Json:
        """The input's cells that a person filled in."""
        values = field_cells(record.cells, [f for f in self._fields if f not in self._redone])
        if (marks := self._source.marks) and self._guess_confidence(record) is not None:
            return marks.vouched_for(record.cells, values, self._source.guesses(record))
        return known(values, self._optional)

    def _given(self, record: Record) -> Json:
        """The input's cells that are kept. A cell that may be a correction is one of them."""
        if self._guess_confidence(record) is not None and not self._source.guesses(record):
            return self._sheet.filled_cells(record) | self._by_person(record)
        return self._by_person(record)

    def _answer(self, row: SheetRow, result: Result | None) -> Answer:
        fault = row.record.fault or (result and result.fault)
        values = self._values(result.body["output"]) if result and not fault else {}
        by_person = {*self._by_person(row.record), *(f for f, k in row.kept.items() if k.by_person)}
        guessed = {f: cell for f, cell in (values | row.settled).items() if f not in by_person}
        confidence: float | None = 1 if len(by_person) == len(self._fields) else None
        is_sure = True
        if guessed:
            confidence, is_sure = self._confidence(row, result if values else None)
        review = "" if is_sure else UNSURE
        if confidence is not None and confidence < 1:
            guess = Guess(guessed, review)
            note_guess(self._ledger, row.record, self._form.columns, confidence, guess)
        self._unsure += not is_sure
        marks = {CONFIDENCE: confidence, REVIEW: review}
        return Answer(values, marks, Remark("error", fault) if fault else None)

    def _confidence(self, row: SheetRow, result: Result | None) -> tuple[float, bool]:
        """For a row with guesses: those of `result`, or those that the input had already."""
        scores = []
        if result:
            body = result.body
            is_known = body["source"] == "example" and body["confidence"] == 1
            confidence = 1 if is_known else min(HIGHEST_GUESS, body["confidence"])
            scores.append((confidence, body["sure"]))
        if not result or row.given.keys() - self._by_person(row.record).keys():
            marks = self._source.marks
            review = plain_text(row.record.cells.get(marks.review)) if marks else UNSURE
            scores.append((self._guess_confidence(row.record) or 0.0, not review))
        return round(min(score for score, _ in scores), 2), all(sure for _, sure in scores)

    def _values(self, output: Json) -> Json:
        values = {field: output.get(field) for field in self._fields}
        for field, spellings in self._spellings.items():
            if isinstance(truth := values[field], bool):
                values[field] = spellings.get(truth, truth)
        return values
