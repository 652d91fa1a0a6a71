"""A batch in OpenAI's own format: a request on each line, and a response on each line."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from reame.batch.chat_calls import send_pending
from reame.batch.client import Client
from reame.batch.ledger import Ledger, Planned
from reame.batch.rows import Call, Json, Remark
from reame.batching.openai_format import RequestLine, output_line, read_requests
from reame.batching.result import Result
from reame.errors import UserError
from reame.text.json_lines import read_json_lines
from reame.text.tables import TableFile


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
        for record, line in read_requests(self._source.lines(), str(self._source)):
            if line:
                yield Planned(record, {"url": line.url, "body": line.body}, _is_repeatable(line))
            else:
                yield Planned(record)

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
                file.write(output_line(record, result))
        return []


def _call(request: Json) -> Call:
    return Call(request["url"].removeprefix("/v1"), request["body"])


def _is_repeatable(line: RequestLine) -> bool:
    is_greedy, is_seeded = line.body.get("temperature") == 0, line.body.get("seed") is not None
    return line.url == "/v1/embeddings" or is_greedy or is_seeded
