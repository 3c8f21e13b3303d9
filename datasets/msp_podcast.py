import re
from collections import defaultdict
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from lubench import Corpus, Recording, Scheme, Speech, UserError
from lubench.kit import (
    CorpusCache,
    Exclusions,
    Findings,
    Release,
    Sheet,
    Targets,
    Tree,
    audio_files,
    audio_of,
    count_unrated,
    files,
    folded,
    partition_name,
    recode,
)

from ._msp_labels import Response, clip_labels, means, parse_response

CLASSES = ("angry", "sad", "happy", "surprise", "fear", "disgust", "contempt", "neutral")
SCHEME = Scheme({word: word for word in CLASSES})
TOP = 7
_MEANS = ("emoact", "emoval", "emodom")
_UNKNOWN = ("", "unknown", "na")
_TEST_SETS = ("test1", "test2", "test3")
#: The consensus file's means are rounded.
_TOLERANCE = 0.01


class Clip(NamedTuple):
    """A row of the consensus file. `speaker` and `split` are empty where it has none."""

    name: str
    speaker: str
    gender: str
    split: str
    line: int
    means: list[float]


class MspPodcast(Release):
    """MSP-Podcast, or WHiSER: clips of natural speech, with each crowd rater's dimensions and emotion."""

    name = "msp-podcast"
    licence = "An academic licence from the MSP laboratory. WHiSER is open"
    source = "https://lab-msp.com/MSP/MSP-Podcast.html"
    citation = (
        "Lotfian, Busso: Building naturalistic emotionally balanced speech corpus by retrieving emotional "
        "speech from existing podcast recordings. IEEE Transactions on Affective Computing 10(4), 2019"
    )

    targets: Targets = ["arousal", "valence"]
    #: Which of the official test sets is the test partition. Papers report them apart.
    test_set: Literal["test1", "test2", "both"] = "test1"

    def read(self, path: Path, excluded: Exclusions) -> Corpus:
        tree, findings = Tree(path, "MSP-Podcast", skip=["Previous_releases_information"]), Findings()
        labels, folder = _label_files(tree), None
        with findings.catching():
            folder = tree.need("Audios", "Audio", "Annotation_wav_files", "wavs")
        audio = audio_files(folder)
        about = [str(each.absolute()) for each in (*labels, folder) if each], [f.name for f in audio.values()]
        cache = CorpusCache(self, path, map(Path.absolute, labels), about)

        def read() -> Corpus:
            cache.depend_on(str(file.absolute()) for file in audio.values())
            corpus = self._read(*labels, folder, audio, excluded, findings)
            excluded.refuse_unused(path)
            return corpus

        corpus = cache.get(read)
        # A corpus is stored only once each excluded name was found in it.
        excluded.unused.clear()
        return corpus

    def _read(
        self,
        consensus: Path,
        detailed: Path,
        folder: Path | None,
        audio: dict[str, Path],
        excluded: Exclusions,
        findings: Findings,
    ) -> Corpus:
        earlier_problems = len(findings.problems)
        listed, responses = _read_consensus(consensus), _read_detailed(detailed, excluded, findings)
        clips = self._choose(listed, excluded, findings)
        if len(findings.problems) == earlier_problems:
            _check_against_consensus(clips, responses, consensus, detailed, findings)
        unlisted = sorted(responses.keys() - listed.keys())
        for key in unlisted:
            findings.leave_out("rated clips that the consensus file lacks", key)
        findings.expect(len(listed), len(listed) + len(unlisted), "rated clips are in the consensus file")
        count_unrated(audio, listed, excluded, findings)
        scales: dict[str, tuple[int, int]] = dict.fromkeys(self.targets, (1, TOP))

        def read(key: str, own: Findings) -> Recording:
            clip = clips[key]
            ratings, votes = clip_labels(clip.name, responses.pop(key), scales, own)
            # Without audio the corpus is refused, but `inspect` can still describe its ratings.
            speech = Speech(key, 0, has_audio=False)
            if folder:
                speech = Speech.from_file(audio_of(clip.name, audio, folder))
            number = re.search("[0-9]+", clip.name)
            podcast = number[0] if number else clip.name
            return Recording(
                clip.name,
                clip.speaker or f"unknown-{podcast}",
                "test" if clip.split in _TEST_SETS else partition_name(clip.split),
                speech,
                ratings,
                categories=votes,
                attributes={"gender": clip.gender, "podcast": podcast},
            )

        recordings = findings.each(read, [key for key in clips if key in responses])
        is_split = any(clip.split for clip in clips.values())
        findings.notes += _notes(clips)
        expected = {"rated clips": (len(listed), "207,136 in 1.12; 264,705 in 2.0; 5,427 in WHiSER")}
        return findings.corpus(recordings, True, expected=expected, scheme=SCHEME, official_split=is_split)

    def _choose(self, listed: dict[str, Clip], excluded: Exclusions, findings: Findings) -> dict[str, Clip]:
        """The clips that are used. The others are counted."""
        tests = ("test1", "test2") if self.test_set == "both" else (self.test_set,)
        is_split, chosen = any(clip.split for clip in listed.values()), {}
        for key, clip in sorted(listed.items()):
            if excluded(key):
                findings.leave_out("excluded clips", clip.name)
            elif clip.split in _TEST_SETS and clip.split not in tests:
                findings.leave_out(f"clips of {clip.split.capitalize()}", clip.name)
            elif is_split and not clip.split:
                findings.leave_out("clips outside the official split", clip.name)
            else:
                chosen[key] = clip
        return chosen


def _label_files(tree: Tree) -> tuple[Path, Path]:
    """The consensus file and the detailed one."""
    found = files(tree.need("Labels"), ".csv", Findings())
    consensus = found.get("labels_consensus") or found.get("labels_concensus")
    return (
        consensus or tree.refuse("Labels/labels_consensus.csv"),
        found.get("labels_detailed") or tree.refuse("Labels/labels_detailed.csv"),
    )


def _stem(name: str) -> str:
    """WHiSER's names have further dots."""
    return name[: -len(".wav")] if name.lower().endswith(".wav") else name


def _read_consensus(file: Path) -> dict[str, Clip]:
    """The clips by their folded names."""
    columns = ["filename", "spkrid", "gender", "split_set"]
    sheet = Sheet.read(file, [*columns, *_MEANS], columns, _MEANS)
    sheet.refuse_empty("filename")
    names = recode(sheet.text["filename"], _stem)
    keys = recode(names, folded)
    sheet.refuse(keys.duplicated(), "filename", "is listed twice")
    speakers, genders, splits = (
        recode(sheet.text[column], lambda text: "" if folded(text) in _UNKNOWN else folded(text))
        for column in columns[1:]
    )
    known = [name for name in splits.unique() if name in ("", *_TEST_SETS) or partition_name(name)]
    sheet.refuse(~splits.isin(known), "split_set", "is none of Train, Development, Test1, Test2 and Test3")
    genders = recode(genders, lambda text: text or "unknown")
    given = np.column_stack([sheet.numbers(column) for column in _MEANS])
    rows = zip(
        *(each.tolist() for each in (names, speakers, genders, splits, sheet.lines, given)), strict=True
    )
    return dict(zip(keys.tolist(), map(Clip._make, rows), strict=True))


def _read_detailed(file: Path, excluded: Exclusions, findings: Findings) -> dict[str, list[Response]]:
    """Each clip's responses, by its folded name."""
    columns = ["filename", "emodetail"]
    sheet = Sheet.read(file, columns, columns, ())
    sheet.refuse_empty("filename")
    keys = recode(sheet.text["filename"], lambda name: folded(_stem(name)))
    skipped = set(filter(excluded, keys.cat.categories.tolist()))
    responses, faults = defaultdict(list), []
    for key, text, line in zip(keys.tolist(), sheet.text["emodetail"].tolist(), sheet.lines, strict=True):
        try:
            if key not in skipped:
                responses[key].append(parse_response(text, CLASSES, TOP))
        except UserError as error:
            faults.append(f"{file}, line {line}: {error}")
    findings.problems += _first_of(faults)
    return {key: own for key, own in responses.items() if own}


def _check_against_consensus(
    clips: dict[str, Clip],
    responses: dict[str, list[Response]],
    consensus: Path,
    detailed: Path,
    findings: Findings,
) -> None:
    """The consensus file has the plain means of all rows, and so shows whether any are lost or misread."""
    faults = []
    for key, clip in clips.items():
        if key not in responses and np.isnan(clip.means).all():
            findings.leave_out("clips without ratings", clip.name)
            continue
        found = means(responses[key]) if key in responses else ()
        if not found or any(abs(a - b) > _TOLERANCE for a, b in zip(found, clip.means, strict=True)):
            stated, computed = (", ".join(f"{mean:.3f}" for mean in each) for each in (clip.means, found))
            faults.append(
                f"{consensus}, line {clip.line}: {clip.name} has the means {stated}, but {detailed.name} "
                f"gives {computed or 'none'}. Both files must be whole, and of one release"
            )
    findings.problems += _first_of(faults)


def _first_of(faults: list[str]) -> list[str]:
    """One message for faults that may number as many as the rows."""
    return faults if len(faults) < 2 else [f"{faults[0]} (and {len(faults) - 1:,} more)"]


def _notes(clips: dict[str, Clip]) -> list[str]:
    notes = ["Ratings are mapped from 1 to 7 to -1 to 1."]
    tests = sorted({clip.split.capitalize() for clip in clips.values() if clip.split in _TEST_SETS})
    if tests:
        notes.append(f"The test partition is {' and '.join(tests)}.")
    unknown = sum(not clip.speaker for clip in clips.values())
    if unknown:
        notes.append(
            f"The speaker is unknown in {unknown:,} of {len(clips):,} clips. There each podcast or tape, "
            "by the first number of the name, counts as a speaker, so one person may be both trained on and "
            "scored."
        )
    if clips and not any(key.startswith("msp-podcast") for key in clips):
        notes.append("These clips are not named as MSP-Podcast's. If they are WHiSER's, cite that corpus.")
    return notes
