"""Draws time against request number, from a file that `--record` wrote, as an SVG."""

import json
import math
import statistics
from typing import TextIO

import click

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 760, 330, 46, 610, 44, 286
_COLOURS = ("#0b7a53", "#b4451f", "#6a5acd", "#555555")


def _text(x: float, y: float, words: object, anchor: str = "middle", colour: str = "#333") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def draw(title: str, series: dict[str, list[float]]) -> str:
    count = max(map(len, series.values()))
    tick_s = max(1, math.ceil(max(map(max, series.values())) / 5))

    def x(number: int) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (number - 1) / max(1, count - 1)

    def y(seconds: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * seconds / (5 * tick_s)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(_LEFT, 22, title, "start"),
        _text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, "request number"),
        *(_text(x(n), _BOTTOM + 18, n) for n in (1, *range(4, count + 1, 4))),
    ]
    for seconds in range(0, 6 * tick_s, tick_s):
        parts.append(f'<path d="M{_LEFT} {y(seconds):.0f}H{_RIGHT}" stroke="#ddd"/>')
        parts.append(_text(_LEFT - 6, y(seconds) + 4, f"{seconds} s", "end"))
    label_y = 0.0
    for (arm, times), colour in sorted(
        zip(series.items(), _COLOURS, strict=False), key=lambda each: -each[0][1][-1]
    ):
        points = " ".join(f"{x(n):.0f},{y(seconds):.0f}" for n, seconds in enumerate(times, 1))
        parts.append(
            f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        )
        label_y = max(label_y + 15, y(times[-1]) + 4)
        parts.append(_text(_RIGHT + 8, label_y, arm, "start", colour))
    return "\n".join([*parts, "</svg>"])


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
    click.echo(draw(f"{workload}: seconds for each request, from empty caches", medians))


if __name__ == "__main__":
    main()
