"""Random numbers that follow from the state of torch's generator, which a checkpoint holds.

On a CPU that generator is slow, so training takes only seeds from it, for faster ones. Prediction
takes every number from torch, which is what makes stored weights repeat their stored predictions.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

# A dropout rate is rounded to a multiple of one in this many.
_LEVELS = 2**16


def seeds(count: int) -> np.ndarray:
    """Random 64-bit words from torch's generator."""
    return torch.empty(count, dtype=torch.int64).random_(-(2**63), None).numpy()


def normal(like: Tensor, shape: tuple[int, ...], training: bool) -> Tensor:
    """Standard normal values, with the type and device of `like`."""
    if not (training and like.is_cpu):
        return like.new_empty(shape).normal_()
    return seeded_normal(seeds(shape[0]), like.new_empty(shape))


def seeded_normal(own_seeds: np.ndarray, out: Tensor) -> Tensor:
    """Fill `out` with standard normal values, an equal part for each seed."""
    from .kernels.normal import fill_normal

    fill_normal(own_seeds, out.numpy().reshape(len(own_seeds), -1))
    return out


def dropout(x: Tensor, rate: float, training: bool) -> Tensor:
    """`functional.dropout`. Without gradients it serves a prediction, even in a module's training mode."""
    if not (training and rate and x.is_cpu and x.requires_grad):
        return functional.dropout(x, rate, training)
    kept = dropout_levels(training)(x.shape) >= least_kept_level(rate)
    return x * torch.from_numpy(kept * np.float32(dropout_gain(rate))).to(x.dtype)


def dropout_levels(training: bool) -> Callable[[torch.Size], np.ndarray]:
    """A function that draws an array of uniform 16-bit integers, four from each random word."""
    words = np.random.SFC64(seeds(1).view(np.uint64)).random_raw if training else seeds
    return lambda shape: words(-(-shape.numel() // 4)).view(np.int16)[: shape.numel()].reshape(shape)


def least_kept_level(rate: float) -> int:
    """A share `rate` of the `dropout_levels` is under this."""
    return min(round(rate * _LEVELS), _LEVELS - 1) - _LEVELS // 2


def dropout_gain(rate: float) -> float:
    """The factor by which the values that dropout keeps make up for the others."""
    return _LEVELS / (_LEVELS // 2 - least_kept_level(rate))
