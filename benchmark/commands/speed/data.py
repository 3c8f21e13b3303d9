"""Synthetic inputs, and the rows without a network. Each row's function returns the work to time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...base.files import temporary_cache
from ...data.audio import FRAME_RATE, SAMPLE_RATE, Speech
from ...data.corpus import Corpus, Ratings, Recording
from ...data.labels import Labels
from ...data.partition import Partition
from ...data.traces import to_frames
from ...evaluation.scoring import score
from ...features.smile import Egemaps
from ...models.prediction import Prediction
from .job import Sizes

TARGETS = ("arousal", "valence")
FLOOR = 0.01
#: A rater's trace has about this many ratings a second, at uneven times.
TRACE_RATE = 30
MTFL_GRID = {"gammas": (1, 100), "epsilons": (1e-6, 1e-2)}
#: One rater's times and values.
Trace = tuple[np.ndarray, np.ndarray]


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


def random_traces(sizes: Sizes) -> list[dict[str, list[Trace]]]:
    """Each recording's traces, by target."""
    rng, seconds = np.random.default_rng(0), sizes.recording_seconds

    def trace() -> Trace:
        times = np.cumsum(rng.uniform(0.5, 1.5, seconds * TRACE_RATE))
        values = np.sin(rng.normal(0, 0.02, len(times)).cumsum())
        return np.interp(times, times[[0, -1]], [0, seconds]), values

    return [
        {target: [trace() for _ in range(sizes.raters)] for target in TARGETS}
        for _ in range(sizes.recordings)
    ]


def random_prediction(sizes: Sizes) -> tuple[Labels, Prediction]:
    """Labels, and a Gaussian prediction near them."""
    labels = random_labels(sizes.recordings * sizes.recording_seconds * FRAME_RATE, sizes.raters)
    rng = np.random.default_rng(1)
    mean = rng.normal(labels.mean, 0.1)
    return labels, Prediction(mean, labels.spread + rng.uniform(0.05, 0.2, mean.shape))


def random_utterances(sizes: Sizes) -> tuple[np.ndarray, np.ndarray]:
    """Correlated features with an intercept, and two columns of labels that mostly agree."""
    rng, rows = np.random.default_rng(0), sizes.utterances
    causes = rng.normal(size=(rows, 60)) / np.arange(1, 61) ** 0.5
    x = causes @ rng.normal(size=(60, sizes.features)) + rng.normal(size=(rows, sizes.features))
    x = np.hstack([x / x.std(0), np.ones((rows, 1))])
    return x, causes[:, :5].sum(1, keepdims=True) + rng.normal(0, 1, (rows, 2)) > 1.5


def egemaps(sizes: Sizes) -> Callable[[], Any]:
    """The functionals of every frame's window, without the cache."""
    return partial(Egemaps().compute, voice(sizes.egemaps_seconds))


def ratings(sizes: Sizes) -> Callable[[], Any]:
    """From traces in memory to every frame's mean and spread."""
    return partial(_labels, random_traces(sizes), sizes.recording_seconds)


def _labels(traces: list[dict[str, list[Trace]]], seconds: int) -> tuple[np.ndarray, np.ndarray]:
    recordings = []
    for number, by_target in enumerate(traces):
        speech = Speech(name := str(number), seconds * SAMPLE_RATE)
        on_grid = {
            target: Ratings(np.stack([to_frames(*trace, speech.frames) for trace in raters], axis=1))
            for target, raters in by_target.items()
        }
        recordings.append(Recording(name, name, "train", speech, on_grid))
    # Otherwise the next repeat would find them in the cache.
    with temporary_cache():
        partition = Partition.prepare(Corpus(recordings, per_clip=False), recordings, FLOOR, weighted=False)
        labels = partition.labels
    return labels.mean, labels.spread


def scoring(sizes: Sizes) -> Callable[[], Any]:
    """All seven metrics of a Gaussian prediction."""
    return partial(score, *random_prediction(sizes), TARGETS)


def mtfl(sizes: Sizes) -> Callable[[], Any]:
    """Part of the search for one emotion and fold."""
    # Only here, so that torch is no part of the other rows' memory.
    from ...models.registry import Registry

    x, y = random_utterances(sizes)
    method: Any = Registry().method("mtfl", "lubench speed")(**MTFL_GRID)
    return lambda: [weights for weights, _ in method.path(x, y, method.candidates(), final=False)]


WORK = {"egemaps": egemaps, "ratings": ratings, "scoring": scoring, "mtfl": mtfl}
