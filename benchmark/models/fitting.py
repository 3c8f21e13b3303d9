"""Fitting a method and predicting with it, so that the results depend on the seed and nothing else."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from ..base import randomness
from ..data.labels import Labels
from ..data.partition import Example, Partition
from .method import Checkpoint, Method, TrainingSet
from .prediction import Prediction, checked
from .stopping import Validation

#: Takes the number of finished epochs, and of all.
Progress = Callable[[int, int], None]


def fit(
    method: Method,
    examples: list[Example],
    end_epoch: Callable[..., None] = lambda epoch, epochs, **values: None,
    new_checkpoint: Callable[[], Checkpoint] = Checkpoint,
    note: Callable[..., None] = lambda **values: None,
    validation: Validation | None = None,
) -> None:
    """Fit `method` from its seed, and leave the global generators as they were."""
    owner = os.getpid(), threading.get_ident()

    def checkpoint() -> Checkpoint:
        # Loops in other threads or processes start in no fixed order, so they could take each other's.
        return new_checkpoint() if (os.getpid(), threading.get_ident()) == owner else Checkpoint()

    given = TrainingSet(examples, end_epoch, note, validation)
    vars(given)["checkpoint"] = checkpoint
    with randomness.borrowed(method.setup.device):
        randomness.seed(method.setup.seed, method.setup.device)
        method.fit(given)


def unlabelled(partition: Partition) -> list[Example]:
    """What a method may see of recordings that it predicts."""
    speakers: dict[str, int] = {}
    return [
        Example(each.speech, speakers.setdefault(each.speaker, len(speakers)), cast(Labels, None))
        for each in partition.recordings
    ]


def predict(method: Method, partition: Partition, median_frames: int = 1) -> Prediction:
    """Predict all of a partition's rows and targets."""
    return predict_examples(
        method, unlabelled(partition), partition.rows, len(partition.targets), median_frames
    )


def predict_examples(
    method: Method, examples: Sequence[Example], rows: Sequence[int], targets: int, median_frames: int = 1
) -> Prediction:
    """Predict `rows` rows for each recording, and median-filter within it."""
    with randomness.borrowed(method.setup.device):
        # Copies, in case the method reuses its arrays.
        found = Prediction.join([checked(part).map(np.array) for part in method.predict_all(examples)])
    return checked(found, (sum(rows), targets)).median_filtered(median_frames, rows)
