"""Keeping the garbage collector out of the way while a command loads its libraries and its corpora."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_PER_COLLECTION = 1_000_000


@contextmanager
def loading_libraries() -> Iterator[None]:
    """Keep the garbage collector off all that exists after the block, for the rest of the process.

    Searching torch's and pandas' objects as they load, later on and at exit would take half a second or more.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """For a block that makes millions of lasting objects, which every collection would search in vain."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
