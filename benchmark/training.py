"""Fitting a method and predicting with it, so that the results depend on the seed and nothing else."""

import os
import threading
from collections.abc import Callable

from lubench import randomness
from lubench.checkpoints import Journal
from lubench.method import Checkpoint, Method, TrainingSet
from lubench.partitions import Partition
from lubench.prediction import Prediction
from lubench.scoring import score

#: Takes the number of finished epochs, and of all.
Progress = Callable[[int, int], None]


def fit(
    method: Method, train: Partition, monitor: Partition | None, journal: Journal, progress: Progress
) -> None:
    """Fit `method`. The journal gets its curves: per epoch, what it reported and its scores on `monitor`."""

    def end_epoch(epoch: int, epochs: int, **values: float) -> None:
        row = {"epoch": epoch} | {name: float(value) for name, value in values.items()}
        if monitor is not None:
            scores = score(monitor.labels, predict(method, monitor), monitor.targets)
            row |= {f"dev/{target}/{metric}": value for (target, metric), value in scores.items()}
        journal.curves.append(row)
        progress(epoch, epochs)

    def checkpoint() -> Checkpoint:
        # Loops in other threads or processes start in no fixed order, so they could take each other's.
        return journal.checkpoint() if (os.getpid(), threading.get_ident()) == owner else Checkpoint()

    given, owner = TrainingSet(train.examples(), end_epoch), (os.getpid(), threading.get_ident())
    vars(given)["checkpoint"] = checkpoint
    with randomness.borrowed(method.setup.device):
        randomness.seed(method.setup.seed, method.setup.device)
        method.fit(given)


def predict(method: Method, partition: Partition, median_frames: int = 1) -> Prediction:
    """Predict every recording, each from its own seed, and median-filter within it."""
    parts = []
    with randomness.borrowed(method.setup.device):
        for recording, rows in zip(partition.recordings, partition.rows, strict=True):
            randomness.seed(randomness.derived(method.setup.seed, recording.speech.key), method.setup.device)
            part = method.predict(recording.speech)
            if not isinstance(part, Prediction):
                raise TypeError(f"predict must return a Prediction, not {type(part).__name__}")
            if part.mean.shape != (expected := (rows, len(partition.targets))):
                raise ValueError(f"predict must return [rows, targets] = {expected}, not {part.mean.shape}")
            # Copied even when unfiltered, in case the method reuses its arrays.
            parts.append(part.median_filtered(median_frames))
    return Prediction.join(parts)
