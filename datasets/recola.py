import re
from itertools import combinations
from pathlib import Path

import numpy as np

from lubench import Corpus, Ratings, Recording, Speech, UserError
from lubench.kit import (
    Exclusions,
    Findings,
    Release,
    Sheet,
    Tree,
    audio_files,
    audio_of,
    check_span,
    count_unrated,
    files,
    to_frames,
)
from lubench.metrics import ccc

TARGETS = ("arousal", "valence")
#: The folders of the ratings and of the audio.
LAYOUTS = {
    "AVEC 2016": ("ratings_individual", "recordings_audio"),
    "AVEC 2018": ("labels/individual", "recordings/audio"),
    "original": ("emotional_behaviour", "RECOLA-Audio-recordings"),
}
#: AVEC's partitions of the original release. Its five other subjects are in neither.
SUBJECTS = {"train": (16, 21, 23, 25, 37, 39, 41, 46, 56), "dev": (19, 26, 28, 30, 34, 42, 45, 64, 65)}
_RATED = 18


class Recola(Release):
    """RECOLA: six raters' traces of French speech. The AVEC 2016, AVEC 2018 or original release."""

    name = "recola"
    licence = "An end-user licence agreement with its makers, for research"
    source = "https://diuf.unifr.ch/main/diva/recola/download.html"
    citation = (
        "Ringeval, Sonderegger, Sauer, Lalanne: Introducing the RECOLA Multimodal Corpus of Remote "
        "Collaborative and Affective Interactions. IEEE Face and Gesture Recognition, 2013"
    )
    published = "The paper's averages: a mean of 0.01 and 0.11, and a spread of 0.23 and 0.14."

    #: Whether each rater's level in a recording is replaced by a common one, as for AVEC's gold standard.
    centred: bool = True

    def read(self, path: Path, excluded: Exclusions) -> Corpus:
        tree, findings = Tree(path, "RECOLA"), Findings()
        layouts = [name for name, (rated, _) in LAYOUTS.items() if tree.find(f"{rated}/arousal")]
        if len(layouts) > 1:
            raise UserError(f"{path}: holds the {' and the '.join(layouts)} release. Give the folder of one.")
        if not layouts:
            tree.refuse(" or ".join(f"{rated}/arousal" for rated, _ in LAYOUTS.values()))
        rated, heard = LAYOUTS[layouts[0]]
        folders = {target: tree.need(f"{rated}/{target}") for target in TARGETS}
        sheets = {target: files(folder, ".csv", findings, excluded) for target, folder in folders.items()}
        audio = audio_files(audio_folder := tree.need(heard))
        stems = sorted(set().union(*sheets.values()))
        count_unrated(audio, stems, excluded, findings)

        def read(stem: str, own: Findings) -> Recording | None:
            given = {target: sheets[target][stem] for target in TARGETS if stem in sheets[target]}
            first = next(iter(given.values()))
            if (partition := _partition(stem)) is None:
                own.leave_out("recordings in neither of AVEC's partitions", first.stem)
                return None
            for target in [target for target in TARGETS if target not in given]:
                own.problems.append(f"{folders[target]}: no {first.name}, though its other target is there")
            speech, ratings = None, {}
            with own.catching():
                speech = Speech.from_file(audio_of(first.stem, audio, audio_folder))
            for target, file in given.items():
                with own.catching():
                    times, values, raters = _read_sheet(file, own)
                    if speech:
                        check_span(file, times, speech, own)
                        traces = np.stack([to_frames(times, v, speech.frames) for v in values.T], axis=1)
                        ratings[target] = Ratings(centre(traces) if self.centred else traces, raters=raters)
            return Recording(first.stem, first.stem, partition, speech, ratings) if speech else None

        recordings = list(filter(None, findings.each(read, stems)))
        traces = "centred on a common level, as for AVEC's gold standard" if self.centred else "as rated"
        findings.notes += [f"RECOLA's {layouts[0]} release, with each rater's trace {traces}."]
        findings.expect(len(recordings), _RATED, "rated recordings")
        expected = {
            f"{name} recordings": (sum(each.partition == name for each in recordings), "9")
            for name in SUBJECTS
        }
        return findings.corpus(recordings, per_clip=False, expected=expected)


def _read_sheet(file: Path, findings: Findings) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The times, the ratings as [times, raters], and the raters."""
    sheet = Sheet.read(file, ["time"], ())
    columns = [name for name in sheet.filled if name not in ("time", "_1")]
    # Beside the release's own names, another column is no rater: it may be their mean.
    named = [name for name in columns if re.fullmatch("f[fm][0-9]", name)] or columns
    raters = [name for name in named if sheet.filled[name]]
    findings.leave_out("columns that are empty, or no rater's", file.name, len(columns) - len(raters))
    if not raters:
        raise UserError(f"{file}: no rater's column holds a rating")
    times, values = sheet.numbers("time"), np.stack([sheet.numbers(rater) for rater in raters], axis=1)
    sheet.refuse(~(times >= 0), "time", "is not a number of seconds")
    _, first, group = np.unique(times, return_index=True, return_inverse=True)
    for rater, column in zip(raters, values.T, strict=True):
        sheet.refuse(np.abs(column) > 1 + 1e-6, rater, "is off the scale of -1 to 1")
        same = np.isclose(column, column[first][group], rtol=0, atol=0, equal_nan=True)
        sheet.refuse(~same, rater, "conflicts with an earlier row for the same time")
    findings.leave_out("repeated rows", file.name, len(times) - len(first))
    times, values = times[first], values[first]
    findings.leave_out("empty ratings", file.name, np.isnan(values).sum())
    return times, values, [name.upper() for name in raters]


def centre(traces: np.ndarray) -> np.ndarray:
    """Move [frames, raters] to one level: the raters' own, weighted by their mean CCC with the others."""
    present = ~np.isnan(traces)
    levels, weights = np.nansum(traces, axis=0) / present.sum(0).clip(min=1), np.zeros(traces.shape[1])
    for a, b in combinations(range(traces.shape[1]), 2):
        both = present[:, a] & present[:, b]
        weights[[a, b]] += np.nan_to_num(ccc(traces[both, a], traces[both, b]))
    rated = levels[present.any(axis=0)]
    # Negative weights can put the level beyond every rater's, and then count as 0.
    for each in (weights, weights.clip(min=0), present.any(axis=0)):
        if (
            each.sum() > 0
            and rated.min() - 1e-9 <= (level := each @ levels / each.sum()) <= rated.max() + 1e-9
        ):
            return traces - levels + level
    return traces


def _partition(stem: str) -> str | None:
    if match := re.fullmatch(r"(train|dev|test)(el)?_?\d+", stem):
        return match[1]
    return next((name for name, subjects in SUBJECTS.items() if stem in {f"p{n}" for n in subjects}), None)
