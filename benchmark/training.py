"""Fitting a method and predicting with it, so that the results depend on the seed and nothing else."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from scipy import ndimage

from lubench.files import digest
from lubench.method import Method, TrainingSet
from lubench.partitions import Partition
from lubench.prediction import Prediction
from lubench.scoring import score


def fit(
    method: Method, train: Partition, monitor: Partition | None, progress: Callable[[int, int], None]
) -> list[dict[str, float]]:
    """Fit `method`, and return its curves: per epoch, what it reported and its scores on `monitor`."""
    curves: list[dict[str, float]] = []

    def end_epoch(epoch: int, epochs: int, **values: float) -> None:
        row = {"epoch": epoch} | {name: float(value) for name, value in values.items()}
        if monitor is not None:
            scores = score(monitor.labels, predict(method, monitor), monitor.targets)
            row |= {f"dev/{target}/{metric}": value for (target, metric), value in scores.items()}
        curves.append(row)
        progress(epoch, epochs)

    with _own_randomness(method.setup.device):
        _seed(method.setup.seed, method.setup.device)
        method.fit(TrainingSet(train.examples(), end_epoch))
    return curves


def predict(method: Method, partition: Partition, median_frames: int = 1) -> Prediction:
    """Predict every recording, each from its own seed, and median-filter within it."""
    parts = []
    with _own_randomness(method.setup.device):
        for recording, rows in zip(partition.recordings, partition.rows, strict=True):
            _seed(int(digest(method.setup.seed, recording.speech.key)[:8], 16), method.setup.device)
            part = method.predict(recording.speech)
            if not isinstance(part, Prediction):
                raise TypeError(f"predict must return a Prediction, not {type(part).__name__}")
            if part.mean.shape != (expected := (rows, len(partition.targets))):
                raise ValueError(f"predict must return [rows, targets] = {expected}, not {part.mean.shape}")
            # Copied even when unfiltered, in case the method reuses its arrays.
            arrays = {name: _median(array, median_frames) for name, array in part.arrays().items()}
            parts.append(Prediction.from_arrays(arrays))
    return Prediction.join(parts)


def _median(array: np.ndarray, frames: int) -> np.ndarray:
    if frames == 1:
        return array.copy()
    # Padded here and filtered column by column, which takes SciPy's fast one-dimensional path.
    half = frames // 2
    columns = np.pad(array.reshape(len(array), -1), ((half, half), (0, 0)), mode="symmetric").T
    filtered = [ndimage.median_filter(column, frames)[half:-half] for column in columns]
    return np.stack(filtered, axis=1).reshape(array.shape)


def _seed(seed: int, device: str) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if device != "cpu":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(seed)


@contextmanager
def _own_randomness(device: str) -> Iterator[None]:
    """Put the global generators back afterwards, so that the curves' predictions do not alter training."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([] if device == "cpu" else [torch.device(device)], device_type="cuda"):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
