import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lubench import Categories, Corpus, Recording, Scheme, Speech, UserError
from lubench.kit import Exclusions, Findings, Release, Tree, audio_files, count_unrated, folded

from ._json_files import read_json

EMOTIONS = ("neutral", "angry", "happy", "sad", "frustrated")
DROPPED = ("none", "other")
SCHEME = Scheme(
    {word: word for word in EMOTIONS},
    own="acted",
    need_both=False,
    note="The acted emotion stands in for a self-report. An emotion is perceived if it is ticked by more "
    "than half of the raters who tick any of the five, and utterances with no such emotion stay in.",
)
UTTERANCES, ACTORS = 27_854, 200
SESSIONS_IN_FOLD, STUDIO_FOLDS = 10, 8
_NAME = re.compile(
    r"(?P<session>[sz][0-9]{3})_(?:con|clip|middle|mic)_"
    r"(?P<take>(?P<actor>actor[0-9]+)_(?P<scenario>script|impro)\w*)(?:\.flac|\.wav)?"
)


@dataclass(frozen=True)
class Entry:
    """An utterance in `emotion_label.json`: the words that each rater ticked, and the actor's task."""

    annotated: list[list[str]]
    assigned_emo: str | None = None


@dataclass(frozen=True)
class Demography:
    """`actor_demography.json`, with a row for each actor."""

    data: list[dict[str, Any]]


@dataclass(frozen=True)
class Utterance:
    """An entry with the parts of its key."""

    name: re.Match[str]
    entry: Entry


class ThaiSer(Release):
    """THAI SER: 27,854 acted Thai utterances, with crowd raters' votes for five emotions."""

    name = "thai-ser"
    licence = "Creative Commons BY-SA 4.0"
    source = "https://github.com/vistec-AI/dataset-releases/releases/tag/v1"
    citation = "Wongpithayadisai et al.: THAI Speech Emotion Recognition (THAI-SER) corpus. arXiv, 2025"

    #: The studio microphone that is read. A Zoom session has only one.
    microphone: Literal["con", "clip", "middle"] = "con"
    #: The two actors of a session improvise together in one room.
    group: str | None = "session"

    def read(self, path: Path, excluded: Exclusions) -> Corpus:
        tree, findings = Tree(path, "THAI SER"), Findings()
        labels = tree.find_file("emotion_label.json") or tree.find_file("emotion_label_v1.json")
        labels = labels or tree.refuse("emotion_label.json")
        actors = _read_actors(tree.find_file("actor_demography.json"))
        utterances = self._read_utterances(labels, excluded, findings)

        audio: dict[str, Path] = {}
        for session in sorted({each.name["session"] for each in utterances.values()}):
            kind = "zoom" if session.startswith("z") else "studio"
            audio |= audio_files(tree.find(f"{kind}{session[1:]}/{self._microphone_of(session)}"))
        if utterances and not audio:
            tree.refuse(f"folder of audio such as studio001/{self.microphone}")
        count_unrated(audio, utterances, excluded, findings)

        def read(stem: str, own: Findings) -> Recording | None:
            name, entry = utterances[stem].name, utterances[stem].entry
            if stem not in audio:
                own.leave_out("utterances without an audio file", stem)
                return None
            categories = _categories(entry, labels, name.string, own)
            if not categories.perceived:
                own.leave_out("utterances without a vote", stem)
                return None
            attributes = _attributes(name) | actors.get(int(name["actor"].removeprefix("actor")), {})
            if categories.self_reported:
                attributes["acted"] = categories.self_reported[0]
            speech = Speech.from_file(audio[stem])
            return Recording(
                stem, name["actor"], None, speech, {}, categories=categories, attributes=attributes
            )

        recordings = list(filter(None, findings.each(read, sorted(utterances))))
        findings.notes.append(f"Audio: the studio's {self.microphone} microphone, and Zoom's only one.")
        # The release itself has utterances in which no rater ticks one of the five emotions.
        found = len(recordings) + findings.left_out["utterances without a vote"]
        findings.expect(found, UTTERANCES, "utterances")
        speakers = len({recording.speaker for recording in recordings})
        expected = {"utterances": (found, f"{UTTERANCES:,}"), "actors": (speakers, f"{ACTORS}")}
        return findings.corpus(recordings, per_clip=True, expected=expected, scheme=SCHEME)

    def _microphone_of(self, session: str) -> str:
        return "mic" if session.startswith("z") else self.microphone

    def _read_utterances(self, file: Path, excluded: Exclusions, findings: Findings) -> dict[str, Utterance]:
        """Each utterance once, by the stem of its file from the chosen microphone."""
        utterances: dict[str, Utterance] = {}
        for key, (entry,) in read_json(file, dict[str, tuple[Entry]]).items():
            name = _NAME.fullmatch(folded(key))
            if not name:
                findings.problems.append(f"{file}: {key!r} is not named like s001_con_actor001_impro1_1.flac")
                continue
            stem = f"{name['session']}_{self._microphone_of(name['session'])}_{name['take']}"
            # Both names are tried, so that neither is reported as unused.
            if any([excluded(stem), excluded(Path(key).stem)]):
                findings.leave_out("excluded utterances", stem)
            elif stem not in utterances:
                utterances[stem] = Utterance(name, entry)
            elif utterances[stem].entry == entry:
                findings.leave_out("repeated entries of one utterance", key)
            else:
                first = utterances[stem].name.string
                findings.problems.append(
                    f"{file}: {first} and {key} are one utterance, with different labels"
                )
        return utterances


def _categories(entry: Entry, file: Path, key: str, findings: Findings) -> Categories:
    """The votes of the raters who tick at least one of the five emotions, and the acted emotion."""
    perceived = {}
    for number, ticked in enumerate(entry.annotated):
        words = [_word(each, file, key) for each in ticked]
        findings.leave_out("ticks of none or other", key, sum(word in DROPPED for word in words))
        emotions = tuple(emotion for emotion in EMOTIONS if emotion in words)
        if emotions:
            perceived[str(number)] = emotions
    acted = _word(entry.assigned_emo or "none", file, key)
    return Categories(perceived, (acted,) if acted in EMOTIONS else None, anonymous=True)


def _word(given: str, file: Path, key: str) -> str:
    if folded(given) not in EMOTIONS + DROPPED:
        raise UserError(f"{file}, at {key}: {given!r} is not one of {', '.join(EMOTIONS + DROPPED)}")
    return folded(given)


def _attributes(name: re.Match[str]) -> dict[str, str]:
    """What the name tells. The makers' folds are blocks of ten sessions, with those on Zoom last."""
    on_zoom = name["session"].startswith("z")
    block = (int(name["session"][1:]) - 1) // SESSIONS_IN_FOLD + 1
    return {
        "session": name["session"],
        "fold": str(STUDIO_FOLDS + block if on_zoom else block),
        "setting": "zoom" if on_zoom else "studio",
        "scenario": "scripted" if name["scenario"] == "script" else "improvised",
    }


def _read_actors(file: Path | None) -> dict[int, dict[str, str]]:
    """Each actor's attributes by their number, if the copy has the file."""
    if file is None:
        return {}
    actors = {}
    for number, row in enumerate(read_json(file, Demography).data):
        identity = str(row.get("Actor's ID"))
        if not identity.isdecimal():
            raise UserError(f'{file}, at data/{number}: needs a number under "Actor\'s ID"')
        given = {"gender": row.get("Sex"), "age": row.get("Age")}
        actors[int(identity)] = {name: folded(str(value)) for name, value in given.items() if value}
    return actors
