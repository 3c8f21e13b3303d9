"""Fitting a run's method, with its curves and checkpoints."""

from ..data.partition import Partition
from ..evaluation.scoring import score
from ..models import fitting
from ..models.fitting import Progress
from ..models.method import Method
from ..storage.checkpoints import TrainingState


def train_with_curves(
    method: Method, train: Partition, monitor: Partition | None, state: TrainingState, progress: Progress
) -> None:
    """Fit `method`. The state gets its curves: per epoch, what it reported and its scores on `monitor`."""

    def end_epoch(epoch: int, epochs: int, **values: float) -> None:
        row = {"epoch": epoch} | {name: float(value) for name, value in values.items()}
        if monitor is not None:
            scores = score(monitor.labels, fitting.predict(method, monitor), monitor.targets)
            row |= {f"dev/{target}/{metric}": value for (target, metric), value in scores.items()}
        state.curves.append(row)
        progress(epoch, epochs)

    fitting.fit(method, train.examples(), end_epoch, state.checkpoint)
