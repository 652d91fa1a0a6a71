"""The `reame` command: its subcommands, and how a failure reaches the user."""

import atexit
import gc
import os
import signal
import sys

import click

from reame.cli import admin, backup, batch, condense, models, run, services, task
from reame.errors import UserError, exit_on_sigterm


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="reame")
def reame() -> None:
    """An LLM server for cheap CPUs that never computes the same thing twice."""


for _command in (
    run.run,
    batch.batch,
    task.task,
    condense.condense,
    *models.COMMANDS,
    *services.COMMANDS,
    *admin.COMMANDS,
    *backup.COMMANDS,
):
    reame.add_command(_command)


def main() -> None:
    exit_on_sigterm()
    atexit.register(gc.freeze)  # Collecting every module's garbage would delay the exit by 0.15 s.
    try:
        reame(prog_name="reame", standalone_mode=False)
    except UserError as error:
        click.echo(f"reame: {error}", err=True)
        sys.exit(1)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (KeyboardInterrupt, click.Abort):
        # Skips the interpreter's own shutdown, which a C call still in progress could crash.
        os._exit(128 + signal.SIGINT)
