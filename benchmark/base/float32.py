"""Holding torch to full float32, where it might round a product's operands to TF32 or bfloat16.

torch has a flag for each operator, and two older ones. Reading an older flag is an error while the others
contradict it, so all are set together.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.backends import cuda, cudnn, mkldnn

_OPERATORS: tuple[Any, ...] = (
    *(cuda.matmul, cudnn.conv, cudnn.rnn),  # type: ignore[attr-defined]
    *(mkldnn.matmul, mkldnn.conv, mkldnn.rnn),  # type: ignore[attr-defined]
)


@contextmanager
def full_float32() -> Iterator[None]:
    """Within the block, float32 operators keep all bits. Afterwards, every flag reads as it did before."""
    precisions = [operator.fp32_precision for operator in _OPERATORS]
    _set_operators("ieee")
    older = _older_flags()
    try:
        _set_older_flags("highest", False)
        _set_operators("ieee")
        yield
    finally:
        _set_older_flags(*older)
        # An operator that followed its backend's flag goes on doing so.
        _set_operators("none")
        for operator, precision in zip(_OPERATORS, precisions, strict=True):
            if operator.fp32_precision != precision:
                operator.fp32_precision = precision


def _set_operators(precision: str) -> None:
    for operator in _OPERATORS:
        operator.fp32_precision = precision


def _older_flags() -> tuple[str, bool]:
    """With every operator at "ieee", cuDNN's flag is unreadable exactly if it is set."""
    try:
        cudnn_tf32 = cudnn.allow_tf32
    except RuntimeError:
        cudnn_tf32 = True
    return torch.get_float32_matmul_precision(), cudnn_tf32


def _set_older_flags(matmul_precision: str, cudnn_tf32: bool) -> None:
    torch.set_float32_matmul_precision(matmul_precision)
    cudnn.allow_tf32 = cudnn_tf32
