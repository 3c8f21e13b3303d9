from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from lubench import Categories, Caution, Corpus, Ratings, Recording, Scheme, Speech
from lubench.kit import (
    Exclusions,
    Findings,
    Release,
    Targets,
    Tree,
    audio_files,
    audio_of,
    count_unrated,
    files,
    folded,
    subfolders,
)

from ._iemocap_files import Utterance, read_markers, read_summary

PARTITIONS = {1: "train", 2: "train", 3: "train", 4: "dev", 5: "test"}
UTTERANCES = 10_039
#: The five classes of Zhang, Essl and Mower Provost (2016), by the raters' words.
SCHEME = Scheme(
    {word: word for word in ("neutral", "frustration", "anger", "sadness", "happiness")}
    | {"excited": "happiness"},
    least_votes=2,
    note="Excitement counts as happiness, and an emotion is perceived if two outside raters name it.",
)
_DIMENSIONS = (
    "For the dimensions, only outside raters count, and ratings are mapped from 1 to 5 to -1 to 1. In the "
    "fixed partitions, sessions 1 to 3 are train, 4 is dev and 5 test."
)


class Iemocap(Release):
    """IEMOCAP: acted dialogues, with each rater's dimensions and categories, self-reports and markers."""

    name = "iemocap"
    licence = "A release form with the University of Southern California, for research"
    source = "https://sail.usc.edu/iemocap/iemocap_release.htm"
    citation = (
        "Busso, Bulut, Lee, Kazemzadeh, Mower, Kim, Chang, Lee, Narayanan: IEMOCAP: Interactive emotional "
        "dyadic motion capture database. Language Resources and Evaluation 42(4), 2008"
    )

    targets: Targets = ["arousal", "valence"]

    def read(self, path: Path, excluded: Exclusions) -> Corpus:
        tree, findings, summaries = Tree(path, "IEMOCAP"), Findings(), []
        for session in PARTITIONS:
            if folder := tree.find(f"Session{session}/dialog/EmoEvaluation"):
                summaries += [(session, file) for file in files(folder, ".txt", findings, excluded).values()]
        if not summaries:
            tree.refuse("Session1/dialog/EmoEvaluation with summary files")
        sentences, captures = (_dialogs(tree, name) for name in ("wav", "MOCAP_rotated"))
        homes = {session: tree.need(f"Session{session}/sentences/wav") for session, _ in summaries}
        for key in sorted(sentences.keys() - {(session, folded(file.stem)) for session, file in summaries}):
            count_unrated(_sounds(sentences[key]), (), excluded, findings)

        def read(summary: tuple[int, Path], own: Findings) -> list[Recording]:
            session, file = summary
            wav, capture = (each.get((session, folded(file.stem))) for each in (sentences, captures))
            audio, markers = _sounds(wav), files(capture, ".txt", Findings())
            recordings, seen = [], dict[str, Utterance]()
            for utterance in read_summary(file, own, excluded):
                key = folded(utterance.id)
                if not key or excluded(key):
                    own.leave_out("excluded utterances", utterance.id, bool(key))
                elif seen.setdefault(key, utterance) is utterance:
                    with own.catching():
                        sound = audio_of(utterance.id, audio, wav or homes[session] / file.stem)
                        recordings.append(self._recording(utterance, sound, markers.get(key), own))
                elif seen[key] == utterance:
                    own.leave_out("repeated utterances", utterance.id)
                else:
                    own.problems.append(f"{file}: {utterance.id} has two blocks, with conflicting ratings")
            count_unrated(audio, seen, excluded, own)
            return recordings

        recordings = [each for dialog in findings.each(read, summaries) for each in dialog or []]
        findings.expect(len(recordings), UTTERANCES, "utterances")
        findings.notes.append(_DIMENSIONS)
        scheme = SCHEME
        if not any(each.markers for each in recordings):
            missing = "no motion capture, so these are other utterances."
            scheme = replace(SCHEME, cautions={Caution.INCOMPLETE: missing})
        return findings.corpus(recordings, True, expected=_expected(recordings), scheme=scheme)

    def _recording(
        self, utterance: Utterance, sound: Path, markers: Path | None, findings: Findings
    ) -> Recording:
        outside = sorted(rater for rater in utterance.values if rater[0] == "E")
        findings.leave_out(
            "actors' own dimension ratings", utterance.id, len(utterance.values) - len(outside)
        )
        ratings: dict[str, Ratings] = {}
        for target in self.targets if outside else []:
            values = np.array([utterance.values[rater].get(target, np.nan) for rater in outside])
            ratings[target] = Ratings((values - 3) / 2, raters=outside)
        perceived = {rater: words for rater, words in utterance.words.items() if rater[0] == "E"}
        own = [words for rater, words in utterance.words.items() if rater[0] == utterance.voice]
        others = len(utterance.words) - len(perceived) - len(own)
        findings.leave_out("categories given by the other actor", utterance.id, others)
        # The markers are on the listener's face unless the wearer speaks.
        markers = markers if utterance.wearer == utterance.voice else None
        return Recording(
            *(utterance.id, f"Ses0{utterance.session}{utterance.voice}", PARTITIONS[utterance.session]),
            *(Speech.from_file(sound), ratings),
            categories=Categories(perceived, own[0] if own else None),
            markers=partial(read_markers, markers) if markers else None,
            marker_file=markers,
            attributes={
                "session": str(utterance.session),
                "gender": "female" if utterance.voice == "F" else "male",
                "scenario": "improvised" if "impro" in utterance.id.lower() else "scripted",
            },
        )


def _dialogs(tree: Tree, name: str) -> dict[tuple[int, str], Path]:
    """The folders under `sentences/<name>`, by session and folded name."""
    homes = {session: tree.find(f"Session{session}/sentences/{name}") for session in PARTITIONS}
    return {(n, folded(each.name)): each for n, home in homes.items() if home for each in subfolders(home)}


def _sounds(folder: Path | None) -> dict[str, Path]:
    """The release has pitch files beside some of its audio."""
    return {stem: file for stem, file in audio_files(folder).items() if file.suffix != ".pk"}


def _expected(recordings: list[Recording]) -> dict[str, tuple[int, str]]:
    """The counts of Zhang et al."""
    filmed = [each.categories for each in recordings if each.markers and each.categories]
    reported = [each for each in filmed if each.self_reported is not None]
    kept = sum(SCHEME.labels(each) is not None for each in reported)
    return {
        "utterances": (len(recordings), f"{UTTERANCES:,}"),
        "with the speaker's markers": (len(filmed), "5,042"),
        "of those, with a self-report": (len(reported), "1,184"),
        "of those, with both labels among five classes": (kept, "967"),
    }
