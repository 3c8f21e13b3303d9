"""Timing each implementation in a process of its own, so that peak memory is its own."""

import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise

import numpy as np
import torch
from tabulate import tabulate

from lubench.audio import FRAME_SAMPLES, Speech
from lubench.hardware import choose_devices, computing_with
from lubench.labels import Labels
from lubench.method import Example, Setup, TrainingSet
from lubench.parallel import cores
from lubench.registry import Registry
from lubench.speed import plain

SEQUENCES, FRAMES, RATERS = 5, 300, 6


def compare(device: str, steps: int) -> str:
    """A table of the median step and the peak memory of both implementations."""
    device = choose_devices(device)[0]
    measured = {}
    for name in ("plain loop", "lubench"):
        print(f"Timing {name} ...", file=sys.stderr)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            measured[name] = pool.submit(measure, name, device, steps).result()
    baseline = measured["plain loop"][0]
    rows = [
        (name, f"{s:.3f}", f"{baseline / s:.1f}", f"{peak / 1e9:.2f}") for name, (s, peak) in measured.items()
    ]
    memory = "peak memory (GB)" if device == "cpu" else "peak GPU memory (GB)"
    return (
        f"One t-lu training step at the paper's sizes: {SEQUENCES} x {FRAMES} frames of synthetic noise, "
        f"{plain.PASSES} passes.\n{device}, {cores()} threads, float32, torch {torch.__version__}; "
        f"the median of {steps} steps after a warm-up.\n\n"
    ) + tabulate(rows, ["", "seconds", "times as fast", memory], tablefmt="github", disable_numparse=True)


def measure(name: str, device: str, steps: int) -> tuple[float, int]:
    """The median seconds per step, and this process's peak bytes."""
    rng = np.random.default_rng(0)
    audio = rng.normal(0, 0.1, (SEQUENCES, FRAMES * FRAME_SAMPLES)).astype(np.float32)
    ratings = rng.normal(0, 0.3, (SEQUENCES, FRAMES, 2, RATERS)).astype(np.float32)
    ends: list[float] = []

    def after_step(*_: object, **__: object) -> None:
        ends.append(time.perf_counter())

    with computing_with(cores()), tempfile.TemporaryDirectory() as cache:
        if name == "lubench":
            # The real training loop, with one batch to an epoch, so that loading and the optimiser count.
            os.environ["LUBENCH_CACHE"] = cache
            pairs = zip(audio, ratings, strict=True)
            examples = [Example(Speech.from_samples(a), 0, Labels.from_ratings(r, 0.01)) for a, r in pairs]
            method = Registry().method("t-lu", "lubench speed")(epochs=1 + steps)
            method.setup = Setup(("arousal", "valence"), per_clip=False, device=device)
            method.fit(TrainingSet(examples, after_step))
        else:
            warnings.filterwarnings("ignore", "Using padding='same'")
            batch = torch.tensor(audio, device=device), torch.tensor(ratings, device=device).flatten(0, 1)
            plain.train(*batch, 1 + steps, after_step)
    seconds = statistics.median(end - start for start, end in pairwise(ends))
    if device != "cpu":
        return seconds, torch.cuda.max_memory_allocated(device)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
