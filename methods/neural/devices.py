"""Moving data to a device without waiting for it, and layers that can train in a lower precision."""

import numpy as np
import torch
from torch import Tensor, nn

# On a CPU, a layer with fewer weights loses as much in casts as it gains in products.
_MIN_LOWERED_WEIGHTS = 1 << 15


def send(tensor: Tensor, device: torch.device | str) -> Tensor:
    """A copy on `device`. From pinned memory, the host need not wait until a GPU gets to it."""
    pinned = tensor.pin_memory() if torch.device(device).type == "cuda" else tensor
    return pinned.to(device, non_blocking=True)


def arrays(*tensors: Tensor) -> list[np.ndarray]:
    """NumPy's views of tensors on the CPU. It has no bfloat16, so that is seen as uint16."""
    return [
        (each.view(torch.uint16) if each.dtype == torch.bfloat16 else each).detach().numpy()
        for each in tensors
    ]


def memory_budget(device: str) -> int:
    """The bytes of training data that one run may keep on `device`, which other runs share."""
    if torch.device(device).type != "cuda":
        return 0
    free, total = torch.cuda.mem_get_info(device)
    return min(free // 2, total // 8)


class MixedPrecision(nn.Module):
    """A layer whose products may be in a lower precision in training. Its parameters stay in float32."""

    training_dtype: torch.dtype | None = None

    def product_dtype(self, weights: Tensor) -> torch.dtype:
        """The type of the products with `weights`. It follows from their size, and never from a timing."""
        small = weights.is_cpu and weights.numel() < _MIN_LOWERED_WEIGHTS
        return self.training_dtype if self.training_dtype and self.training and not small else weights.dtype
