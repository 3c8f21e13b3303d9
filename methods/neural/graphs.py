"""Replaying a step's forward and backward pass as a CUDA graph.

These networks launch thousands of short kernels in a step, so a GPU otherwise waits for the host. A graph
runs the same kernels with the same random numbers, and none of the Python between them.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

#: Steps of one shape run plainly this often first, which lets the libraries set themselves up.
_PLAIN_STEPS = 2
#: A fit captures no more shapes than this.
_MOST_GRAPHS = 16


class StepGraphs:
    """One fit's graphs, by the shapes of their inputs. They never run at once, and so share their memory."""

    def __init__(self) -> None:
        self._seen: Counter[object] = Counter()
        self._graphs: dict[object, _Graph] = {}

    def loss(self, function: Callable[..., Tensor], inputs: Sequence[Tensor], module: nn.Module) -> Tensor:
        """`function(*inputs)`, with its gradients for the parameters of `module`.

        For inputs of equal shapes, `function` must launch the same kernels and do nothing else.
        """
        shapes = tuple(each.shape for each in inputs)
        if shapes not in self._graphs:
            self._seen[shapes] += 1
            if self._seen[shapes] <= _PLAIN_STEPS or len(self._graphs) == _MOST_GRAPHS:
                return function(*inputs)
            pool = next((each.graph.pool() for each in self._graphs.values()), None)
            self._graphs[shapes] = _Graph(function, inputs, module, pool)
        graph = self._graphs[shapes]
        for static, given in zip(graph.inputs, inputs, strict=True):
            static.copy_(given)
        return _Replay.apply(graph, *graph.parameters)


class _Graph:
    """Each replay reads `inputs`, and writes `loss` and `gradients`."""

    def __init__(
        self, function: Callable[..., Tensor], inputs: Sequence[Tensor], module: nn.Module, pool: Any
    ) -> None:
        self.inputs = [each.clone() for each in inputs]
        self.parameters = [each for each in module.parameters() if each.requires_grad]
        self.graph = torch.cuda.CUDAGraph()
        # torch's own stream for captures belongs to the first card that used it.
        with torch.cuda.graph(self.graph, pool, torch.cuda.Stream(), capture_error_mode="thread_local"):
            loss = function(*self.inputs)
            self.gradients = torch.autograd.grad(loss, self.parameters, allow_unused=True)
        self.loss = loss.detach()


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: _Graph, *parameters: Tensor) -> Tensor:
        graph.graph.replay()
        ctx.gradients = graph.gradients
        return graph.loss.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, *(None if each is None else each * grad for each in ctx.gradients)
