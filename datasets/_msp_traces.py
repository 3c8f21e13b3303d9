"""One rater's trace of one part of an MSP conversation, prepared as in the paper."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

from lubench import UserError
from lubench.kit import BATCH_RATINGS, FRAME_RATE, Findings, refuse_hollow

_HEADER_END = re.compile(rb"^[\"' ]*%{3,}[^\r\n]*(\r\n?|\n|$)", re.MULTILINE)
_HALF_WINDOW = 0.25
#: After a rater's last rating, it is repeated for at most this many seconds.
HOLD = 10.0
#: After a stall in playback, the rating tool's clock may step back by this many seconds.
_CLOCK_STEP = 3.0


def read_trace(file: Path, findings: Findings) -> tuple[np.ndarray, np.ndarray]:
    """Rising times in seconds, and ratings from -100 to 100."""
    content = file.read_bytes()
    if not (end := _HEADER_END.search(content, 0, 2**14)):
        refuse_hollow(file)
        raise UserError(f"{file}: has no header. It needs a line of %%%%%%, and then rows of seconds,rating.")
    body, start = content[end.end() :], content.count(b"\n", 0, end.end()) + 1
    if not body.strip(b", \t\r\n"):
        findings.leave_out("rating files without a rating", file.name)
        return np.empty(0), np.empty(0)
    try:
        # pandas takes the number of fields from the first row, and refuses longer ones.
        cells = pd.read_csv(
            io.BytesIO(b",,,\n" + body), header=None, skip_blank_lines=False, low_memory=False
        )[1:]
    except ValueError as error:
        raise UserError(f"{file}: its rows are not seconds,rating ({str(error).strip()})") from error
    times, values = (pd.to_numeric(cells[n], errors="coerce").to_numpy(float) for n in (0, 1))
    odd = np.flatnonzero(~(np.isfinite(times) & (np.abs(values) <= 100)))
    for row in odd:
        time, rating = (str(cells[n].iloc[row]).strip().replace("nan", "") for n in (0, 1))
        if rating or (time and not np.isfinite(times[row])):
            off = np.isfinite(times[row]) and np.abs(values[row]) > 100
            cause = "is off the scale of -100 to 100" if off else "is not seconds,rating"
            raise UserError(f"{file}, line {start + row}: '{time},{rating}' {cause}")
        findings.leave_out("empty ratings", file.name, bool(time))
    findings.leave_out("fields after the rating", file.name, cells[2].notna().sum())
    rows = np.delete(np.arange(len(times)), odd)
    return _one_pass(file, times[rows], values[rows], start + rows, findings)


def _one_pass(
    file: Path, times: np.ndarray, values: np.ndarray, lines: np.ndarray, findings: Findings
) -> tuple[np.ndarray, np.ndarray]:
    """One rating for each time. A second pass over the audio would blend with the first, and is refused."""
    if (np.diff(times) > 0).all():
        return times, values
    rows = pd.DataFrame({"time": times, "value": values})
    new, repeated = ~rows.duplicated().to_numpy(), rows.duplicated(keep=False).to_numpy()
    findings.leave_out("repeated rows", file.name, len(new) - new.sum())
    times, values, lines, repeated = times[new], values[new], lines[new], repeated[new]
    behind = np.maximum.accumulate(times) - times
    if (behind > _CLOCK_STEP).any():
        at = (behind > _CLOCK_STEP).argmax()
        raise UserError(
            f"{file}, line {lines[at]}: goes back to {times[at]:g} s, and conflicts with earlier rows"
        )
    findings.leave_out("short backward steps of the clock", file.name, (np.diff(times) < 0).sum())
    # The ratings after a step replace those that ran ahead of the audio. The median absorbs smaller steps.
    resumed = np.where(behind > _HALF_WINDOW, times, np.inf)
    kept = repeated | (times <= np.minimum.accumulate(resumed[::-1])[::-1])
    times, values = times[kept], values[kept]
    # A joystick can move twice within one tick of the clock.
    _, last = np.unique(times[::-1], return_index=True)
    findings.leave_out("ratings replaced within one tick of the clock", file.name, len(times) - len(last))
    return times[::-1][last], values[::-1][last]


def median_frames(times: np.ndarray, values: np.ndarray, frames: int) -> np.ndarray:
    """The median within 250 ms of each frame's end. An empty window repeats the last value."""
    grid = np.arange(1, frames + 1) / FRAME_RATE
    first = np.searchsorted(times, grid - _HALF_WINDOW - 1e-9)
    sizes = np.searchsorted(times, grid + _HALF_WINDOW + 1e-9) - first
    filled, medians = np.flatnonzero(sizes), np.full(frames, np.nan)
    offsets = np.arange(sizes.max())
    for at in np.array_split(filled, len(filled) * len(offsets) // BATCH_RATINGS + 1) if len(filled) else []:
        size, rows = sizes[at], np.arange(len(at))
        windows = np.where(
            offsets < size[:, None], values.take(first[at, None] + offsets, mode="clip"), np.inf
        )
        windows.sort(axis=1)
        medians[at] = (windows[rows, (size - 1) // 2] + windows[rows, size // 2]) / 2
    latest = np.maximum.accumulate(np.where(sizes > 0, np.arange(frames), 0))
    return np.where(grid <= times[-1] + HOLD, medians[latest], np.nan)


def low_pass(trace: np.ndarray) -> np.ndarray:
    """A zero-phase third-order Butterworth filter at 0.25 Hz."""
    sections = scipy.signal.butter(3, 0.25, fs=FRAME_RATE, output="sos")
    return np.asarray(scipy.signal.sosfiltfilt(sections, trace, padlen=min(12, len(trace) - 1)))


def normalised(trace: np.ndarray, how: str) -> np.ndarray:
    """Ratings divided by 100, and with `centre` or `standardise` relative to the trace's own mean."""
    if how == "none":
        return trace / 100
    # A rater who never moved has no deviation to divide by.
    unit = 100 if how == "centre" or np.ptp(trace) < 1e-6 else trace.std()
    return (trace - trace.mean()) / unit
