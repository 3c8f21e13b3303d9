"""Standard normal values from a counter-based generator, which can be vectorised."""

from typing import Any

import numpy as np

from .common import Array, compiled, f32, inlined, u64
from .elementary import log


@inlined
def _word(seed: Any, index: int) -> Any:
    """The output of SplitMix64 (Steele et al. 2014) at `index`, which needs none of those before it."""
    z = u64(seed) + u64(index + 1) * u64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return z ^ (z >> u64(31))


@inlined
def _normal_pair(word: Any) -> tuple[Any, Any]:
    """The Box-Muller transform. Its sine is a series, since the library's is not vectorised."""
    uniform = (f32(np.int32(word >> u64(33))) + f32(0.5)) * f32(2.0**-31)
    radius = np.sqrt(f32(-2) * log(uniform))

    # A quarter of an angle between -pi and pi, which is then doubled twice.
    angle = f32(np.int32(word)) * f32(np.pi / 2**33)
    q = angle * angle
    sine = angle * (
        f32(1) - q * (f32(1 / 6) - q * (f32(1 / 120) - q * (f32(1 / 5040) - q * f32(1 / 362880))))
    )
    cosine = f32(1) - q * (f32(1 / 2) - q * (f32(1 / 24) - q * (f32(1 / 720) - q * f32(1 / 40320))))
    for _ in range(2):
        sine, cosine = f32(2) * sine * cosine, cosine * cosine - sine * sine
    return radius * cosine, radius * sine


@compiled
def fill_normal(seeds: Array, out: Array) -> None:
    """Standard normal values, for each row of `out` from its own seed."""
    half = out.shape[1] // 2
    for row in range(len(out)):
        seed, first, second = seeds[row], out[row, :half], out[row, half:]
        for i in range(half):
            first[i], second[i] = _normal_pair(_word(seed, i))
        if len(second) > half:
            second[half] = _normal_pair(_word(seed, half))[0]
