from collections import defaultdict
from collections.abc import Collection
from pathlib import Path, PureWindowsPath

import pandas as pd

from lubench import Categories, Corpus, Recording, Scheme, Speech
from lubench.kit import (
    Exclusions,
    Findings,
    Release,
    Sheet,
    Tree,
    audio_files,
    count_unrated,
    files,
    folded,
    partition_name,
    recode,
)

EMOTIONS = ("anger", "disgust", "fear", "joy", "sadness", "surprise", "neutrality")
SCHEME = Scheme(
    {word: word for word in EMOTIONS},
    own="acted",
    need_both=False,
    note="The acted emotion stands in for a self-report. An emotion is perceived if more than half of the "
    "raters name it, and clips with no such emotion stay in.",
)
CLIPS, ACTORS, RATERS = 6902, 431, 829
#: By the rater, the emotions that they named for a clip.
Votes = dict[str, tuple[str, ...]]


class Emozionalmente(Release):
    """Emozionalmente: 6,902 Italian clips by amateur actors, each with five raters' votes."""

    name = "emozionalmente"
    licence = "Creative Commons BY 4.0"
    source = "https://zenodo.org/records/12616095"
    citation = (
        "Catania, Wilke, Garzotto: Emozionalmente: A Crowdsourced Corpus of Simulated Emotional Speech in "
        "Italian. IEEE Transactions on Audio, Speech and Language Processing 33, 2025"
    )

    def read(self, path: Path, excluded: Exclusions) -> Corpus:
        tree, findings = Tree(path, "Emozionalmente"), Findings()
        metadata, audio = tree.need("metadata"), audio_files(tree.need("audio"))
        samples = _read_samples(metadata / "samples.csv")
        votes = _read_votes(metadata / "evaluations.csv", samples, findings)
        actors = _read_actors(metadata / "users.csv")
        partitions = _read_partitions(tree.find("metadata/split"), findings)
        count_unrated(audio, samples, excluded, findings)

        stems = []
        for stem in sorted(samples):
            if excluded(stem):
                findings.leave_out("excluded clips", stem)
            elif stem not in audio:
                findings.leave_out("clips without an audio file", stem)
            elif stem not in votes:
                findings.leave_out("clips without a vote", stem)
            elif partitions and stem not in partitions:
                findings.leave_out("clips in none of the release's partitions", stem)
            else:
                stems.append(stem)

        def read(stem: str, _: Findings) -> Recording:
            actor, acted, sentence = (samples[stem][key] for key in ("actor", "acted", "sentence"))
            return Recording(
                stem,
                actor,
                partitions.get(stem),
                Speech.from_file(audio[stem]),
                {},
                categories=Categories(votes[stem], (acted,)),
                attributes={"sentence": sentence, "acted": acted} | actors.get(actor, {}),
            )

        recordings = list(filter(None, findings.each(read, stems)))
        findings.expect(len(recordings), CLIPS, "clips")
        expected = {
            "clips": (len(recordings), f"{CLIPS:,}"),
            "actors": (len({recording.speaker for recording in recordings}), f"{ACTORS}"),
            "raters": (len({rater for each in recordings for rater in votes[each.id]}), f"{RATERS}"),
        }
        return findings.corpus(recordings, per_clip=True, expected=expected, scheme=SCHEME)


def _read_table(file: Path, *columns: str) -> Sheet:
    """A table whose `columns` are all filled."""
    sheet = Sheet.read(file, columns, None, ())
    for column in columns:
        sheet.refuse_empty(column)
    return sheet


def _stems(sheet: Sheet) -> pd.Series:
    return recode(sheet.text["file_name"], lambda name: folded(PureWindowsPath(name).stem))


def _emotions(sheet: Sheet, column: str) -> pd.Series:
    words = recode(sheet.text[column], folded)
    sheet.refuse(~words.isin(EMOTIONS), column, f"is not one of {', '.join(EMOTIONS)}")
    return words


def _read_samples(file: Path) -> dict[str, dict[str, str]]:
    """By the clip's stem: its actor, its sentence and the acted emotion."""
    sheet = _read_table(file, "file_name", "sentence", "actor", "emotion_expressed")
    stems = _stems(sheet)
    sheet.refuse(stems.duplicated(), "file_name", "is listed twice")
    rows = sheet.text[["actor", "sentence"]].assign(acted=_emotions(sheet, "emotion_expressed"))
    return dict(zip(stems, rows.to_dict("records"), strict=True))


def _read_votes(file: Path, clips: Collection[str], findings: Findings) -> dict[str, Votes]:
    """By the clip's stem. A rater who voted twice still has one vote, split between what they named."""
    sheet = _read_table(file, "file_name", "evaluator", "emotion_recognized")
    rows = zip(_stems(sheet), sheet.text["evaluator"], _emotions(sheet, "emotion_recognized"), strict=True)
    votes: dict[str, Votes] = defaultdict(dict)
    repeated = 0
    for stem, rater, emotion in rows:
        if stem not in clips:
            findings.leave_out("votes for clips that samples.csv lacks", stem)
            continue
        earlier = votes[stem].get(rater, ())
        if earlier:
            repeated += 1
        votes[stem][rater] = tuple(sorted({*earlier, emotion}))
    if repeated:
        findings.notes.append(f"Repeated votes of a rater for one clip are merged ({repeated:,}).")
    return dict(votes)


def _read_actors(file: Path) -> dict[str, dict[str, str]]:
    """Each actor's attributes, if the copy has the file."""
    if not file.is_file():
        return {}
    names = ("gender", "age", "mother_tongue")
    rows = Sheet.read(file, ["username"], ["username", *names], ()).text.to_dict("records")
    return {row["username"]: {name: row[name] for name in names if row.get(name)} for row in rows}


def _read_partitions(folder: Path | None, findings: Findings) -> dict[str, str]:
    """Each clip's partition. The earlier release has none."""
    partitions: dict[str, str] = {}
    for name, file in files(folder, ".csv", findings).items():
        partition = partition_name(name)
        if partition is None:
            findings.problems.append(f"{file}: is not named for a partition: train, dev or test")
            continue
        sheet = _read_table(file, "file_name")
        stems = _stems(sheet)
        sheet.refuse(stems.isin(list(partitions)), "file_name", "is in another partition too")
        partitions |= dict.fromkeys(stems, partition)
    return partitions
