"""Runs a batch: plans it, sends what is not yet answered, and writes the output."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Protocol

from reame.batch.client import Client, Server, with_client
from reame.batch.ledger import Ledger, Planned, open_ledger
from reame.batch.output_file import file_digest, replacing_output
from reame.batch.progress import MAX_ROWS_TOLD, tell
from reame.batch.rows import Remark
from reame.batching.result import Result
from reame.errors import UserError


class Job(Protocol):
    """One kind of batch: how its rows become requests, and its results a file."""

    sorts_requests: bool

    def plan(self) -> Iterator[Planned]: ...

    def needs_server(self) -> bool:
        """Asked once the rows are planned."""

    async def compute(self, client: Client) -> str:
        """Answers the ledger's pending requests, and returns a summary."""

    def remark(self, result: Result) -> Remark | None: ...

    def place(self, line: int) -> str: ...

    def write(self, path: Path, remarks: Collection[str]) -> list[str]:
        """`remarks` are the kinds that any row has. Returns lines for the summary."""


def run_batch(
    source: Path,
    output: Path,
    open_job: Callable[[Ledger], Job],
    server: Callable[[], Server],
    limit: int | None,
) -> int:
    """Returns how many rows failed. The server is asked for only if there is work for it."""
    with open_ledger(output) as ledger:
        source_digest = file_digest(source)
        job = open_job(ledger)
        ledger.plan(itertools.islice(job.plan(), limit), by_text=job.sorts_requests)
        if not (rows := ledger.count().rows):
            raise UserError(f"{source} has no rows")
        summary = "nothing was left to compute"
        if job.needs_server():
            ledger.note({"finished": False})
            summary = with_client(server(), job.compute)
        remarks = _tell_remarks(job, ledger)
        with replacing_output(ledger, source_digest, rows) as partial:
            notes = job.write(partial, remarks)
        ledger.note({"finished": True})
        if poor := ledger.count_unescalated():
            tell(f"Escalation failed for {poor} of the rows: the same command tries them again.")
    for note in notes:
        tell(note)
    tell(f"{output}: {rows - remarks['error']} of {rows} rows answered ({summary}).")
    return remarks["error"]


def _tell_remarks(job: Job, ledger: Ledger) -> Counter[str]:
    kinds: Counter[str] = Counter()
    for record, result in ledger.rows():
        if (
            remark := Remark("error", record.fault)
            if record.fault
            else result and job.remark(result)
        ):
            kinds[remark.kind] += 1
            if kinds.total() <= MAX_ROWS_TOLD:
                tell(f"{job.place(record.line)}: {remark.text}")
    if kinds.total() > MAX_ROWS_TOLD:
        tell(f"The output gives the reasons for {kinds.total() - MAX_ROWS_TOLD} more rows.")
    return kinds
