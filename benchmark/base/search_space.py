"""The values among which tuning chooses a setting: a range of numbers, or a list."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

from .errors import UserError


@dataclass(frozen=True)
class Uniform:
    """Numbers from `low` to `high`, as in `search_space = {"dropout": Uniform(0, 0.5)}`.

    They are whole numbers if the setting is an `int`.
    """

    low: float
    high: float
    log: ClassVar[bool] = False

    def __post_init__(self) -> None:
        least = 0 if self.log else -math.inf
        if not least < self.low < self.high < math.inf:
            raise UserError(f"{self!r} needs {least} < low < high")

    def __contains__(self, value: object) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high

    def rounded(self, value: float) -> float:
        """`value` with two significant digits, or more in a narrow range. It can be copied from a table."""
        narrowness = math.log10(max(-self.low, self.high) / (self.high - self.low))
        digits = 2 + max(math.floor(narrowness), 0)
        return float(min(max(float(f"{value:.{digits}g}"), self.low), self.high))

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}" + (" (log)" if self.log else "")


@dataclass(frozen=True)
class LogUniform(Uniform):
    """Numbers whose logarithm is uniform, as in `{"learning_rate": LogUniform(1e-4, 1e-2)}`."""

    log = True


#: A range, or a list of choices.
Values = Uniform | list[Any]


def describe(values: Values) -> str:
    return str(values) if isinstance(values, Uniform) else " or ".join(map(str, values))
