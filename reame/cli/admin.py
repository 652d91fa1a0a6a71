"""The commands that look after a running Reame."""

from pathlib import Path

import click

from reame.cli.options import arca_option, config_option
from reame.config.sources import load_config


@click.command()
@arca_option
@config_option
def status(arca: str | None, config_file: Path | None) -> None:
    """Show the workers, their load, and what the memories saved.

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
@arca_option
@config_option
def erase(arca: str | None, config_file: Path | None) -> None:
    """Erase all that was kept of prompts and answers, on every worker.

    That is the archive, the KV blocks, the stored answers and embeddings, the sessions, and
    the concierges with their facts and questions. Models stay.
    """
    import uvloop

    from reame.cli.erase import erase_everywhere
    from reame.system.logs import configure_logs

    config = load_config(config_file, {"arca.remote": arca})
    configure_logs("erase", "error")
    click.echo(uvloop.run(erase_everywhere(config)))


COMMANDS = (status, erase)
