"""The rows with a network: each method's training step, and t-lu's prediction."""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ...base.hardware import computing_with
from ...data.audio import FRAME_RATE, Speech
from ...data.corpus import Corpus, Ratings, Recording
from ...data.partition import Partition
from ...models import fitting
from ...models.method import Example, Setup, TrainingSet
from ...models.registry import Registry
from .data import FLOOR, TARGETS, random_labels, voice
from .job import Job, Lap, Sizes, clock, repeat

#: An epoch ends with a read that waits for the GPU, and real epochs have many steps to share that wait.
GPU_EPOCH_STEPS = 20
#: A GPU's first steps load kernels and grow torch's pool of memory.
GPU_WARM_UP_STEPS = 5
#: The paper's 2 s.
MEDIAN_FRAMES = 2 * FRAME_RATE + 1


def measure(job: Job, run_network: Callable[[Job, Lap], None]) -> tuple[float, int, int]:
    """The median seconds, the number of timed repeats, and the peak bytes on the GPU (0 without one)."""
    on_gpu = job.device != "cpu"

    def work(lap: Lap) -> None:
        def finished_lap(steps: int) -> None:
            if on_gpu:
                torch.cuda.synchronize(job.device)
            lap(steps)

        run_network(job, finished_lap)

    with computing_with(job.threads, job.device), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Using padding='same'")
        timing = clock(work, job.repeats, GPU_WARM_UP_STEPS if on_gpu else 1)
        return *timing, torch.cuda.max_memory_allocated(job.device) if on_gpu else 0


def make_method(name: str, job: Job) -> Any:
    """The method called `name`, set to train without end at the job's sizes."""
    settings = {"epochs": sys.maxsize, "batch_size": job.sizes.sequences, "sequence_frames": job.sizes.frames}
    method: Any = Registry().method(name, "lubench speed")(**settings)
    method.setup = Setup(TARGETS, per_clip=False, device=job.device, precision=job.precision)
    return method


def untrained(name: str, job: Job) -> Any:
    """Random weights take as long as trained ones, and keep training out of the peak memory."""
    method = make_method(name, job)
    method._build()
    return method


def training_batch(sizes: Sizes) -> list[Example]:
    """The sequences of one training step."""
    return [
        Example(voice(sizes.frames / FRAME_RATE, seed), 0, random_labels(sizes.frames, sizes.raters, seed))
        for seed in range(sizes.sequences)
    ]


def long_speech(sizes: Sizes) -> Speech:
    """The recording to predict."""
    return voice(sizes.predicted_sequences * sizes.frames / FRAME_RATE)


def run(job: Job, lap: Lap) -> None:
    """Repeat a training step or a prediction until `lap` raises."""
    if job.name == "predict":
        repeat(predictor(untrained("t-lu", job), job.sizes), lap)
    else:
        # The real training loop, so that loading batches and the optimiser count.
        steps = 1 if job.device == "cpu" else GPU_EPOCH_STEPS
        train = TrainingSet(training_batch(job.sizes) * steps, lambda *_, **__: lap(steps))
        make_method(job.name, job).fit(train)


def predictor(method: Any, sizes: Sizes) -> Callable[[], Any]:
    """A function that predicts one recording as a run does."""
    speech = long_speech(sizes)
    ratings = random_labels(speech.frames, sizes.raters).ratings
    rated = [Recording("", "", "test", speech, {t: Ratings(ratings[:, i]) for i, t in enumerate(TARGETS)})]
    partition = Partition.prepare(Corpus(rated, per_clip=False), rated, FLOOR, weighted=False)
    return partial(fitting.predict, method, partition, MEDIAN_FRAMES)
