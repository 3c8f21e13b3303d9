"""How each task is scored and tested."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from lubench import scoring
from lubench.categorical import scoring as categorical
from lubench.method import CATEGORICAL, DIMENSIONAL


@dataclass(frozen=True)
class Task:
    """`over` is the unit of the tests, unless the user gives one. `selection` is stated under every table."""

    score_groups: Callable[..., list[scoring.Scores]]
    better: Mapping[str, str | float]
    over: str
    selection: str
    #: What its training times cover.
    timed: str


TASKS = {
    DIMENSIONAL: Task(
        scoring.score_groups,
        scoring.BETTER,
        "seeds",
        "the model at the end of training. No reported label reaches a method",
        "with the scoring for the curves but without feature extraction",
    ),
    # An SVM does not vary between seeds.
    CATEGORICAL: Task(
        categorical.score_groups,
        {categorical.METRIC: "greater"},
        "speakers",
        "within each fold, on its training speakers alone. Held-out speakers enter no pretraining or search",
        "over all folds, without feature extraction. Pretraining counts only where it was not cached",
    ),
}
