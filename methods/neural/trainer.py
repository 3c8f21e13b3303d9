"""The training loop. It knows nothing of the task: it takes a module, items and a loss for a batch."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from lubench import EarlyStopping

from .optimiser import AdamW
from .weights import WeightAverage

Schedule = Literal["constant", "cosine"]
State = dict[str, np.ndarray]


class Checkpoint(Protocol):
    """Where the trainer keeps its state, such as the result of `train.checkpoint()`."""

    def load(self) -> State | None: ...

    def due(self) -> bool: ...

    def save(self, state: State) -> None: ...


@dataclass
class ParameterGroup:
    """Parameters that train at `learning_rate_factor` times the learning rate.

    A `weight_decay` replaces the trainer's: `ParameterGroup(encoder.parameters(), 0.1, weight_decay=0)`.
    """

    parameters: Iterable[nn.Parameter]
    learning_rate_factor: float = 1.0
    weight_decay: float | None = None


class Trainer:
    """AdamW over shuffled batches. Parameters of `module` that are in none of the `groups` form one more.

    With `average_epochs`, what is scored and kept is a moving average of the weights over that many epochs.
    For example: `Trainer(module, epochs=10, learning_rate=0.001).fit(items, batch_loss, steps=20)`.
    """

    def __init__(
        self,
        module: nn.Module,
        groups: Sequence[ParameterGroup] = (),
        *,
        epochs: int,
        learning_rate: float,
        schedule: Schedule = "constant",
        weight_decay: float = 0.0,
        average_epochs: float = 0.0,
        seed: int = 0,
    ) -> None:
        self.module, self.epochs, self.seed = module, epochs, seed
        self.learning_rate, self.schedule = learning_rate, schedule
        members = [list(group.parameters) for group in groups]
        grouped = {parameter for own in members for parameter in own}
        rest = [parameter for parameter in module.parameters() if parameter not in grouped]
        options = [
            {
                "params": own,
                "factor": group.learning_rate_factor,
                "weight_decay": weight_decay if group.weight_decay is None else group.weight_decay,
            }
            for group, own in zip([ParameterGroup(rest), *groups], [rest, *members], strict=True)
        ]
        self.optimiser = AdamW(options)
        self.average = WeightAverage(module, average_epochs)
        self.step = 0
        #: The sum of the current epoch's losses.
        self.total = torch.zeros((), device=next(module.parameters()).device)

    def fit[Item](
        self,
        items: Sequence[Item],
        batch_loss: Callable[[list[Item]], Tensor],
        steps: int,
        end_epoch: Callable[..., None] = lambda epoch, epochs, loss: None,
        checkpoint: Checkpoint | None = None,
        stopping: EarlyStopping | None = None,
    ) -> None:
        """Train on `steps` batches of nearly equal size in each epoch, from the last checkpoint if any.

        With `stopping`, its `end_epoch` takes the place of the given one.
        """
        end_epoch = stopping.end_epoch if stopping else end_epoch
        if checkpoint:
            self._restore(checkpoint.load(), stopping)
        shuffler = np.random.default_rng(self.seed)
        for epoch in range(self.epochs):
            order = shuffler.permutation(len(items))
            done = self.step - epoch * steps
            if done >= steps:
                continue
            self.module.train()
            for step, chosen in enumerate(np.array_split(order, steps)[done:], start=done):
                if checkpoint and checkpoint.due():
                    self._total_loss(epoch)
                    checkpoint.save(self._state(stopping))
                self._set_learning_rates((epoch + step / steps) / self.epochs)
                self._descend(batch_loss([items[index] for index in chosen]))
                self.average.update(self.step, steps)
            self.average.swap()
            end_epoch(epoch + 1, self.epochs, loss=self._total_loss(epoch) / steps)
            self.average.swap()
            self.total.zero_()
            if stopping and stopping.is_over:
                break
        self.average.swap()
        if stopping:
            stopping.restore_best()

    def _descend(self, loss: Tensor) -> None:
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.total += loss.detach()
        self.step += 1

    def _set_learning_rates(self, progress: float) -> None:
        decay = (1 + math.cos(math.pi * progress)) / 2 if self.schedule == "cosine" else 1
        for group in self.optimiser.param_groups:
            group["lr"] = self.learning_rate * decay * group["factor"]

    def _total_loss(self, epoch: int) -> float:
        """It must be finite. Reading it waits for a GPU, so that is not done at every step."""
        value = self.total.item()
        if not math.isfinite(value):
            raise FloatingPointError(
                f"the loss is {value} in epoch {epoch + 1}: training diverged. Try a lower learning_rate"
            )
        return value

    def _state(self, stopping: EarlyStopping | None) -> State:
        tensors = {f"network.{name}": tensor for name, tensor in self.module.state_dict().items()}
        for index, moments in self.optimiser.state().items():
            tensors |= {f"{index}.{name}": tensor for name, tensor in moments.items()}
        tensors |= {f"average.{name}": tensor for name, tensor in self.average.tensors.items()}
        tensors |= {"loop.total": self.total, "loop.step": torch.tensor(self.step)}
        state = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        if stopping:
            state |= {f"stopping.{name}": array for name, array in stopping.state().items()}
        return state

    def _restore(self, state: State | None, stopping: EarlyStopping | None) -> None:
        if not state:
            return
        sections: dict[str, dict[str, Tensor]] = {}
        for key, array in state.items():
            section, _, name = key.partition(".")
            sections.setdefault(section, {})[name] = torch.tensor(array)
        loop = sections.pop("loop")
        self.step, self.total = int(loop["step"]), loop["total"].to(self.total.device)
        self.module.load_state_dict(sections.pop("network"))
        for name, tensor in sections.pop("average", {}).items():
            self.average.tensors[name].copy_(tensor)
        if stopping:
            stopping.restore({name: tensor.numpy() for name, tensor in sections.pop("stopping", {}).items()})
        self.optimiser.restore({int(index): own for index, own in sections.items()})
