"""Draws each workload's rates as bars, in SVG."""

import math

from benchmarks.harness.compare import BACKENDS
from benchmarks.peers import BARE_DALI, FLOOR
from benchmarks.reports.bars import Parts

_PANEL, _LABELS, _LONGEST = 380, 128, 196
_ROW, _HEAD, _GAP = 19, 30, 10
_LEGEND = {"pet-loader": "#1f6fd0", "others, with targets": "#6e7781", "no targets": "#c9ced4"}


def chart(workloads: Parts) -> str:
    """Returns one panel per workload, two in a row, each on a scale of its own."""
    panel_height = _HEAD + _GAP + _ROW * max(len(part["results"]) for part in workloads.values())
    width, height = 2 * _PANEL, panel_height * math.ceil(len(workloads) / 2) + _HEAD
    shapes = [f'<rect width="{width}" height="{height}" fill="white"/>']
    for number, (config, part) in enumerate(workloads.items()):
        row, column = divmod(number, 2)
        rates = {name: figures["images_per_s"] for name, figures in part["results"].items()}
        shapes += _panel(config, rates, _PANEL * column, panel_height * row)
    for number, (label, colour) in enumerate(_LEGEND.items()):
        left = _LABELS + 170 * number
        shapes += [_bar(left, height - 22, 13, colour), _text(left + 19, height - 11, label)]
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
    font = 'font-family="DejaVu Sans, Verdana, sans-serif" font-size="12" fill="#1f2328">'
    return "\n".join([head + font, *shapes, "</svg>\n"])


def _panel(config: str, rates: dict[str, float], left: int, top: int) -> list[str]:
    ours, with_targets, without_targets = _LEGEND.values()
    colours = dict.fromkeys(BACKENDS, ours) | dict.fromkeys((BARE_DALI, FLOOR), without_targets)
    shapes = [_text(left + _LABELS, top + 20, f"{config}, images/s", ' font-weight="bold"')]
    for row, (name, rate) in enumerate(sorted(rates.items(), key=lambda pair: -pair[1])):
        x, y = left + _LABELS, top + _HEAD + _ROW * row
        length = _LONGEST * rate / max(rates.values())
        colour = colours.get(name, with_targets)
        shapes.append(_text(x - 6, y + 11, name, ' text-anchor="end"'))
        shapes += [_bar(x, y, length, colour), _text(x + length + 5, y + 11, f"{rate:,.0f}")]
    return shapes


def _bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="13" fill="{colour}"/>'


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}"{style}>{words}</text>'
