"""Which columns of a user's table are which."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from lubench import UserError
from lubench.kit import Sheet, loose, respelled, unknown

TARGETS = ("arousal", "valence", "dominance")
SOURCES = ("file", "features")
NAMES = (*SOURCES, "speaker", "partition", "rater")
OPTIONAL = ("speaker", "partition", "rater", "time")
TIMES = ("time", "start", "end")
#: The columns whose names are not the user's to choose.
FIXED = (*NAMES, *TIMES, "fold", "emotion", "self_report")
_LIKE_A_START = r"^(start|begin|onset|[tx]min|from$)|(start|begin|onset)$"
_LIKE_AN_END = r"^(end|stop|offset|[tx]max|to$)|(end|stop|offset)$"
# Other names that people give a column. Ignoring one could put a speaker in two partitions.
_SYNONYMS = {
    **dict.fromkeys(("spk", "spkr", "actor", "subject", "talker", "participant", "person"), "speaker"),
    **dict.fromkeys(("split", "set", "subset"), "partition"),
    **dict.fromkeys(("annotator", "worker", "evaluator", "listener", "judge", "coder"), "rater"),
    **dict.fromkeys(("t", "sec", "secs", "seconds", "ms", "timestamp", "frame", "onset", "start"), "time"),
}
_LIKE_A_SPEAKER = "client|user|voice|patient|child|speaker|sprecher|locuteur|hablante|who"
_UNLIKE_A_SPEAKER = "gender|sex|^age|emotion|label|lang|accent|sentence|text|script|word|prompt|duration|date"


@dataclass(frozen=True)
class Layout:
    """What the settings say about the columns. All names are in lower case."""

    targets: tuple[str, ...]
    #: Whether the user named the targets, so that all must be there.
    targets_given: bool
    #: lubench's names to the table's headings, and to those in which a `*` stands for the rater.
    renamed: dict[str, str]
    patterns: dict[str, str]
    #: Each emotion's column of counts.
    counts: dict[str, str]
    speaker_per_file: bool

    @classmethod
    def from_settings(
        cls, columns: Mapping[str, str], targets: Sequence[str] | None, counts: Mapping[str, str]
    ) -> Layout:
        names = tuple(dict.fromkeys(name.strip().lower() for name in targets or TARGETS))
        for name in names:
            if loose(name) in FIXED or not re.fullmatch(r"[^\W_][^*]*", name):
                raise UserError(
                    f"targets: {name!r} cannot be a target's name. Choose another, and give the heading in "
                    f"`columns`, as in `targets: [rating]` with `columns: {{rating: {name!r}}}`."
                )
        headings = _read_headings(columns, names)
        sources = (*SOURCES, *(headings.get(name, name) for name in SOURCES))
        speaker_per_file = headings.get("speaker") in sources
        if speaker_per_file:
            del headings["speaker"]
        counts = {emotion: heading.strip().lower() for emotion, heading in counts.items()}
        given = [*headings.values(), *counts.values()]
        if twice := [heading for heading in given if given.count(heading) > 1]:
            raise UserError(f"columns: {twice[0]!r} is given for two names")
        if taken := [heading for heading in counts.values() if heading in (*FIXED, *names)]:
            raise UserError(f"counts: the column {taken[0]!r} has another meaning")
        patterns = {name: heading for name, heading in headings.items() if "*" in heading}
        renamed = {name: heading for name, heading in headings.items() if name not in patterns}
        return cls(names, bool(targets), renamed, patterns, counts, speaker_per_file)

    @property
    def known(self) -> tuple[str, ...]:
        """The columns with a meaning."""
        return *FIXED, *self.targets, *self.counts.values()

    def others(self, columns: list[str]) -> list[str]:
        """The columns without a meaning."""
        return [name for name in columns if name not in self.known]

    def rater_in(self, column: str, name: str) -> str | None:
        """The rater whose column of `name` this is, if it is one."""
        if name not in self.patterns or column in self.known or column.startswith("_"):
            return None
        before, after = map(re.escape, loose(self.patterns[name]).split("*"))
        match = re.fullmatch(f"{before}(.+){after}", loose(column))
        return match[1] if match else None

    def holds_numbers(self, column: str) -> bool:
        if column in (*TIMES, *self.targets, *self.counts.values()):
            return True
        return any(self.rater_in(column, target) for target in self.targets)


def _read_headings(columns: Mapping[str, str], targets: tuple[str, ...]) -> dict[str, str]:
    known = [*FIXED, *targets]
    headings = {name: given.strip().lower() for name, given in respelled(columns, known, "columns").items()}
    for name, heading in headings.items():
        if name not in known:
            raise UserError(
                f"columns: {unknown('name', name, known)} Put lubench's name first: {{speaker: client_id}}. "
                "A target with a name of your own must be listed in `targets` too."
            )
        if not heading:
            raise UserError(f"columns: the heading of {name} is empty")
        if heading.count("*") > 1 or ("*" in heading and name not in (*targets, "emotion")):
            raise UserError(f"columns.{name}: only the heading of a target or of `emotion` may have one `*`")
    return headings


def check_columns(sheet: Sheet, layout: Layout, group: str | None, has_pattern: bool) -> None:
    """Refuse a table whose filled columns could be misread, or could leak.

    With `has_pattern`, the speakers come from the files' names.
    """
    columns = [name for name, filled in sheet.filled.items() if filled]
    _check_settings(sheet, layout, columns, group)
    named = [name for name in layout.others(columns) if not name.startswith("_") and name != group]
    _check_segments(sheet, columns, named)
    absent = [name for name in (*OPTIONAL, *layout.targets) if name not in columns]
    if layout.speaker_per_file or has_pattern:
        setting = "`speaker_pattern`" if has_pattern else "`columns: {speaker: file}`"
        if "speaker" in columns or (layout.speaker_per_file and has_pattern):
            raise UserError(f"{sheet.path}: has a speaker column, so leave out {setting}")
        absent.remove("speaker")
    if "start" in columns:
        absent.remove("time")
    for name in named:
        _check_other_name(sheet, layout, name, absent)
    if set(layout.targets) <= set(absent) and "emotion" not in columns and not layout.counts:
        raise UserError(
            f"{sheet.path}: no ratings. They go in a column called {' or '.join(TARGETS)}, and votes in one "
            "called emotion. Name other columns as in `targets: [liking]`, or a column per rater as in "
            '`columns: {arousal: "rater_*"}`.'
        )
    if "speaker" in absent and "partition" in absent and not group:
        source = next(name for name in SOURCES if name in sheet.filled)
        raise UserError(_no_speakers(sheet, source, named))


def _check_settings(sheet: Sheet, layout: Layout, columns: list[str], group: str | None) -> None:
    """Refuse a setting that names a column which is not there."""
    wanted = [(f"columns.{name}", name, heading) for name, heading in layout.renamed.items()]
    wanted += [("targets", name, name) for name in layout.targets if layout.targets_given]
    wanted += [("counts", name, name) for name in layout.counts.values() if name not in sheet.filled]
    wanted += [("group", group, group)] if group else []
    for setting, name, heading in wanted:
        if name not in columns:
            cause = f"{heading!r} is empty." if name in sheet.filled else unknown("column", heading, columns)
            raise UserError(f"{sheet.path}: {setting}: {cause}")
    if group and layout.holds_numbers(group):
        raise UserError(f"{sheet.path}: group: {group!r} holds times or ratings, and cannot group recordings")


def _check_segments(sheet: Sheet, columns: list[str], named: list[str]) -> None:
    if "start" in columns and "end" in sheet.filled:
        for name in ("time", "features"):
            if name in columns:
                raise UserError(
                    f"{sheet.path}: rated segments ('start' and 'end') cannot be combined with {name!r}. "
                    "Start the names of the columns that do not apply with _."
                )
        return
    starts = [name for name in ("start", *named) if name in columns and re.search(_LIKE_A_START, name)]
    ends = [name for name in ("end", *named) if name in columns and re.search(_LIKE_AN_END, name)]
    if starts and ends and "time" not in columns:
        raise UserError(
            f"{sheet.path}: {starts[0]!r} and {ends[0]!r} look like rated segments. Set `columns: {{start: "
            f"{starts[0]}, end: {ends[0]}}}`, or start their names with _ if they are something else."
        )
    starts += [name for name in named if name == "offset"]
    if starts and "duration" in named and "time" not in columns:
        raise UserError(
            f"{sheet.path}: {starts[0]!r} and 'duration' look like rated segments, which need the columns "
            "`start` and `end`. Start their names with _ if they are something else."
        )
    for name, other in (("start", "end"), ("end", "start")):
        if name in columns:
            raise UserError(
                f"{sheet.path}: there is a column {name!r} but none called {other!r}, and a rated segment "
                f"needs both. If it holds a trace's times, set `columns: {{time: {name}}}`. If it is "
                f"something else, rename it to '_{name}'."
            )


def _check_other_name(sheet: Sheet, layout: Layout, name: str, absent: list[str]) -> None:
    """Refuse a column that seems to hold what the table lacks."""
    words = re.split(r"[^a-z]+|id$", name)
    if words[0] in layout.targets and words[0] not in layout.patterns and re.search(r"\d", name):
        pattern = re.sub(r"\d+", "*", name, count=1)
        raise UserError(
            f"{sheet.path}: the column {name!r} looks like one rater's. Set "
            f"`columns: {{{words[0]}: \"{pattern}\"}}`, or rename it to '_{name}' if it is something else."
        )
    for word in words:
        if meant := get_close_matches(_SYNONYMS.get(word, word), absent, n=1, cutoff=0.8):
            raise UserError(
                f"{sheet.path}: there is a column {name!r} but none called {meant[0]!r}. Set "
                f"`columns: {{{meant[0]}: {name}}}`, or rename it to '_{name}' if it is something else."
            )


def _no_speakers(sheet: Sheet, source: str, others: list[str]) -> str:
    advice = "Add one or a `partition` column, or set `speaker_pattern` if the file names hold it."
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
