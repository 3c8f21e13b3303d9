"""One formula serves NumPy in the scores and torch in the losses."""

import sys
from typing import Any

import numpy as np


def common(*values: Any) -> tuple[Any, list[Any]]:
    """The library for `values` (torch if any is a tensor, else NumPy), and the values as its arrays."""
    torch = sys.modules.get("torch")
    tensors = [value for value in values if torch and isinstance(value, torch.Tensor)]
    if not torch or not tensors:
        return np, [np.asarray(value, dtype=np.float64) for value in values]
    dtype = torch.float64 if any(tensor.dtype == torch.float64 for tensor in tensors) else torch.float32
    return torch, [torch.as_tensor(value, dtype=dtype, device=tensors[0].device) for value in values]
