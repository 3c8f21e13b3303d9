"""The settings that would probably read a table that was refused. They are printed, and never applied."""

import json
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from lubench import UserError
from lubench.kit import Locator, Sheet, folded, loose, partition_name

#: By lubench's name, the headings that people use, without their joints and a final `id` or `name`.
_HEADINGS = {
    "file": "file|audio|audiofile|wav|wavfile|(file|audio|wav)?path|clip|stimulus|utterance|recording|song",
    "speaker": "speaker|spkr?|actor|subject|talker|client",
    "rater": "rater|annotator|worker|evaluator|listener|judge|coder",
    "partition": "partition|split|set|subset|splitset",
    "start": "start|onset|begin|starttime",
    "end": "end|offset|stop|endtime",
    "time": "time|t|secs?|seconds|timestamp",
}
_TARGETS = {
    "arousal": "arousal|activation|aro|act|emoact|a",
    "valence": "valence|pleasure|val|emoval|v",
    "dominance": "dominance|dom|emodom|d",
}
_EMOTIONS = (
    "anger|angry|ang|disgust(ed)?|fear(ful)?|happy|happiness|hap|joy|neutral(ity)?|neu|sad(ness)?|"
    "surprised?|contempt|frustrat(ed|ion)|excited|calm|bored(om)?|other"
)
_NO_RATINGS = r"(.*[\W_])?(id|index|age|year|duration|length|fold|session|trial|order|mean|std|sd|total)"
_AUDIO = r".*\.(wav|flac|mp3|ogg|opus|m4a|aiff?|sph)"
_LIKE_A_SPEAKER = r"(s|sp|spk|spkr|speaker|actor|subject|p|f|m)\d+"
#: Audio is looked for in this many folders, and for this many of the table's files.
_MOST_FOLDERS, _MOST_FILES = 2000, 200


def advice(path: Path, settings: Mapping[str, Any]) -> str:
    """The options to add, quoted for a shell on a line of their own. Empty if there are none to suggest."""
    try:
        guess = _Guess(path, settings)
    except (UserError, OSError):
        return ""
    options = [f"{key}={_yaml(value)}" for key, value in guess.changes.items()]
    if not options:
        return ""
    line = " ".join(f"--set {shlex.quote(option)}" for option in options)
    return " ".join(["These settings would probably read it.", *guess.checks]) + f"\n    {line}"


class _Guess:
    """`changes` holds the settings that differ from the user's, and `checks` what only the user can know."""

    def __init__(self, path: Path, settings: Mapping[str, Any]) -> None:
        self.changes: dict[str, Any] = {}
        self.checks: list[str] = []
        self.sheet = _read(path)
        self.table = self.sheet.text[[name for name, filled in self.sheet.filled.items() if filled]]
        given = dict(settings.get("columns") or {})
        self.columns = {name: heading for name, heading in given.items() if self._matching(heading)}
        if given.get("speaker") in ("file", "features"):
            self.columns["speaker"] = given["speaker"]
        self.targets = list(settings.get("targets") or ())
        self.group = settings.get("group")

        self._name_keys()
        file = self._heading("file")
        if not file and not self._heading("features"):
            return
        if not any(map(self._heading, [*_TARGETS, *self.targets, "emotion"])):
            self._name_ratings()
        if self.columns != given:
            self.changes = {"columns": self.columns} | self.changes
        if file:
            names = [name.replace("\\", "/") for name in self.table[file].cat.categories if name]
            if not settings.get("audio_folder"):
                self._find_audio(path.parent, names)
            if not (self._heading("speaker") or self.group or settings.get("speaker_pattern")):
                self._find_speakers(names)

    def _matching(self, pattern: str) -> list[str]:
        return [name for name in self.table if fnmatchcase(loose(name), loose(pattern).replace("[", "[[]"))]

    def _heading(self, name: str) -> str | None:
        """The first column that is read under lubench's `name`."""
        return next(iter(self._matching(self.columns.get(name, name))), None)

    def _unused(self) -> list[str]:
        known = [*_HEADINGS, *_TARGETS, *self.targets, "features", "fold", "emotion", self.group or ""]
        used = {name for pattern in [*known, *self.columns.values()] for name in self._matching(pattern)}
        return [name for name in self.table if name not in used and not name.startswith("_")]

    def _values(self, name: str) -> list[str]:
        return [value for value in self.table[name].cat.categories if value]

    def _all_match(self, pattern: str, name: str) -> bool:
        return all(re.fullmatch(pattern, value, re.IGNORECASE) for value in self._values(name))

    def _name_keys(self) -> None:
        """The columns that say what a row is about, by their content or else by their headings."""
        by_content = {
            "file": [name for name in self._unused() if self._all_match(_AUDIO, name)],
            "partition": [name for name in self._unused() if all(map(partition_name, self._values(name)))],
        }
        for key, pattern in _HEADINGS.items():
            words = {name: re.sub(r"[\W_]", "", name) for name in self._unused()}
            found = by_content.get(key, []) + [
                name for name, word in words.items() if re.fullmatch(f"({pattern})(id|name)?", word)
            ]
            if found and not self._heading(key):
                self.columns[key] = found[0]

    def _name_ratings(self) -> None:
        numeric = [
            name
            for name in self._unused()
            if pd.Series(self.sheet.parsed(name)).dropna().abs().lt(float("inf")).mean() > 0.9
            and not re.fullmatch(_NO_RATINGS, name)
        ]
        votes = [name for name in self._unused() if self._mostly_emotions(name)]
        if self._name_counts(numeric):
            return
        if not self._heading("rater"):
            votes = [pattern for pattern, _ in self._per_rater(votes)] or votes
            wide = list(self._per_rater(numeric))
        else:
            wide = []
        if votes:
            self.columns["emotion"] = votes[0]
        ratings = wide or [(name, name) for name in numeric]
        names: list[str] = []
        for heading, word in ratings:
            name = _target(word) or re.sub(r"\W+", "_", word).strip("_")
            if not name and not names:
                name = "arousal"
                self.checks.append(f"Check that the columns {heading} rate arousal.")
            if name and name not in names:
                names.append(name)
                if name != heading:
                    self.columns[name] = heading
        if not set(names) <= set(_TARGETS):
            self.changes["targets"] = names
            self.checks.append("Check that each of the targets is a rating.")

    def _mostly_emotions(self, name: str) -> bool:
        words = [word for value in self._values(name) for word in value.split("+")]
        return 2 * sum(bool(re.fullmatch(_EMOTIONS, folded(word))) for word in words) > len(words)

    def _name_counts(self, numeric: list[str]) -> bool:
        """Whether there is a column of counts for each class."""
        counts = [
            name
            for name in numeric
            if any(re.fullmatch(_EMOTIONS, word) for word in re.split(r"[\W_]", name))
            and self._all_match(r"\d+(\.0)?", name)
        ]
        if len(counts) < 2 or self._heading("rater"):
            return False
        self.changes["counts"] = counts
        self.checks.append("Check that the counts are numbers of votes, and that no class is missing.")
        return True

    def _per_rater(self, names: list[str]) -> Iterator[tuple[str, str]]:
        """Each pattern that fits two or more of the `names` and no other column, and the word in it."""
        groups = defaultdict(list)
        for name in names:
            groups[_template(name)].append(name)
        for (pattern, word), members in groups.items():
            if len(members) > 1:
                yield pattern, word

    def _find_audio(self, base: Path, names: list[str]) -> None:
        locate, sample = Locator(base), names[:: -(-len(names) // _MOST_FILES)]
        if any((base / locate(name)).is_file() for name in sample):
            return
        wanted, folders, found = {folded(PurePosixPath(name).name) for name in sample}, [], set[str]()
        for folder, inner, files in islice(os.walk(base), _MOST_FOLDERS):
            inner[:] = sorted(name for name in inner if not name.startswith((".", "__")))
            audio = [folded(file) for file in files if re.fullmatch(_AUDIO, file, re.IGNORECASE)]
            here = wanted & {*audio, *(file.rpartition(".")[0] for file in audio)}
            if here - found:
                folders.append(folder)
                found |= here
        if 2 * len(found) > len(wanted):
            self.changes["audio_folder"] = Path(os.path.relpath(os.path.commonpath(folders), base)).as_posix()

    def _find_speakers(self, names: list[str]) -> None:
        """The field of the file names that several files share and that is most like a speaker's id."""
        fields = [re.split(r"[-_.]", PurePosixPath(name).name) for name in names]
        ranks = {}
        for position, column in enumerate(zip(*fields, strict=False)):
            values = sorted(set(column))
            if values[0] and 3 <= len(values) <= len(names) / 2:
                named = all(re.fullmatch(_LIKE_A_SPEAKER, value, re.IGNORECASE) for value in values)
                ranks[named, len(values), -position] = position, values
        if ranks:
            position, values = ranks[max(ranks)]
            self.changes["speaker_pattern"] = "^" + "[^-_.]*[-_.]" * position + "([^-_.]+)"
            self.checks.append(
                f"Check that {values[0]!r} and {values[1]!r} are two of {len(values):,} speakers: a wrong "
                "pattern could put a speaker in both train and test."
            )


def _read(path: Path) -> Sheet:
    """All columns as text and as numbers. A usual heading for the files tells the header from a title."""
    usual = ("file", "features", "filename", "file_name", "path", "audio", "wav", "clip")
    try:
        return Sheet.read(path, [usual], None)
    except UserError:
        return Sheet.read(path, [], None)


def _target(word: str) -> str | None:
    return next((name for name, pattern in _TARGETS.items() if re.fullmatch(pattern, word)), None)


def _template(heading: str) -> tuple[str, str]:
    """The heading with a `*` for the rater, and the word that says what is rated, if it has one."""
    words = re.split(r"([\W_]+)", heading)
    if len(words) > 1 and _target(words[-1]):
        return f"*{words[-2]}{words[-1]}", words[-1]
    if len(words) > 1 and _target(words[0]):
        return f"{words[0]}{words[1]}*", words[0]
    pattern = re.sub(r"\d+", "*", heading, count=1)
    rest = [word for word in re.split(r"[\W_]+", pattern) if word]
    rater = f"(r|a|e|{_HEADINGS['rater']}|rating|vote)"
    return pattern, "_".join(word for word in rest if not re.fullmatch(rater, word))


def _yaml(value: object) -> str:
    """On one line, with quotes only where YAML could read the text as something else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    text = str(value)
    if re.fullmatch(r"[a-z][a-z_0-9]*", text) and text not in (
        "yes",
        "no",
        "on",
        "off",
        "true",
        "false",
        "null",
    ):
        return text
    return json.dumps(text, ensure_ascii=False)
