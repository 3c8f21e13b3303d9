"""Telling whether a feature still gives the values that a stored model was trained on."""

from contextlib import suppress

import numpy as np

from .feature import Feature, probe_speech

_COLUMNS = 128
#: Machines round differently, by far less than this share of a column's size.
_TOLERANCE = 0.01


def feature_summary(feature: Feature) -> list[list[float]] | None:
    """The mean and the root mean square of some columns, for one sound. None if it serves no new audio."""
    with suppress(Exception):
        values = feature(probe_speech())[:, :: -(-feature.width // _COLUMNS)].astype(np.float64)
        moments = values.mean(0), np.sqrt(np.square(values).mean(0))
        return [[float(f"{value:.5g}") for value in row] for row in moments]
    return None


def has_drifted(feature: Feature, stored: list[list[float]]) -> bool:
    """Whether the feature no longer gives the `stored` summary."""
    before, now = np.array(stored), np.array(feature_summary(feature))
    if before.shape != now.shape:
        return True
    return bool((np.abs(now - before) / (now[1] + before[1] + 1e-12)).mean() > _TOLERANCE)
