"""Moving data to a device without waiting for it, and layers that can train in a lower precision."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

#: Casts a tensor to the precision of a layer's products.
Lower = Callable[[Tensor], Tensor]


def send(tensor: Tensor, device: torch.device | str) -> Tensor:
    """A copy on `device`. From pinned memory, the host need not wait until a GPU gets to it."""
    pinned = tensor.pin_memory() if torch.device(device).type == "cuda" else tensor
    return pinned.to(device, non_blocking=True)


def memory_budget(device: str) -> int:
    """The bytes of training data that one run may keep on `device`, which other runs share."""
    if torch.device(device).type != "cuda":
        return 0
    free, total = torch.cuda.mem_get_info(device)
    return min(free // 2, total // 8)


class MixedPrecision(nn.Module):
    """A layer whose products may be in a lower precision in training. Its parameters stay in float32."""

    training_dtype: torch.dtype | None = None

    def lower(self, tensor: Tensor) -> Tensor:
        """`tensor` in the precision of the products."""
        return tensor.to(self.training_dtype) if self.training_dtype and self.training else tensor
