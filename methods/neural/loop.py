"""How far a training loop has come, and all that it needs to go on from there exactly."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lubench.kit import Configurable, digest, variables_hash


@dataclass
class Loop:
    """A network and its optimiser after `step` steps. `total` sums the losses of the current epoch."""

    network: nn.Module
    optimiser: torch.optim.Optimizer
    total: Tensor
    step: int = 0

    def state(self) -> dict[str, np.ndarray]:
        tensors = {f"network.{name}": tensor for name, tensor in self.network.state_dict().items()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"{index}.{name}": tensor for name, tensor in moments.items()}
        tensors |= {"loop.total": self.total, "loop.step": torch.tensor(self.step)}
        return {name: tensor.cpu().numpy() for name, tensor in tensors.items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        for key, array in state.items():
            group, _, name = key.partition(".")
            groups.setdefault(group, {})[name] = torch.tensor(array)
        own = groups.pop("loop")
        self.step, self.total = int(own["step"]), own["total"].to(self.total.device)
        self.network.load_state_dict(groups.pop("network"))
        moments, parameters = {int(index): own for index, own in groups.items()}, [*self.network.parameters()]
        for index, own in moments.items():
            # The fused optimiser needs each moment laid out in memory as its parameter is.
            own |= {k: torch.empty_like(parameters[index]).copy_(v) for k, v in own.items() if k != "step"}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})


def other_state(method: Configurable, network: nn.Module) -> str | None:
    """A hash of what a `Loop` does not hold, such as a loss's own step count. None if it cannot be hashed.

    If training changes it, a checkpoint would resume a different run, so none is written.
    """
    stock = vars(nn.Module()).keys()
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
