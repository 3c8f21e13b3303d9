"""Feature extraction, rating preparation and scoring written the plain way, as baselines for timing.

Each imports its own library, so that no other counts towards its memory.
"""

import numpy as np

from lubench import Labels, Prediction
from lubench.commands.speed.data import Trace
from lubench.data.audio import FRAME_RATE, FRAME_SAMPLES, SAMPLE_RATE

Scores = dict[tuple[str, str], float]


def egemaps(samples: np.ndarray, window: float) -> np.ndarray:
    """[frames, 88], from one openSMILE call for the window around each frame."""
    import opensmile

    smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel.Functionals)
    size = round(window * SAMPLE_RATE)
    padded = np.pad(samples, size // 2, mode="symmetric")
    starts = range(0, len(samples), FRAME_SAMPLES)
    return np.stack([smile(padded[start : start + size], SAMPLE_RATE).ravel() for start in starts])


def labels(traces: list[dict[str, list[Trace]]], seconds: int) -> tuple[np.ndarray, np.ndarray]:
    """The raters' mean and spread, [frames, targets], from each recording's traces by target."""
    import pandas as pd

    grid = pd.Index(np.arange(1, seconds * FRAME_RATE + 1) / FRAME_RATE)

    def on_grid(times: np.ndarray, values: np.ndarray) -> pd.Series:
        trace = pd.Series(values, times)
        return trace.reindex(trace.index.union(grid)).interpolate("index").reindex(grid)

    tables = [
        pd.concat([pd.concat([on_grid(*trace) for trace in each[target]], axis=1) for each in traces])
        for target in traces[0]
    ]
    return np.column_stack([t.mean(axis=1) for t in tables]), np.column_stack([t.std(axis=1) for t in tables])


def score(labels: Labels, prediction: Prediction, targets: tuple[str, ...]) -> Scores:
    """The seven metrics of a Gaussian prediction, where no rater is absent."""
    from scipy import stats

    assert prediction.spread is not None
    scores: Scores = {}
    for index, target in enumerate(targets):
        ratings, m, s = labels.ratings[:, index], labels.mean[:, index], labels.floored_spread[:, index]
        mu, sigma = prediction.mean[:, index], prediction.spread[:, index]
        predicted, z = stats.norm(mu[:, None], sigma[:, None]), (ratings - mu[:, None]) / sigma[:, None]
        low, high = predicted.interval(0.9)
        values = {
            "ccc_mean": _ccc(m, mu),
            "ccc_std": _ccc(labels.spread[:, index], sigma),
            "nll": -predicted.logpdf(ratings),
            "crps": sigma[:, None] * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5),
            "coverage_90": (low <= ratings) & (ratings <= high),
        }
        for metric, truth in (("kl_gaussian", stats.norm()), ("kl_t", stats.t(ratings.shape[1]))):
            cross_entropy = (
                np.log(2 * np.pi * sigma**2) + (truth.var() * s**2 + (m - mu) ** 2) / sigma**2
            ) / 2
            values[metric] = cross_entropy - truth.entropy() - np.log(s)
        scores |= {(target, metric): float(np.mean(value)) for metric, value in values.items()}
    return scores


def _ccc(x: np.ndarray, y: np.ndarray) -> float:
    return 2 * np.cov(x, y, bias=True)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)
