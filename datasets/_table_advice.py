"""The settings that would probably read a table that was refused. They are printed, and never applied."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from lubench import UserError
from lubench.kit import Sheet, is_summary, loose, partition_name

from . import _table_guesses as guesses
from ._table_columns import FIXED, SOURCES
from ._table_guesses import HEADINGS, TARGETS

_NO_RATINGS = r"(.*[\W_])?(id|index|age|year|duration|length|fold|session|trial|order|mean|std|sd|total)"
_YAML_WORDS = ("yes", "no", "on", "off", "true", "false", "null")


def advice(path: Path, settings: Mapping[str, Any]) -> str:
    """The options to add, quoted for a shell on a line of their own. Empty if there are none to suggest."""
    try:
        guess = _Guess(_read(path), settings)
    except UserError, OSError:
        return ""
    if not guess.changes:
        return ""
    options = [f"--set {shlex.quote(f'{key}={_yaml(value)}')}" for key, value in guess.changes.items()]
    return " ".join(["These settings would probably read it.", *guess.checks]) + "\n    " + " ".join(options)


class _Guess:
    """`changes` holds the settings that differ from the user's, and `checks` what only the user can know."""

    def __init__(self, sheet: Sheet, settings: Mapping[str, Any]) -> None:
        self.changes: dict[str, Any] = {}
        self.checks: list[str] = []
        self.sheet, self.settings = sheet, settings
        self.headings = [name for name, filled in sheet.filled.items() if filled]
        given = {loose(name): heading for name, heading in (settings.get("columns") or {}).items()}
        self.columns = {
            name: heading for name, heading in given.items() if heading in SOURCES or self._matching(heading)
        }
        self.targets = [*TARGETS, *(settings.get("targets") or ())]

        self._name_files()
        self.source = self._heading("file") or self._heading("features")
        if not self.source:
            return
        self._name_keys()
        if not (settings.get("counts") or any(map(self._heading, [*self.targets, "emotion"]))):
            self._name_ratings()
        # To drop a heading that the table lacks, with none in its place, would only hide the mistake.
        if self.columns != given and set(given) <= set(self.columns):
            self.changes = {"columns": self.columns} | self.changes
        names = [name.replace("\\", "/") for name in self._values(self.source)]
        if self._heading("file") and not settings.get("audio_folder"):
            self._find_audio(names)
        if not (self._has_speakers() or self._heading("partition") or settings.get("group")):
            self._find_speakers(names)

    def _matching(self, pattern: str) -> list[str]:
        """The headings that a name or a pattern stands for."""
        expression = ".+".join(map(re.escape, loose(pattern).split("*", 1)))
        free = [name for name in self.headings if "*" not in pattern or not name.startswith("_")]
        free = [name for name in free if "*" not in pattern or name not in FIXED]
        return [name for name in free if re.fullmatch(expression, loose(name))]

    def _heading(self, name: str) -> str | None:
        """The first column that is read under lubench's `name`."""
        return next(iter(self._matching(self.columns.get(name, name))), None)

    def _unused(self) -> list[str]:
        known = [*FIXED, *self.targets, *self.columns.values(), self.settings.get("group") or ""]
        used = {name for pattern in known for name in self._matching(pattern)}
        return [name for name in self.headings if name not in used and not name.startswith("_")]

    def _called(self, key: str) -> list[str]:
        """The unused columns with a usual heading for lubench's `key`."""
        pattern = f"({HEADINGS[key]})(id|name)?"
        return [name for name in self._unused() if re.fullmatch(pattern, "".join(guesses.words_of(name)))]

    def _values(self, name: str) -> list[str]:
        return [value for value in self.sheet.text[name].cat.categories if value]

    def _all_match(self, pattern: str, name: str) -> bool:
        return all(re.fullmatch(pattern, value, re.IGNORECASE) for value in self._values(name))

    def _varies(self, name: str) -> bool:
        """Whether a column differs between the rows of a recording."""
        keys = list(dict.fromkeys(filter(None, [self.source, self._heading("start")])))
        rows = self.sheet.text[list(dict.fromkeys([*keys, name]))].drop_duplicates()
        return bool(rows.duplicated(keys).any())

    def _has_speakers(self) -> bool:
        return bool(
            self.settings.get("speaker_pattern") or "speaker" in self.columns or self._heading("speaker")
        )

    def _name(self, key: str, candidates: list[str]) -> None:
        if candidates and not self._heading(key):
            self.columns[key] = candidates[0]

    def _name_files(self) -> None:
        if not self._heading("features"):
            audio = [name for name in self._unused() if self._all_match(guesses.AUDIO, name)]
            self._name("file", audio + self._called("file"))

    def _name_keys(self) -> None:
        """The other columns that say what a row is about."""
        if not self._heading("time") and all(self._heading(k) or self._called(k) for k in ("start", "end")):
            self._name("start", self._called("start"))
            self._name("end", self._called("end"))
        else:
            self._name("time", list(filter(self._varies, self._called("time"))))
        partitions = [name for name in self._unused() if all(map(partition_name, self._values(name)))]
        self._name("partition", partitions + self._called("partition"))
        speakers = [name for name in self._called("speaker") if not self._varies(name)]
        if speakers and not self._has_speakers():
            self._name("speaker", speakers)
            self.checks.append(f"Check that {speakers[0]!r} says who speaks.")
        self._name("rater", self._called("rater"))

    def _name_ratings(self) -> None:
        numeric = [name for name in self._unused() if self._holds_ratings(name)]
        votes = [name for name in self._unused() if self._holds_votes(name)]
        patterns: dict[str, str] = {}
        if self._heading("rater"):
            numeric = [name for name in numeric if self._varies(name)] or numeric
            self._name("emotion", [name for name in votes if self._varies(name)])
        elif self._name_counts(numeric):
            return
        else:
            patterns = guesses.rater_patterns(numeric)
            if not patterns and self._named_for_raters(numeric):
                patterns = {"*": ""}
            per_rater = list(guesses.rater_patterns(votes))
            self._name("emotion", per_rater or ([] if patterns else list(filter(self._varies, votes))))
        self._name_targets(patterns or {name: name for name in numeric})
        for pattern in patterns:
            for name in self._matching(pattern):
                if name not in (*numeric, *self.columns.values()) and not is_summary(name):
                    self.checks.append(f"First rename {name!r} to {f'_{name}'!r}, since it is no rater's.")

    def _named_for_raters(self, numeric: list[str]) -> bool:
        """Whether only columns of numbers are left, with a row per recording and no target in any heading."""
        words = [word for name in numeric for word in guesses.words_of(name)]
        if any(guesses.target_called(word) or guesses.is_emotion(word) for word in words):
            return False
        others = [name for name in self._unused() if name not in numeric and not is_summary(name)]
        return len(numeric) > 2 and not others and not any(map(self._varies, numeric))

    def _name_targets(self, words: Mapping[str, str]) -> None:
        """Take headings or patterns, each with its word for what is rated."""
        names: list[str] = []
        for heading, word in words.items():
            name = guesses.target_called(word) or "_".join(guesses.words_of(word))
            if not name and not names:
                name = "arousal"
                self.checks.append(f"Check that each column {heading!r} holds one rater's arousal.")
            if name and name not in (*names, *FIXED):
                names.append(name)
                if name != heading:
                    self.columns[name] = heading
        if not set(names) <= set(self.targets):
            self.changes["targets"] = names
            self.checks.append("Check that each of the targets is a rating.")

    def _holds_ratings(self, name: str) -> bool:
        values = self.sheet.parsed(name)
        return np.isfinite(values).sum() > 9 * np.isinf(values).sum() and not re.fullmatch(_NO_RATINGS, name)

    def _holds_votes(self, name: str) -> bool:
        words = [word for value in self._values(name) for word in re.split("[+,;|]", value)]
        return 2 * sum(map(guesses.is_emotion, words)) > len(words)

    def _name_counts(self, numeric: list[str]) -> bool:
        """Whether there is a column of counts for each class, headed by its name or its initial."""
        whole = [name for name in numeric if self._all_match(r"\d+(\.0)?", name)]
        counts = {word: name for name in whole for word in guesses.words_of(name) if guesses.is_emotion(word)}
        if {"n", "s"} <= set(whole):
            counts = {name: name for name in whole if len(name) == 1}
        elif any(map(self._varies, counts.values())):
            return False
        if len(counts) < 2:
            return False
        self.changes["counts"] = list(counts) if list(counts) == list(counts.values()) else counts
        self.checks.append("Check that the counts are numbers of votes, and that no class is missing.")
        return True

    def _find_audio(self, names: list[str]) -> None:
        folder = guesses.audio_folder(self.sheet.path.parent, names)
        if folder:
            self.changes["audio_folder"] = folder

    def _find_speakers(self, names: list[str]) -> None:
        found = guesses.speaker_pattern(names)
        if found:
            self.changes["speaker_pattern"], ids = found
            self.checks.append(
                f"Check that {ids[0]!r} and {ids[1]!r} are two of {len(ids):,} speakers: a wrong pattern "
                "could put a speaker in both train and test."
            )


def _read(path: Path) -> Sheet:
    """All columns as text and as numbers. A usual heading for the files tells the header from a title."""
    usual = ("file", "features", "filename", "file_name", "path", "audio", "wav", "clip")
    try:
        return Sheet.read(path, [usual], None)
    except UserError:
        return Sheet.read(path, [], None)


def _yaml(value: object) -> str:
    """On one line, with quotes only where YAML could read the text as something else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    text = str(value)
    is_plain = re.fullmatch(r"[a-z][a-z_0-9]*", text) and text not in _YAML_WORDS
    return text if is_plain else json.dumps(text, ensure_ascii=False)
