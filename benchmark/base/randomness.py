"""The global generators of Python, NumPy and torch, as one.

torch takes a second to import, and a report needs none of it, so the functions import it.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .files import digest


def seed(value: int, device: str) -> None:
    """Seed them all, and the generator of `device`."""
    import torch

    random.seed(value)
    np.random.seed(value)
    torch.default_generator.manual_seed(value)
    if device != "cpu":
        with torch.cuda.device(device):
            torch.cuda.manual_seed(value)


def derived(*causes: object) -> int:
    """A seed that follows from `causes` alone."""
    return int(digest(*causes)[:8], 16)


def state(device: str) -> dict[str, Any]:
    """Their state, as JSON values."""
    import torch

    name, keys, *rest = np.random.get_state()
    return {
        "python": random.getstate(),
        "numpy": [name, np.asarray(keys).tolist(), *rest],
        "torch": torch.get_rng_state().tolist(),
        "cuda": device != "cpu" and torch.cuda.get_rng_state(device).tolist(),
    }


def restore(saved: dict[str, Any], device: str) -> None:
    """The inverse of `state`."""
    import torch

    version, keys, gaussian = saved["python"]
    random.setstate((version, tuple(keys), gaussian))
    np.random.set_state(tuple(saved["numpy"]))
    torch.set_rng_state(torch.tensor(saved["torch"], dtype=torch.uint8))
    if device != "cpu" and saved["cuda"]:
        torch.cuda.set_rng_state(torch.tensor(saved["cuda"], dtype=torch.uint8), device)


@contextmanager
def borrowed(device: str) -> Iterator[None]:
    """Put them back afterwards, so that the curves' predictions do not alter training."""
    before = state(device)
    try:
        yield
    finally:
        restore(before, device)
