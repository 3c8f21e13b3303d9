"""Which columns of a user's table are which."""

import re
from collections.abc import Mapping
from difflib import get_close_matches

from lubench import UserError
from lubench.kit import Sheet, respelled, unknown

TARGETS = ("arousal", "valence", "dominance")
SOURCES = ("file", "features")
NAMES = (*SOURCES, "speaker", "partition", "rater")
OPTIONAL = ("speaker", "partition", "rater", "time")
# Other names that people give a column. Ignoring one could put a speaker in two partitions.
_SYNONYMS = {
    **dict.fromkeys(("spk", "spkr", "actor", "subject", "talker", "participant", "person"), "speaker"),
    **dict.fromkeys(("split", "set", "subset"), "partition"),
    **dict.fromkeys(("annotator", "worker", "evaluator"), "rater"),
    **dict.fromkeys(("t", "sec", "secs", "seconds", "ms", "timestamp", "frame", "onset", "start"), "time"),
}
_LIKE_A_SPEAKER = "client|user|voice|patient|child|speaker|sprecher|locuteur|hablante|who"
_UNLIKE_A_SPEAKER = "gender|sex|^age|emotion|label|lang|accent|sentence|text|script|word|prompt|duration|date"


def read_setting(columns: Mapping[str, str]) -> tuple[dict[str, str], bool]:
    """The setting `columns` as lubench's names to lower-case headings, and whether each file is a speaker."""
    known = [*SOURCES, *OPTIONAL, *TARGETS]
    renamed = {name: given.strip().lower() for name, given in respelled(columns, known, "columns").items()}
    for name, heading in renamed.items():
        if name not in known:
            raise UserError(
                f"columns: {unknown('name', name, known)} Put lubench's name first: {{speaker: client_id}}."
            )
        if not heading:
            raise UserError(f"columns: the heading of {name} is empty")
    speaker_per_file = renamed.get("speaker") in (*SOURCES, *(renamed.get(name, name) for name in SOURCES))
    if speaker_per_file:
        del renamed["speaker"]
    headings = list(renamed.values())
    if twice := [heading for heading in headings if headings.count(heading) > 1]:
        raise UserError(f"columns: {twice[0]!r} is given for two names")
    return renamed, speaker_per_file


def other_columns(columns: list[str]) -> list[str]:
    """The columns that have no fixed meaning."""
    return [name for name in columns if name not in (*SOURCES, *OPTIONAL, *TARGETS)]


def check_columns(sheet: Sheet, columns: list[str], speaker_per_file: bool, group: str | None) -> None:
    """Refuse a table whose filled `columns` could be misread, or could leak."""
    absent = [name for name in (*OPTIONAL, *TARGETS) if name not in columns]
    if group and group not in columns:
        cause = f"{group!r} is empty." if group in sheet.filled else unknown("column", group, columns)
        raise UserError(f"{sheet.path}: group: {cause}")
    if group and group not in sheet.text:
        raise UserError(f"{sheet.path}: group: {group!r} holds times or ratings, and cannot group recordings")
    named = [name for name in other_columns(columns) if not name.startswith("_") and name != group]
    for name, heading in sheet.source.renamed.items():
        if name not in columns:
            cause = f"{heading!r} is empty." if name in sheet.filled else unknown("column", heading, columns)
            raise UserError(f"{sheet.path}: columns.{name}: {cause}")
    if speaker_per_file:
        if "speaker" in columns:
            raise UserError(f"{sheet.path}: has a speaker column, so leave out `columns: {{speaker: file}}`")
        absent.remove("speaker")
    if "time" in absent and {"start", "end"} <= set(named):
        raise UserError(
            f"{sheet.path}: 'start' and 'end' look like rated segments, which `table` does not read. Cut the "
            "audio into one file for each, and rename the columns to '_start' and '_end'."
        )
    for name in named:
        words = re.split(r"[^a-z]+|id$", name)
        if words[0] in TARGETS and re.search(r"\d", name):
            raise UserError(
                f"{sheet.path}: the column {name!r} looks like one rater's. Give one row per rating."
            )
        for word in words:
            if meant := get_close_matches(_SYNONYMS.get(word, word), absent, n=1, cutoff=0.8):
                raise UserError(
                    f"{sheet.path}: there is a column {name!r} but none called {meant[0]!r}. Set "
                    f"`columns: {{{meant[0]}: {name}}}`, or rename it to '_{name}' if it is something else."
                )
    if set(TARGETS) <= set(absent):
        raise UserError(
            f"{sheet.path}: no ratings. They go in a column called {' or '.join(TARGETS)}, or in one that "
            "the setting `columns` names, as in {arousal: activation}."
        )
    if "speaker" in absent and "partition" in absent and not group:
        raise UserError(_no_speakers(sheet, next(name for name in SOURCES if name in columns), named))


def _no_speakers(sheet: Sheet, source: str, others: list[str]) -> str:
    advice = "Add one, or a `partition` column."
    if likely := _likely_speakers(sheet, source, others):
        advice = f"Is it {likely[0]!r}? Then set `columns: {{speaker: {likely[0]}}}`."
    return (
        f"{sheet.path}: there is no `speaker` column, and a split by file could put a speaker in both train "
        f"and test. {advice} If every file has another speaker, set `columns: {{speaker: file}}`."
    )


def _likely_speakers(sheet: Sheet, source: str, others: list[str]) -> list[str]:
    """The columns that are constant within a file and shared between files, the likeliest first."""
    others = [name for name in others if not re.search(_UNLIKE_A_SPEAKER, name)]
    text = sheet.text
    files, ranks = text[source].nunique(), {}
    for name in others:
        values = text[name].nunique()
        if 3 <= values < files == len(text[[source, name]].drop_duplicates()):
            ranks[name] = bool(re.search(_LIKE_A_SPEAKER, name)), name.endswith(("id", "name")), values
    return sorted(ranks, key=ranks.__getitem__, reverse=True)
