from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from lubench.adapter import Adapter
from lubench.data import Corpus, Ratings, Recording
from lubench.errors import UserError
from lubench.tabular import Sheet

VOTES = Path("processedResults/tabulatedVotes.csv")
#: (arousal, valence) of anger, disgust, fear, happy, neutral and sad, after Russell and Mehrabian (1977).
COORDINATES = {
    "a": (0.59, -0.51),
    "d": (0.35, -0.60),
    "f": (0.60, -0.64),
    "h": (0.51, 0.81),
    "n": (0.0, 0.0),
    "s": (-0.27, -0.63),
}
PARTITIONS = {"train": range(1001, 1056), "dev": range(1056, 1074), "test": range(1074, 1092)}
CLIPS = 7442
SILENT = "1076_MTI_SAD_XX"
# Where a clip exists in several formats, the first of these is read.
_LOSSLESS = (".wav", ".flac")


class CremaD(Adapter):
    """CREMA-D: 7,442 acted clips. Each voice-only vote becomes one rating of arousal and valence."""

    name = "crema-d"
    licence = "Open Database License 1.0; from github.com/CheyneyComputerScience/CREMA-D"
    citation = (
        "Cao, Cooper, Keutmann, Gur, Nenkova, Verma: CREMA-D: Crowd-sourced Emotional Multimodal Actors "
        "Dataset. IEEE Transactions on Affective Computing 5(4), 2014"
    )

    def load(self, path: Path) -> Corpus:
        root = _find_root(path)
        votes, files = _read_votes(root / VOTES), _find_audio(root)
        reasons = {
            "clips without an audio file": ~votes.index.isin(list(files)),
            "silent clips": votes.index == SILENT,
            "clips without a vote": votes.sum(axis=1) == 0,
        }
        reason = np.select(list(reasons.values()), list(reasons), default="")
        left_out = Counter(str(text) for text in reason if text)
        left_out["audio files without votes"] = len(files.keys() - set(votes.index))
        votes = votes[reason == ""]
        if votes.empty:
            raise UserError(f"{root}: AudioWAV or AudioMP3 holds no file that {VOTES.name} names")

        paths = [files[stem] for stem in votes.index]
        points = np.array(list(COORDINATES.values()))
        recordings = []
        for stem, counts, speech in zip(votes.index, votes.to_numpy(), self.read_audio(paths), strict=True):
            arousal, valence = np.repeat(points, counts, axis=0).T
            partition = next(name for name, actors in PARTITIONS.items() if int(stem[:4]) in actors)
            ratings = {"arousal": Ratings(arousal), "valence": Ratings(valence)}
            recordings.append(Recording(stem, stem[:4], partition, speech, ratings))

        formats = Counter(file.suffix.lower() for file in paths)
        notes = [
            "Derived labels: the speech and the votes are real, and each vote is placed at its emotion's "
            "arousal and valence after Russell and Mehrabian (1977).",
            "Audio: " + ", ".join(f"{count:,} {suffix} files" for suffix, count in formats.items()) + ".",
        ]
        if len(recordings) < CLIPS - 1:
            notes.append(f"Incomplete copy: {len(recordings):,} of the {CLIPS - 1:,} audible clips.")
        return Corpus(recordings, per_clip=True, left_out=dict(+left_out), notes=notes, scale=(-1.0, 1.0))


def _find_root(path: Path) -> Path:
    """`path`, or the folder inside it that unzipping made."""
    if (path / VOTES).is_file():
        return path
    found = [file.parents[1] for depth in ("[!.]*", "[!.]*/[!.]*") for file in path.glob(f"{depth}/{VOTES}")]
    if len(found) != 1:
        problem = "several copies of" if found else "no"
        raise UserError(f"{path}: {problem} {VOTES}. Give the one folder that holds it and AudioWAV.")
    return found[0]


def _find_audio(root: Path) -> dict[str, Path]:
    """Audio files by stem. AudioMP3 is read only if there is no AudioWAV, so that copies do not mix."""
    folder = root / "AudioWAV" if (root / "AudioWAV").is_dir() else root / "AudioMP3"
    files = [file for file in folder.glob("[!.]*") if file.is_file()]
    files.sort(key=lambda file: (file.suffix.lower() in _LOSSLESS, file.suffix))
    return {file.stem.upper(): file for file in files}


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
