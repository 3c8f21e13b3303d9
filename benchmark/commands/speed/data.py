"""The rows without a network. Each function makes its synthetic input, and returns the work to time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...data.audio import FRAME_RATE, SAMPLE_RATE, Speech
from ...data.corpus import Corpus, Ratings, Recording
from ...data.labels import Labels
from ...data.partition import Partition
from ...data.traces import to_frames
from ...evaluation.scoring import score
from ...features.smile import Egemaps
from ...models.prediction import Prediction
from . import plain_data
from .job import Job

TARGETS = ("arousal", "valence")
FLOOR = 0.01
#: A rater's trace has about this many ratings a second, at uneven times.
TRACE_RATE = 30


def voice(seconds: float, seed: int = 0) -> Speech:
    """A noisy buzz whose pitch and loudness wander, so that openSMILE finds voiced and unvoiced stretches."""
    rng = np.random.default_rng(seed)
    times, knots = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE, np.arange(0, seconds + 1, 0.25)
    pitch = np.interp(times, knots, rng.uniform(100, 250, len(knots)))
    level = np.interp(times, knots, rng.uniform(-0.1, 0.4, len(knots))).clip(min=0)
    buzz = np.cumsum(pitch / SAMPLE_RATE) % 1 - 0.5
    return Speech.from_samples(level * buzz + rng.normal(0, 0.003, len(times)))


def random_labels(rows: int, raters: int, seed: int = 0) -> Labels:
    """Labels from Gaussian noise, with no rater absent."""
    ratings = np.random.default_rng(seed).normal(0, 0.3, (rows, len(TARGETS), raters))
    return Labels.from_ratings(ratings, FLOOR)


def egemaps(job: Job) -> Callable[[], Any]:
    """The functionals of every frame's window, without the cache."""
    speech, feature = voice(job.sizes.egemaps_seconds), Egemaps()
    if job.plain:
        return partial(plain_data.egemaps, speech.samples(), feature.window)
    return partial(feature.compute, speech)


def ratings(job: Job) -> Callable[[], Any]:
    """From traces in memory to every frame's mean and spread."""
    rng, seconds = np.random.default_rng(0), job.sizes.recording_seconds

    def trace() -> plain_data.Trace:
        times = np.cumsum(rng.uniform(0.5, 1.5, seconds * TRACE_RATE))
        return np.interp(times, times[[0, -1]], [0, seconds]), np.sin(
            rng.normal(0, 0.02, len(times)).cumsum()
        )

    traces = [
        {target: [trace() for _ in range(job.sizes.raters)] for target in TARGETS}
        for _ in range(job.sizes.recordings)
    ]
    return partial(plain_data.labels if job.plain else _labels, traces, seconds)


def _labels(traces: list[dict[str, list[plain_data.Trace]]], seconds: int) -> tuple[np.ndarray, np.ndarray]:
    recordings = []
    for number, by_target in enumerate(traces):
        speech = Speech(name := str(number), seconds * SAMPLE_RATE)
        on_grid = {
            target: Ratings(np.stack([to_frames(*trace, speech.frames) for trace in raters], axis=1))
            for target, raters in by_target.items()
        }
        recordings.append(Recording(name, name, "train", speech, on_grid))
    partition = Partition.prepare(Corpus(recordings, per_clip=False), recordings, FLOOR, weighted=False)
    labels = partition.labels
    # Otherwise the next repeat would find them in the cache.
    for array in partition.arrays:
        array.path.unlink()
    return labels.mean, labels.spread


def scoring(job: Job) -> Callable[[], Any]:
    """All seven metrics of a Gaussian prediction."""
    rows = job.sizes.recordings * job.sizes.recording_seconds * FRAME_RATE
    labels, rng = random_labels(rows, job.sizes.raters), np.random.default_rng(1)
    shape = labels.mean.shape
    prediction = Prediction(rng.normal(labels.mean, 0.1), labels.spread + rng.uniform(0.05, 0.2, shape))
    return partial(plain_data.score if job.plain else score, labels, prediction, TARGETS)


def mtfl(job: Job) -> Callable[[], Any]:
    """Part of the search for one emotion and fold, on correlated features and labels that mostly agree."""
    from ...methods.joint.search import costs
    from ...methods.mtfl import Mtfl
    from .plain_mtfl import alternate

    rng, rows = np.random.default_rng(0), job.sizes.utterances
    causes = rng.normal(size=(rows, 60)) / np.arange(1, 61) ** 0.5
    x = causes @ rng.normal(size=(60, job.sizes.features)) + rng.normal(size=(rows, job.sizes.features))
    x = np.hstack([x / x.std(0), np.ones((rows, 1))])
    y = causes[:, :5].sum(1, keepdims=True) + rng.normal(0, 1, (rows, 2)) > 1.5
    method = Mtfl(gammas=(1, 100), epsilons=(1e-6, 1e-2))
    if not job.plain:
        return lambda: [weights for weights, _ in method.path(x, y, method.candidates(), final=False)]
    fit = partial(alternate, x, np.where(y, 1, -1), costs(y), tolerance=method.tolerance)
    return lambda: [fit(c["basis"] == "learned", c["gamma"], c["epsilon"]) for c in method.candidates()]


WORK = {"egemaps": egemaps, "ratings": ratings, "scoring": scoring, "mtfl": mtfl}
