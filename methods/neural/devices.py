"""Moving data to a device without waiting for it, and layers that can train in a lower precision."""

import numpy as np
import torch
from torch import Tensor, nn

# On a CPU, a product with fewer weights or rows does not repay its casts and its library's set-up.
_MIN_LOWERED_WEIGHTS, _MIN_LOWERED_ROWS = 1 << 15, 256


def send(tensor: Tensor, device: torch.device | str) -> Tensor:
    """A copy on `device`. From pinned memory, the host need not wait until a GPU gets to it."""
    pinned = tensor.pin_memory() if torch.device(device).type == "cuda" else tensor
    return pinned.to(device, non_blocking=True)


def arrays(*tensors: Tensor) -> list[np.ndarray]:
    """NumPy's views of tensors on the CPU. It has no bfloat16, so that is seen as uint16."""
    views = (each.view(torch.uint16) if each.dtype == torch.bfloat16 else each for each in tensors)
    return [(each.detach() if each.requires_grad else each).numpy() for each in views]


def memory_budget(device: str) -> int:
    """The bytes of training data that one run may keep on `device`, which other runs share."""
    if torch.device(device).type != "cuda":
        return 0
    free, total = torch.cuda.mem_get_info(device)
    return min(free // 2, total // 8)


class MixedPrecision(nn.Module):
    """A layer whose products may be in a lower precision in training. Its parameters stay in float32."""

    training_dtype: torch.dtype | None = None

    def product_dtype(self, weights: Tensor, rows: int) -> torch.dtype:
        """The type in which to apply `weights` to `rows`. It follows from sizes, and never from a timing."""
        small = weights.is_cpu and (weights.numel() < _MIN_LOWERED_WEIGHTS or rows < _MIN_LOWERED_ROWS)
        return self.training_dtype if self.training_dtype and self.training and not small else weights.dtype
