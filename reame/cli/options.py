"""Options and checks that several commands share."""

from pathlib import Path

import click

from reame.config.settings import Config
from reame.errors import UserError

config_option = click.option(
    "--config",
    "config_file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="An INI file of settings.",
)
engine_option = click.option("--engine", metavar="auto|llama|nucleo", help="What runs the model.")
arca_option = click.option("--arca", metavar="URL", help="ARCA or Redis: host:port or redis[s]://…")
server_option = click.option(
    "--server", metavar="URL", help="A running gateway. Its key is server.api_key."
)
sheet_option = click.option("--sheet", metavar="NAME", help="Which sheet of an .xlsx file to read.")
encoding_option = click.option(
    "--encoding", metavar="NAME", help="A text file's encoding. Default: detected."
)
host_option = click.option("--host", metavar="H", help="The address to listen on.")
port_option = click.option("--port", metavar="N", help="The port to listen on.")
best_of_option = click.option(
    "--best-of", type=click.IntRange(1, 128), metavar="N", help="Write N answers, and vote."
)
max_tokens_option = click.option(
    "--max-tokens", type=click.IntRange(1), metavar="N", help="The longest answer."
)
temperature_option = click.option(
    "--temp", type=click.FloatRange(0, 2), metavar="T", help="Sampling temperature. Default: 0."
)
think_option = click.option(
    "--think/--no-think", default=None, help="Whether a reasoning model thinks before it answers."
)


def required_model(config: Config) -> str:
    if not config.model.path:
        raise UserError("name a model, such as smollm2-1.7b: `reame list` shows the catalog")
    return config.model.path


def required_arca(config: Config) -> str:
    if not config.arca.remote:
        raise UserError("say where ARCA is, such as --arca 127.0.0.1:6420; `reame arca` starts one")
    return config.arca.remote
