"""A module's weights as arrays, and their moving average."""

import numpy as np
import torch
from torch import nn


class Weights:
    """Takes a module's weights, and puts them back."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def state(self) -> dict[str, np.ndarray]:
        return {name: tensor.cpu().numpy() for name, tensor in self.module.state_dict().items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.module.load_state_dict({name: torch.tensor(array) for name, array in state.items()})


class WeightAverage:
    """An exponential moving average of a module's trainable parameters. With 0 `epochs`, it does nothing."""

    def __init__(self, module: nn.Module, epochs: float) -> None:
        self.epochs = epochs
        self.parameters = {
            name: each for name, each in module.named_parameters() if epochs and each.requires_grad
        }
        self.tensors = {name: each.detach().clone() for name, each in self.parameters.items()}

    @torch.no_grad()
    def update(self, step: int, steps_per_epoch: int) -> None:
        """Take in the weights after `step` steps. Until the window is full, this is their plain mean."""
        window = max(min(step, self.epochs * steps_per_epoch), 1)
        for name, average in self.tensors.items():
            average.lerp_(self.parameters[name], 1 / window)

    @torch.no_grad()
    def swap(self) -> None:
        """Exchange the module's parameters with their averages."""
        for name, parameter in self.parameters.items():
            own = parameter.clone()
            parameter.copy_(self.tensors[name])
            self.tensors[name] = own
