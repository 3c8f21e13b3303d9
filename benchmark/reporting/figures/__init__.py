"""The figures of a report."""

from collections.abc import Iterator

from ..document import Picture
from ..results import Results
from ..runs import Times
from . import scores, tuning
from .canvas import styled


def draw_all(results: Results, times: Times, own: Iterator[Picture]) -> list[Picture]:
    """Draw a task's `own` figures and the shared ones."""
    with styled():
        return [*own, *tuning.best_by_trials(results), *scores.training_time(results, times)]
