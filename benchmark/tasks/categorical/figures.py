"""The paper's Figures 1, 3 and 4."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from ...reporting.document import Picture
from ...reporting.figures.canvas import Canvas, footer, short
from ...reporting.figures.styles import MethodStyles
from ...reporting.results import Results
from .study import ALL, Study, average

_MOST_STUDIES = 4
_LABEL_TYPES = "#1f3b5c", "#f0c987"
_HATCHES = "", "////", "....", "xxxx", "\\\\\\\\", "----"


def pictures(results: Results, studies: Sequence[Study]) -> Iterator[Picture]:
    for study in studies[:_MOST_STUDIES]:
        foot = footer(results, list(study.sections.values()), study.title)
        yield _counts(study, foot)
        if len(study.rivals) > 1:
            yield _gains(study, MethodStyles(results, set(study.rivals) - {study.baseline}), foot)
        if study.rivals:
            yield _right(study, MethodStyles(results, study.rivals), foot)


def _counts(study: Study, foot: str) -> Picture:
    canvas, looks = Canvas(1, 1, 1.9), [dict[str, Any](color=colour) for colour in _LABEL_TYPES]
    _bars(canvas.axes[0, 0], study.layout.emotions, study.truth.sum(0), looks)
    canvas.axes[0, 0].set_ylabel("utterances")
    canvas.legend(
        {short(kind): Patch(**look) for kind, look in zip(study.layout.label_types, looks, strict=True)}
    )
    caption = f"How many of the {len(study.truth):,} labelled utterances have each emotion."
    return canvas.picture(f"emotions-{study.title}", "Utterances by emotion", caption, foot)


def _gains(study: Study, cast: MethodStyles, foot: str) -> Picture:
    assert study.baseline
    scores, layout = study.scores[ALL], study.layout
    panels = {1: layout.label_types, 0: tuple(study.sections), 2: layout.emotions}
    canvas = Canvas(1, 3, 2.1, sharey=True, width_ratios=[len(names) + 0.3 for names in panels.values()])
    gains = [scores[method] - scores[study.baseline] for method in cast.methods]
    for (axis, names), axes in zip(panels.items(), canvas.axes.flat, strict=True):
        heights = [[average(own) or 0 for own in np.moveaxis(gain, axis, 0)] for gain in gains]
        _bars(axes, names, np.array(heights), _looks(cast))
        axes.axhline(0, color="black", lw=0.6)
    canvas.axes[0, 0].set_ylabel(f"F-score less {short(study.baseline, 14)}'s")
    canvas.legend(_legend(cast))
    caption = (
        f"The difference from {study.baseline} in the pooled F-score, by label type, by modality and by "
        "emotion, each averaged over the other two. The tables have the tests."
    )
    return canvas.picture(f"gains-{study.title}", f"Gain over {study.baseline}", caption, cast.remark, foot)


def _right(study: Study, cast: MethodStyles, foot: str) -> Picture:
    canvas = Canvas(1, 3, 0.2 * len(cast.methods) + 0.7, sharey=True)
    shares = 100 * np.array([study.right(method) for method in cast.methods])
    for name, own, axes in zip(
        ("both labels", "one label", "neither label"), shares.T, canvas.axes.flat, strict=True
    ):
        for row, (share, look) in enumerate(zip(own, _looks(cast), strict=True)):
            axes.bar_label(axes.barh(row, share, 0.7, **look), fmt="%.1f", padding=2, size=7)
        axes.set_yticks(range(len(own)), cast.names.values())
        axes.set(title=f"{name} right", xlabel="% of utterances", ylim=(len(own) - 0.4, -0.6))
        axes.margins(x=0.18)
    caption = (
        "How often a method gets an emotion's two label types right, averaged over emotions and modalities."
    )
    return canvas.picture(
        f"right-{study.title}", "Both, one or neither label right", caption, cast.remark, foot
    )


def _looks(cast: MethodStyles) -> list[dict[str, Any]]:
    """A method's hatch follows its place in the plan, so that it is the same in every figure."""
    return [
        {
            "facecolor": cast.line(m)["color"],
            "hatch": _HATCHES[cast.place(m) % len(_HATCHES)],
            "edgecolor": "white",
            "lw": 0,
        }
        for m in cast.methods
    ]


def _legend(cast: MethodStyles) -> dict[str, Patch]:
    return {name: Patch(**look) for name, look in zip(cast.names.values(), _looks(cast), strict=True)}


def _bars(axes: Axes, names: Sequence[str], heights: np.ndarray, looks: Sequence[dict[str, Any]]) -> None:
    """`heights` is [looks, names]."""
    width = 0.8 / len(looks)
    for index, (own, look) in enumerate(zip(heights, looks, strict=True)):
        axes.bar(np.arange(len(names)) - 0.4 + (index + 0.5) * width, own, width, **look)
    axes.set_xticks(range(len(names)), [short(name, 12) for name in names])
    axes.grid(axis="y")
