"""The commands that run one role of a fleet each."""

from pathlib import Path

import click

from reame.cli.options import (
    arca_option,
    config_option,
    engine_option,
    host_option,
    port_option,
    required_arca,
    required_model,
)
from reame.config.sources import load_config
from reame.system.network import listen, require_loopback


@click.command()
@host_option
@port_option
@click.option("--dir", "directory", metavar="D", help="Where the data lives.")
@click.option("--max-mb", metavar="N", help="The size at which keys are evicted; 0 for no limit.")
@click.option("--eviction", metavar="POLICY", help="volatile-lru or allkeys-lru.")
@config_option
def arca(
    host: str | None,
    port: str | None,
    directory: str | None,
    max_mb: str | None,
    eviction: str | None,
    config_file: Path | None,
) -> None:
    """Run ARCA, the fleet's shared memory, on port 6420. It speaks the Redis protocol."""
    from reame.system.lifecycle import run_service
    from reame.system.logs import configure_logs
    from reame_arca.service import serve_arca

    flags = {
        "host": host,
        "port": port,
        "directory": directory,
        "max_size_mb": max_mb,
        "eviction": eviction,
    }
    config = load_config(config_file, {f"arca.{key}": value for key, value in flags.items()})
    if not config.arca.password:
        require_loopback(config.arca.host, "arca.password (REAME_ARCA_PASSWORD)")
    listener = listen(config.arca.host, config.arca.port)
    configure_logs("arca", config.logging.level or "info")
    run_service(lambda shutdown: serve_arca(config, listener, shutdown))


@click.command()
@click.argument("model", required=False)
@arca_option
@host_option
@port_option
@click.option("--advertise", metavar="URL", help="Where gateways and peers reach this worker.")
@engine_option
@config_option
def worker(
    model: str | None,
    arca: str | None,
    host: str | None,
    port: str | None,
    advertise: str | None,
    engine: str | None,
    config_file: Path | None,
) -> None:
    """Serve MODEL to the gateways that share an ARCA."""
    from reame.cli.worker_environment import enter_worker_environment

    config = load_config(
        config_file,
        {
            "model.path": model,
            "model.engine": engine,
            "arca.remote": arca,
            "worker.host": host,
            "worker.port": port,
            "worker.advertise": advertise,
        },
    )
    reference, arca_url = required_model(config), required_arca(config)
    enter_worker_environment(config.model)

    from reame.system.logs import configure_logs
    from reame_workers.service import run_worker

    configure_logs("worker", config.logging.level or "info")
    run_worker(reference, arca_url, config)


@click.command()
@arca_option
@host_option
@port_option
@config_option
def gateway(arca: str | None, host: str | None, port: str | None, config_file: Path | None) -> None:
    """Serve the OpenAI API on port 8080, from the workers that share an ARCA."""
    from reame.system.lifecycle import run_service
    from reame.system.logs import configure_logs
    from reame_gateway.service import bind_gateway, serve_gateway

    config = load_config(
        config_file, {"arca.remote": arca, "server.host": host, "server.port": port}
    )
    arca_url, listener = required_arca(config), bind_gateway(config.server)
    configure_logs("gateway", config.logging.level or "info")
    run_service(lambda shutdown: serve_gateway(config, listener, arca_url, shutdown))


COMMANDS = (arca, worker, gateway)
