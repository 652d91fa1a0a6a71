"""`reame task`: looks after the tasks of this home, or of a server."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from reame.cli.options import config_option, encoding_option, server_option, sheet_option
from reame.config.sources import load_config
from reame.errors import UserError
from reame.text.terminal import format_table, printable

if TYPE_CHECKING:
    from reame.batch.client import Client
    from reame.batch.task_client import TaskClient

T = TypeVar("T")

_FILE = click.Path(path_type=Path)
_LONGEST_INSTRUCTIONS = 60


@click.group()
def task() -> None:
    """Look after tasks, which learn from examples. `reame batch --task NAME` creates one."""


@task.command("list")
@server_option
@config_option
def list_(server: str | None, config_file: Path | None) -> None:
    """List the tasks."""
    from reame.batch.task_client import list_tasks

    rows = [
        [t["name"], "unreadable", "-"]
        if t.get("unreadable")
        else [t["name"], str(t["examples"]), _shortened(t["instructions"])]
        for t in _on_gateway(server, config_file, list_tasks)
    ]
    table = format_table([["NAME", "EXAMPLES", "INSTRUCTIONS"], *rows])
    click.echo(printable(table) if rows else "There are no tasks.")


def _shortened(instructions: str) -> str:
    return " ".join(instructions.split())[:_LONGEST_INSTRUCTIONS]


@task.command()
@click.argument("name")
@server_option
@config_option
def show(name: str, server: str | None, config_file: Path | None) -> None:
    """Show how often a task is right and sure, and where it goes wrong."""
    from reame.batch.task_report import describe_task

    found = _on_task(name, server, config_file, lambda task: task.get())
    click.echo(printable("\n\n".join(describe_task(found))))


@task.command()
@click.argument("name")
@click.option("-o", "--output", required=True, type=_FILE, metavar="FILE", help="A JSON file.")
@server_option
@config_option
def export(name: str, output: Path, server: str | None, config_file: Path | None) -> None:
    """Write a task's definition and all its examples to a file."""
    from reame.batch.task_client import no_such_task
    from reame.batch.task_files import write_export

    if output.exists() and not output.is_file():
        raise UserError(f"{output} is not a plain file: name another output")
    if (found := _on_task(name, server, config_file, lambda task: task.find())) is None:
        raise no_such_task(name)
    write_export(output, name, found)
    click.echo(f"{output}: the task {name}, with {len(found.examples)} examples.")


@task.command("import")
@click.argument("name")
@click.argument("file", type=_FILE)
@sheet_option
@encoding_option
@server_option
@config_option
def import_(
    name: str,
    file: Path,
    sheet: str | None,
    encoding: str | None,
    server: str | None,
    config_file: Path | None,
) -> None:
    """Read a task that was exported, or add a sheet of examples to one that exists."""
    from reame.batch.task_files import import_export, import_sheet, read_export
    from reame.text.tables import TableFile

    table = TableFile(file, sheet=sheet, encoding=encoding)
    exported = read_export(table)

    async def load(task: "TaskClient") -> int:
        await (import_export(task, *exported) if exported else import_sheet(task, table))
        return int((await task.get())["examples"])

    click.echo(f"The task {name} has {_on_task(name, server, config_file, load)} examples.")


@task.command()
@click.argument("name")
@server_option
@config_option
def delete(name: str, server: str | None, config_file: Path | None) -> None:
    """Delete a task and its examples."""
    from reame.batch.task_client import no_such_task

    if not _on_task(name, server, config_file, lambda task: task.delete()):
        raise no_such_task(name)
    click.echo(f"Deleted the task {name}.")


def _on_task(
    name: str,
    url: str | None,
    config_file: Path | None,
    work: Callable[["TaskClient"], Awaitable[T]],
) -> T:
    from reame.batch.task_client import TaskClient

    return _on_gateway(url, config_file, lambda client: work(TaskClient(client, name)))


def _on_gateway(
    url: str | None, config_file: Path | None, work: Callable[["Client"], Awaitable[T]]
) -> T:
    from reame.batch.client import with_client
    from reame.cli.gateway_access import gateway_when_needed

    with gateway_when_needed(load_config(config_file), url, model_on_demand=True) as gateway:
        return with_client(gateway(), work)
