"""What all kernels share: the compiler's options, and bfloat16."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import overload

from .caching import cached_njit

Array = np.ndarray
f32, u32, u64 = np.float32, np.uint32, np.uint64
_OPTIONS = {"nogil": True, "error_model": "numpy"}
# Sums keep their order, so that a result does not depend on whether its loop ran in vectors.
compiled = cached_njit(**_OPTIONS, fastmath={"contract"})
# Its sums are in an order that depends on the processor, and on nothing else.
summing = cached_njit(**_OPTIONS, fastmath={"contract", "reassoc"})
inlined = njit(**_OPTIONS, fastmath={"contract"}, forceinline=True)


def widen(value: Any) -> Any:
    """An array's element as a float."""


def narrow(value: Any, array: Array) -> Any:
    """A float as an element of `array`."""


@overload(widen)
def _compile_widen(value):  # type: ignore[no-untyped-def]
    if value == types.uint16:
        return lambda value: u32(u32(value) << 16).view(f32)
    return lambda value: value


@overload(narrow)
def _compile_narrow(value, array):  # type: ignore[no-untyped-def]
    if array.dtype == types.uint16:
        return lambda value, array: np.uint16((f32(value).view(u32) + 0x8000) >> 16)
    return lambda value, array: value
