"""Checking that a table's times fit their audio, as they do only in the right unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lubench import UserError
from lubench.kit import Sheet

#: A trace may run this many seconds past its audio.
_OVERRUN = 0.5
#: Traces that end within this share of their audio are taken to be in a larger unit.
_TINY_SHARE = 0.05
#: The least and the most that the last time, divided by the audio's seconds, is in each unit.
_UNITS = {
    "hours": (1 / 20_000, 1 / 3400),
    "minutes": (1 / 600, 1 / 55),
    "frames": (5, 200),
    "milliseconds": (200, 1500),
    "samples": (4000, 100_000),
}
_SETTINGS = {"hours": "h", "minutes": "min", "milliseconds": "ms"}


@dataclass(frozen=True)
class TraceEnd:
    """A file's last `time`, its `line`, the number of the file's `rows`, and the `seconds` of its audio."""

    file: str
    time: float
    line: int
    rows: int
    seconds: float

    @property
    def share(self) -> float:
        return self.time / self.seconds

    def error(self, path: Path, cause: str, advice: str = "") -> UserError:
        units = [unit for unit, (least, most) in _UNITS.items() if least <= self.share <= most]
        guess = f", and these look like {units[0]}" if units else ""
        if units and units[0] in _SETTINGS:
            advice = f"If they are, set `time_unit: {_SETTINGS[units[0]]}`. {advice}"
        return UserError(
            f"{path}, line {self.line}: time {self.time:g} {cause} {self.file}, which lasts "
            f"{self.seconds:.2f} s. Times are in seconds{guess}. {advice}".strip()
        )


def read_times(sheet: Sheet, column: str) -> np.ndarray:
    """A column of times in seconds, of which none is absent."""
    times = sheet.numbers(column)
    sheet.refuse(times < 0, column, "is not a number of seconds from the file's start")
    sheet.refuse(np.isnan(times), column, "is empty")
    return times


def refuse_overrun(path: Path, end: TraceEnd, has_audio: bool) -> None:
    """Refuse a trace that is longer than its audio or features."""
    if end.time > end.seconds + _OVERRUN:
        raise end.error(path, "is past the end of", "" if has_audio else "Check `feature_rate` too.")


def refuse_tiny_share(path: Path, ends: Sequence[TraceEnd]) -> None:
    """Refuse a table if most traces end at the very start of their audio, or one would fit it in minutes.

    What counts is where a trace ends, so a short stretch in the middle of a recording passes.
    """
    tiny = [end for end in ends if end.share < _TINY_SHARE]
    if 2 * len(tiny) <= len(ends):
        tiny = [end for end in tiny if end.rows >= 5 and 0.95 <= 60 * end.share <= 1.02]
    if tiny:
        typical = sorted(tiny, key=lambda end: end.share)[len(tiny) // 2]
        raise typical.error(
            path,
            f"is the last, and covers {100 * typical.share:.2g} % of",
            "If only the start is rated, add a row with an empty rating at the end of each such recording.",
        )
