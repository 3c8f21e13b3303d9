"""Times as annotation tools write them: on a clock, or as a number with a unit."""

import re

import numpy as np

from .spelling import folded

_UNITS = {
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600.0),
}
_WITH_UNIT = re.compile(r"(\d+\.?\d*|\.\d+)\s*([a-z]+)")
_CLOCK = re.compile(r"(?:(\d+) days? )?(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:\.\d*)?)")


def unit_seconds(unit: str) -> float:
    """The seconds in a unit such as `ms`."""
    return _UNITS[unit]


def segment_id(file: str, start: float, end: float) -> str:
    """The id of a file's segment, in which an `end` that is not finite is the file's.

    A time always has a decimal point, so that no part of the id is taken for the file's extension.

    >>> segment_id("talk.wav", 1.5, 4)
    'talk.wav@1.5-4.0'
    """
    first, last = (np.format_float_positional(abs(round(time, 6)), trim="0") for time in (start, end))
    return f"{file}@{first}-{last if np.isfinite(end) else 'end'}"


def split_segment_id(name: str) -> tuple[str, str]:
    """The file, and the rest of a `segment_id`, which is empty for a whole file."""
    times = re.search(r"@\d+\.\d+-(\d+\.\d+|end)$", name)
    return (name[: times.start()], times[0]) if times else (name, "")


def parse_duration(text: str) -> float:
    """The seconds in `text`. They are NaN for pandas' absent time, and infinite if it is no time.

    >>> [parse_duration(text) for text in ("1:05.5", "0 days 01:00:02", "250 ms")]
    [65.5, 3602.0, 0.25]
    """
    text = folded(text).replace(",", ".")
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, seconds = (float(part or 0) for part in clock.groups())
        return ((24 * days + hours) * 60 + minutes) * 60 + seconds
    number = _WITH_UNIT.fullmatch(text)
    if number and number[2] in _UNITS:
        return float(number[1]) * _UNITS[number[2]]
    return np.nan if text == "nat" else np.inf
