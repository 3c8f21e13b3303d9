"""A table's categorical votes, and the speakers' own labels."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from lubench import Categories, Scheme, UserError
from lubench.kit import Findings, Sheet, folded, recode, unknown

from ._table_columns import Layout
from ._table_keys import VARIES, first_of_recording, plain_id

#: `none` is not among them, since it may be a class.
_ABSENT = ("", "-", "na", "n/a", "#n/a", "nan", "null")
_LIKE_A_CODE = r"-9|-?(7{2,}|8{2,}|9{2,})"
_MOST_VOTES = 10_000
#: A code for an absent rating from 0 up to this may be a count too.
_LEAST_CODE = 99
_NOTE = (
    "An emotion is perceived if more than half of the raters name it, and clips with no such emotion stay in."
)

Perceived = dict[int, dict[str, tuple[str, ...]]]


@dataclass(frozen=True)
class Votes:
    """The `categories` by the recordings' codes, and the `columns` that they come from."""

    categories: dict[int, Categories] = field(default_factory=dict)
    scheme: Scheme | None = None
    columns: tuple[str, ...] = ()


def as_mapping(setting: Sequence[Any] | Mapping[Any, str]) -> dict[str, str]:
    """A setting that is a list of names or a map between them, in one spelling."""
    pairs = setting.items() if isinstance(setting, Mapping) else zip(setting, setting, strict=True)
    return {plain_id(str(key)): folded(str(value)) for key, value in pairs}


def read_votes(
    sheet: Sheet,
    layout: Layout,
    keys: dict[str, pd.Series],
    classes: dict[str, str],
    missing: Collection[float],
    findings: Findings,
) -> Votes:
    """The votes of the column `emotion` or of the counts, if the table has any."""
    recordings, has_own = keys["recording"].array.codes, bool(sheet.filled.get("self_report"))
    wanted = has_own or bool(classes) or bool(layout.counts) or "emotion" in layout.patterns
    wanted = wanted or not any(sheet.filled.get(target) for target in layout.targets)
    if wanted and sheet.filled.get("time"):
        raise UserError(
            f"{sheet.path}: votes and `self_report` are for clips or segments, and these are traces"
        )
    absent = {*_ABSENT, *(f"{code:g}" for code in missing)}
    columns: tuple[str, ...] = ()
    if layout.counts:
        perceived = _counted(sheet, layout.counts, recordings, missing, findings)
    elif _holds_votes(sheet, layout, recordings, wanted, absent):
        perceived, columns = _named(_words(sheet, "emotion", absent, classes), keys, findings), ("emotion",)
    elif wanted:
        raise UserError(
            f"{sheet.path}: `classes` and `self_report` need the raters' votes. Give them in a column "
            '`emotion`, in a column per rater (`columns: {emotion: "*_emotion"}`), or with `counts`. '
            "Rename a `self_report` that is no emotion to '_self_report'."
        )
    else:
        return Votes()

    own = np.full(recordings.max() + 1, "", object)
    if has_own:
        own, differs = first_of_recording(_words(sheet, "self_report", absent, classes), recordings)
        sheet.refuse(differs, "self_report", VARIES)
    anonymous = bool(layout.counts) or "rater" not in keys
    categories = {
        code: Categories(votes, tuple(own[code].split("+")) if own[code] else None, anonymous)
        for code, votes in perceived.items()
    }
    if not categories:
        return Votes(columns=columns)
    return Votes(categories, _scheme(sheet, categories.values(), classes, layout, findings), columns)


def _holds_votes(
    sheet: Sheet, layout: Layout, recordings: np.ndarray, wanted: bool, absent: Collection[str]
) -> bool:
    """One label for a whole recording, repeated in each rater's row, would pass for unanimous votes."""
    if not sheet.filled.get("emotion") or sheet.filled.get("time"):
        return False
    if layout.patterns:
        return "emotion" in layout.patterns
    if wanted:
        return True
    cells = recode(sheet.text["emotion"], lambda cell: "" if plain_id(cell) in absent else folded(cell))
    return bool(first_of_recording(cells, recordings)[1].any())


def _words(sheet: Sheet, column: str, absent: Collection[str], classes: Collection[str]) -> pd.Series:
    """Each cell's distinct words, sorted and parted by `+`. A cell may be a list as Python prints it."""

    def plain(cell: str) -> str:
        words = {plain_id(word.strip(" []{}'\"")).rstrip(".") for word in re.split("[+,;|]", folded(cell))}
        return "+".join(sorted(word for word in words if word not in absent))

    cells = recode(sheet.text[column], plain)
    coded = [
        cell for cell in cells.cat.categories if re.fullmatch(_LIKE_A_CODE, cell) and cell not in classes
    ]
    advice = f"List it in `missing` or in `classes`, or rename the column to '_{column}'"
    sheet.refuse(cells.isin(coded), column, f"looks like a code for an absent vote. {advice}")
    return cells


def _named(cells: pd.Series, keys: dict[str, pd.Series], findings: Findings) -> Perceived:
    words = [tuple(cell.split("+")) if cell else () for cell in cells.cat.categories]
    recordings, codes = keys["recording"].array.codes, cells.array.codes
    order = np.lexsort([codes, *([keys["rater"].array.codes] if "rater" in keys else []), recordings])
    raters = keys["rater"].to_numpy()[order] if "rater" in keys else [None] * len(order)
    perceived: Perceived = defaultdict(dict)
    for recording, code, rater in zip(recordings[order].tolist(), codes[order].tolist(), raters, strict=True):
        if not words[code]:
            findings.left_out["empty votes"] += 1
            continue
        votes = perceived[recording]
        if rater in votes:
            findings.left_out["repeated votes, which are merged"] += 1
            votes[rater] = tuple(sorted({*votes[rater], *words[code]}))
        else:
            votes[rater or str(len(votes))] = words[code]
    return perceived


def _counted(
    sheet: Sheet,
    columns: dict[str, str],
    recordings: np.ndarray,
    missing: Collection[float],
    findings: Findings,
) -> Perceived:
    """Rows hold each recording's totals, or else a single vote each."""
    given = {
        emotion: _counts(sheet, column, missing, findings) for emotion, column in sorted(columns.items())
    }
    single = np.sum(list(given.values()), axis=0).max() <= 1
    codes, first, inverse = np.unique(recordings, return_index=True, return_inverse=True)
    perceived: Perceived = defaultdict(dict)
    for emotion, counts in given.items():
        totals = np.bincount(inverse, counts) if single else counts[first]
        if not single:
            cause = f"{VARIES}. `counts` needs each recording's totals, or one vote in each row"
            sheet.refuse(counts != totals[inverse], columns[emotion], cause)
        for code, count in zip(codes.tolist(), totals.astype(int).tolist(), strict=True):
            for _ in range(count):
                perceived[code][str(len(perceived[code]))] = (emotion,)
    return perceived


def _counts(sheet: Sheet, column: str, missing: Collection[float], findings: Findings) -> np.ndarray:
    counts = np.nan_to_num(sheet.numbers(column))
    coded = np.isin(counts, list(missing)) & (counts != 0)
    cause = "is in `missing`, but may be a count of votes. Give absent ratings another code"
    sheet.refuse(coded & (counts > 0) & (counts < _LEAST_CODE), column, cause)
    findings.left_out["counts coded as missing"] += int(coded.sum())
    counts[coded] = 0
    wrong = (counts < 0) | (counts % 1 != 0) | (counts > _MOST_VOTES)
    sheet.refuse(wrong, column, f"is not a count of votes, a whole number from 0 to {_MOST_VOTES:,}")
    return counts


def _scheme(
    sheet: Sheet,
    categories: Collection[Categories],
    classes: dict[str, str],
    layout: Layout,
    findings: Findings,
) -> Scheme:
    voted = Counter(word for each in categories for words in each.perceived.values() for word in words)
    own = Counter(word for each in categories for word in each.self_reported or ())
    words = sorted({*voted, *own, *layout.counts})
    for word, emotion in classes.items():
        if not any(classes.get(each) == emotion for each in words):
            raise UserError(f"{sheet.path}: classes: {unknown('emotion', word, words)}")
    classes = classes or {word: word for word in words}
    # A table may use a class's own name beside the words that are mapped to it.
    classes = classes | {word: word for word in words if word in classes.values() and word not in classes}
    if own and not {classes.get(word) for word in own} & {classes[word] for word in voted if word in classes}:
        raise UserError(
            f"{sheet.path}: `self_report` ({', '.join(sorted(own)[:8])}) and the votes "
            f"({', '.join(sorted(voted)[:8])}) have no emotion in common. Map the words to one set "
            "with `classes`."
        )
    outside = [f"{word} ({count:,})" for word, count in sorted(voted.items()) if word not in classes]
    if outside:
        findings.notes.append(f"Votes for words that are not among `classes`: {', '.join(outside)}.")
    return Scheme(classes, need_both=False, note=_NOTE)
