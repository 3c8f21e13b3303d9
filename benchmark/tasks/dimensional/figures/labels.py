"""Figures that no method enters: how far the raters disagree, and how the two KL divergences differ."""

from collections.abc import Iterator, Sequence

import numpy as np

from ....data.labels import RATERS_FOR_SPREAD
from ....losses import gaussian_kl, student_t_kl
from ....reporting.document import Picture
from ....reporting.figures.canvas import Canvas, footer, short
from ....reporting.results import Results
from ....storage.plan_record import Section
from ....storage.store import Truth

#: The predicted deviation, and the number of raters.
_CASES = ((0.5, 6), (1, 6), (1, 12), (1, 30))
_DIVERGENCES = {"Gaussian KL": {"color": "#777", "linestyle": "--"}, "Student-t KL": {"color": "black"}}


def spreads(results: Results, sections: Sequence[Section]) -> Iterator[Picture]:
    sections = [section for section in sections if _truth(results, section).labels.spread.any()]
    if not sections:
        return
    canvas = Canvas(len(sections), max(len(section.targets) for section in sections), 1.7 * len(sections))
    for section, panels in zip(sections, canvas.axes, strict=True):
        truth = _truth(results, section)
        labels, unit = truth.labels, "clips" if max(truth.rows) == 1 else "frames"
        edges = np.linspace(0, labels.spread.max(), 41)
        for axes in panels:
            axes.set_axis_off()
        for index, (target, axes) in enumerate(zip(truth.targets, panels, strict=False)):
            if len(values := labels.spread[labels.count[:, index] >= RATERS_FOR_SPREAD, index]):
                axes.set_axis_on()
                axes.stairs(
                    100 * np.histogram(values, edges)[0] / len(values), edges, fill=True, color="#8d96a3"
                )
                axes.axvline(values.mean(), color="black", lw=0.8, ls="--")
                title = f"{short(section.test_corpus, 20)}, {short(target)}: mean {values.mean():.3f}"
                axes.set(title=title, xlabel="raters' spread", ylabel=f"% of {unit}")
    caption = (
        "The raters' unbiased standard deviation, where at least two rated. The dashed line is its mean."
    )
    place = ", ".join(f"{section.test_corpus} {section.partition}" for section in sections)
    yield canvas.picture("label-spread", "Label spread", caption, footer(results, sections, place))


def _truth(results: Results, section: Section) -> Truth:
    return results.scorer.truth(results.entries(section)[0].labels)


def kl_analysis() -> Picture:
    canvas = Canvas(1, len(_CASES), 1.8, sharey=True)
    for (sigma, nu), axes in zip(_CASES, canvas.axes.flat, strict=True):
        spread = np.linspace(0.2, 2, 1801) * sigma
        curves = gaussian_kl(0, spread, 0, sigma), student_t_kl(0, spread, nu, 0, sigma)
        for curve, look in zip(curves, _DIVERGENCES.values(), strict=True):
            axes.plot(spread, curve, marker="o", markevery=[curve.argmin()], **look)
        title = f"prediction ± {sigma:g}, {nu} raters\nt minimum at {spread[curves[1].argmin()]:.2f}"
        axes.set(title=title, xlabel="raters' spread", ylim=(-0.04, 1))
    canvas.axes[0, 0].set_ylabel("KL divergence")
    canvas.legend(_DIVERGENCES)
    caption = (
        "Both divergences against the raters' spread, for a predicted Gaussian with the right mean. A dot "
        "marks the least. The Student-t KL wants a prediction wider than the spread, the less so the more "
        "raters there are."
    )
    return canvas.picture(
        "kl-analysis", "Gaussian and Student-t KL", caption, "From the formulas, without data."
    )
