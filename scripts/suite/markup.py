"""The parts of a self-contained HTML page. Every string that they are given stays text."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ModuleNotFoundError:
    raise SystemExit("error: the plots need matplotlib: pip install -r scripts/requirements.txt") from None

__all__ = ["Axes", "Figure", "colour", "facts", "heading", "page", "panels", "paragraph", "picture", "table"]

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64em; margin: 2em auto; padding: 0 1em }
h2 { margin-top: 1.8em }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; margin: 1em 0 }
th, td { padding: .3em .6em; border-bottom: 1px solid #d9dee5; text-align: right; vertical-align: top }
tr > :first-child, .facts td { text-align: left }
.facts td:first-child { width: 10em }
.facts td + td { white-space: pre-wrap; overflow-wrap: anywhere }
table:not(.facts) td { white-space: nowrap }
img { width: 100% }
"""
COLOURS = {"Penstock": "#0072b2", "Kafka": "#d55e00", "Published": "#8a8f98"}


def colour(broker: str) -> str:
    return COLOURS.get(broker, "#009e73")


def page(title: str, parts: Iterable[str]) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{STYLE}</style><h1>{escape(title)}</h1>{''.join(parts)}</html>"
    )


def heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return f"<table>{_row('th', header)}{''.join(_row('td', row) for row in rows)}</table>"


def facts(named: Mapping[str, str]) -> str:
    return f'<table class="facts">{"".join(_row("td", pair) for pair in named.items())}</table>'


def _row(tag: str, cells: Sequence[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"


def panels(titles: Sequence[str]) -> tuple[Figure, list[Axes]]:
    """Plots side by side."""
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    all_axes = [
        figure.add_subplot(1, len(titles), place + 1, title=text) for place, text in enumerate(titles)
    ]
    for axes in all_axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
        axes.set_axisbelow(True)
    return figure, all_axes


def picture(figure: Figure, description: str) -> str:
    for axes in figure.axes:
        axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
        if axes.get_legend_handles_labels()[0]:
            axes.legend(frameon=False)
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg")
    source = f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
    return f'<img alt="{escape(description)}" src="{source}">'
