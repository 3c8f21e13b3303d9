"""Reading supplied features from .npy and .csv files."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..base.errors import UserError
from ..base.files import digest, refuse_hollow
from ..base.text import read_text
from .audio import FRAME_RATE, Speech

_TIMES = ("frametime", "time", "timestamp", "start")
#: Columns that pandas and openSMILE write beside the features.
_NOT_FEATURES = ("", "name", "file", "frameindex", "end", *_TIMES)


def read_features(path: Path, rate: float | None = None) -> np.ndarray:
    """A file's numbers, as [rows, values] or a vector. A column of times must fit `rate`, if given."""
    return _read(path, rate)[0]


def read_supplied(
    path: Path, rate: float | None, window: float | None, per_clip: bool, audio: Speech | None = None
) -> Speech:
    """A recording from a file of features, and any `audio`. Without a rate, the rows are averaged."""
    values, names = _read(path, rate)
    values = np.atleast_2d(values) if per_clip else values
    try:
        if not rate:
            values = Speech.from_features(values, FRAME_RATE).features().mean(axis=0, keepdims=True)
            window = audio.seconds if audio else None
        speech = (audio.with_features if audio else Speech.from_features)(values, rate or FRAME_RATE, window)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    assert speech.supplied
    rows = replace(speech.supplied, columns=digest(names) if names else "", timed=bool(rate))
    return replace(speech, supplied=rows)


def _read(path: Path, rate: float | None) -> tuple[np.ndarray, list[str]]:
    """The numbers, and their names if the file has any."""
    if not path.is_file():
        raise UserError(f"{path}: no such file of features")
    if path.suffix.lower() not in (".npy", ".csv"):
        raise UserError(f"{path}: features must be in a .npy or .csv file")
    try:
        refuse_hollow(path)
        if path.suffix.lower() == ".csv":
            return _read_csv(path, rate)
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False), []
    except (OSError, ValueError, csv.Error) as error:
        raise UserError(f"{path}: cannot be read as an array of numbers: {error}") from error


def _read_csv(path: Path, rate: float | None) -> tuple[np.ndarray, list[str]]:
    lines = read_text(path).splitlines()
    first = next(filter(str.strip, lines), "")
    separator = next((each for each in ";\t," if each in first), " ")
    reader = csv.reader((line.strip(" ") for line in lines), delimiter=separator, skipinitialspace=True)
    rows = {line: cells for line, cells in enumerate(reader, 1) if "".join(cells).strip()}
    width = max(map(len, rows.values()), default=0)
    padded = [cells + [""] * (width - len(cells)) for cells in rows.values()]
    table = pd.DataFrame(padded, list(rows), dtype=object)
    table = table.loc[:, (table != "").any()]
    names = [cell.strip().lower() for cell in table.iloc[0]] if rows else []
    values = _numbers(table.to_numpy())
    if _is_header(names):
        table, values = table[1:], values[1:]
    else:
        names = [str(number) for number in range(len(names))]
    if table.empty:
        raise UserError(f"{path}: there are no rows of features")
    if rate and (column := next((names.index(name) for name in _TIMES if name in names), None)) is not None:
        _check_times(path, values[:, column], table.index, rate)
    kept = np.array([name not in _NOT_FEATURES for name in names])
    for row, column in np.argwhere(~np.isfinite(values) & kept)[:1]:
        cell = table.iat[row, column]
        raise UserError(f"{path}, line {table.index[row]}, column {column + 1}: {cell!r} is not a number")
    return values[:, kept], [name for name in names if name not in _NOT_FEATURES and not name.isdigit()]


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


_numbers = np.vectorize(_number, otypes=[float])


def _is_header(cells: list[str]) -> bool:
    """Whether the first row has names, or the column numbers that pandas writes."""
    named = [cell for cell in cells if cell not in ("", "nan", "na")]
    numbered = len(cells) > 1 and named == [str(number) for number in range(len(named))]
    return numbered or any(np.isnan(_number(cell)) for cell in named)


def _check_times(path: Path, times: np.ndarray, lines: pd.Index, rate: float) -> None:
    expected = np.arange(len(times)) / rate
    for row in np.flatnonzero(np.abs(times - expected) > 0.5 / rate + 1e-6)[:1]:
        raise UserError(
            f"{path}, line {lines[row]}: the time is {times[row]:g}, but at {rate:g} rows a second this row "
            f"starts at {expected[row]:g} s"
        )
