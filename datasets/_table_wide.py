"""A table with a column per rater, as one with a row per rating."""

import re

import pandas as pd

from lubench import UserError
from lubench.kit import Findings, Sheet

from ._table_columns import Layout
from ._table_keys import sums_up_raters

#: A column is a mean if, over this many rows, its squared distance from it is this share of the variance.
_LEAST_ROWS, _ROUNDING_SHARE = 10, 0.01
_NO_RATERS = ("self", "own", "acted", "intended", "target", "pred", "predicted", "prediction", "mos")


def stack_raters(sheet: Sheet, layout: Layout, findings: Findings) -> Sheet:
    """The sheet with a column `rater`, and one column for each heading that has a `*`."""
    if sheet.filled.get("rater"):
        raise UserError(f"{sheet.path}: has a rater column, so no heading in `columns` may have a `*`")
    for name in layout.targets:
        if name not in layout.patterns and sheet.filled.get(name):
            raise UserError(
                f"{sheet.path}: there is a column per rater, but only one for {name}. Give its heading "
                "a `*` too, or leave it out with `targets` or a leading _."
            )
    columns = {name: _columns_by_rater(sheet, layout, name, findings) for name in layout.patterns}
    taken: dict[str, str] = {}
    for name, own in columns.items():
        for column in own.values():
            if taken.setdefault(column, name) != name:
                raise UserError(f"{sheet.path}: columns: {column!r} fits both {taken[column]} and {name}")
    return sheet.stack("rater", columns, keep_empty=bool(sheet.filled.get("time")))


def _columns_by_rater(sheet: Sheet, layout: Layout, name: str, findings: Findings) -> dict[str, str]:
    columns: dict[str, str] = {}
    for column in [column for column, filled in sheet.filled.items() if filled]:
        rater = layout.rater_in(column, name)
        if rater and columns.setdefault(rater, column) != column:
            raise UserError(f"{sheet.path}: the columns {columns[rater]!r} and {column!r} are one rater's")
    summaries = _summaries(sheet, columns)
    if summaries:
        headings = ", ".join(columns.pop(rater) for rater in summaries)
        findings.notes.append(f"Columns that sum up the raters' are left out: {headings}.")
    if not columns:
        raise UserError(
            f"{sheet.path}: columns.{name}: no rater's column fits {layout.patterns[name]!r}. The columns "
            f"are {', '.join(list(sheet.filled)[:30])}."
        )
    _refuse_chance_matches(sheet, layout.patterns[name], columns)
    if name in layout.targets:
        _refuse_mean_of_others(sheet, columns)
    return columns


def _refuse_mean_of_others(sheet: Sheet, columns: dict[str, str]) -> None:
    """A mean under any heading would count as a rater who never disagrees, and shrink every spread."""
    values = pd.DataFrame({rater: sheet.parsed(column) for rater, column in columns.items()})
    squares = values.sub(values.mean(axis=1), axis=0) ** 2
    variance = squares.mean(axis=1)
    for rater in [rater for rater in columns if not re.search(r"\d", rater)]:
        rows = values[rater].notna() & (variance > 0)
        if rows.sum() >= _LEAST_ROWS and squares[rater][rows].sum() < _ROUNDING_SHARE * variance[rows].sum():
            raise UserError(
                f"{sheet.path}: the column {columns[rater]!r} is the mean of the other raters. Rename it to "
                f"'_{columns[rater]}', or give it a number if it is a rater's."
            )


def _refuse_chance_matches(sheet: Sheet, pattern: str, columns: dict[str, str]) -> None:
    """`r*` is meant for r1 and r2, and fits a reaction time `rt` and a confidence `r1_conf` too."""
    numbered = [re.sub(r"\d+", "0", rater) for rater in columns if re.search(r"\d", rater)]
    is_series = len(numbered) > 1 and len(set(numbered)) == 1
    for rater, column in columns.items():
        stems = {rater[: joint.start()] for joint in re.finditer(r"[\W_]|(?<=\d)\D", rater)}
        if (is_series and not re.search(r"\d", rater)) or stems & columns.keys() or rater in _NO_RATERS:
            raise UserError(
                f"{sheet.path}: {pattern!r} fits the raters, and also the column {column!r}. Rename it "
                f"to '_{column}' if it is something else, or name it like the others if it is a rater's."
            )


def _summaries(sheet: Sheet, columns: dict[str, str]) -> list[str]:
    """A word such as `max` or `sd` may be a name, but not beside other statistics or numbered raters."""
    possible = [rater for rater in columns if sums_up_raters(rater, may_be_name=False)]
    numbered = [bool(re.search(r"\d", rater)) for rater in columns if rater not in possible]
    if len(possible) != 1 or sums_up_raters(possible[0]) or all(numbered):
        return possible
    # Single letters that run from a to n are raters, and Max and Min are first names.
    if possible[0] in ("max", "min") or (possible[0] == "n" and {"l", "m"} <= columns.keys()):
        return []
    column = columns[possible[0]]
    raise UserError(
        f"{sheet.path}: the column {column!r} may be a rater's or a statistic. Rename it to '_{column}' if "
        "it is a statistic, or else give the rater a longer name."
    )
