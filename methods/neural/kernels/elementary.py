"""Elementary functions. For float32 they are series, since the library's are not vectorised."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from .common import f32, inlined

_INLINED = {"fastmath": {"contract"}, "forceinline": True, "error_model": "numpy"}


def exp(value: Any) -> Any:
    """The exponential. In float32 it stays within the normal numbers."""


def log(value: Any) -> Any:
    """The logarithm of a positive normal number."""


def log1p(value: Any) -> Any:
    """`log(1 + value)`, for a value from 0 to 1."""


@overload(exp, jit_options=_INLINED)
def _compile_exp(value):  # type: ignore[no-untyped-def]
    def series(value):  # type: ignore[no-untyped-def]
        value = f32(-87) if value < -87 else f32(87) if value > 87 else value
        power = np.rint(value * f32(1 / np.log(2)))
        r = value - power * f32(np.log(2))
        tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
        two_to_the_power = np.int32((np.int32(power) + 127) << 23).view(f32)
        return (f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * tail))) * two_to_the_power

    return series if value == types.float32 else lambda value: np.exp(value)


@overload(log, jit_options=_INLINED)
def _compile_log(value):  # type: ignore[no-untyped-def]
    def series(value):  # type: ignore[no-untyped-def]
        # value = mantissa * 2**exponent, with the mantissa between sqrt(1/2) and sqrt(2).
        bits = f32(value).view(np.int32)
        exponent = np.int32(bits - 0x3F3504F3) >> 23
        mantissa = np.int32(bits - (exponent << 23)).view(f32)
        z = (mantissa - f32(1)) / (mantissa + f32(1))
        q = z * z
        logarithm = z * (f32(2) + q * (f32(2 / 3) + q * (f32(2 / 5) + q * f32(2 / 7))))
        return logarithm + f32(np.int32(exponent)) * f32(np.log(2))

    return series if value == types.float32 else lambda value: np.log(value)


@overload(log1p, jit_options=_INLINED)
def _compile_log1p(value):  # type: ignore[no-untyped-def]
    def series(value):  # type: ignore[no-untyped-def]
        z = value / (value + f32(2))
        q = z * z
        tail = f32(2 / 7) + q * (f32(2 / 9) + q * (f32(2 / 11) + q * f32(2 / 13)))
        return z * (f32(2) + q * (f32(2 / 3) + q * (f32(2 / 5) + q * tail)))

    return series if value == types.float32 else lambda value: np.log1p(value)


@inlined
def sigmoid(value: Any) -> Any:
    return f32(1) / (f32(1) + exp(-value))


@inlined
def softplus(value: Any) -> Any:
    return (value if value > 0 else f32(0)) + log1p(exp(-abs(value)))
