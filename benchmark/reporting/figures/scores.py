"""Figures of one leaderboard: its intervals, its pairwise tests and the time that it took."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from ...storage.plan_record import Section
from .. import statements
from ..document import Picture, heading
from ..leaderboard import panels_of
from ..results import Results
from ..runs import Times, time_note
from .canvas import Canvas, footer, headline, short
from .styles import MethodStyles

_VERDICTS = {
    "row is better": "#1f3b5c",
    "row is worse": "#f0c987",
    "not shown to differ": "#dfe2e6",
    "no test": "#ffffff",
}


def intervals(results: Results, section: Section) -> Iterator[Picture]:
    metrics, cast = headline(results, [section]), MethodStyles(results, results.methods(section))
    if not metrics:
        return
    height = len(section.targets) * (0.17 * len(cast.methods) + 0.5)
    canvas = Canvas(len(section.targets), len(metrics), height, sharey=True)
    for (target, metric), axes in zip(product(section.targets, metrics), canvas.axes.flat, strict=True):
        column = results.columns(section, target).get(metric)
        for row, method in enumerate(cast.methods):
            if column and (each := column.standings.get(method)):
                axes.errorbar(each.mean, row, xerr=np.nan_to_num(each.margin), **cast.point(method))
                if each.mark:
                    axes.text(1, row + 0.15, each.mark, transform=axes.get_yaxis_transform(), va="center")
        axes.set_yticks(range(len(cast.methods)), cast.names.values())
        axes.set(
            title=f"{short(target)}: {heading(metric, results.better[metric])}",
            ylim=(len(cast.methods) - 0.4, -0.6),
        )
        axes.grid()
    caption = f"{statements.intervals(panels_of(results, [section]))} The table's marks are at the right."
    yield canvas.picture(
        f"scores-{section.title}", "Scores", caption, cast.remark, footer(results, [section])
    )


def significance(results: Results, section: Section) -> Iterator[Picture]:
    metrics, cast = headline(results, [section]), MethodStyles(results, results.methods(section))
    if len(names := cast.methods) < 2 or not metrics:
        return
    side = min(0.22 * len(names), 1.8)
    height = len(section.targets) * (side + 0.25) + 0.3
    canvas = Canvas(len(section.targets), len(metrics), height, sharex=True, sharey=True)
    for (target, metric), axes in zip(product(section.targets, metrics), canvas.axes.flat, strict=True):
        verdicts = np.full((len(names), len(names)), 3)
        if column := results.columns(section, target).get(metric):
            ours = [at for at, name in enumerate(names) if name in column.standings]
            theirs = np.ix_(*[[column.methods.index(names[at]) for at in ours]] * 2)
            verdicts[np.ix_(ours, ours)] = np.select(
                [column.wins, column.wins.T, np.isfinite(column.p)], range(3), 3
            )[theirs]
        axes.pcolormesh(
            verdicts, cmap=ListedColormap(list(_VERDICTS.values())), vmin=0, vmax=3, ec="#eee", lw=0.6
        )
        ticks = np.arange(len(names)) + 0.5
        axes.set_xticks(ticks, map(str, range(1, len(names) + 1)), size=7 if len(names) < 10 else 6)
        axes.set_yticks(ticks, [f"{name}  {number}" for number, name in enumerate(cast.names.values(), 1)])
        axes.set(title=f"{short(target)}: {metric}", ylim=(len(names), 0))
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
    canvas.legend({name: Patch(fc=colour, ec="#999", lw=0.4) for name, colour in _VERDICTS.items()})
    panels = panels_of(results, [section])
    caption = (
        "Each row's method against the one with the column's number, by "
        f"{statements.procedure(panels)}. "
        f"The means are over {statements.unit(panels)}. Pairs with a baseline are corrected apart."
    )
    yield canvas.picture(
        f"significance-{section.title}", "Significance", caption, cast.remark, footer(results, [section])
    )


def training_time(results: Results, times: Times) -> Iterator[Picture]:
    corpora, cast = (
        list(times)[:4],
        MethodStyles(results, (method for own in times.values() for method in own)),
    )
    if not corpora:
        return
    canvas = Canvas(1, len(corpora), 0.17 * len(cast.methods) + 0.7, sharey=True)
    for corpus, axes in zip(corpora, canvas.axes.flat, strict=True):
        for row, method in enumerate(cast.methods):
            if timing := times[corpus].get(method):
                axes.barh(row, np.mean(timing.seconds), 0.65, color=cast.line(method)["color"])
                axes.plot(timing.seconds, [row] * len(timing.seconds), "|", color="black", ms=3, mew=0.6)
        axes.set_yticks(range(len(cast.methods)), cast.names.values())
        axes.set(title=short(corpus), xlabel="seconds of training", ylim=(len(cast.methods) - 0.4, -0.6))
        axes.grid(axis="x")
    caption = f"{time_note(results)} A bar is the mean, and a tick is one run."
    yield canvas.picture(
        "time",
        "Training time",
        caption,
        cast.remark,
        footer(results, results.record.sections, ", ".join(corpora)),
    )
