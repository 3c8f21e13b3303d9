"""AdamW on torch's fused kernel. `torch.optim.AdamW` takes the same steps, but imports torch's compiler."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    """Each of `param_groups` has its `params`, `lr` and `weight_decay`."""

    def __init__(self, param_groups: list[dict[str, Any]]) -> None:
        self.param_groups = param_groups
        self.parameters: list[Tensor] = [each for group in param_groups for each in group["params"]]
        if len(set(self.parameters)) < len(self.parameters):
            raise ValueError("some parameters appear in more than one parameter group")
        self._moments: dict[Tensor, dict[str, Tensor]] = {}

    def zero_grad(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        """Update the parameters that have a gradient."""
        for group in self.param_groups:
            parameters = [each for each in group["params"] if each.grad is not None]
            moments = [self._moments_of(each) for each in parameters]
            adamw(
                parameters,
                [each.grad for each in parameters],
                [each["exp_avg"] for each in moments],
                [each["exp_avg_sq"] for each in moments],
                [],
                [each["step"] for each in moments],
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=group["lr"],
                weight_decay=group["weight_decay"],
                eps=1e-8,
                maximize=False,
            )

    def state(self) -> dict[int, dict[str, Tensor]]:
        """The step count and moments of each parameter that has been updated, by its index."""
        return {at: self._moments[each] for at, each in enumerate(self.parameters) if each in self._moments}

    def restore(self, state: dict[int, dict[str, Tensor]]) -> None:
        """The inverse of `state`."""
        for index, stored in state.items():
            for name, tensor in self._moments_of(self.parameters[index]).items():
                tensor.copy_(stored[name])

    def _moments_of(self, parameter: Tensor) -> dict[str, Tensor]:
        if parameter not in self._moments:
            # The fused kernel needs each moment laid out in memory as its parameter is.
            self._moments[parameter] = {
                "step": torch.zeros((), dtype=torch.float32, device=parameter.device),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
        return self._moments[parameter]
