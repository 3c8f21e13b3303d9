"""The table of `lubench predict`: for each file and time, each target's mean, spread and interval."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...data.audio import Speech
from ...data.corpus import Recording
from ...data.partition import Partition
from ...models.method import Method
from ...models.prediction import Prediction
from ...storage.migrations.runs import median_filter_of
from .postprocessing import Postprocessing


def predict_files(
    method: Method, stored: dict[str, Any], speeches: Sequence[tuple[Path, Speech]]
) -> pd.DataFrame:
    """`stored` says what was done to the run's own predictions."""
    files, times, parts = [], [], []
    for file, speech in speeches:
        own = _parts(method, stored, speech)
        ends = (
            np.cumsum([each.frames for each in own])
            if method.setup.per_clip
            else np.arange(speech.frames) + 1
        )
        files += [str(file)] * len(ends)
        times.append(np.minimum(ends / speech.frame_rate, speech.seconds))
        parts += own
    batches = [_columns(_predicted(method, stored, batch)) for batch in method.in_batches(parts)]
    table = {
        f"{target}_{name}": np.concatenate([columns[name][:, at] for columns in batches])
        for at, target in enumerate(method.setup.targets)
        for name in batches[0]
    }
    return pd.DataFrame({"file": files, "time": np.concatenate(times)} | table)


def _parts(method: Method, stored: dict[str, Any], speech: Speech) -> list[Speech]:
    """A model of clips is applied to consecutive windows of audio that is longer than any of its corpus."""
    if not method.setup.per_clip or speech.frames <= stored["longest_frames"]:
        return [speech]
    windows = Postprocessing(window=stored["typical_frames"]).windows(speech)
    return [speech.part(each[0], each[-1] + 1) for each in windows]


def _predicted(method: Method, stored: dict[str, Any], speeches: Sequence[Speech]) -> Prediction:
    frames, finish = median_filter_of(stored)
    recordings = [Recording("", "", "test", speech, {}) for speech in speeches]
    partition = Partition(recordings, method.setup.targets, list(map(method.rows, speeches)), ())
    prediction = Postprocessing(frames, stored["delay"]).predict(method, partition)
    if method.setup.per_clip:
        return prediction
    return Prediction.join([finish(prediction[span]) for span in partition.spans])


def _columns(prediction: Prediction) -> dict[str, np.ndarray]:
    """What the method does not predict is NaN."""
    absent = np.full_like(prediction.mean, np.nan)
    parts = (prediction[at : at + 10_000].predictive for at in range(0, len(absent), 10_000))
    ends = [each.quantiles([0.05, 0.95]).astype(np.float32) for each in parts if each]
    low, high = np.concatenate(ends).transpose(2, 0, 1) if ends else (absent, absent)
    return {
        "mean": prediction.mean,
        "spread": absent if prediction.spread is None else prediction.spread,
        "low": low,
        "high": high,
    }
