"""One colour, marker and dash for each method, so that colour is never the only cue."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count


@dataclass(frozen=True)
class LineStyle:
    colour: str
    marker: str
    dashes: tuple[float, ...] = ()


#: The colours of Okabe and Ito, which colour-blind readers can tell apart. They hold in every report.
_FIXED = {
    "constant": LineStyle("#808080", "x", (1, 1.5)),
    "e2e": LineStyle("#E69F00", "v", (6, 2)),
    "stl": LineStyle("#56B4E9", "^", (3, 1, 1, 1)),
    "mtl-pu": LineStyle("#009E73", "s", (6, 1.5, 1, 1.5)),
    "mu": LineStyle("#CC79A7", "P", (2, 1.5)),
    "mu-lu": LineStyle("#0072B2", "D", (4, 1.5)),
    "t-lu": LineStyle("#D55E00", "o"),
    "always": LineStyle("#808080", "x", (1, 1.5)),
    "svm": LineStyle("#E69F00", "v", (6, 2)),
    "mtfl": LineStyle("#56B4E9", "^", (3, 1, 1, 1)),
    "dbn-svm": LineStyle("#009E73", "s", (6, 1.5, 1, 1.5)),
    "dbn-mtfl": LineStyle("#D55E00", "o"),
}
#: Mostly from Paul Tol's schemes: as many as a figure shows methods.
_COLOURS: tuple[str, ...] = (
    "#332288",
    "#88CCEE",
    "#882255",
    "#DDCC77",
    "#000000",
    "#AA4499",
    "#999933",
    "#44AA99",
)
_COLOURS += ("#117733", "#CC6677", "#6699CC", "#663333")
_MARKERS = "<>pXh*dH8+1"
_DASHES = ((), (5, 1.5), (1, 1), (5, 1, 1, 1), (3, 3))


def looks(methods: Sequence[str]) -> dict[str, LineStyle]:
    """Other methods than the papers' take their turn."""
    others = (
        LineStyle(_COLOURS[n % len(_COLOURS)], _MARKERS[n % len(_MARKERS)], _DASHES[n % len(_DASHES)])
        for n in count()
    )
    return {method: _FIXED.get(method) or next(others) for method in methods}
