"""The F-score, and how the categorical task's labels lie in a stored partition."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...data.labels import Labels
from ...evaluation.sums import Key, Scores, Summed, score_rows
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
    def of(cls, targets: Sequence[str]) -> Layout:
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
) -> list[Scores]:
    """For each group of rows, the F-score of the emotions that occur in it, and their mean."""
    return score_rows(summed(labels, prediction, targets), groups)


def summed(labels: Labels, prediction: Prediction, targets: tuple[str, ...]) -> Iterator[tuple[Key, Summed]]:
    """The sufficient statistics of each emotion's F-score, and of their mean."""
    layout = Layout.of(targets)
    truth, predicted = (layout.present(side.mean).transpose(1, 2, 0) for side in (labels, prediction))
    for kind, true, said in zip(layout.label_types, truth, predicted, strict=True):
        for name, *terms in zip(layout.emotions, true, said, true & said, strict=True):
            yield (f"{kind}/{name}", METRIC), Summed(terms, _mean_f_score)
        terms = [true.any(axis=0), *true, *said, *(true & said)]
        yield (f"{kind}/{MEAN}", METRIC), Summed(terms, lambda sums: _mean_f_score(sums[1:]))


def _mean_f_score(sums: np.ndarray) -> np.ndarray:
    """From each emotion's positives, then each one's predicted positives, then each one's hits."""
    positives, predicted, hits = np.split(sums, 3)
    return (2 * hits / (positives + predicted).clip(min=1)).sum(axis=0) / np.count_nonzero(positives, axis=0)
