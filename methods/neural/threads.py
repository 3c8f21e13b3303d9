"""Dividing a layer's independent pieces of work among the threads that torch may use.

The compiled loops take one thread each, so they would otherwise leave the others idle.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from torch import Tensor


def in_parts[T](function: Callable[[range], T], count: int) -> list[T]:
    """The results for consecutive parts of `range(count)`, one for each thread. They carry no gradients."""
    threads = torch.get_num_threads()
    number = min(threads, count)
    if number <= 1:
        return [function(range(count))]
    parts = [range(count * at // number, count * (at + 1) // number) for at in range(number)]

    def work(part: range) -> T:
        # Asking first sets this thread up, which would otherwise undo the next line.
        if torch.get_num_threads() != threads // number:
            torch.set_num_threads(threads // number)
        with torch.no_grad():
            return function(part)

    try:
        return list(_pool(number, os.getpid()).map(work, parts))
    finally:
        # The workers' calls also set the number that a new thread starts with.
        torch.set_num_threads(threads)


def summed(parts: list[list[Tensor]]) -> list[Tensor]:
    """The sums of the parts' gradients, which are added to those of the first."""
    first, *others = parts
    for part in others:
        for total, own in zip(first, part, strict=True):
            total += own
    return first


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """A forked process needs its own."""
    return ThreadPoolExecutor(threads)
