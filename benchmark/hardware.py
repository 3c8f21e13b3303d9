"""The device and threads that a run uses, and the record of them."""

import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version

import torch
from threadpoolctl import threadpool_limits

from lubench.errors import UserError

PRECISION = "float32"


def choose_device(name: str) -> str:
    """Turn `auto`, `cpu`, `cuda` or `cuda:N` into a device that exists."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise UserError(f"--device {name}: use auto, cpu, cuda or cuda:N")
    cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "cpu" or (name == "auto" and not cards):
        return "cpu"
    index = int(name.partition(":")[2] or 0)
    if index >= cards:
        raise UserError(f"--device {name}: torch {torch.__version__} sees {cards} CUDA devices")
    return f"cuda:{index}"


@contextmanager
def computing_with(threads: int) -> Iterator[None]:
    """Hold torch and the BLAS libraries to `threads` threads, and cuDNN to float32 in place of TF32."""
    before = torch.get_num_threads()
    try:
        with threadpool_limits(threads), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            torch.set_num_threads(threads)
            yield
    finally:
        torch.set_num_threads(before)


def versions() -> dict[str, str]:
    """The versions of everything that can move a score."""
    found = {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"}
    for package in ("lubench", "torch", "numpy", "scipy", "scikit-learn", "opensmile", "soundfile", "soxr"):
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
