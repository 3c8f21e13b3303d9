"""Figures of the runs themselves: their curves, their predictions and their calibration."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from ....base.parallel import in_threads
from ....data.labels import RATERS_FOR_SPREAD
from ....evaluation.scoring import coverage
from ....models.prediction import Prediction
from ....reporting.document import Picture
from ....reporting.figures.canvas import Canvas, footer, short, wrapped
from ....reporting.figures.styles import MethodStyles
from ....reporting.results import Results
from ....storage.plan_record import Entry, Section
from ....storage.store import Truth

_LEVELS = np.linspace(0, 1, 21)
_SECONDS, _CLIPS, _SEEDS = 60, 60, 10


def _finished(results: Results, section: Section) -> dict[str, list[Entry]]:
    """Each method's entries, by rising seed."""
    found = defaultdict(list)
    for entry in sorted(results.entries(section), key=lambda entry: entry.seed):
        if entry.status == "finished":
            found[entry.method].append(entry)
    return found


def _having(results: Results, section: Section, metric: str) -> set[str]:
    columns = (results.columns(section, target).get(metric) for target in section.targets)
    return {method for column in columns if column for method in column.methods}


def learning_curves(results: Results, section: Section) -> Iterator[Picture]:
    scored = "validation" if section.selection else "dev"
    names = {target: f"{scored}/{target}/kl_gaussian" for target in section.targets}
    entries, curves = _finished(results, section), {}
    for method in MethodStyles(results, _having(results, section, "kl_gaussian")).methods:
        tables = results.curves(entries[method])
        if tables and set(names.values()) & set(joined := pd.concat(tables)):
            curves[method] = joined.reindex(columns=["epoch", *names.values()]).groupby("epoch")
    if not curves:
        return
    cast, canvas = MethodStyles(results, curves), Canvas(1, len(names), 2.3)
    for (target, name), axes in zip(names.items(), canvas.axes.flat, strict=True):
        for method, by_epoch in curves.items():
            line, each = cast.line(method), by_epoch[name].agg(["mean", "min", "max"])
            axes.fill_between(each.index, each["min"], each["max"], color=line["color"], alpha=0.15, lw=0)
            axes.plot(each["mean"], markevery=max(len(each) // 10, 1), **line)
        axes.set(title=short(target), xlabel="epoch", ylabel="held-out kl_gaussian ↓")
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
        low, high = axes.dataLim.intervaly
        if 0 < 8 * low < high:
            axes.set_yscale("log")
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
            axes.yaxis.set(
                major_formatter=FuncFormatter(lambda y, _: f"{y:g}"), minor_formatter=NullFormatter()
            )
        axes.grid(axis="y")
    canvas.legend(cast.legend)
    caption = (
        "The KL divergence on a fixed sample of about five minutes of the dev partition, without the median "
        "filter: the mean over the seeds, and their range. The tables report the last epoch, not the least."
    )
    if section.selection:
        caption = (
            "The KL divergence on the validation speakers: the mean over the seeds that were still training, "
            "and their range. The tables report the epoch that early stopping chose."
        )
    place = section.title.replace(
        f"{section.partition} partition", "validation" if section.selection else "dev sample"
    )
    yield canvas.picture(
        f"kl-by-epoch-{place}",
        "Held-out KL by epoch",
        caption,
        cast.remark,
        footer(results, [section], place),
    )


def traces(results: Results, section: Section) -> Iterator[Picture]:
    """Which rows and which seed are drawn follows a rule that no prediction enters."""
    entries = _finished(results, section)
    rivals = entries.keys() - set(results.record.baselines)
    cast = MethodStyles(results, rivals & _having(results, section, "ccc_std") or rivals or entries)
    firsts = [entries[method][0] for method in cast.methods]
    whole = results.scorer.truth(firsts[0].labels)
    clips = max(whole.rows) == 1
    canvas = Canvas(len(firsts), len(section.targets), 0.85 * len(firsts) + 0.8, sharex=True, sharey="col")
    read = [results.scorer.read(entry) for entry in firsts]
    cells = product(zip(firsts, read, strict=True), section.targets)
    for ((entry, (prediction, truth)), target), axes in zip(cells, canvas.axes.flat, strict=True):
        if target not in truth.targets:
            continue
        labels, index = truth.labels, truth.targets.index(target)
        if clips:
            rated = np.flatnonzero(labels.count[:, index])
            order = rated[np.argsort(labels.mean[rated, index], kind="stable")]
            rows = order[np.linspace(0, len(order) - 1, min(len(order), _CLIPS)).round().astype(int)]
        else:
            rows = np.arange(min(truth.rows[0], round(_SECONDS * truth.frame_rate)))
        at, count = (
            np.arange(1, len(rows) + 1) / (1 if clips else truth.frame_rate),
            labels.count[rows, index],
        )
        mean = np.where(count > 0, labels.mean[rows, index], np.nan)
        spread = np.where(count >= RATERS_FOR_SPREAD, labels.spread[rows, index], np.nan)
        axes.fill_between(at, mean - spread, mean + spread, color="#d4d4d4", lw=0)
        axes.plot(at, mean, color="#222", lw=0.7)
        mean, look = prediction.mean[rows, index], cast.point(entry.method)
        width = None if prediction.spread is None else prediction.spread[rows, index]
        if clips:
            axes.errorbar(at, mean, width, elinewidth=0.6, ms=2, **look)
            continue
        if width is not None:
            axes.fill_between(at, mean - width, mean + width, color=look["color"], alpha=0.3, lw=0)
        axes.plot(at, mean, color=look["color"], lw=1.1)
    for method, axes in zip(cast.methods, canvas.axes[:, 0], strict=True):
        axes.set_ylabel(wrapped(cast.names[method], 12))
    for target, top, bottom in zip(section.targets, canvas.axes[0], canvas.axes[-1], strict=True):
        top.set_title(short(target))
        bottom.set_xlabel("clips, by the raters' mean" if clips else "seconds")
    raters = {"raters' mean": {"color": "#222", "lw": 0.7}, "± raters' spread": Patch(fc="#d4d4d4")}
    canvas.legend(raters | {"in colour: predicted mean ± spread": {"linestyle": "none"}})
    rows_shown = (
        f"up to {_CLIPS} clips, evenly spaced in the order of the raters' mean"
        if clips
        else f"up to {_SECONDS} s of the first recording, {whole.ids[0]}"
    )
    caption = f"In colour, each method's mean ± spread from its first seed, for {rows_shown}."
    title = "True and predicted mean ± spread"
    yield canvas.picture(f"traces-{section.title}", title, caption, cast.remark, footer(results, [section]))


def _calibration(prediction: Prediction, truth: Truth) -> dict[str, np.ndarray]:
    if prediction.predictive is None:
        return {}
    return dict(zip(truth.targets, coverage(truth.labels, prediction, _LEVELS).T, strict=True))


def calibration(results: Results, section: Section) -> Iterator[Picture]:
    entries, cast = (
        _finished(results, section),
        MethodStyles(results, _having(results, section, "coverage_90")),
    )
    if not cast.methods:
        return

    drawn = [entry for method in cast.methods for entry in entries[method][:_SEEDS]]
    shares = defaultdict(list)
    found = in_threads(lambda entry: results.scorer.cached(entry, "calibration", _calibration), drawn)
    for entry, by_target in zip(drawn, found, strict=True):
        shares[entry.method].append(by_target)
    canvas = Canvas(1, len(section.targets), 2.8, sharey=True)
    for target, axes in zip(section.targets, canvas.axes.flat, strict=True):
        axes.plot([0, 1], [0, 1], color="#bbb", lw=0.8)
        for method, seeds in shares.items():
            if own := [each[target] for each in seeds if target in each]:
                axes.plot(_LEVELS, np.mean(own, axis=0), markevery=slice(2, -1, 2), **cast.line(method))
        axes.set(
            title=short(target), xlabel="central interval", xlim=(0, 1), ylim=(0, 1), yticks=_LEVELS[::4]
        )
        axes.grid()
    canvas.axes[0, 0].set_ylabel("share of single ratings inside")
    canvas.legend(cast.legend)
    caption = (
        "The share of single ratings inside each central interval of the predictive distribution, averaged "
        f"over up to {_SEEDS} seeds. A method below the diagonal is overconfident."
    )
    yield canvas.picture(
        f"calibration-{section.title}", "Calibration", caption, cast.remark, footer(results, [section])
    )
