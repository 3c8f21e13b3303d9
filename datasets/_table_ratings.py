"""A table's numeric ratings: checking them, merging repeats, and bringing traces to frames."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from lubench import Ratings, Speech, UserError
from lubench.kit import Findings, Sheet, batches, far_outside, folded, to_frames

from ._table_columns import FIXED, TARGETS

#: With more rows than this for each clip and rater, on average, the rows are no repeated judgements.
_MOST_REPEATS = 3
#: A column names conditions if it has this few values, and multiplies the pairs of clip and rater by this.
_MOST_CONDITIONS, _CONDITION_SHARE = 12, 1.25


@dataclass(frozen=True)
class Rows:
    """Some rows as arrays. `keys` has the codes of `recording`, and maybe of `rater`, and maybe `time`."""

    keys: dict[str, np.ndarray]
    values: dict[str, np.ndarray]

    def take(self, at: np.ndarray) -> Rows:
        return Rows(
            {name: column[at] for name, column in self.keys.items()},
            {target: column[at] for target, column in self.values.items()},
        )

    def any_rated(self, at: np.ndarray) -> bool:
        return any(not np.isnan(column[at]).all() for column in self.values.values())


def read_values(
    sheet: Sheet,
    target: str,
    scale: tuple[float, float] | None,
    missing: Collection[float],
    findings: Findings,
) -> np.ndarray:
    """A target's ratings, with NaN for an absent one. A `scale` is mapped to -1 and 1."""
    low, high = scale or (-1e9, 1e9)
    if low >= high:
        raise UserError(f"the scale must be [lowest, highest], not [{low:g}, {high:g}]")
    with findings.catching():
        sheet.numbers(target)
    values = sheet.parsed(target)
    findings.left_out["empty ratings"] += int(np.isnan(values).sum())
    coded = np.isin(values, list(missing))
    findings.left_out["ratings coded as missing"] += int(coded.sum())
    values[coded | np.isinf(values)] = np.nan
    advice = "If it stands for an absent rating, list it in the setting `missing`"
    with findings.catching():
        cause = f"is off the scale of {low:g} to {high:g}" if scale else "is too large for a rating"
        sheet.refuse((values < low) | (values > high), target, f"{cause}. {advice}")
        if scale is None:
            cause = f"is far outside the other ratings. {advice}; if it is a rating, set `scale`"
            sheet.refuse(far_outside(values), target, cause)
    values.clip(low, high, out=values)
    if scale:
        values[:] = (2 * values - low - high) / (high - low)
    return values


def merge_repeats(sheet: Sheet, rows: Rows, findings: Findings) -> list[np.ndarray]:
    """Each recording's rows: one per rater and time, sorted. Repeats are merged in place.

    A rater's ratings of one clip are averaged, and those of one time in a trace must agree.
    """
    keys, is_trace = list(rows.keys.values()), "time" in rows.keys
    conflicts = {target: np.zeros(len(sheet.lines), bool) for target in rows.values}
    kept = []
    for at in _whole_recordings(rows.keys["recording"]):
        order = keys if len(keys) > 1 else [*keys, *rows.values.values()]
        at = at[np.lexsort([column[at] for column in reversed(order)])]
        if len(keys) > 1:
            new = np.append(True, np.logical_or.reduce([np.diff(column[at]) != 0 for column in keys]))
            for target, column in rows.values.items() if not new.all() else []:
                values = pd.Series(column[at])
                groups, present = values.groupby(new.cumsum()), values.notna()
                first = groups.transform("first")
                conflicts[target][at] = differs = present & (values != first)
                repeats = present.sum() - first[new].notna().sum()
                findings.left_out["repeated ratings"] += int(repeats - differs.sum())
                column[at] = first if is_trace else groups.transform("mean")
            at = at[new]
        kept += np.split(at, np.flatnonzero(np.diff(rows.keys["recording"][at])) + 1)
    for target, differs in conflicts.items():
        with findings.catching():
            if is_trace:
                _refuse_conflicts(sheet, target, differs, "rater" in rows.keys)
            elif differs.any():
                _refuse_false_repeats(sheet, target, differs, keys, sum(map(len, kept)))
                findings.left_out["repeated ratings that differ, and are averaged"] += int(differs.sum())
    return kept


def _refuse_conflicts(sheet: Sheet, target: str, differs: np.ndarray, has_raters: bool) -> None:
    same = "file, rater, time" if has_raters else "file, time. Several raters need a `rater` column"
    sheet.refuse(differs, target, f"conflicts with an earlier row for the same {same}")


def _refuse_false_repeats(
    sheet: Sheet, target: str, differs: np.ndarray, keys: list[np.ndarray], pairs: int
) -> None:
    """Refuse to average what seem to be different dimensions, times or segments."""
    cause = "differs from an earlier row for the same clip and rater"
    for name, column in sheet.text.items():
        if len(set(map(folded, column.cat.categories)) & set(TARGETS)) > 1:
            advice = f"and {name!r} names several dimensions. Give each dimension a column of its own"
            sheet.refuse(differs, target, f"{cause}, {advice}")
    for name, column in sheet.text.items():
        if name in FIXED or name.startswith("_") or len(column.cat.categories) > _MOST_CONDITIONS:
            continue
        if len(pd.MultiIndex.from_arrays([*keys, column.array.codes]).unique()) > _CONDITION_SHARE * pairs:
            advice = f"Give each its own column, or rename it to '_{name}' to average them"
            sheet.refuse(differs, target, f"{cause}, and {name!r} tells such rows apart. {advice}")
    if differs.sum() > (_MOST_REPEATS - 1) * pairs:
        advice = "If they are traces or segments, name `time`, or `start` and `end`, in `columns`"
        sheet.refuse(differs, target, f"{cause}, and there are too many such rows to average. {advice}")


def _whole_recordings(recordings: np.ndarray) -> Iterator[np.ndarray]:
    """The positions of the rows, in batches of whole recordings."""
    sizes = np.bincount(recordings)
    order, starts = np.argsort(recordings, kind="stable"), np.append(0, sizes.cumsum())
    for batch in batches(sizes):
        yield order[starts[batch.start] : starts[batch.stop]].astype(np.uint32)


def clip_ratings(rows: Rows, names: list[str]) -> dict[str, Ratings]:
    """One clip's rows. `names` are those of the raters' codes."""
    raters = tuple(names[code] for code in rows.keys["rater"]) if "rater" in rows.keys else None
    return {target: Ratings(values, raters=raters) for target, values in rows.values.items()}


def trace_ratings(rows: Rows, names: list[str], speech: Speech, left_out: Counter[str]) -> dict[str, Ratings]:
    """One file's rows, which are sorted by rater and time, on the frame grid."""
    times = rows.keys["time"]
    left_out["rows just past the end of their audio"] += int(
        np.sum(times > (speech.frames + 0.5) / speech.frame_rate)
    )
    raters = rows.keys.get("rater", np.zeros(len(times), int))
    edges = 0, *(np.flatnonzero(np.diff(raters)) + 1), len(times)
    own = {names[raters[start]]: slice(start, stop) for start, stop in pairwise(edges)}
    ratings = {}
    for target, values in rows.values.items():
        rated = {name: at for name, at in own.items() if not np.isnan(values[at]).all()} or own
        traces = [to_frames(times[at], values[at], speech.frames, speech.frame_rate) for at in rated.values()]
        ratings[target] = Ratings(np.stack(traces, axis=1), raters=list(rated))
    return ratings
