"""Charts as inline SVG. The same numbers always give the same bytes."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

Rows = Sequence[Mapping[str, Any]]
COLOURS = ["#1f5fbf", "#d9822b", "#3a9668", "#8b5fbf", "#c2444d", "#6b7683"]
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "recsys",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
}


class Chart:
    """Draw on `axes` inside `drawing`, then put the chart in a template or a file."""

    axes: Any
    svg = ""

    def __html__(self) -> Markup:
        # Matplotlib has escaped all text.
        return Markup(self.svg[self.svg.index("<svg") :])


@contextmanager
def drawing(x: str = "", y: str = "", size: tuple[float, float] = (4.8, 2.9)) -> Iterator[Chart]:
    """Yield a chart to draw on. Its SVG is ready at the end of the block."""
    with matplotlib.rc_context(STYLE):
        figure, chart, text = Figure(size, layout="constrained"), Chart(), io.StringIO()
        chart.axes = figure.add_subplot(xlabel=x, ylabel=y)
        yield chart
        if len(chart.axes.get_legend_handles_labels()[0]) > 1:
            figure.legend(loc="outside upper center", ncols=4, columnspacing=1, handlelength=1.2)
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"])
        )
        chart.svg = text.getvalue()


def lines(rows: Rows, x: str, series: Sequence[str], y: str) -> Chart:
    """Draw each of the `series` columns against the column `x`."""
    with drawing(x, y) as chart:
        for name in series:
            chart.axes.plot([row[x] for row in rows], [row[name] for row in rows], ".-", label=name)
        chart.axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return chart


def bars(rows: Rows, label: str, series: Sequence[str], value: str) -> Chart:
    """Draw a group of bars for each row."""
    with drawing(value) as chart:
        height = 0.8 / len(series)
        for place, name in enumerate(series):
            centres = np.arange(len(rows)) - 0.4 + height * (place + 0.5)
            chart.axes.barh(centres, [row[name] for row in rows], height, label=name)
        chart.axes.set_yticks(range(len(rows)), [row[label] for row in rows])
        chart.axes.invert_yaxis()
    return chart


def intervals(rows: Rows, label: str, series: str, value: str) -> Chart:
    """Each row's `mean`, `low` and `high`, against a line at zero."""
    labels, names = (list(dict.fromkeys(row[key] for row in rows)) for key in (label, series))
    with drawing(value, size=(7, 1 + len(labels) * (0.15 + 0.13 * len(names)))) as chart:
        for place, name in enumerate(names):
            own = [row for row in rows if row[series] == name]
            shift = 0.7 * ((place + 0.5) / len(names) - 0.5)
            heights = [labels.index(row[label]) + shift for row in own]
            low, mean, high = ([row[key] for row in own] for key in ("low", "mean", "high"))
            [dots] = chart.axes.plot(mean, heights, "o", markersize=4, label=name)
            chart.axes.hlines(heights, low, high, color=dots.get_color())
        chart.axes.axvline(0, color="#6b7683", linewidth=0.8)
        chart.axes.set_yticks(range(len(labels)), labels)
        chart.axes.invert_yaxis()
    return chart
