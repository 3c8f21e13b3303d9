import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from lubench import Adapter, Corpus, Ratings, Recording, Speech, UserError
from lubench.kit import (
    ADVICE,
    FRAME_RATE,
    SAMPLE_RATE,
    WORKBOOK_SUFFIXES,
    Findings,
    Locator,
    Problems,
    Sheet,
    batches,
    digest,
    far_outside,
    file_key,
    fingerprint,
    folded,
    is_summary,
    partition_name,
    read_whole,
    recode,
    to_frames,
)

from ._stored import restore, store
from ._table_columns import NAMES, TARGETS, check_columns, read_setting
from ._table_times import TraceEnd, refuse_overrun, refuse_tiny_share


class Table(Adapter):
    """Your own data: a CSV file or workbook with one row per rating, of whole clips or over time."""

    name = "table"

    #: The lowest and highest rating, which are mapped to -1 and 1. Without it, values stay as they are.
    scale: tuple[float, float] | None = None
    #: lubench's name for a column to the file's. `{speaker: file}` says that every file has another speaker.
    columns: Mapping[str, str] = {}
    #: Numbers that stand for an absent rating.
    missing: tuple[float, ...] = ()

    def load(self, path: Path) -> Corpus:
        if path.is_dir():
            path = _table_in(path)
        name = self._cache_name(path)
        if corpus := restore(name):
            speeches = Findings().each(lambda each, _: read_whole(path.parent / each.id), corpus.recordings)
            if speeches == [recording.speech for recording in corpus.recordings]:
                return corpus
        corpus = self._read(path)
        # A table that was saved again meanwhile must not be stored under its old content.
        if self._cache_name(path) == name:
            store(name, corpus)
        return corpus

    def _cache_name(self, path: Path) -> str:
        try:
            content = file_key(path)
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}") from error
        return f"tables/{digest(content, self.settings(), fingerprint(Table, type(self)))}"

    def _read(self, path: Path) -> Corpus:
        renamed, speaker_per_file = read_setting(self.columns)
        sheet = Sheet.read(path, ["file"], NAMES, ("time", *TARGETS), renamed)
        # A template leaves its unused columns empty.
        columns = [name for name, filled in sheet.filled.items() if filled or name == "file"]
        findings = Findings()
        notes, left_out = findings.notes, findings.left_out
        notes += check_columns(sheet, columns, speaker_per_file)
        notes += [
            f"The column {name} is empty." for name in sheet.filled if name not in columns and name[0] != "_"
        ]
        targets = [target for target in TARGETS if target in columns]
        keys = _read_keys(sheet, columns, findings)
        rows = {name: column.array.codes for name, column in keys.items()} | {"line": sheet.lines}
        if "time" in columns:
            with findings.catching():
                rows["time"] = sheet.numbers("time")
                sheet.refuse(rows["time"] < 0, "time", "is not a number of seconds from the file's start")
                sheet.refuse(np.isnan(rows["time"]), "time", "is empty")
        unplaced = bool(findings.problems)
        rows |= {target: self._values(sheet, target, findings) for target in targets}
        if unplaced:
            findings.each(
                lambda file, _: read_whole(path.parent / file),
                sorted(set(keys["file"].cat.categories) - {"."}),
            )
            raise Problems(findings.problems)
        merged = _merge_repeats(sheet, rows, targets, findings)

        kept = [at for at in merged if not all(np.isnan(rows[target][at]).all() for target in targets)]
        left_out["files without a rating"] = len(merged) - len(kept)
        files = pd.DataFrame(keys, copy=False).iloc[[at[0] for at in kept]].astype(str)
        if files.empty:
            raise Problems(findings.problems or [f"{path}: every rating is empty"])
        if "speaker" not in files:
            files = files.assign(speaker=files["file"])
            notes.append("The table names no speakers, so each file counts as its own speaker.")
        if "partition" not in files:
            files = files.assign(partition=files["speaker"].map(_split(sheet, set(files["speaker"]))))
            notes.append(
                "The table names no partitions, so its speakers are split 60/20/20 in a fixed order."
            )

        speeches = findings.each(lambda file, _: read_whole(path.parent / file), files["file"])
        names = keys["rater"].cat.categories.tolist() if "rater" in keys else ["rater"]
        recordings, ends = [], []
        for file, at, speech in zip(files.itertuples(), kept, speeches, strict=True):
            if speech is None:
                continue
            own = {name: column[at] for name, column in rows.items()}
            own |= {target: self._scaled(own[target]) for target in targets}
            with findings.catching():
                if "time" in own:
                    last, seconds = own["time"].argmax(), speech.length / SAMPLE_RATE
                    ends.append(TraceEnd(file.file, own["time"][last], own["line"][last], len(at), seconds))
                    refuse_overrun(path, ends[-1])
                    ratings = _traces(own, names, targets, speech, left_out)
                else:
                    raters = tuple(names[code] for code in own["rater"]) if "rater" in own else None
                    ratings = {target: Ratings(own[target], raters=raters) for target in targets}
                recordings.append(Recording(file.file, file.speaker, file.partition, speech, ratings))
        with findings.catching():
            refuse_tiny_share(path, ends)
        return findings.corpus(recordings, "time" not in rows, self.scale and (-1.0, 1.0))

    def _values(self, sheet: Sheet, target: str, findings: Findings) -> np.ndarray:
        low, high = self.scale or (-1e9, 1e9)
        if low >= high:
            raise UserError(f"the scale must be [lowest, highest], not [{low:g}, {high:g}]")
        with findings.catching():
            sheet.numbers(target)
        values = sheet.parsed(target)
        findings.left_out["empty ratings"] += int(np.isnan(values).sum())
        coded = np.isin(values, self.missing)
        findings.left_out["ratings coded as missing"] += int(coded.sum())
        values[coded | np.isinf(values)] = np.nan
        advice = "If it stands for an absent rating, list it in the setting `missing`"
        with findings.catching():
            cause = f"is off the scale of {low:g} to {high:g}" if self.scale else "is too large for a rating"
            sheet.refuse((values < low) | (values > high), target, f"{cause}. {advice}")
            if self.scale is None:
                cause = f"is far outside the other ratings. {advice}; if it is a rating, set `scale`"
                sheet.refuse(far_outside(values), target, cause)
        return values.clip(low, high, out=values)

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        if self.scale is None:
            return values
        low, high = self.scale
        return (2 * values - low - high) / (high - low)


def _table_in(folder: Path) -> Path:
    """The folder's `ratings.csv`, or else its one workbook of that name."""
    locate = Locator(folder)
    paths = [folder / locate(f"ratings{suffix}") for suffix in (".csv", *WORKBOOK_SUFFIXES)]
    found = [path for path in paths if path.is_file()]
    if not found:
        raise UserError(f"{folder}: holds no ratings.csv or ratings.xlsx. Give the file itself.")
    if len(found) > 1 and found[0] != paths[0]:
        raise UserError(f"{folder}: holds both {found[0].name} and {found[1].name}. Give the file itself.")
    return found[0]


def _read_keys(sheet: Sheet, columns: list[str], findings: Findings) -> dict[str, pd.Series]:
    """The columns that say which file, speaker, partition and rater a row is about."""
    locate = Locator(sheet.path.parent)
    changes: dict[str, Callable[[str], str | None]] = {
        "file": lambda file: _plain_path(locate(file), locate.base),
        "speaker": _person,
        "partition": partition_name,
        "rater": _person,
    }
    for name in [name for name in NAMES if name in columns]:
        with findings.catching():
            sheet.refuse_empty(name)
    keys = {name: recode(sheet.text[name], change) for name, change in changes.items() if name in columns}
    if "partition" in keys:
        with findings.catching():
            wrong = keys["partition"].isna() & (sheet.text["partition"] != "")
            sheet.refuse(wrong, "partition", "is not train, dev or test")
    if "rater" in keys:
        with findings.catching():
            summaries = [name for name in keys["rater"].cat.categories if is_summary(name)]
            if len(summaries) < len(keys["rater"].cat.categories):
                sheet.refuse(keys["rater"].isin(summaries), "rater", ADVICE)
    if findings.problems:
        return keys
    files = keys["file"].array.codes
    first = np.full(len(keys["file"].cat.categories), len(files) - 1, np.uint32)
    np.minimum.at(first, files, np.arange(len(files), dtype=np.uint32))
    for name in [name for name in ("speaker", "partition") if name in keys]:
        codes = keys[name].array.codes
        with findings.catching():
            sheet.refuse(codes != codes[first][files], name, "differs from an earlier row of the same file")
    return keys


def _person(name: str) -> str:
    """S1 and s1 are one person, and so are 1 and the 1.0 that pandas makes of it."""
    return re.sub(r"^(\d+)\.0$", r"\1", folded(name))


def _plain_path(file: Path, base: Path) -> str:
    """One spelling for a file under `base` that is reached by way of `..`."""
    if ".." in file.parts and (real := (base / file.parent).resolve()).is_relative_to(base.resolve()):
        file = real.relative_to(base.resolve()) / file.name
    return file.as_posix()


def _merge_repeats(
    sheet: Sheet, rows: dict[str, np.ndarray], targets: list[str], findings: Findings
) -> list[np.ndarray]:
    """Each file's rows: one per rater and time, sorted. Repeats that rate other targets merge in place."""
    keys = [name for name in ("file", "rater", "time") if name in rows]
    conflicts = {target: np.zeros(len(rows["file"]), bool) for target in targets}
    kept = []
    for at in _whole_files(rows["file"]):
        at = at[
            np.lexsort([rows[name][at] for name in reversed([*keys, *targets] if keys == ["file"] else keys)])
        ]
        if keys != ["file"]:
            new = np.append(True, np.logical_or.reduce([np.diff(rows[name][at]) != 0 for name in keys]))
            for target in targets if not new.all() else []:
                values = pd.Series(rows[target][at])
                first, present = values.groupby(new.cumsum()).transform("first"), values.notna()
                conflicts[target][at] = present & (values != first)
                findings.left_out["repeated ratings"] += int(present.sum() - first[new].notna().sum())
                rows[target][at] = first
            at = at[new]
        kept += np.split(at, np.flatnonzero(np.diff(rows["file"][at])) + 1)
    cause = f"conflicts with an earlier row for the same {', '.join(keys)}"
    cause += "" if "rater" in keys else ". Several raters need a `rater` column"
    for target in targets:
        with findings.catching():
            sheet.refuse(conflicts[target], target, cause)
    return kept


def _whole_files(files: np.ndarray) -> Iterator[np.ndarray]:
    """The positions of the rows, in batches of whole files."""
    sizes = np.bincount(files)
    order, starts = np.argsort(files, kind="stable"), np.append(0, sizes.cumsum())
    for batch in batches(sizes):
        yield order[starts[batch.start] : starts[batch.stop]].astype(np.uint32)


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
    rows: dict[str, np.ndarray],
    names: list[str],
    targets: list[str],
    speech: Speech,
    left_out: Counter[str],
) -> dict[str, Ratings]:
    """One file's rows, which are sorted by rater and time, on the frame grid."""
    times = rows["time"]
    left_out["rows just past the end of their audio"] += int(
        np.sum(times > (speech.frames + 0.5) / FRAME_RATE)
    )
    raters = rows.get("rater", np.zeros(len(times), int))
    edges = 0, *(np.flatnonzero(np.diff(raters)) + 1), len(times)
    own = {names[raters[start]]: slice(start, stop) for start, stop in pairwise(edges)}
    return {
        target: Ratings(
            np.stack([to_frames(times[at], rows[target][at], speech.frames) for at in own.values()], axis=1),
            raters=list(own),
        )
        for target in targets
    }
