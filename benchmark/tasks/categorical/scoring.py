"""The F-score, and how the categorical task's labels lie in a stored partition."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from ...data.labels import Labels
from ...metrics import f_scores
from ...models.prediction import Prediction

PERCEIVED, METRIC = "perceived", "f1"
BETTER = {METRIC: "greater"}
#: In place of an emotion: the mean over them.
MEAN = "mean"
#: The stored labels' last column, which is not predicted: whether all raters name one emotion.
UNANIMOUS = "unanimous"


@dataclass(frozen=True)
class Layout:
    """A target is `<label type>/<emotion>`, and the label types vary slowest."""

    label_types: tuple[str, ...]
    emotions: tuple[str, ...]

    @classmethod
    def of(cls, targets: Sequence[str]) -> "Layout":
        pairs = [target.split("/", 1) for target in targets if target != UNANIMOUS]
        types, emotions = (tuple(dict.fromkeys(side)) for side in zip(*pairs, strict=True))
        return cls(types, tuple(emotion for emotion in emotions if emotion != MEAN))

    def targets(self, means: bool = False) -> tuple[str, ...]:
        return tuple(
            f"{kind}/{name}" for kind in self.label_types for name in self.emotions + (MEAN,) * means
        )

    def present(self, columns: np.ndarray) -> np.ndarray:
        """Stored labels or decision values as boolean [rows, label types, emotions]."""
        return (columns[:, : len(self.targets())] > 0).reshape(len(columns), len(self.label_types), -1)


def score_groups(
    labels: Labels, prediction: Prediction, targets: tuple[str, ...], groups: Iterable[slice | np.ndarray]
) -> list[dict[tuple[str, str], float]]:
    """For each group of rows, the F-score of the emotions that occur in it, and their mean."""
    layout, results = Layout.of(targets), []
    truth, predicted = layout.present(labels.mean), layout.present(prediction.mean)
    for rows in groups:
        scores: dict[tuple[str, str], float] = {}
        for kind, values in zip(layout.label_types, f_scores(truth[rows], predicted[rows]), strict=True):
            own = {name: float(v) for name, v in zip(layout.emotions, values, strict=True) if not np.isnan(v)}
            own |= {MEAN: fmean(own.values())} if own else {}
            scores |= {(f"{kind}/{name}", METRIC): value for name, value in own.items()}
        results.append(scores)
    return results
