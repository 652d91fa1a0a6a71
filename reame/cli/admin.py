"""The commands that look after a running Reame."""

import os
import sys
from pathlib import Path

import click

from reame.cli.options import arca_option, config_option
from reame.cli.worker_environment import enter_worker_environment
from reame.config.sources import load_config
from reame.errors import UserError


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")
@click.option("--check", is_flag=True, help="Exit with 1 unless a gateway and a worker are ready.")
@arca_option
@config_option
def status(as_json: bool, check: bool, arca: str | None, config_file: Path | None) -> None:
    """Show the processes, their load, what the caches saved, and disk use.

    Without --arca, it looks at the Reame that runs on this home.
    """
    import msgspec
    import uvloop

    from reame.cli.fleet_state import obstacle, read_fleet
    from reame.cli.status import describe_fleet
    from reame.system.logs import configure_logs

    config = load_config(config_file, {"arca.remote": arca})
    configure_logs("status", "error")
    fleet = uvloop.run(read_fleet(config))
    click.echo(
        msgspec.json.format(msgspec.json.encode(fleet)) if as_json else describe_fleet(fleet)
    )
    if check and not fleet.ready:
        raise UserError(f"not ready: {obstacle(fleet.workers, fleet.gateways)}")


@click.command()
@config_option
def doctor(config_file: Path | None) -> None:
    """Test this machine: its CPU, its memory, and which engine is faster.

    It takes a few seconds, and should run while the machine is idle. Paste what it prints into a
    bug report.
    """
    config = load_config(config_file)
    enter_worker_environment(config.model)

    from reame.cli.doctor import describe_machine

    click.echo(describe_machine(config))


@click.command()
@click.option("--caches", is_flag=True, help="Erase only the caches, and keep users' data.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@arca_option
@config_option
def erase(caches: bool, yes: bool, arca: str | None, config_file: Path | None) -> None:
    """Erase all that was kept of prompts and answers, on every worker.

    The caches are the archive, the KV blocks, and the stored answers and embeddings. Users' data is
    the sessions, the stored responses, the files and batches, the tasks with their examples, and
    the concierges with their facts and questions. On a terminal, it asks before it erases users'
    data. Models stay.
    """
    import uvloop

    from reame.cli.erase import erase_everywhere, loss_warning
    from reame.system.logs import configure_logs

    config = load_config(config_file, {"arca.remote": arca})
    configure_logs("erase", "error")
    if not (caches or yes) and _at_terminal():
        question = f"{loss_warning(config)}\nErase them?"
        if not click.confirm(question, err=not sys.stdout.isatty()):
            raise UserError("nothing was erased")
    click.echo(uvloop.run(erase_everywhere(config, only_caches=caches)))


def _at_terminal() -> bool:
    """Whether a person could both see a question and answer it."""
    return os.isatty(0) and (os.isatty(1) or os.isatty(2))


@click.command()
@click.option("--idle", metavar="TIME", help="Only those with no turn for this long, such as 30d.")
@click.option("--delete", is_flag=True, help="Delete them. It needs --idle.")
@click.option(
    "--undated",
    is_flag=True,
    help="Also delete those last used with Reame 0.1, going by when they began.",
)
@arca_option
@config_option
def sessions(
    idle: str | None, delete: bool, undated: bool, arca: str | None, config_file: Path | None
) -> None:
    """List the stored sessions, or delete those that are idle."""
    import uvloop

    from reame.cli.sessions import manage_sessions, parse_duration_s
    from reame.system.logs import configure_logs

    if delete and idle is None:
        raise UserError("say which sessions to delete, such as --idle 30d")
    idle_s = 0 if idle is None else parse_duration_s(idle)
    config = load_config(config_file, {"arca.remote": arca})
    configure_logs("sessions", "error")
    click.echo(uvloop.run(manage_sessions(config, idle_s, delete=delete, undated=undated)))


@click.command()
@arca_option
@config_option
def concierges(arca: str | None, config_file: Path | None) -> None:
    """List the stored concierges."""
    import uvloop

    from reame.cli.concierges import list_concierges
    from reame.system.logs import configure_logs

    config = load_config(config_file, {"arca.remote": arca})
    configure_logs("concierges", "error")
    click.echo(uvloop.run(list_concierges(config)))


COMMANDS = (status, doctor, sessions, concierges, erase)
