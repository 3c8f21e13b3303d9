import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from lubench import Adapter, Corpus, Ratings, Recording, Speech, UserError
from lubench.kit import (
    ADVICE,
    FRAME_RATE,
    WORKBOOK_SUFFIXES,
    CorpusCache,
    Findings,
    Locator,
    Positive,
    Problems,
    Sheet,
    batches,
    far_outside,
    folded,
    is_summary,
    partition_name,
    read_supplied,
    recode,
    respell,
    to_frames,
)

from ._table_columns import NAMES, SOURCES, TARGETS, check_columns, other_columns, read_setting
from ._table_times import TraceEnd, refuse_overrun, refuse_tiny_share

_VARIES = "differs from an earlier row of the same file"


class Table(Adapter):
    """Your own data: a CSV file or workbook with one row per rating, of whole clips or over time."""

    name = "table"

    #: The lowest and highest rating, which are mapped to -1 and 1. Without it, values stay as they are.
    scale: tuple[float, float] | None = None
    #: lubench's name for a column to the file's. `{speaker: file}` says that every file has another speaker.
    columns: Mapping[str, str] = {}
    #: Numbers that stand for an absent rating.
    missing: tuple[float, ...] = ()
    #: For the column `features`: rows per second, and the seconds that a row covers (by default one step).
    feature_rate: Positive | None = None
    feature_window: Positive | None = None

    def load(self, path: Path) -> Corpus:
        if path.is_dir():
            path = _table_in(path)
        cache = CorpusCache(self, path.parent, [path.name])
        return cache.get(lambda: self._read(path, cache))

    def _read(self, path: Path, cache: CorpusCache) -> Corpus:
        renamed, speaker_per_file = read_setting(self.columns)
        sheet = Sheet.read(path, [SOURCES], NAMES, ("time", *TARGETS), renamed, others_as_text=True)
        # A template leaves its unused columns empty.
        sources = [name for name in SOURCES if sheet.filled.get(name)]
        sources = sources or [name for name in SOURCES if name in sheet.filled]
        columns = [name for name, filled in sheet.filled.items() if filled or name in sources]
        group = self.group and respell(sheet.source.name(self.group), columns)
        check_columns(sheet, columns, speaker_per_file, group)
        self._check_feature_settings(path, columns)
        findings = Findings()
        notes, left_out = findings.notes, findings.left_out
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
            named = set(keys["file"].cat.categories) - {"."} if "file" in sources else set()
            findings.each(lambda file, _: Speech.from_file(path.parent / file), sorted(named))
            raise Problems(findings.problems)
        attributes = _read_attributes(sheet, other_columns(columns), group, rows["file"], findings)
        if self.group and group in attributes:
            attributes[self.group] = attributes.pop(group)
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
            files = files.assign(partition=None)

        cache.depend_on(files[sources].to_numpy().ravel())
        speeches = findings.each(
            lambda named, _: self._speech(path.parent, named, "time" in rows),
            files[sources].to_dict("records"),
        )
        if "features" in sources:
            notes.append(
                "The table's own features stand in for openSMILE's in every method that takes those."
            )
        names = keys["rater"].cat.categories.tolist() if "rater" in keys else ["rater"]
        recordings, ends = [], []
        for file, at, speech in zip(files.itertuples(), kept, speeches, strict=True):
            if speech is None:
                continue
            own = {name: column[at] for name, column in rows.items()}
            own |= {target: self._scaled(own[target]) for target in targets}
            with findings.catching():
                if "time" in own:
                    last = own["time"].argmax()
                    ends.append(
                        TraceEnd(file.file, own["time"][last], own["line"][last], len(at), speech.seconds)
                    )
                    refuse_overrun(path, ends[-1], speech.has_audio)
                    ratings = _traces(own, names, targets, speech, left_out)
                else:
                    raters = tuple(names[code] for code in own["rater"]) if "rater" in own else None
                    ratings = {target: Ratings(own[target], raters=raters) for target in targets}
                facts = {name: texts[own["file"][0]] for name, texts in attributes.items()}
                facts = {name: text for name, text in facts.items() if text}
                recordings.append(
                    Recording(file.file, file.speaker, file.partition, speech, ratings, attributes=facts)
                )
        with findings.catching():
            refuse_tiny_share(path, ends)
        return findings.corpus(recordings, "time" not in rows, self.scale and (-1.0, 1.0))

    def _check_feature_settings(self, path: Path, columns: list[str]) -> None:
        if "features" not in columns:
            if self.feature_rate or self.feature_window:
                raise UserError(f"{path}: `feature_rate` and `feature_window` need a column `features`")
        elif not self.feature_rate and ("time" in columns or self.feature_window):
            raise UserError(
                f"{path}: the column `features` needs its rows per second, as in --set feature_rate=2"
            )

    def _speech(self, folder: Path, named: Mapping[str, str], traces: bool) -> Speech:
        """One recording's audio, features or both."""
        speech = Speech.from_file(folder / named["file"]) if "file" in named else None
        if "features" in named:
            path = folder / named["features"]
            speech = read_supplied(path, self.feature_rate, self.feature_window, not traces, speech)
        assert speech
        return speech.at_frame_rate(self.frame_rate or self.feature_rate or FRAME_RATE) if traces else speech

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
    """The columns that say what a row is about. Without audio, `file` is the file of features."""
    locate = Locator(sheet.path.parent)
    changes: dict[str, Callable[[str], str | None]] = {
        **dict.fromkeys(SOURCES, lambda file: _plain_path(locate(file), locate.base)),
        "speaker": _person,
        "partition": partition_name,
        "rater": _person,
    }
    for name in [name for name in NAMES if name in columns]:
        with findings.catching():
            sheet.refuse_empty(name)
    keys = {name: recode(sheet.text[name], change) for name, change in changes.items() if name in columns}
    if "file" not in keys:
        keys["file"] = keys["features"]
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
    for name in [name for name in ("features", "speaker", "partition") if name in keys]:
        with findings.catching():
            sheet.refuse(_first_of_file(keys[name], keys["file"].array.codes)[1], name, _VARIES)
    return keys


def _read_attributes(
    sheet: Sheet, others: list[str], group: str | None, files: np.ndarray, findings: Findings
) -> dict[str, np.ndarray]:
    """The columns whose filled cells agree within each file, with the text for each file's code."""
    attributes, ignored = {}, [name for name in others if name.startswith("_") and name != group]
    for name in [name for name in sheet.text if name == group or (name in others and name not in ignored)]:
        column = sheet.text[name]
        # The last one wins, so the spelling does not depend on the order of the rows.
        spellings = {_person(text): text for text in sorted(column.cat.categories, reverse=True)}
        texts, differs = _first_of_file(recode(column, partial(_spelled, spellings)), files)
        if name == group:
            with findings.catching():
                sheet.refuse(differs, name, f"{_VARIES}, so it cannot be the `group`")
                sheet.refuse((texts == "")[files], name, "is empty, and every recording needs a `group`")
        if differs.any():
            ignored.append(name)
        else:
            attributes[name] = texts
    if ignored:
        findings.notes.append(f"Ignored columns: {', '.join(ignored)}.")
    return attributes


def _spelled(spellings: dict[str, str], text: str) -> str:
    return spellings[_person(text)]


def _first_of_file(column: pd.Series, files: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By file code, the first text that is not empty; and the rows that have another one."""
    codes, filled = column.array.codes, (column != "").to_numpy()
    first = np.full(int(files.max()) + 1, len(files), np.uint32)
    np.minimum.at(first, files[filled], np.arange(len(files), dtype=np.uint32)[filled])
    chosen = np.append(codes, codes.dtype.type(-1))[first]
    return np.array([*column.cat.categories, ""], object)[chosen], filled & (codes != chosen[files])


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
        np.sum(times > (speech.frames + 0.5) / speech.frame_rate)
    )
    raters = rows.get("rater", np.zeros(len(times), int))
    edges = 0, *(np.flatnonzero(np.diff(raters)) + 1), len(times)
    own = {names[raters[start]]: slice(start, stop) for start, stop in pairwise(edges)}
    ratings = {}
    for target in targets:
        values = rows[target]
        rated = {name: at for name, at in own.items() if not np.isnan(values[at]).all()} or own
        traces = [to_frames(times[at], values[at], speech.frames, speech.frame_rate) for at in rated.values()]
        ratings[target] = Ratings(np.stack(traces, axis=1), raters=list(rated))
    return ratings
