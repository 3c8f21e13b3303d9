"""The plot of `lubench predict`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from ....reporting.document import Picture
from ....reporting.figures.canvas import Canvas, short, styled, wrapped

_MOST_FILES, _MOST_POINTS, _MOST_CLIPS = 6, 4000, 40
_MEAN, _SPREAD, _INTERVAL = "#1f3b5c", "#8fb4d9", "#dfe8f2"


def plotted(table: pd.DataFrame, targets: Sequence[str], about: str) -> Picture:
    """A row for each file over time, or one line for each if every file has a single prediction."""
    with styled():
        clips, files = table["file"].is_unique, list(dict.fromkeys(table["file"]))
        shown = files[: _MOST_CLIPS if clips else _MOST_FILES]
        canvas = (_clips if clips else _traces)(table[table["file"].isin(shown)], targets)
        widths = {"± spread": Patch(fc=_SPREAD), "90 % of single ratings": Patch(fc=_INTERVAL)}
        canvas.legend(
            {"mean": {"color": _MEAN}} | (widths if table.filter(like="_low").notna().any(axis=None) else {})
        )
        remark = f"The first {len(shown)} of {len(files)} files." * (len(shown) < len(files))
        return canvas.picture("prediction", "Prediction", "", about, remark)


def _bands(table: pd.DataFrame, target: str) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray, str]]]:
    mean, spread, low, high = (
        table[f"{target}_{name}"].to_numpy() for name in ("mean", "spread", "low", "high")
    )
    return mean, [(low, high, _INTERVAL), (mean - spread, mean + spread, _SPREAD)]


def _clips(table: pd.DataFrame, targets: Sequence[str]) -> Canvas:
    canvas, rows = Canvas(1, len(targets), 0.2 * len(table) + 0.7, sharey=True), np.arange(len(table))
    for target, axes in zip(targets, canvas.axes.flat, strict=True):
        mean, bands = _bands(table, target)
        for low, high, colour in bands:
            axes.hlines(rows, low, high, colour, lw=7)
        axes.plot(mean, rows, "|", color=_MEAN, ms=8, mew=1.5)
        axes.set_yticks(rows, map(short, table["file"]))
        axes.set(title=short(target), ylim=(len(table) - 0.4, -0.6))
    return canvas


def _traces(table: pd.DataFrame, targets: Sequence[str]) -> Canvas:
    files = table.groupby("file", sort=False)
    canvas = Canvas(len(files), len(targets), 1.3 * len(files) + 0.5, sharey="col")
    for (file, own), panels in zip(files, canvas.axes, strict=True):
        own = own.iloc[:: -(-len(own) // _MOST_POINTS)]
        # A value holds from the time before it.
        own, times = own.iloc[[0, *range(len(own))]], np.append(0, own["time"])
        for target, axes in zip(targets, panels, strict=True):
            mean, bands = _bands(own, target)
            for low, high, colour in bands:
                axes.fill_between(times, low, high, step="pre", color=colour, lw=0)
            axes.step(times, mean, color=_MEAN, lw=0.9)
        panels[0].set_ylabel(wrapped(str(file), 16))
    for target, top, bottom in zip(targets, canvas.axes[0], canvas.axes[-1], strict=True):
        top.set_title(short(target))
        bottom.set_xlabel("seconds")
    return canvas
