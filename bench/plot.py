"""Draws line charts as an SVG. As a command, it plots the times that `--record` wrote."""

import json
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TextIO

import click

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 440, 300, 56, 370, 44, 256
_COLOURS = ("#0b7a53", "#b4451f", "#6a5acd", "#555555")
_TICKS = 5


class Panel(NamedTuple):
    title: str
    x_name: str
    y_unit: str
    xs: Sequence[float]
    lines: Mapping[str, Sequence[float]]


def draw(*panels: Panel) -> str:
    """Side by side."""
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH * len(panels)} {_HEIGHT}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for number, panel in enumerate(panels):
        parts += [f'<g transform="translate({_WIDTH * number})">', *_shapes(panel), "</g>"]
    return "\n".join([*parts, "</svg>"])


def _shapes(panel: Panel) -> Iterator[str]:
    x_step, y_step = _step(max(panel.xs)), _step(max(map(max, panel.lines.values())))

    def x(value: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * value / (_TICKS * x_step)

    def y(value: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * value / (_TICKS * y_step)

    yield _text(_LEFT, 22, panel.title, "start")
    yield _text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, panel.x_name)
    for tick in range(_TICKS + 1):
        yield f'<path d="M{_LEFT} {y(tick * y_step):.0f}H{_RIGHT}" stroke="#ddd"/>'
        yield _text(_LEFT - 6, y(tick * y_step) + 4, f"{tick * y_step:g} {panel.y_unit}", "end")
        yield _text(x(tick * x_step), _BOTTOM + 18, f"{tick * x_step:,g}")
    label_y = 0.0
    coloured = zip(panel.lines.items(), _COLOURS, strict=False)
    for (name, values), colour in sorted(coloured, key=lambda each: -each[0][1][-1]):
        points = " ".join(f"{x(a):.0f},{y(b):.0f}" for a, b in zip(panel.xs, values, strict=False))
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        label_y = max(label_y + 15, y(values[-1]) + 4)
        yield _text(_RIGHT + 6, label_y, name, "start", colour)


def _step(highest: float) -> float:
    """The least round distance between ticks with which the axis reaches `highest`."""
    power = 10.0 ** math.floor(math.log10(max(highest, 1e-9) / _TICKS))
    return next(power * each for each in (1, 2, 3, 5, 10) if power * each * _TICKS >= highest)


def _text(x: float, y: float, words: object, anchor: str = "middle", colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


@click.command()
@click.argument("record", type=click.File())
@click.argument("workload")
def main(record: TextIO, workload: str) -> None:
    """Prints the plot of WORKLOAD: for each request, the median over the rounds."""
    rounds: dict[str, list[list[float]]] = {}
    for run in map(json.loads, record):
        if run["workload"] == workload and run["series"]:
            rounds.setdefault(run["arm"], []).append(run["series"])
    if not rounds:
        raise click.ClickException(f"the record has no times of requests for {workload}")
    medians = {
        arm: list(map(statistics.median, zip(*runs, strict=True))) for arm, runs in rounds.items()
    }
    numbers = range(1, max(map(len, medians.values())) + 1)
    title = f"{workload}: each request, from empty caches"
    click.echo(draw(Panel(title, "request number", "s", numbers, medians)))


if __name__ == "__main__":
    main()
