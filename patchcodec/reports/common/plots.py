"""One look for all plots. Nothing here touches pyplot or needs a display."""

import colorsys
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from patchcodec.analysis.sampling import GOLDEN

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names of files and labels may hold dollar signs
    "text.usetex": False,
    "font.size": 9,
    "figure.dpi": 120,
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.handlelength": 3.5,
    "lines.linewidth": 1.4,
    "lines.markersize": 3.5,
}
COLOURS = (
    *("#d62728", "#ff8c00", "#1f4fb4", "#2ca02c", "#9467bd", "#17becf", "#8c564b", "#e377c2"),
    *("#a8a800", "#7f7f7f", "#000000", "#006d5b", "#f2c200", "#800040", "#8fb8ff", "#7ddc7d"),
)
MARKERS = "osD^v<>PX*h"


def looks_of(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour of its own and a marker for each, as keywords for `plot`."""
    return {
        name: {
            "color": COLOURS[n] if n < len(COLOURS) else colorsys.hsv_to_rgb(n * GOLDEN % 1, 0.6, 0.7),
            "marker": MARKERS[n % len(MARKERS)],
        }
        for n, name in enumerate(names)
    }


class Plot:
    """Axes to draw on inside `with plot(...)`, and the file's bytes after it."""

    def __init__(self, figure: Figure, axes: list[Axes]) -> None:
        self.figure, self.axes, self.data = figure, axes, b""


@contextmanager
def plot(width: float, height: float, rows: int = 1, columns: int = 1, kind: str = "png") -> Iterator[Plot]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height))
        drawing = Plot(figure, list(figure.subplots(rows, columns, squeeze=False).flat))
        yield drawing
        file = io.BytesIO()
        figure.savefig(file, format=kind)
        drawing.data = file.getvalue()


def log_scale(axes: Axes, which: str) -> None:
    """A logarithmic "x" or "y" axis with plain numbers on it. Call it after drawing."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    steps = (1,) if high / low > 500 else (1, 2, 5) if high / low > 4 else tuple(range(1, 10))
    axis.set_major_locator(LogLocator(subs=steps))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(NullFormatter())


def legend_beside(figure: Figure, lines: Sequence[Line2D]) -> None:
    if lines:  # with its labels given, one that begins with an underscore is not hidden
        figure.legend(lines, [str(line.get_label()) for line in lines], loc="outside right center")


def stretched(vector: np.ndarray) -> np.ndarray:
    """An eigenvector as grey levels, with zero at mid grey."""
    return np.rint(127.5 + 127.5 * vector / (np.abs(vector).max() or 1)).astype(np.uint8)
