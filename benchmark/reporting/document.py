"""Tables and figures in no particular format. All their text is plain, and each format escapes it."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..base.files import digest, slug
from ..evaluation.standings import Column

#: The paper's three metrics, for the tables and figures that cannot hold all.
HEADLINE = ("ccc_mean", "ccc_std", "kl_gaussian")


@dataclass(frozen=True)
class Cell:
    """`text` is a number's digits if `value` is set. `method` names the method whose colour it shows."""

    text: str
    value: float | None = None
    deviation: str = ""
    interval: str = ""
    mark: str = ""
    best: bool = False
    contender: bool = False
    method: str = ""


@dataclass(frozen=True)
class Panel:
    """The rows for one target. `footer` rows keep their place, and `leaders` names the best methods."""

    title: str
    rows: list[list[Cell]]
    footer: list[list[Cell]] = field(default_factory=list)
    leaders: str = ""


@dataclass(frozen=True)
class Table:
    """The first `labels` columns say what a row is. The others may be split, in runs of `together`."""

    name: str
    title: str
    header: list[str]
    panels: list[Panel]
    notes: list[str]
    labels: int = 1
    together: int = 1

    @cached_property
    def columns(self) -> list[list[Cell]]:
        rows = [row for panel in self.panels for row in panel.rows + panel.footer]
        return [[row[index] for row in rows] for index in range(len(self.header))]

    @cached_property
    def deviations(self) -> list[str]:
        """Each column's longest deviation, for which its other cells leave room."""
        return [max((cell.deviation for cell in column), key=len, default="") for column in self.columns]

    @property
    def typeset_notes(self) -> list[str]:
        """The notes for a format that has bold type."""
        bold = any(cell.contender for panel in self.panels for row in panel.rows for cell in row)
        return [
            "Bold is the best mean, baselines aside, and underlined is not shown to differ from it. No row "
            "significantly beats those."
        ] * bold + self.notes


@dataclass(frozen=True)
class Picture:
    """A figure, as `figures/<name>.pdf` and `.png`."""

    name: str
    title: str
    caption: str
    pdf: bytes
    png: bytes


@dataclass(frozen=True)
class Document:
    """`columns` holds each table's tests, by title and metric. `stamp` is what a reader must not miss."""

    title: str
    description: str
    stamp: str
    tables: list[Table]
    columns: dict[str, dict[str, Column]]
    methods: list[str]


def file_stem(title: str) -> str:
    """The words of `title` in lower case, joined by hyphens."""
    return re.sub("[-_]+", "-", slug(title.replace(" partition", "")).lower()).strip("-")


def named[Named: (Table, Picture)](items: Iterable[Named]) -> Iterator[Named]:
    """The items with names that are safe, and distinct, as files and as LaTeX labels."""
    taken = set()
    for item in items:
        name = stem = file_stem(item.name)
        while name in taken:
            name = f"{stem}-{digest(name, item.name)[:6]}"
        taken.add(name)
        yield replace(item, name=name)


def number(value: float | None, decimals: int = 3) -> Cell:
    """A plain number, a dash for none, or `undefined`."""
    if value is None or not math.isfinite(value):
        return Cell("-" if value is None else "undefined")
    return Cell(digits(value, decimals), value)


def digits(value: float, decimals: int = 3) -> str:
    return f"{value:z.{decimals}f}" if abs(value) < 1e6 else f"{value:.2e}"


def score_cell(column: Column | None, method: str, decimals: int = 3) -> Cell:
    """A method's mean, deviation, interval and marks."""
    standing = column.standings.get(method) if column else None
    if standing is None or not math.isfinite(standing.mean):
        return number(standing.mean if standing else None)
    mean, half = standing.mean, standing.margin
    deviation = interval = ""
    if standing.n > 1:
        deviation = digits(standing.deviation, decimals)
        interval = f"[{digits(mean - half, decimals)}, {digits(mean + half, decimals)}]"
    return Cell(
        digits(mean, decimals), mean, deviation, interval, standing.mark, standing.best, standing.contender
    )


def heading(metric: str, better: str | float) -> str:
    """A metric with the way that it points."""
    return f"{metric} " + {"greater": "↑", "less": "↓"}.get(str(better), f"→ {better}")
