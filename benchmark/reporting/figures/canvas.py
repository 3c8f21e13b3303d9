"""What all figures share: their size and type, the legend and the line on their data."""

import io
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ...storage.plan_record import Section
from .. import statements
from ..document import HEADLINE, Picture
from ..results import Results

#: In inches: a two-column page, on which the type keeps its size.
WIDTH = 7.0
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.labelsize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    # Users' names stay text, and publishers refuse Type 3 fonts.
    "text.parse_math": False,
    "pdf.fonttype": 42,
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw with `STYLE`, whatever the user's matplotlib settings."""
    with style.context(["default", STYLE]), warnings.catch_warnings():
        # A name in another script shows as boxes in a figure, and is whole in the tables.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class Canvas:
    """A grid of axes, `height` inches high without its legend and footer."""

    def __init__(self, rows: int, columns: int, height: float, **shared: Any) -> None:
        self.figure = Figure((WIDTH, height), dpi=200)
        FigureCanvasAgg(self.figure)
        self.figure.set_layout_engine("constrained")
        self.axes: np.ndarray = self.figure.subplots(rows, columns, squeeze=False, **shared)
        for axes in self.axes.flat:
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))

    def legend(self, entries: dict[str, Any]) -> None:
        """Above the axes. An entry is an artist, or the keywords of a line."""
        handles = [Line2D([], [], **each) if isinstance(each, dict) else each for each in entries.values()]
        names = list(entries)
        down = -(-len(names) // max(100 // (max(map(len, names)) + 8), 1))
        self.figure.set_figheight(self.figure.get_figheight() + 0.17 * down)
        self.figure.legend(
            handles, names, loc="outside upper center", ncols=-(-len(names) // down), handlelength=2.8
        )

    def picture(self, name: str, title: str, caption: str, *footer: str) -> Picture:
        """The finished figure. The `footer` is printed in it, so that it cannot be copied without."""
        text = " ".join(filter(None, footer))
        lines = textwrap.wrap(short(text, 500), 130)
        foot = 0.06 + 0.11 * len(lines)
        self.figure.set_figheight(height := self.figure.get_figheight() + foot)
        self.figure.text(0.995, 0.03 / height, "\n".join(lines), ha="right", size=6.5, color="#444")
        # Once for both files. A figure that has a layout engine is drawn twice each time that it is saved.
        ConstrainedLayoutEngine(rect=(0, foot / height, 1, 1 - foot / height)).execute(self.figure)
        self.figure.set_layout_engine(None)
        png, pdf = io.BytesIO(), io.BytesIO()
        self.figure.savefig(png, format="png", pil_kwargs={"compress_level": 4})
        self.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Title": title})
        return Picture(name, title, f"{caption} {text}", pdf.getvalue(), png.getvalue())


def footer(results: Results, sections: Sequence[Section], place: str = "") -> str:
    """The data, and what a reader must not miss about it."""
    parts = short(place or sections[0].title, 70), statements.stamp(results, sections)
    return "Corpus: " + " ".join(f"{part}." for part in parts if part)


def headline(results: Results, sections: Sequence[Section]) -> list[str]:
    """The headline metrics that some method has."""
    scored = {metric for s in sections for target in s.targets for metric in results.columns(s, target)}
    return [metric for metric in HEADLINE if metric in scored]


def short(text: str, most: int = 34) -> str:
    """One printable line, without the middle of a long one, where names differ least."""
    text = "".join(char if char.isprintable() else " " for char in text)
    return text if len(text) <= most else f"{text[: most // 3]}…{text[most // 3 + 1 - most :]}"


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(short(text, 3 * width), width)


def heat_map(
    axes: Axes, values: np.ndarray, texts: Sequence[Sequence[str]], limits: tuple[float, float]
) -> None:
    """Cells that are dark at `limits[0]` and bright at `limits[1]`, and blank where NaN."""
    shade = (values - limits[0]) / (limits[1] - limits[0])
    axes.pcolormesh(np.ma.masked_invalid(shade), cmap="cividis", vmin=0, vmax=1, ec="white", lw=1)
    for (row, column), value in np.ndenumerate(shade):
        colour = "white" if value < 0.55 else "black"
        axes.text(column + 0.5, row + 0.5, texts[row][column], ha="center", va="center", size=7, color=colour)
    axes.set_ylim(len(values), 0)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def shading(values: Iterable[float], better: str | float) -> tuple[float, float]:
    """The worst and the best of `values`, at least 0.1 apart so that noise does not look like a result."""
    finite = sorted(value for value in values if np.isfinite(value)) or [0.0]
    middle, half = (finite[0] + finite[-1]) / 2, max(finite[-1] - finite[0], 0.1) / 2
    return (middle - half, middle + half) if better == "greater" else (middle + half, middle - half)
