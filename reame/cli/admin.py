"""The commands that look after a running Reame."""

from pathlib import Path

import click

from reame.cli.options import arca_option, config_option
from reame.cli.worker_environment import enter_worker_environment
from reame.config.sources import load_config
from reame.errors import UserError


@click.command()
@arca_option
@config_option
def status(arca: str | None, config_file: Path | None) -> None:
    """Show the workers, their load, and what the caches saved.

    Without --arca, it looks at the Reame that runs on this home.
    """
    import uvloop

    from reame.cli.status import describe_fleet
    from reame.fleet.arca_link import ArcaLink
    from reame.system.logs import configure_logs

    config = load_config(config_file, {"arca.remote": arca})
    configure_logs("status", "error")
    click.echo(uvloop.run(describe_fleet(ArcaLink.configured(config))))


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
@arca_option
@config_option
def erase(arca: str | None, config_file: Path | None) -> None:
    """Erase all that was kept of prompts and answers, on every worker.

    That is the archive, the KV blocks, the stored answers and embeddings, the sessions, the
    tasks with their examples, and the concierges with their facts and questions. Models stay.
    """
    import uvloop

    from reame.cli.erase import erase_everywhere
    from reame.system.logs import configure_logs

    config = load_config(config_file, {"arca.remote": arca})
    configure_logs("erase", "error")
    click.echo(uvloop.run(erase_everywhere(config)))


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


COMMANDS = (status, doctor, sessions, erase)
