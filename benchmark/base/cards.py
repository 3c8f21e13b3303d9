"""Whether a GPU can be used, and what to tell the user if not.

Only `using_card` creates a CUDA context. A process keeps that until it ends, and with it some of the card's
memory, or all of a card in exclusive mode.
"""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from .errors import UserError

_OTHER_BUILD = "Install a build of torch that supports it (see pytorch.org), or give --device cpu."


def visible_cards() -> list[str]:
    """The cards that torch sees, as `cuda:N`."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [f"cuda:{index}" for index in range(count)]


def missing_kernels(card: str) -> str | None:
    """A message if this build of torch has no kernels that run on the card."""
    builds = re.findall(r"\b(sm|compute)_(\d+)(\d)(a?)", " ".join(torch.cuda.get_arch_list()))
    # A build for AMD's cards names its architectures otherwise.
    if not builds:
        return None
    own = torch.cuda.get_device_capability(card)
    for kind, major, minor, specific in builds:
        built = int(major), int(minor)
        # Machine code runs within its major version, and the driver compiles PTX for any later card.
        forwards = built <= own and (kind == "compute" or built[0] == own[0])
        if built == own or (forwards and not specific):
            return None
    versions = ", ".join(dict.fromkeys(f"{major}.{minor}" for _, major, minor, _ in builds))
    return (
        f"{card} ({torch.cuda.get_device_name(card)}) has compute capability {own[0]}.{own[1]}, and torch "
        f"{torch.__version__} has kernels only for {versions}. {_OTHER_BUILD}"
    )


def is_exclusive(card: str) -> bool:
    """Whether the card admits only one process at a time."""
    uuid = str(torch.cuda.get_device_properties(card).uuid)
    return any(uuid in line and "exclusive" in line.lower() for line in _compute_modes())


@cache
def _compute_modes() -> list[str]:
    """A line for each card, with its UUID and its mode, which torch does not tell."""
    command = ["nvidia-smi", "--query-gpu=uuid,compute_mode", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=30).stdout.splitlines()
    except OSError, subprocess.TimeoutExpired:
        return []


@contextmanager
def using_card(card: str) -> Iterator[None]:
    """Make it the current card, explain CUDA's refusals, and release torch's unused memory afterwards.

    cuDNN keeps to algorithms that repeat their results, so that a seed means one run.
    """
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    try:
        cudnn.deterministic, cudnn.benchmark = True, False
        with torch.cuda.device(card):
            yield
            torch.cuda.empty_cache()
    except RuntimeError as error:
        if "busy or unavailable" in str(error):
            raise UserError(
                f"{card} is busy or unavailable. A card in exclusive mode admits one process at a time: "
                "give --jobs 1, and see with nvidia-smi whether another program holds it."
            ) from error
        if "no kernel image is available" in str(error):
            raise UserError(f"torch {torch.__version__} has no kernels for {card}. {_OTHER_BUILD}") from error
        raise
    finally:
        cudnn.deterministic, cudnn.benchmark = before
