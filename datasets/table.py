import re
from collections import Counter
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd

from lubench.adapter import Adapter
from lubench.audio import FRAME_RATE, SAMPLE_RATE, Speech
from lubench.data import Corpus, Ratings, Recording
from lubench.errors import UserError
from lubench.files import digest
from lubench.tabular import Sheet
from lubench.traces import to_frames

TARGETS = ("arousal", "valence", "dominance")
OPTIONAL = ("speaker", "partition", "rater", "time")
PARTITIONS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Other names that people give a column. Ignoring one could put a speaker in two partitions.
_SYNONYMS = {
    **dict.fromkeys(("spk", "spkr", "actor", "subject", "talker", "participant", "person"), "speaker"),
    **dict.fromkeys(("split", "set", "subset", "fold"), "partition"),
    **dict.fromkeys(("annotator", "worker", "evaluator"), "rater"),
    **dict.fromkeys(("t", "sec", "secs", "seconds", "ms", "timestamp", "frame", "onset", "start"), "time"),
}
#: A trace may run this many seconds past its audio.
_OVERRUN = 0.5


class Table(Adapter):
    """Your own data: a CSV with one row per rating, of whole clips or over time."""

    name = "table"

    #: The lowest and highest rating, which are mapped to -1 and 1. Without it, values stay as they are.
    scale: tuple[float, float] | None = None

    def load(self, path: Path) -> Corpus:
        sheet = Sheet.read(path / "ratings.csv" if path.is_dir() else path, ["file"])
        # A template leaves its unused columns empty.
        empty = [name for name in sheet.cells if name != "file" and (sheet.cells[name] == "").all()]
        sheet = Sheet(sheet.path, sheet.cells.drop(columns=empty))
        notes = _check_columns(sheet) + [f"The column {name} is empty." for name in empty if name[0] != "_"]
        targets = [target for target in TARGETS if target in sheet.cells]
        rows = _read_keys(sheet).assign(**{target: self._values(sheet, target) for target in targets})
        left_out = Counter({"empty ratings": int(rows[targets].isna().sum().sum())})
        rows = _without_repeats(sheet, rows, targets, left_out)

        rated = rows[targets].notna().any(axis=1).groupby(rows["file"]).transform("any")
        left_out["files without a rating"] = rows["file"][~rated].nunique()
        rows = rows[rated]
        if rows.empty:
            raise UserError(f"{sheet.path}: every rating is empty")
        if "speaker" not in sheet.cells:
            notes.append("The table names no speakers, so each file counts as its own speaker.")
        if "partition" not in rows:
            rows = rows.assign(partition=rows["speaker"].map(_split(sheet, set(rows["speaker"]))))
            notes.append(
                "The table names no partitions, so its speakers are split 60/20/20 in a fixed order."
            )

        files = rows.groupby("file").indices
        speeches = self.read_audio([sheet.path.parent / file for file in files])
        columns = {name: rows[name].to_numpy() for name in rows} | {"line": rows.index.to_numpy()}
        recordings = []
        for (file, chosen), speech in zip(files.items(), speeches, strict=True):
            own = {name: column[chosen] for name, column in columns.items()}
            if "time" in own:
                ratings = _traces(sheet, own, targets, speech, left_out)
            else:
                ratings = {target: Ratings(own[target], raters=own.get("rater")) for target in targets}
            recordings.append(Recording(file, own["speaker"][0], own["partition"][0], speech, ratings))

        return Corpus(recordings, "time" not in rows, dict(+left_out), notes)

    def _values(self, sheet: Sheet, target: str) -> pd.Series:
        values = sheet.numbers(target)
        sheet.refuse(values.abs() > 1e9, target, "is too large for a rating")
        if self.scale is None:
            return values
        low, high = self.scale
        if low >= high:
            raise UserError(f"the scale must be [lowest, highest], not [{low:g}, {high:g}]")
        sheet.refuse((values < low) | (values > high), target, f"is off the scale of {low:g} to {high:g}")
        return (2 * values - low - high) / (high - low)


def _check_columns(sheet: Sheet) -> list[str]:
    """Refuse a column that looks like another name for an absent one. Return a note on the others."""
    absent = [name for name in (*OPTIONAL, *TARGETS) if name not in sheet.cells]
    others = [name for name in sheet.cells if name not in ("file", *OPTIONAL, *TARGETS)]
    for name in [name for name in others if not name.startswith("_")]:
        words = re.split(r"[^a-z]+|id$", name)
        if words[0] in TARGETS and re.search(r"\d", name):
            raise UserError(
                f"{sheet.path}: the column {name!r} looks like one rater's. Give one row per rating."
            )
        for word in words:
            if meant := get_close_matches(_SYNONYMS.get(word, word), absent, n=1, cutoff=0.8):
                raise UserError(
                    f"{sheet.path}: there is a column {name!r} but none called {meant[0]!r}. Rename it to "
                    f"{meant[0]!r}, or to '_{name}' if it is something else."
                )
    if set(TARGETS) <= set(absent):
        raise UserError(f"{sheet.path}: no ratings. They go in a column called {' or '.join(TARGETS)}.")
    return [f"Ignored columns: {', '.join(others)}."] if others else []


def _read_keys(sheet: Sheet) -> pd.DataFrame:
    """The columns that say which file, speaker, partition, rater and time a row is about."""
    rows = sheet.cells[[name for name in ("file", *OPTIONAL) if name in sheet.cells]].copy()
    for name in rows:
        sheet.refuse(rows[name] == "", name, "is empty")
    rows["file"] = rows["file"].map(
        {file: Path(file.replace("\\", "/")).as_posix() for file in rows["file"].unique()}
    )
    # S1 and s1 are one person.
    for name in {"speaker", "rater"} & set(rows):
        rows[name] = rows[name].str.casefold()
    if "speaker" not in rows:
        rows["speaker"] = rows["file"]
    if "partition" in rows:
        rows["partition"] = rows["partition"].str.lower().map(PARTITIONS)
        sheet.refuse(rows["partition"].isna(), "partition", "is not train, dev or test")
    for name in [name for name in ("speaker", "partition") if name in sheet.cells]:
        differs = rows[name] != rows.groupby("file")[name].transform("first")
        sheet.refuse(differs, name, "differs from an earlier row of the same file")
    if "time" in rows:
        rows["time"] = sheet.numbers("time")
        sheet.refuse(~(rows["time"] >= 0), "time", "is not a number of seconds from the file's start")
    return rows


def _without_repeats(
    sheet: Sheet, rows: pd.DataFrame, targets: list[str], left_out: Counter[str]
) -> pd.DataFrame:
    """One row per file, rater and time, sorted. Rows that rate one target each are merged."""
    keys = [name for name in ("file", "rater", "time") if name in rows]
    if keys == ["file"]:
        return rows.sort_values(["file", *targets])
    if rows.duplicated(keys).any():
        groups = rows.groupby(keys)
        for target in targets:
            first, present = groups[target].transform("first"), rows[target].notna()
            cause = f"conflicts with an earlier row for the same {', '.join(keys)}"
            cause += "" if "rater" in keys else ". Several raters need a `rater` column"
            sheet.refuse(present & (rows[target] != first), target, cause)
            left_out["repeated ratings"] += int(rows[present].duplicated(keys).sum())
            rows = rows.assign(**{target: first})
    return rows.drop_duplicates(keys).sort_values(keys)


def _split(sheet: Sheet, speakers: set[str]) -> dict[str, str]:
    """A fifth of the speakers for test and a fifth for dev, in the order of their names' hashes."""
    if len(speakers) < 3:
        raise UserError(
            f"{sheet.path}: without a `partition` column it needs 3 speakers, and has {len(speakers)}"
        )
    fifth = max(round(len(speakers) / 5), 1)
    names = ["test"] * fifth + ["dev"] * fifth + ["train"] * (len(speakers) - 2 * fifth)
    return dict(zip(sorted(speakers, key=digest), names, strict=True))


def _traces(
    sheet: Sheet, rows: dict[str, np.ndarray], targets: list[str], speech: Speech, left_out: Counter[str]
) -> dict[str, Ratings]:
    """One file's rows, which are sorted by rater and time, on the frame grid."""
    times, seconds = rows["time"], speech.length / SAMPLE_RATE
    if times.max() > seconds + _OVERRUN:
        raise UserError(
            f"{sheet.path}, line {rows['line'][times.argmax()]}: time {times.max():g} is past the end of "
            f"{rows['file'][0]}, which lasts {seconds:.2f} s. Times are in seconds."
        )
    left_out["rows just past the end of their audio"] += int(
        np.sum(times > (speech.frames + 0.5) / FRAME_RATE)
    )
    raters = rows.get("rater", np.full(len(times), "rater"))
    own = {rater: raters == rater for rater in dict.fromkeys(raters)}
    return {
        target: Ratings(
            np.stack([to_frames(times[at], rows[target][at], speech.frames) for at in own.values()], axis=1),
            raters=list(own),
        )
        for target in targets
    }
