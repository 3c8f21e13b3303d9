"""Arrays that the runs of one process share, within a bound on memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

#: The most that is kept, in bytes. One larger result is kept alone, since its run had to hold it anyway.
SHARED_BYTES = 8 * 10**8

_kept: OrderedDict[str, tuple[Any, int]] = OrderedDict()
_LOCK = threading.RLock()


def shared[T](key: str | None, size: int, compute: Callable[[], T]) -> T:
    """`compute()`, or its earlier result for `key`. What was used longest ago makes room for it.

    `key` must cover all that decides the result, and None shares nothing. `size` is the result's bytes.
    The caller must not change the result.
    """
    if key is None:
        return compute()
    with _LOCK:
        if key not in _kept:
            # Before computing too, so that the old arrays and the new one are never in memory together.
            _make_room(size)
            value = compute()
            _make_room(size)
            _kept[key] = value, size
        _kept.move_to_end(key)
        found: T = _kept[key][0]
        return found


def forget_shared() -> None:
    """Release all that is kept."""
    with _LOCK:
        _kept.clear()


def _make_room(size: int) -> None:
    used = sum(each for _, each in _kept.values())
    while _kept and used + size > SHARED_BYTES:
        used -= _kept.popitem(last=False)[1][1]
