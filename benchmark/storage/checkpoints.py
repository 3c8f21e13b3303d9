"""Keeping an unfinished fit in its run's folder, so that it can go on exactly where it stopped."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..base import randomness
from ..models.method import Checkpoint
from .store import Store

#: An interruption loses at most this many seconds, and at most a tenth of what the process has trained.
_LONGEST_GAP = 120
#: On a slow disk, the gap grows to this many times what saving takes.
_GAP_PER_SAVE = 50


@dataclass
class TrainingState:
    """One fit's curves and time so far, and its checkpoints: one for each training loop that it starts."""

    store: Store
    folder: str
    device: str = "cpu"
    threads: int = 1
    #: Called ahead of each checkpoint.
    before_saving: Callable[[], None] = lambda: None
    curves: list[dict[str, float]] = field(default_factory=list)
    #: The rows of selection.csv.
    notes: list[dict[str, Any]] = field(default_factory=list)
    started: float = field(default_factory=time.perf_counter)
    loops: int = 0
    #: Whether a checkpoint has been loaded.
    resumed: bool = False

    @property
    def seconds(self) -> float:
        """The training time, with that of the processes whose work this one continues."""
        return time.perf_counter() - self.started

    def checkpoint(self) -> Checkpoint:
        """The next loop's checkpoint."""
        self.loops += 1
        return _StoredCheckpoint(self, f"{self.folder}/checkpoint-{self.loops}.safetensors")

    def saved_seconds(self) -> float:
        """The training time that the stored checkpoints hold."""
        names = filter(self.store.has, self.store.find(f"{self.folder}/checkpoint-*"))
        return max((self.store.read_arrays(name)[1]["seconds"] for name in names), default=0)

    def discard(self) -> None:
        """Remove the checkpoints."""
        for name in self.store.find(f"{self.folder}/checkpoint-*"):
            self.store.remove(name)


class _StoredCheckpoint(Checkpoint):
    def __init__(self, training: TrainingState, name: str) -> None:
        self.training, self.name = training, name
        self.opened = self.saved = time.perf_counter()
        self.cost = 0.01

    def load(self) -> dict[str, np.ndarray] | None:
        if not self.training.store.has(self.name):
            return None
        state, about = self.training.store.read_arrays(self.name)
        if about["threads"] != self.training.threads:
            logging.getLogger("lubench").warning(
                f"Warning: {self.training.folder} began with {about['threads']} threads and goes on with "
                f"{self.training.threads}, so it rounds differently from an undisturbed run."
            )
        randomness.restore(about["randomness"], self.training.device)
        self.training.curves[:], self.training.notes[:] = about["curves"], about["notes"]
        self.training.started = time.perf_counter() - about["seconds"]
        self.training.resumed = True
        return state

    def due(self) -> bool:
        now = time.perf_counter()
        return now - self.saved > max(min((now - self.opened) / 10, _LONGEST_GAP), _GAP_PER_SAVE * self.cost)

    def save(self, state: dict[str, np.ndarray]) -> None:
        training, start = self.training, time.perf_counter()
        training.before_saving()
        about = {
            "randomness": randomness.state(training.device),
            "curves": training.curves,
            "notes": training.notes,
        }
        training.store.write_arrays(
            self.name, state, **about, seconds=training.seconds, threads=training.threads
        )
        self.saved = time.perf_counter()
        self.cost = self.saved - start
