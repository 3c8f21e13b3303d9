"""A partition's prediction from the rows of a CSV file. A gap is refused, since it could flatter."""

from itertools import accumulate

import numpy as np

from ...base.errors import UserError
from ...base.tables import Sheet
from ...data.outliers import absence_codes
from ...data.traces import to_frames
from ...models.prediction import Prediction
from ...storage.store import Truth
from .external_columns import find_columns, refuse_truth

#: A trace of predictions may start late or end early by this many seconds, over which its end is held.
_EDGE = 0.5


def read_prediction(
    sheet: Sheet, truth: Truth, at: dict[str, np.ndarray], title: str
) -> tuple[Prediction, tuple[str, ...], str]:
    """The prediction for a whole partition, its targets, and the columns that it is from, in words.

    `at` has each recording's rows of the file.
    """
    means, spreads = find_columns(sheet, truth.targets)
    truth = truth.of(tuple(means))
    columns = [*means.values(), *spreads.values()]
    values = np.stack([sheet.numbers(column) for column in columns], axis=1)
    own = np.concatenate(list(at.values()))
    # A method without a spread leaves those cells empty, in a file that it shares with others.
    if spreads and np.isnan(values[own, len(means) :]).all():
        spreads, columns, values = {}, columns[: len(means)], values[:, : len(means)]
    mine = np.zeros(len(values), bool)
    mine[own] = True
    for index, column in enumerate(columns):
        sheet.refuse(mine & np.isnan(values[:, index]), column, "is no prediction. Every row needs one")
        if index >= len(means):
            sheet.refuse(mine & (values[:, index].astype(np.float32) <= 0), column, "is not above 0")
        sheet.refuse(mine & (np.abs(values[:, index]) > 1e30), column, "is too large")
        codes = absence_codes(np.where(mine, values[:, index], np.nan))
        sheet.refuse(codes, column, "looks like a code for no prediction. Every row needs one")

    traces, parts = max(truth.rows) > 1, []
    if traces and not sheet.filled.get("time"):
        raise UserError(
            f"{title}: the ratings are traces, so the predictions need a `time` column, in seconds"
        )
    times = sheet.numbers("time") if traces else np.zeros(len(values))
    sheet.refuse(mine & ~(times >= 0), "time", "is not a number of seconds from the file's start")
    for id_, start, length in zip(truth.ids, accumulate(truth.rows, initial=0), truth.rows, strict=False):
        part = np.full((length, len(columns)), np.nan)
        if id_ in at:
            part = _on_rows(sheet, at[id_], times, values, length if traces else None, truth.frame_rate)
        rated = truth.labels.count[start : start + length].any(axis=1)
        if (gaps := np.isnan(part[:, 0]) & rated).any():
            when = f" at {(gaps.argmax() + 1) / truth.frame_rate:g} s" if traces and id_ in at else ""
            raise UserError(
                f"{title}: no prediction for {id_!r}{when} ({len(at):,} of {len(truth.ids):,} recordings are "
                "in the file). Scores on a part would not compare with the others'."
            )
        parts.append(np.nan_to_num(part, nan=1))
    joined = np.concatenate(parts)
    _refuse_other_scale(joined, truth, title)
    for index, column in enumerate(means.values()):
        rated = truth.labels.count[:, index] > 0
        labels = truth.labels.mean[rated, index]
        if rated.any() and np.abs(joined[rated, index] - labels).mean() < 0.02 * labels.std():
            refuse_truth(sheet, column, columns)
    spread = joined[:, len(means) :] if spreads else None
    used = [f"{column!r} as the mean of {target}" for target, column in means.items()]
    used += [f"{column!r} as the spread of {target}" for target, column in spreads.items()]
    return Prediction(joined[:, : len(means)], spread), truth.targets, ", ".join(used)


def _on_rows(
    sheet: Sheet, rows: np.ndarray, times: np.ndarray, values: np.ndarray, frames: int | None, rate: float
) -> np.ndarray:
    """One recording's predictions on its frames, or as one row for a clip. NaN where it has none."""
    rows = rows[np.argsort(times[rows], kind="stable")]
    repeats = np.diff(times[rows]) == 0
    if (clash := rows[1:][repeats & (np.diff(values[rows], axis=0) != 0).any(axis=1)]).size:
        cause = "has two predictions for one time" if frames else "is a rated clip, and has two predictions"
        sheet.refuse(
            np.isin(np.arange(len(times)), clash), "file", f"{cause}. Is a seed or method column missing?"
        )
    rows = rows[np.append(True, ~repeats)]
    if frames is None:
        return values[rows]
    if times[rows[-1]] > frames / rate + 1 + _EDGE:
        cause = f"is past the recording's end at {frames / rate:g} s. Times are in seconds"
        sheet.refuse(np.arange(len(times)) == rows[-1], "time", cause)
    grid, first, last = np.arange(1, frames + 1) / rate, times[rows[0]], times[rows[-1]]
    part = np.stack([to_frames(times[rows], column, frames, rate) for column in values[rows].T], axis=1)
    part[(grid < first) & (grid >= first - _EDGE)] = values[rows[0]]
    part[(grid > last) & (grid <= last + _EDGE)] = values[rows[-1]]
    return part


def _refuse_other_scale(predicted: np.ndarray, truth: Truth, title: str) -> None:
    labels = truth.labels
    for index, target in enumerate(truth.targets):
        if (rated := labels.count[:, index] > 0).any():
            ratings, typical = labels.ratings_of(index), np.median(predicted[rated, index])
            low, high = ratings.min(), ratings.max()
            if (
                not low - (high - low) / 4 <= typical <= high + (high - low) / 4
                and max(-low, high, abs(typical)) > 1
            ):
                raise UserError(
                    f"{title}: half of the {target} means are beyond {typical:.3g}, and the folder's ratings "
                    f"run from {ratings.min():.3g} to {ratings.max():.3g}. Put the predictions on that scale."
                )
