"""Matrix products in float32 by the faster of torch's two CPU libraries.

torch gives them to MKL. On AMD's processors with AVX-512, oneDNN is twice as fast.
The choice follows from the hardware and the shapes alone, so that results are repeatable.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# A call to oneDNN has a fixed cost, which fewer multiplications than this do not repay.
_MIN_MULTIPLICATIONS = 1 << 22
# Nor does it gain where the result is narrower than a vector.
_MIN_OUTPUTS = 16


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, with its gradients, on any device and in any precision.

    It maps `x` [..., inputs] by `weight` [outputs, inputs] and `bias` [outputs]. `a @ b` is `linear(a, b.T)`.

    >>> linear(torch.ones(1, 3), torch.ones(2, 3), torch.ones(2))
    tensor([[4., 4.]])
    """
    if (
        x.numel() * len(weight) < _MIN_MULTIPLICATIONS
        or len(weight) < _MIN_OUTPUTS
        or not (x.is_cpu and x.dtype == torch.float32 and _onednn_is_faster())
    ):
        return functional.linear(x, weight, bias)
    rows = x.reshape(-1, x.shape[-1])
    product = _OneDnnLinear.apply if torch.is_grad_enabled() else _onednn_linear
    output = product(rows, weight, bias)
    return output if x.ndim == 2 else output.view(*x.shape[:-1], len(weight))


@cache
def _onednn_is_faster() -> bool:
    cpu = torch.cpu.get_capabilities()
    # Only AMD's processors have SSE4a. Their names vary, in virtual machines above all.
    return bool(cpu.get("sse4a") and cpu.get("avx512_f")) and torch.backends.mkldnn.is_available()


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # With gaps between a weight's rows, oneDNN takes its reference kernel, which is 2,000 times as slow.
    if not weight.T.is_contiguous():
        weight = weight.contiguous()
    bias = None if bias is None else bias.contiguous()
    # This is the operator that torch.compile calls. The public `to_mkldnn` copies operands and result.
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


def _weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    """`grad.T @ x`. oneDNN copies a transposed first operand, and autograd a transposed result."""
    if grad.numel() <= x.numel() + grad.shape[1] * x.shape[1]:
        return linear(grad.T, x.T)
    return linear(x.T, grad.T).T


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn_linear(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        needs_x, needs_weight, needs_bias = ctx.needs_input_grad
        return (
            linear(grad, weight.T) if needs_x else None,
            _weight_gradient(grad, x) if needs_weight else None,
            grad.sum(0) if needs_bias else None,
        )
