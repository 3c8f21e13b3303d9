from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from lubench import Adapter, Categories, Caution, Corpus, Ratings, Recording, Scheme, Speech, UserError
from lubench.kit import Findings, Sheet, Tree, audio_files

#: (arousal, valence) of anger, disgust, fear, happy, neutral and sad, after Russell and Mehrabian (1977).
COORDINATES = {
    "a": (0.59, -0.51),
    "d": (0.35, -0.60),
    "f": (0.60, -0.64),
    "h": (0.51, 0.81),
    "n": (0.0, 0.0),
    "s": (-0.27, -0.63),
}
EMOTIONS = ("anger", "disgust", "fear", "happy", "neutral", "sad")
SCHEME = Scheme(
    {word: word for word in EMOTIONS},
    own="acted",
    need_both=False,
    note="The acted emotion stands in for a self-report. An emotion is perceived if more than half of the "
    "voice-only votes name it, and clips with no such emotion stay in.",
)
_DERIVED = (
    "the speech and the votes are real, and each vote is placed at its emotion's arousal and "
    "valence after Russell and Mehrabian (1977)."
)
PARTITIONS = {"train": range(1001, 1056), "dev": range(1056, 1074), "test": range(1074, 1092)}
CLIPS = 7442
SILENT = "1076_MTI_SAD_XX"


class CremaD(Adapter):
    """CREMA-D: 7,442 acted clips. Each voice-only vote becomes one rating of arousal and valence."""

    name = "crema-d"
    licence = "Open Database License 1.0"
    source = "https://github.com/CheyneyComputerScience/CREMA-D"
    citation = (
        "Cao, Cooper, Keutmann, Gur, Nenkova, Verma: CREMA-D: Crowd-sourced Emotional Multimodal Actors "
        "Dataset. IEEE Transactions on Affective Computing 5(4), 2014"
    )

    def load(self, path: Path) -> Corpus:
        tree, findings = Tree(path, "CREMA-D"), Findings()
        # AudioMP3 is read only if there is no AudioWAV, so that copies do not mix.
        tables, folder = (
            tree.need("processedResults"),
            tree.find("AudioWAV") or tree.need("AudioWAV", "AudioMP3"),
        )
        votes = _read_votes(tables / "tabulatedVotes.csv")
        files = {stem.upper(): file for stem, file in audio_files(folder).items()}
        reasons = {
            "clips without an audio file": ~votes.index.isin(list(files)),
            "silent clips": votes.index == SILENT,
            "clips without a vote": votes.sum(axis=1) == 0,
        }
        reason = np.select(list(reasons.values()), list(reasons), default="")
        for stem, text in zip(votes.index[reason != ""], reason[reason != ""], strict=True):
            findings.leave_out(str(text), stem)
        for stem in sorted(files.keys() - set(votes.index)):
            findings.leave_out("audio files without votes", files[stem].name)
        votes = votes[reason == ""]
        if votes.empty:
            raise UserError(f"{folder}: holds no file that tabulatedVotes.csv names")

        paths = [files[stem] for stem in votes.index]
        points = np.array(list(COORDINATES.values()))
        recordings, actors = [], _read_actors(tables.parent / "VideoDemographics.csv")
        speeches = findings.each(lambda file, _: Speech.from_file(file), paths)
        for stem, counts, speech in zip(votes.index, votes.to_numpy(), speeches, strict=True):
            arousal, valence = np.repeat(points, counts, axis=0).T
            partition = next(name for name, actors in PARTITIONS.items() if int(stem[:4]) in actors)
            ratings = {"arousal": Ratings(arousal), "valence": Ratings(valence)}
            named = {str(n): (word,) for n, word in enumerate(np.repeat(EMOTIONS, counts).tolist())}
            acted = tuple(word for word in EMOTIONS if f"_{word[:3].upper()}_" in stem)
            if speech:
                categories = Categories(named, acted or None, anonymous=True)
                attributes = dict(zip(("sentence", "acted", "level"), stem.split("_")[1:], strict=False))
                attributes |= actors.get(stem[:4], {})
                recordings.append(
                    Recording(
                        stem, stem[:4], partition, speech, ratings, None, categories, attributes=attributes
                    )
                )

        formats = Counter(file.suffix.lower() for file in paths)
        findings.notes += ["Audio: " + ", ".join(f"{n:,} {kind} files" for kind, n in formats.items()) + "."]
        findings.expect(len(recordings), CLIPS - 1, "audible clips")
        if missing := findings.examples.get("clips without an audio file"):
            findings.notes.append(f"Clips with no file in {folder.name} include {', '.join(missing)}.")
        findings.cautions[Caution.DERIVED] = _DERIVED
        speakers = len({recording.speaker for recording in recordings})
        expected = {"audible clips": (len(recordings), f"{CLIPS - 1:,}"), "actors": (speakers, "91")}
        return findings.corpus(recordings, per_clip=True, expected=expected, scheme=SCHEME)


def _read_actors(path: Path) -> dict[str, dict[str, str]]:
    """Each actor's attributes, if the copy has the file."""
    if not path.is_file():
        return {}
    names = {"sex": "gender", "age": "age", "race": "race", "ethnicity": "ethnicity"}
    text = Sheet.read(path, ["actorid", *names], ["actorid", *names], ()).text
    return {row["actorid"]: {new: row[old] for old, new in names.items()} for row in text.to_dict("records")}


def _read_votes(path: Path) -> pd.DataFrame:
    """The voice-only vote counts, indexed by the clip's stem."""
    sheet = Sheet.read(path, ["filename", *COORDINATES], text=["filename"])
    index = next(iter(sheet.filled))
    voice = sheet.numbers(index) // 100_000 == 1
    if not voice.any():
        raise UserError(f"{path}: no row's first column is in 100000 to 199999, which marks voice-only votes")
    counts = pd.DataFrame({emotion: sheet.numbers(emotion) for emotion in COORDINATES})
    for emotion in COORDINATES:
        sheet.refuse(voice & ~counts[emotion].isin(range(1000)), emotion, "is not a count of votes")
    stems = sheet.text["filename"].astype(str).str.upper()
    actors = [str(actor) for group in PARTITIONS.values() for actor in group]
    sheet.refuse(
        voice & ~stems.str[:4].isin(actors), "filename", "does not start with an actor, 1001 to 1091"
    )
    sheet.refuse(voice & stems.where(voice).duplicated(), "filename", "has two rows of voice-only votes")
    return counts[voice].astype(int).set_index(stems[voice])
