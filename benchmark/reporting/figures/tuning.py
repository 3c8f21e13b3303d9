"""The best validation score against the number of tuning trials."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np
from matplotlib.ticker import MaxNLocator

from ...evaluation.directions import as_loss
from ...storage.plan_record import Trial
from ..document import Picture, heading
from ..results import Results
from ..tuning import by_study
from .canvas import Canvas, footer
from .styles import MethodStyles

_MOST_FIGURES = 4


def best_by_trials(results: Results) -> Iterator[Picture]:
    scored = (
        each for each in results.record.trials if each.value is not None and each.metric in results.better
    )
    for title, own in islice(by_study(scored).items(), _MOST_FIGURES):
        styles = MethodStyles(results, own)
        metrics = list(dict.fromkeys(own[method][0].metric for method in styles.methods))
        canvas = Canvas(1, len(metrics), 2.4)
        for metric, axes in zip(metrics, canvas.axes.flat, strict=True):
            for method in styles.methods:
                if own[method][0].metric == metric:
                    best = _best_so_far(own[method], results.better[metric])
                    counts = np.arange(1, len(best) + 1)
                    axes.step(
                        counts, best, where="post", markevery=max(len(best) // 12, 1), **styles.line(method)
                    )
            axes.set(xlabel="trials", ylabel=f"best validation {heading(metric, results.better[metric])}")
            axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
            axes.grid(axis="y")
        canvas.legend(styles.legend)
        caption = (
            "The best score on the validation speakers after each number of trials, averaged over the "
            "targets and any folds. Where a curve is not yet flat, more trials may gain."
        )
        corpus = next(iter(own.values()))[0].train_corpus
        sections = [section for section in results.record.sections if section.train_corpus == corpus]
        name = "Best score by the number of trials"
        yield canvas.picture(
            f"tuning-{title}", name, caption, styles.remark, footer(results, sections, title)
        )


def _best_so_far(trials: list[Trial], better: str | float) -> np.ndarray:
    """After each number of trials, the mean over the folds. It is NaN until every fold has a score."""
    count = max(trial.trial for trial in trials)
    folds: dict[str, np.ndarray] = defaultdict(lambda: np.full(count, np.nan))
    for trial in trials:
        assert trial.value is not None
        later = folds[trial.fold][trial.trial - 1 :]
        if np.isnan(later[0]) or as_loss(trial.value, better) < as_loss(later[0], better):
            later[:] = trial.value
    return np.mean(list(folds.values()), axis=0)
