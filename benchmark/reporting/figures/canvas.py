"""What all figures share: their size and type, the methods' looks, the legend and the line on their data."""

import io
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from lubench.record import Section
from lubench.reporting import statements
from lubench.reporting.colours import looks
from lubench.reporting.document import HEADLINE, Picture
from lubench.results import Results

#: In inches: a two-column page, on which the type keeps its size.
WIDTH = 7.0
MOST_METHODS = 12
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
_FOOT = 0.17


class Canvas:
    """A grid of axes, `height` inches high in all."""

    def __init__(self, rows: int, columns: int, height: float, **shared: Any) -> None:
        self.figure = Figure((WIDTH, height + _FOOT))
        FigureCanvasAgg(self.figure)
        share = _FOOT / (height + _FOOT)
        self.figure.set_layout_engine("constrained", rect=(0, share, 1, 1 - share))
        self.axes: np.ndarray = self.figure.subplots(rows, columns, squeeze=False, **shared)
        for axes in self.axes.flat:
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))

    def legend(self, entries: dict[str, Any]) -> None:
        """Above the axes. An entry is an artist, or the keywords of a line."""
        handles = [Line2D([], [], **each) if isinstance(each, dict) else each for each in entries.values()]
        names = [short(name, 44) for name in entries]
        across = max(min(len(names), 100 // (max(map(len, names)) + 8)), 1)
        across = -(-len(names) // -(-len(names) // across))
        self.figure.legend(handles, names, loc="outside upper center", ncols=across, handlelength=2.8)

    def picture(self, name: str, title: str, caption: str, footer: str = "") -> Picture:
        """The finished figure. `footer` is printed in it, so that it cannot be copied without."""
        self.figure.text(
            0.995, 0.03 / self.figure.get_figheight(), footer, ha="right", size=6.5, color="#444"
        )
        png, pdf = io.BytesIO(), io.BytesIO()
        self.figure.savefig(png, format="png", dpi=200, pil_kwargs={"compress_level": 4})
        self.figure.set_layout_engine(None)
        self.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Title": title})
        return Picture(name, title, " ".join(filter(None, [caption, footer])), pdf.getvalue(), png.getvalue())


class Cast:
    """The methods in a figure, each with the look that it has everywhere."""

    def __init__(self, results: Results, methods: Iterable[str]) -> None:
        wanted = set(methods)
        self._all = [method for method in results.record.methods if method in wanted]
        self._looks = looks(list(results.record.methods))
        self.methods = self._all[:MOST_METHODS]

    def line(self, method: str) -> dict[str, Any]:
        look = self._looks[method]
        return {"color": look.colour, "marker": look.marker, "linestyle": (0, look.dashes or None)}

    def point(self, method: str) -> dict[str, Any]:
        return self.line(method) | {"linestyle": "none"}

    @property
    def lines(self) -> dict[str, Any]:
        return {method: self.line(method) for method in self.methods}

    @property
    def remark(self) -> str:
        """For the caption, if methods are left out."""
        cut = len(self._all) > MOST_METHODS
        return f" The first {MOST_METHODS} of {len(self._all)} methods are shown." if cut else ""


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
    shade = (values - limits[0]) / ((limits[1] - limits[0]) or 1)
    axes.pcolormesh(np.ma.masked_invalid(shade), cmap="cividis", vmin=0, vmax=1, ec="white", lw=1)
    for (row, column), value in np.ndenumerate(shade):
        colour = "white" if value < 0.55 else "black"
        axes.text(column + 0.5, row + 0.5, texts[row][column], ha="center", va="center", size=7, color=colour)
    axes.set_ylim(len(values), 0)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def shading(values: Iterable[float], better: str | float) -> tuple[float, float]:
    """The worst and the best of `values`."""
    finite = sorted(value for value in values if np.isfinite(value)) or [0.0]
    return (finite[0], finite[-1]) if better == "greater" else (finite[-1], finite[0])
