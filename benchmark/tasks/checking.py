"""What the checks of all tasks share."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from ..base.errors import UserError
from ..data.audio import Speech
from ..models.component import ComponentSpec
from ..models.method import Method


class Skipped(Exception):
    """A check cannot be made. The message says why."""


def with_settings(choice: ComponentSpec, settings: Mapping[str, Any]) -> ComponentSpec:
    """The method with those of `settings` that it has, unless the user gave them."""
    choice = replace(choice, given=dict(choice.given))
    for name, value in settings.items():
        # A plugin's setting of that name may be of another kind.
        with suppress(UserError):
            choice.offer(name, value, "")
    return choice


def buzz(rng: np.random.Generator, level: float, samples: int) -> Speech:
    wave = np.cumsum(np.full(samples, rng.uniform(100, 250) / 16_000)) % 1 - 0.5
    return Speech.from_samples(0.1 * 3**level * wave + rng.normal(0, 0.003, samples))


def require_equal(
    a: Mapping[str, np.ndarray], b: Mapping[str, np.ndarray], cause: str, tolerance: float = 0
) -> None:
    if a.keys() != b.keys() or not all(
        np.allclose(a[k], b[k], rtol=100 * tolerance, atol=tolerance) for k in a
    ):
        raise UserError(cause)


def restored(fitted: Method, new: Method) -> Method:
    """`new` with the weights of `fitted`, by way of their stored form."""
    state = fitted.state()
    if state is None:
        raise Skipped("it stores no weights, so `lubench predict` cannot use it. Write `state` and `restore`")
    new.restore(load(save({name: np.asarray(array, order="C") for name, array in state.items()})))
    return new
