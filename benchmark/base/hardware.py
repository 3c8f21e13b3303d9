"""What the machine has, holding a run to its share, and the record of it."""

import logging
import platform
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

from .cards import missing_kernels, using_card, visible_cards
from .errors import UserError
from .float32 import full_float32


def choose_devices(name: str) -> list[str]:
    """Turn `auto`, `cpu`, `cuda` or `cuda:N` into devices that work. `auto` and `cuda` take every card.

    `auto` leaves out, with a warning, a card that torch has no kernels for.
    """
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise UserError(f"--device {name}: use auto, cpu, cuda or cuda:N")
    if name == "cpu":
        return ["cpu"]
    cards, index = visible_cards(), name.partition(":")[2]
    if name != "auto" and int(index or 0) >= len(cards):
        raise UserError(f"--device {name}: torch {torch.__version__} sees {len(cards)} CUDA devices")
    usable = []
    for card in [cards[int(index)]] if index else cards:
        problem = missing_kernels(card)
        if not problem:
            usable.append(card)
        elif name == "auto":
            _warn_once(f"Warning: a card is not used. {problem}")
        else:
            raise UserError(f"--device {name}: {problem}")
    return usable or ["cpu"]


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("lubench").warning(message)


def has_bfloat16(device: str) -> bool:
    """Whether the device has instructions for bfloat16 products, and need not emulate them."""
    if device != "cpu":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16")) and torch.backends.mkldnn.is_available()


def memory(device: str) -> int:
    """A card's bytes, or the machine's, or its container's or job's if that has fewer."""
    if device != "cpu":
        return int(torch.cuda.get_device_properties(device).total_memory)
    import psutil

    limits = [int(psutil.virtual_memory().total)]
    with suppress(OSError):
        group = Path(Path("/proc/self/cgroup").read_text().rpartition(":/")[2].strip())
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):
                limits.append(int(Path("/sys/fs/cgroup", folder, "memory.max").read_text()))
    return min(limits)


@contextmanager
def computing_with(threads: int, device: str = "cpu") -> Iterator[None]:
    """Hold torch and the BLAS libraries to `threads` threads, and torch to full float32."""
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.enter_context(threadpool_limits(threads))
        stack.enter_context(full_float32())
        if device != "cpu":
            stack.enter_context(using_card(device))
        torch.set_num_threads(threads)
        yield


def versions() -> dict[str, str]:
    """The versions of everything that can move a score."""
    found = {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"}
    numerics = "torch", "numpy", "scipy", "scikit-learn", "numba", "transformers"
    for package in ("lubench", *numerics, "opensmile", "av", "soxr"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
