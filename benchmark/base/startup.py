"""Starting one of lubench's own processes quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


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
