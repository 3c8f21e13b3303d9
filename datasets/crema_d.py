import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pandas as pd

from lubench import Adapter, Categories, Caution, Corpus, Ratings, Recording, Scheme, Speech, UserError
from lubench.kit import Bounds, CorpusCache, Findings, Tree, audio_files

from ._crema_d_tables import (
    EMOTIONS,
    RESPONSES,
    TIMINGS,
    VOTES,
    check_levels,
    counted_responses,
    read_actors,
    read_responses,
    read_votes,
)

#: (arousal, valence) of anger, disgust, fear, happy, neutral and sad, after Russell and Mehrabian (1977).
COORDINATES = {
    "a": (0.59, -0.51),
    "d": (0.35, -0.60),
    "f": (0.60, -0.64),
    "h": (0.51, 0.81),
    "n": (0.0, 0.0),
    "s": (-0.27, -0.63),
}
_ACTORS = "VideoDemographics.csv"
_AXES = ("arousal", "valence")
SCHEME = Scheme(
    {word: word for word in EMOTIONS.values()},
    own="acted",
    need_both=False,
    note="The acted emotion stands in for a self-report. An emotion is perceived if more than half of the "
    "voice-only votes name it, and clips with no such emotion stay in.",
)
_DERIVED = (
    "the speech and the votes are real, and each vote is placed at its emotion's arousal and "
    "valence after Russell and Mehrabian (1977)."
)
_INTENSITY = "Intensity is the level that each rater gave, mapped from 1 to 100 to -1 to 1."
Targets = Annotated[list[Literal["arousal", "valence", "intensity"]], Bounds(min_length=1)]
PARTITIONS = {"train": range(1001, 1056), "dev": range(1056, 1074), "test": range(1074, 1092)}
CLIPS = 7442
SILENT = "1076_MTI_SAD_XX"


class Response(NamedTuple):
    """One vote. A copy with only the counts has no rater and no level."""

    emotion: str
    rater: str = ""
    level: float = np.nan

    def rating(self, target: str) -> float:
        if target == "intensity":
            return (self.level - 50.5) / 49.5
        return COORDINATES[self.emotion][_AXES.index(target)]


class CremaD(Adapter):
    """CREMA-D: 7,442 acted clips. Each voice-only vote becomes one rating of arousal and valence."""

    name = "crema-d"
    licence = "Open Database License 1.0"
    source = "https://github.com/CheyneyComputerScience/CREMA-D"
    citation = (
        "Cao, Cooper, Keutmann, Gur, Nenkova, Verma: CREMA-D: Crowd-sourced Emotional Multimodal Actors "
        "Dataset. IEEE Transactions on Affective Computing 5(4), 2014"
    )

    targets: Targets = ["arousal", "valence"]
    #: Off, so that copies with and without the raters' ids give the same labels.
    thin_by_agreement: bool = False

    def load(self, path: Path) -> Corpus:
        tree = Tree(path, "CREMA-D")
        # AudioMP3 is read only if there is no AudioWAV, so that copies do not mix.
        tables, folder = (
            tree.need("processedResults"),
            tree.find("AudioWAV") or tree.need("AudioWAV", "AudioMP3"),
        )
        files = {stem.upper(): file for stem, file in audio_files(folder).items()}
        sheets = [tables / VOTES, *filter(None, map(tree.find_file, (RESPONSES, TIMINGS, _ACTORS)))]
        about = [str(each.absolute()) for each in (*sheets, folder)], [file.name for file in files.values()]
        cache = CorpusCache(self, path, map(Path.absolute, sheets), about)
        return cache.get(lambda: self._read(tree, tables, folder, files, cache))

    def _read(
        self, tree: Tree, tables: Path, folder: Path, files: dict[str, Path], cache: CorpusCache
    ) -> Corpus:
        findings, votes = Findings(), read_votes(tables / VOTES)
        responses = self._responses(tree, votes, findings)
        reasons = {
            "clips without an audio file": ~votes.index.isin(list(files)),
            "silent clips": votes.index == SILENT,
            "clips without a vote": votes[list(EMOTIONS)].sum(axis=1) == 0,
        }
        reason = np.select(list(reasons.values()), list(reasons), default="")
        for stem, text in zip(votes.index[reason != ""], reason[reason != ""], strict=True):
            findings.leave_out(str(text), stem)
        for stem in sorted(files.keys() - set(votes.index)):
            findings.leave_out("audio files without votes", files[stem].name)
        votes = votes[reason == ""]
        if votes.empty:
            raise UserError(f"{folder}: holds no file that {VOTES} names")

        paths = [files[stem] for stem in votes.index]
        cache.depend_on(str(file.absolute()) for file in paths)
        actors = read_actors(tree.find_file(_ACTORS))
        speeches = findings.each(lambda file, _: Speech.from_file(file), paths)
        by_clip: dict[str, list[Response]] = {stem: [] for stem in votes.index}
        for clip, *response in responses[responses["clip"].isin(votes.index)].itertuples(index=False):
            by_clip[clip].append(Response(*response))
        recordings = [
            self._recording(stem, speech, by_clip[stem], actors.get(stem[:4], {}))
            for stem, speech in zip(votes.index, speeches, strict=True)
            if speech
        ]

        formats = Counter(file.suffix.lower() for file in paths)
        findings.notes += ["Audio: " + ", ".join(f"{n:,} {kind} files" for kind, n in formats.items()) + "."]
        findings.expect(len(recordings), CLIPS - 1, "audible clips")
        if missing := findings.examples.get("clips without an audio file"):
            findings.notes.append(f"Clips with no file in {folder.name} include {', '.join(missing)}.")
        if set(self.targets) & set(_AXES):
            exception = " Intensity is not derived." if "intensity" in self.targets else ""
            findings.cautions[Caution.DERIVED] = _DERIVED + exception
        if "intensity" in self.targets:
            findings.notes.append(_INTENSITY)
            check_levels(responses, votes, findings)
        speakers = len({recording.speaker for recording in recordings})
        expected = {"audible clips": (len(recordings), f"{CLIPS - 1:,}"), "actors": (speakers, "91")}
        return findings.corpus(recordings, per_clip=True, expected=expected, scheme=SCHEME)

    def _responses(self, tree: Tree, votes: pd.DataFrame, findings: Findings) -> pd.DataFrame:
        """The single responses. The counts give the same labels in their place, except for intensity."""
        path = tree.find_file(RESPONSES)
        if path is None:
            if "intensity" in self.targets:
                raise UserError(f"{tree.root}: the target intensity needs {RESPONSES} and {TIMINGS}")
            return counted_responses(votes)
        try:
            responses = read_responses(path, tree.find_file(TIMINGS), votes, findings)
        except UserError as error:
            if "intensity" in self.targets:
                raise
            # Notes are published with the tables, so they name no folder.
            cause = str(error).removeprefix(f"{path.parent}{os.sep}").rstrip(".")
            findings.notes.append(f"The vote counts are used, without rater ids. {cause}.")
            return counted_responses(votes)
        repeated = responses.duplicated(["clip", "rater"]).sum()
        if repeated:
            findings.notes.append(
                f"A rater's repeated response to a clip counts again, as in {VOTES} ({repeated:,} in all)."
            )
        return responses

    def _recording(
        self, stem: str, speech: Speech, responses: list[Response], actor: dict[str, str]
    ) -> Recording:
        raters = [each.rater for each in responses] if responses[0].rater else None
        ratings: dict[str, Ratings] = {
            target: Ratings([each.rating(target) for each in responses], raters=raters)
            for target in self.targets
        }
        # A rater who answered twice has two votes, which one id cannot key. The ratings keep the ids.
        anonymous = raters is None or len(set(raters)) < len(raters)
        perceived = {
            str(number) if anonymous else each.rater: (EMOTIONS[each.emotion],)
            for number, each in enumerate(responses)
        }
        acted = tuple(word for word in EMOTIONS.values() if f"_{word[:3].upper()}_" in stem)
        categories = Categories(perceived, acted or None, anonymous)
        partition = next(name for name, actors in PARTITIONS.items() if int(stem[:4]) in actors)
        attributes = dict(zip(("sentence", "acted", "level"), stem.split("_")[1:], strict=False)) | actor
        return Recording(stem, stem[:4], partition, speech, ratings, None, categories, attributes=attributes)
