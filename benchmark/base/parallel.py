"""Dividing work: into threads where it releases the interpreter lock, and into batches to bound memory."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain, islice

from .shards import WriteBatch

#: About this many ratings are worked on at a time.
BATCH_RATINGS = 2**17
# Enough waiting work to keep the threads busy past a long item. Each waiting item costs 2 kB.
_AHEAD = 256
# An item that takes less than this is mostly Python, which threads only slow down by passing its lock around.
_QUICK_SECONDS, _GRACE_SECONDS = 5e-4, 0.02
# Whether the items are quick is tried again after this many.
_STRETCH = 4096


def cores() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T], least: int = 1) -> Iterator[R]:
    """Like `map`, with a thread for each core and `least` or more in all.

    An error or Ctrl-C cancels the work that has not started. Other processes are sure to see what it wrote to
    the cache only after the last result.
    """
    pool, rest = ThreadPoolExecutor(max(cores(), least)), iter(items)
    context, writes = copy_context(), WriteBatch()
    context.run(writes.hold)

    def call(item: T) -> R:
        return context.copy().run(function, item)

    try:
        # Few items may be long ones, none of which should run alone.
        yield from _in_pool(pool, call, islice(rest, _AHEAD))
        for first in rest:
            stretch = chain([first], islice(rest, _STRETCH))
            yield from _while_quick(call, stretch)
            yield from _in_pool(pool, call, stretch)
    finally:
        pool.shutdown(cancel_futures=True)
        writes.commit()


def _in_pool[T, R](pool: ThreadPoolExecutor, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    waiting: deque[Future[R]] = deque()
    for item in items:
        waiting.append(pool.submit(function, item))
        if len(waiting) > _AHEAD:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


def _while_quick[T, R](function: Callable[[T], R], items: Iterator[T]) -> Iterator[R]:
    """Take items in this thread, for as long as they are too quick to gain from others."""
    allowed = _GRACE_SECONDS
    for item in items:
        start = time.perf_counter()
        result = function(item)
        allowed += _QUICK_SECONDS - (time.perf_counter() - start)
        yield result
        if allowed < 0:
            return


def batches(sizes: Iterable[int]) -> Iterator[slice]:
    """Runs of consecutive items, each closed once its `sizes` add up to `BATCH_RATINGS`."""
    start = stop = total = 0
    for stop, size in enumerate(sizes, start=1):
        total += size
        if total >= BATCH_RATINGS:
            yield slice(start, stop)
            start, total = stop, 0
    if start < stop:
        yield slice(start, stop)


def batch_rows(row_size: int) -> int:
    """How many rows of `row_size` ratings make a batch."""
    return max(BATCH_RATINGS // max(row_size, 1), 1)
