"""`reame backup` and `reame restore`: users' data to a file, and back."""

from pathlib import Path

import click

from reame.cli.options import arca_option, config_option
from reame.config.sources import load_config


@click.command()
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), metavar="FILE")
@arca_option
@config_option
def backup(output: Path, arca: str | None, config_file: Path | None) -> None:
    """Copy users' data to a file, whether or not Reame is running.

    That is the sessions, concierges, tasks, stored responses, files and batches. Caches and models
    are left out. Without --arca, it copies this home's.
    """
    import uvloop

    from reame.cli.backup_reports import back_up
    from reame.system.logs import configure_logs

    config = load_config(config_file, {"arca.remote": arca})
    configure_logs("backup", "critical")
    click.echo(uvloop.run(back_up(config, output)))


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@arca_option
@config_option
def restore(file: Path, arca: str | None, config_file: Path | None) -> None:
    """Bring back what FILE holds, whether or not Reame is running.

    Nothing is overwritten or deleted. What is already there with other contents stays, and is
    listed: to get the backup's version, delete it and restore again.
    """
    import uvloop

    from reame.cli.backup_reports import restore_from
    from reame.system.logs import configure_logs

    config = load_config(config_file, {"arca.remote": arca})
    configure_logs("restore", "critical")
    click.echo(uvloop.run(restore_from(config, file, click.echo)))


COMMANDS = (backup, restore)
