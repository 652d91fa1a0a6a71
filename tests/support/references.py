"""Writes the parts of docs/ that come from the code. `make docs` runs it, and a test checks it."""

import itertools
from pathlib import Path

import click
import msgspec

from reame.cli.main import reame
from reame.config.settings import description_of
from reame.config.sources import SETTINGS
from reame.protocol import stats

MARK = "<!-- `make docs` writes the rest of this page. -->\n"
DOCS = Path(__file__).parents[2] / "docs"


def _commands(group=None):
    group = group or click.Context(
        reame, info_name="reame", terminal_width=96, **reame.context_settings
    )
    for name, command in group.command.commands.items():
        context = click.Context(command, group, name)
        if isinstance(command, click.Group):
            yield from _commands(context)
        else:
            yield f"## {context.command_path}\n\n```\n{command.get_help(context)}\n```\n"


def _settings():
    for section, settings in itertools.groupby(SETTINGS.values(), lambda setting: setting.section):
        rows = [f"## [{section}]\n", "| Key | Takes | Default | Meaning |", "|---|---|---|---|"]
        for setting in settings:
            default = "" if setting.default in (None, ()) else f"`{str(setting.default).lower()}`"
            meaning = description_of(setting.annotation)
            rows.append(f"| `{setting.key}` | {setting.expectation} | {default} | {meaning} |")
        yield "\n".join(rows) + "\n"


def _metrics():
    for title, shape, name in [
        ("The gateway's counters", stats.GatewayCounters, "reame_{}_total"),
        ("Counters by worker", stats.Counters, "reame_{}_total"),
        ("Counters by worker and draft source", stats.SourceCounters, "reame_draft_{}_total"),
        ("Gauges by worker", stats.Gauges, "reame_{}"),
    ]:
        rows = [
            f"| `{name.format(f.name)}` | {description_of(f.type)} |"
            for f in msgspec.structs.fields(shape)
        ]
        yield "\n".join([f"## {title}\n", "| Name | Meaning |", "|---|---|", *rows, ""])


PAGES = {
    DOCS / "commands.md": _commands,
    DOCS / "configuration.md": _settings,
    DOCS / "metrics.md": _metrics,
}


def render(path):
    return "\n".join([path.read_text().partition(MARK)[0] + MARK, *PAGES[path]()])


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(render(page))
