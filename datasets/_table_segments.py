"""Rated segments of longer files, each of which becomes a clip."""

from pathlib import Path

import numpy as np
import pandas as pd

from lubench import Speech
from lubench.kit import Findings, Sheet, probe, read_part, segment_id

from ._table_times import TraceEnd, read_times, refuse_overrun

#: Segments are taken to be in a larger unit if they end within this share of every file, and most are
#: shorter than this many seconds.
_TINY_SHARE, _SHORT = 1 / 55, 1.0
#: Two segments whose starts and ends are this near, and within a tenth of their length, are meant to be one.
_SAME_SECONDS = 0.05


def name_segments(sheet: Sheet, files: pd.Series) -> pd.Series:
    """Each row's recording, as in `talk.wav@1.5-4.0`."""
    starts, ends = read_times(sheet, "start").round(6), _ends(sheet).round(6)
    sheet.refuse(ends <= starts, "end", "is not after the segment's start")
    followed = starts < pd.Series(starts).groupby(files.array.codes).transform("max")
    sheet.refuse(np.isinf(ends) & followed, "end", "is empty, but a later segment of the same file follows")
    codes, segments = pd.MultiIndex.from_arrays([files, starts, ends]).factorize()
    ids = [segment_id(*segment) for segment in segments]
    cause = (
        f"begins a segment within {_SAME_SECONDS} s of another. Give a clip's raters the same start and end"
    )
    sheet.refuse(_nearly_repeated(segments.to_frame(index=False))[codes], "start", cause)
    return pd.Series(pd.Categorical(ids)[codes])


def _nearly_repeated(segments: pd.DataFrame) -> np.ndarray:
    """Which of the distinct files, starts and ends have nearly the times of the one before."""
    ordered = segments.set_axis(["file", "start", "end"], axis=1).sort_values(["file", "start", "end"])
    ordered["end"] = ordered["end"].clip(upper=1e9)
    steps = ordered.groupby("file", observed=True).diff().abs()
    limit = ((ordered["end"] - ordered["start"]) / 10).clip(upper=_SAME_SECONDS)
    return steps.lt(limit, axis=0).all(axis=1).sort_index().to_numpy()


def cut_segments(
    sheet: Sheet, rows: np.ndarray, files: list[str], folder: Path, findings: Findings
) -> list[Speech | None]:
    """The audio of the segments in `rows`, which lie in `files`. One that cannot be read gives None."""
    segments = pd.DataFrame(
        {"start": sheet.parsed("start")[rows], "end": _ends(sheet)[rows], "line": sheet.lines[rows]}
    )

    def cut(part: tuple[str, pd.DataFrame], _: Findings) -> tuple[TraceEnd, dict[int, Speech]]:
        file, own = part
        seconds = probe(folder / file).duration
        times = own["end"].where(np.isfinite(own["end"]), own["start"])
        last = TraceEnd(file, times.max(), own["line"][times.idxmax()], len(own), seconds)
        refuse_overrun(sheet.path, last, has_audio=True)
        if own["start"].max() >= seconds:
            late = own["start"].idxmax()
            start = TraceEnd(file, own["start"][late], own["line"][late], len(own), seconds)
            raise start.error(sheet.path, "is not before the end of")
        return last, {
            at: read_part(folder / file, start, min(end, seconds)) for at, start, end, _ in own.itertuples()
        }

    found = [each for each in findings.each(cut, list(segments.groupby(np.array(files)))) if each]
    short = (segments["end"] - segments["start"]).median() < _SHORT
    if found and short and all(last.share < _TINY_SHARE for last, _ in found):
        last = max((last for last, _ in found), key=lambda last: last.share)
        cause = f"ends the last segment, at {100 * last.share:.2g} % of"
        findings.problems.append(str(last.error(sheet.path, cause)))
    speeches = {at: speech for _, own in found for at, speech in own.items()}
    return [speeches.get(at) for at in range(len(rows))]


def _ends(sheet: Sheet) -> np.ndarray:
    """Infinite for the end of the file."""
    return np.nan_to_num(sheet.numbers("end"), nan=np.inf)
