"""The columns that say what a table's row is about: its recording, speaker, partition and rater."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from lubench import UserError
from lubench.kit import ADVICE, Findings, Locator, Sheet, folded, is_summary, partition_name, recode

from ._table_audio import AudioFolder
from ._table_columns import NAMES, SOURCES

VARIES = "differs from an earlier row of the same recording"
SKIP = "skip"
_AGGREGATES = r"ewe|majority|plurality|mode|agreement|entropy|range|iqr|final|truth|ground"
_RATINGS = r"(rating|score|label|vote|value|annotation)s?"


def read_keys(
    sheet: Sheet, columns: list[str], audio: AudioFolder | None, findings: Findings
) -> dict[str, pd.Series]:
    """The files, speakers and raters, each in one spelling. Without audio, `file` is the file of features."""
    locate = Locator(sheet.path.parent)
    changes: dict[str, Callable[[str], str | None]] = {
        **dict.fromkeys(SOURCES, lambda file: _plain_path(locate(file), locate.base)),
        "speaker": plain_id,
        "rater": plain_id,
    }
    for name in [name for name in NAMES if name in columns]:
        with findings.catching():
            sheet.refuse_empty(name)
    keys = {"file": audio.locate(sheet)} if audio else {}
    for name in [name for name in changes if name in columns and name not in keys]:
        keys[name] = recode(sheet.text[name], changes[name])
    if "file" not in keys:
        keys["file"] = keys["features"]
    if "rater" in keys:
        with findings.catching():
            summaries = [name for name in keys["rater"].cat.categories if sums_up_raters(name)]
            if len(summaries) < len(keys["rater"].cat.categories):
                sheet.refuse(keys["rater"].isin(summaries), "rater", ADVICE)
    return keys


def sums_up_raters(name: str, may_be_name: bool = True) -> bool:
    """Whether a rater's `name` is that of a statistic, such as `Mean rating` or `majority`."""
    words = [word for word in re.findall(r"[^\W_]+", folded(name)) if not re.fullmatch(_RATINGS, word)]
    words = ["mean" if re.fullmatch(_AGGREGATES, word) else word for word in words]
    return is_summary(" ".join("count" if word in ("n", "num") else word for word in words), may_be_name)


def read_partitions(sheet: Sheet, setting: Mapping[str, str], findings: Findings) -> pd.Series:
    """Each row's partition, or `SKIP`."""
    given = {}
    for value, meant in setting.items():
        given[plain_id(str(value))] = SKIP if folded(meant) == SKIP else partition_name(meant)
        if given[plain_id(str(value))] is None:
            raise UserError(
                f"partitions: {meant!r} is not train, dev, test or {SKIP}. Put the table's value first: "
                "{0: train}."
            )
    column = recode(sheet.text["partition"], plain_id)
    meaning = {value: given.get(value) or partition_name(value) for value in column.cat.categories if value}
    unclear = [value for value, meant in meaning.items() if not meant]
    tests = [value for value in unclear if re.fullmatch(r"test[ _-]?\d", value)]
    if len(tests) == 1 and "test" not in meaning.values():
        meaning[tests[0]] = "test"
        unclear.remove(tests.pop())
    if tests:
        cause, example = "is one of several test sets", "test1: test, test2: skip"
    elif unclear and all(value.isdigit() for value in unclear):
        cause, example = "is ambiguous, as a number may mean any partition", "0: train, 1: dev, 2: test"
    else:
        cause, example = "is not train, dev or test", "eval: test, other: skip"
    with findings.catching():
        advice = f"Say what each value means, as in `partitions: {{{example}}}`"
        sheet.refuse(column.isin(tests or unclear), "partition", f"{cause}. {advice}")
    return recode(column, meaning.get)


def speakers_in_names(sheet: Sheet, files: pd.Series, pattern: str, findings: Findings) -> pd.Series:
    """Each row's speaker, as `pattern` finds it in the file's name."""
    try:
        expression = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise UserError(f"speaker_pattern: '{pattern}' is not a regular expression: {error}") from error
    if expression.groups != 1:
        raise UserError(f"speaker_pattern: '{pattern}' needs one group around the speaker, as in '^(\\d+)_'")

    def speaker(file: str) -> str:
        match = expression.search(file if "/" in pattern else file.rpartition("/")[2])
        return plain_id(match[1] or "") if match else ""

    speakers = recode(files, speaker)
    if "/" in pattern and sheet.filled.get("file"):
        # `audio_folder` may have found the file below folders that the table does not name.
        typed = recode(sheet.text["file"], lambda cell: speaker(PureWindowsPath(cell).as_posix()))
        speakers = typed.astype(str).where(typed != "", speakers.astype(str)).astype("category")
    with findings.catching():
        source = "file" if sheet.filled.get("file") else "features"
        sheet.refuse(speakers == "", source, f"has no speaker that fits the speaker_pattern '{pattern}'")
    if speakers.nunique() == files.nunique():
        findings.notes.append(
            "`speaker_pattern` gives every file another speaker, which flatters the scores if speakers recur."
        )
    return speakers


def read_attributes(
    sheet: Sheet, others: list[str], group: str | None, recordings: np.ndarray, findings: Findings
) -> dict[str, np.ndarray]:
    """The columns whose filled cells agree within each recording, with the text for each recording's code."""
    attributes, ignored = {}, [name for name in others if name.startswith("_") and name != group]
    for name in [name for name in sheet.text if name == group or (name in others and name not in ignored)]:
        column = sheet.text[name]
        # The last one wins, so the spelling does not depend on the order of the rows.
        spellings = {plain_id(text): text for text in sorted(column.cat.categories, reverse=True)}
        texts, differs = first_of_recording(recode(column, partial(_spelled, spellings)), recordings)
        with findings.catching():
            if name == group:
                sheet.refuse(differs, name, f"{VARIES}, so it cannot be the `group`")
                sheet.refuse((texts == "")[recordings], name, "is empty, and every recording needs a `group`")
            elif name == "fold":
                sheet.refuse(differs, name, f"{VARIES}. Rename it to '_fold' if it is something else")
        if differs.any():
            ignored.append(name)
        else:
            attributes[name] = texts
    if ignored:
        findings.notes.append(f"Ignored columns: {', '.join(ignored)}.")
    return attributes


def _spelled(spellings: dict[str, str], text: str) -> str:
    return spellings[plain_id(text)]


def first_of_recording(column: pd.Series, recordings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By recording code, the first text that is not empty; and the rows that have another one."""
    codes, filled = column.array.codes, (column != "").to_numpy()
    first = np.full(int(recordings.max()) + 1, len(recordings), np.uint32)
    np.minimum.at(first, recordings[filled], np.arange(len(recordings), dtype=np.uint32)[filled])
    chosen = np.append(codes, codes.dtype.type(-1))[first]
    return np.array([*column.cat.categories, ""], object)[chosen], filled & (codes != chosen[recordings])


def plain_id(name: str) -> str:
    """S1 and s1 are one person, and so are 1 and the 1.0 that pandas makes of it."""
    return re.sub(r"^(\d+)\.0$", r"\1", folded(name))


def _plain_path(file: Path, base: Path) -> str:
    """One spelling for a file under `base` that is reached by way of `..`."""
    if ".." in file.parts and (real := (base / file.parent).resolve()).is_relative_to(base.resolve()):
        file = real.relative_to(base.resolve()) / file.name
    return file.as_posix()
