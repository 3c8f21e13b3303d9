"""The rows with a network: each method's training step, and t-lu's prediction."""

import sys
import warnings
from functools import partial
from typing import Any

import numpy as np
import torch

from ...base.hardware import computing_with
from ...data.audio import FRAME_RATE, FRAME_SAMPLES
from ...data.corpus import Corpus, Ratings, Recording
from ...data.labels import Labels
from ...data.partition import Partition
from ...models import fitting
from ...models.method import Example, Setup, TrainingSet
from ...models.registry import Registry
from . import plain
from .data import FLOOR, TARGETS, random_labels, voice
from .job import Job, Lap, clock, repeat

#: An epoch ends with a read that waits for the GPU, and real epochs have many steps to share that wait.
GPU_EPOCH_STEPS = 20
#: The paper's 2 s.
MEDIAN_FRAMES = 2 * FRAME_RATE + 1


def measure(job: Job) -> tuple[float, int, int]:
    """The median seconds, the number of timed repeats, and the peak bytes on the GPU (0 without one)."""
    on_gpu = job.device != "cpu"

    def work(lap: Lap) -> None:
        def finished_lap(steps: int) -> None:
            if on_gpu:
                torch.cuda.synchronize(job.device)
            lap(steps)

        (_predict if job.name == "predict" else _train)(job, finished_lap)

    with computing_with(job.threads, job.device), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Using padding='same'")
        return *clock(work, job.repeats), torch.cuda.max_memory_allocated(job.device) if on_gpu else 0


def _method(name: str, job: Job) -> Any:
    settings = {"epochs": sys.maxsize, "batch_size": job.sizes.sequences, "sequence_frames": job.sizes.frames}
    method: Any = Registry().method(name, "lubench speed")(**settings)
    method.setup = Setup(TARGETS, per_clip=False, device=job.device, precision=job.precision)
    return method


def _train(job: Job, lap: Lap) -> None:
    method, sizes = _method(job.name, job), job.sizes
    batch = [
        Example(voice(sizes.frames / FRAME_RATE, seed), 0, random_labels(sizes.frames, sizes.raters, seed))
        for seed in range(sizes.sequences)
    ]
    if job.plain:
        inputs = np.stack([method.feature(example.speech) for example in batch])
        columns = (0, 1) if method.front_end.standardise_columns else None
        inputs = (inputs - inputs.mean(columns)) / (inputs.std(columns) + 1e-6)
        ratings = Labels.join([example.labels for example in batch]).ratings
        repeat(plain.trainer(job.name, *(torch.tensor(x, device=job.device) for x in (inputs, ratings))), lap)
    else:
        # The real training loop, so that loading batches and the optimiser count.
        steps = 1 if job.device == "cpu" else GPU_EPOCH_STEPS
        method.fit(TrainingSet(batch * steps, lambda *_, **__: lap(steps)))


def _predict(job: Job, lap: Lap) -> None:
    sizes = job.sizes
    speech = voice(sizes.predicted_sequences * sizes.frames / FRAME_RATE)
    if job.plain:
        sequences = speech.samples().reshape(-1, sizes.frames, FRAME_SAMPLES)
        repeat(partial(plain.predict, plain.PlainNetwork().to(job.device), sequences, MEDIAN_FRAMES), lap)
    else:
        # Untrained weights take as long as trained ones, and keep training out of the peak memory.
        (method := _method("t-lu", job))._build()
        ratings = random_labels(speech.frames, sizes.raters).ratings
        rated = [
            Recording("", "", "test", speech, {t: Ratings(ratings[:, i]) for i, t in enumerate(TARGETS)})
        ]
        partition = Partition.prepare(Corpus(rated, per_clip=False), rated, FLOOR, weighted=False)
        repeat(partial(fitting.predict, method, partition, MEDIAN_FRAMES), lap)
