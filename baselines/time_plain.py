"""Times a plain baseline for `lubench speed`, on the inputs that lubench's own side gets."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import plain_data
from lubench import Egemaps
from lubench.commands.speed import data, worker
from lubench.commands.speed.job import Job, Lap, Sizes, repeat


def egemaps(sizes: Sizes) -> Callable[[], Any]:
    return partial(plain_data.egemaps, data.voice(sizes.egemaps_seconds).samples(), Egemaps().window)


def ratings(sizes: Sizes) -> Callable[[], Any]:
    return partial(plain_data.labels, data.random_traces(sizes), sizes.recording_seconds)


def scoring(sizes: Sizes) -> Callable[[], Any]:
    return partial(plain_data.score, *data.random_prediction(sizes), data.TARGETS)


def mtfl(sizes: Sizes) -> Callable[[], Any]:
    from lubench.methods.mtfl import Mtfl
    from plain_mtfl import alternate

    x, y = data.random_utterances(sizes)
    method = Mtfl(**data.MTFL_GRID)
    costs = 1 / np.where(y, y.mean(0), 1 - y.mean(0))
    fit = partial(alternate, x, np.where(y, 1, -1), costs, tolerance=method.tolerance)
    return lambda: [fit(c["basis"] == "learned", c["gamma"], c["epsilon"]) for c in method.candidates()]


WORK = {"egemaps": egemaps, "ratings": ratings, "scoring": scoring, "mtfl": mtfl}


def run_network(job: Job, lap: Lap) -> None:
    """Repeat a training step or a prediction until `lap` raises."""
    # Only here, so that torch is no part of the other rows' memory.
    import torch

    import plain_networks
    from lubench.commands.speed import networks

    if job.name == "predict":
        sequences = networks.long_speech(job.sizes).samples()
        sequences = sequences.reshape(job.sizes.predicted_sequences, job.sizes.frames, -1)
        network = plain_networks.PlainNetwork().to(job.device)
        work: Callable[[], Any] = partial(plain_networks.predict, network, sequences, networks.MEDIAN_FRAMES)
    else:
        feature, batch = networks.make_method(job.name, job).feature, networks.training_batch(job.sizes)
        inputs = np.stack([feature(example.speech) for example in batch])
        axes = (0, 1) if job.name in plain_networks.ON_EGEMAPS else None
        inputs = (inputs - inputs.mean(axes)) / (inputs.std(axes) + 1e-6)
        rated = np.concatenate([example.labels.ratings for example in batch])
        work = plain_networks.trainer(
            job.name, *(torch.tensor(x, device=job.device) for x in (inputs, rated))
        )
    repeat(work, lap)


if __name__ == "__main__":
    worker.main(WORK, run_network)
