"""Checkpoints for a method that may change state of its own in training, which the trainer does not save."""

import logging
from typing import Any

from torch import nn

from lubench import Method
from lubench.kit import Configurable, digest, variables_hash

from .trainer import Checkpoint, State

_WARNING = "Warning: %s changes attributes of its own in training, so an interrupted run starts again."


class GuardedCheckpoint:
    """Stops saving once training changes such state, since a checkpoint would resume a different run."""

    def __init__(self, checkpoint: Checkpoint, method: Method, network: nn.Module) -> None:
        self.checkpoint, self.method, self.network = checkpoint, method, network
        self.initial = self._unsaved_state()
        self.resumable = self.initial is not None

    def load(self) -> State | None:
        return self.checkpoint.load()

    def due(self) -> bool:
        return self.resumable and self.checkpoint.due()

    def save(self, state: State) -> None:
        self.resumable = self._unsaved_state() == self.initial
        if self.resumable:
            self.checkpoint.save(state)
        else:
            logging.getLogger("lubench").warning(_WARNING, self.method.name)

    def _unsaved_state(self) -> str | None:
        """A hash of such things as a loss's own step count, or None if they cannot be hashed."""
        method, network, stock = self.method, self.network, vars(nn.Module()).keys()
        holders: list[object] = [method, *(v for v in vars(method).values() if isinstance(v, Configurable))]
        holders += [
            m
            for m in network.modules()
            if not type(m).__module__.startswith(("torch.", "lubench.methods.neural."))
        ]
        values: list[Any] = [
            {
                name: value
                for name, value in vars(holder).items()
                if name not in stock and value is not network and not isinstance(value, Configurable)
            }
            for holder in holders
        ]
        stored = network.state_dict().keys()
        values += [buffer for name, buffer in network.named_buffers() if name not in stored]
        try:
            return digest(values, variables_hash(type(method)))
        except Exception:
            return None
