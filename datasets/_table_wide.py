"""A table with a column per rater, as one with a row per rating."""

import re

from lubench import UserError
from lubench.kit import Findings, Sheet

from ._table_columns import Layout
from ._table_keys import sums_up_raters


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
    return columns


def _refuse_chance_matches(sheet: Sheet, pattern: str, columns: dict[str, str]) -> None:
    """`r*` is meant for r1 and r2, and fits a reaction time `rt` too."""
    words = [column for rater, column in columns.items() if not re.search(r"\d", rater)]
    if words and len(columns) - len(words) > 1 and re.search(r"[^\W_]\*|^\*$", pattern):
        raise UserError(
            f"{sheet.path}: {pattern!r} fits numbered raters, and also the column {words[0]!r}. Rename it "
            f"to '_{words[0]}' if it is something else, or give it a number if it is a rater's."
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
