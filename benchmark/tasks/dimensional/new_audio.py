"""The table of `lubench predict`: for each file and time, each target's mean, spread and interval."""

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


def predict_file(method: Method, stored: dict[str, Any], file: Path, speech: Speech) -> pd.DataFrame:
    """`stored` says what was done to the run's own predictions."""
    setup = method.setup
    # A model of clips is applied to consecutive windows of audio that is longer than any of its corpus.
    window = stored["typical_frames"] if setup.per_clip and speech.frames > stored["longest_frames"] else 0
    frames, finish = median_filter_of(stored)
    steps = Postprocessing(frames, stored["delay"], window=window)
    rows = 1 if setup.per_clip and not window else speech.frames
    partition = Partition([Recording("", "", "test", speech, {})], setup.targets, [rows], ())
    prediction, ends = finish(steps.predict(method, partition)), np.arange(1, speech.frames + 1)[-rows:]
    if window:
        ends = np.array([each[-1] + 1 for each in steps.windows(speech)])
        prediction = prediction[ends - 1]
    columns = _columns(prediction)
    table = {
        f"{target}_{name}": own[:, at]
        for at, target in enumerate(setup.targets)
        for name, own in columns.items()
    }
    return pd.DataFrame(
        {"file": str(file), "time": np.minimum(ends / speech.frame_rate, speech.seconds)} | table
    )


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
