"""Starting one of lubench's own processes quickly."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading_libraries() -> Iterator[None]:
    """Prepare the process for torch, which the block imports.

    The garbage collector stays off all that exists after the block. Searching torch's and pandas' objects as
    they load, later on and at exit would take half a second or more.
    """
    # OpenMP reads this as it loads. Its threads otherwise spin while they wait for one that has no free core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
