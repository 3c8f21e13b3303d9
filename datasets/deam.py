import csv
import re
from pathlib import Path

import numpy as np

from lubench import Corpus, Ratings, Recording, Speech, UserError
from lubench.kit import SAMPLE_RATE, Findings, read_text, read_whole, refuse_hollow, to_frames

from ._licensed import Release, audio_of, check_span, count_unrated
from ._tree import Exclusions, Tree, audio_files, files

TARGETS = ("arousal", "valence")
RATINGS = "annotations per each rater/dynamic (per second annotations)"
EXCERPTS, SONGS = 1744, 58


class Deam(Release):
    """DEAM: crowd raters' traces of music. The whole songs are the test partition."""

    name = "deam"
    licence = "Creative Commons, reported as BY-NC: non-commercial use only"
    source = "https://cvml.unige.ch/databases/DEAM/"
    citation = (
        "Aljanaki, Yang, Soleymani: Developing a benchmark for emotional analysis of music. "
        "PLoS ONE 12(3), 2017"
    )

    def read(self, path: Path, excluded: Exclusions) -> Corpus:
        tree, findings = Tree(path, "DEAM"), Findings()
        sheets = {t: files(tree.need(f"{RATINGS}/{t}"), ".csv", findings, excluded) for t in TARGETS}
        audio_folder = None
        with findings.catching():
            audio_folder = tree.need("MEMD_audio")
        audio, stems = audio_files(audio_folder), sorted(set().union(*sheets.values()))
        count_unrated(audio, stems, excluded, findings)

        def read(stem: str, own: Findings) -> Recording | None:
            given = {target: sheets[target][stem] for target in TARGETS if stem in sheets[target]}
            first = next(iter(given.values()))
            if not re.fullmatch("[0-9]+", stem):
                own.leave_out("files that are not named for a song", first.name)
                return None
            own.leave_out("targets without a file", first.name, len(TARGETS) - len(given))
            tables = {}
            for target, file in given.items():
                with own.catching():
                    tables[target] = read_traces(file, own)
            if audio_folder:
                speech = read_whole(audio_of(stem, audio, audio_folder))
            else:
                # The corpus is refused, but `inspect` can still describe its ratings.
                last = max((times[-1] for times, *_ in tables.values()), default=0)
                speech = Speech(stem, round(SAMPLE_RATE * last), has_audio=False)
            ratings = {}
            for target, (times, values, raters) in tables.items():
                check_span(given[target], times, speech, own)
                traces = np.stack([to_frames(times, row, speech.frames) for row in values], axis=1)
                ratings[target] = Ratings(traces, raters=raters)
            partition = "test" if int(stem) > 2000 else "train" if int(stem) % 5 else "dev"
            return Recording(stem, stem, partition, speech, ratings)

        recordings = list(filter(None, findings.each(read, stems)))
        songs = sum(recording.partition == "test" for recording in recordings)
        findings.notes += [
            "Music, not speech: each song counts as a speaker. Test is the whole songs, and dev the "
            "excerpts whose number divides by 5. Ratings start at 15 s, and are interpolated from 2 Hz.",
        ]
        findings.expect(len(recordings), EXCERPTS + SONGS, "songs")
        expected = {
            "excerpts": (len(recordings) - songs, f"{EXCERPTS:,}"),
            "whole songs": (songs, f"{SONGS}"),
        }
        return findings.corpus(recordings, per_clip=False, expected=expected)


def read_traces(file: Path, findings: Findings) -> tuple[np.ndarray, np.ndarray, list[str] | None]:
    """The times in seconds, the ratings as [raters, times], and the raters if the file names them."""
    lines = enumerate(csv.reader(read_text(file).replace("\0", " ").splitlines()), 1)
    rows = [(line, [cell.strip() for cell in row]) for line, row in lines if "".join(row).strip()]
    header = [name.lower() for name in rows.pop(0)[1]] if rows else []
    named = header[:1] == ["workerid"]
    stamps = [re.fullmatch("sample_([0-9]{1,8})ms", name) for name in header[named:]]
    times = np.array([int(stamp[1]) / 1000 for stamp in stamps if stamp])
    if not (rows and stamps and all(stamps) and (np.diff(times) > 0).all()):
        refuse_hollow(file)
        raise UserError(f"{file}: needs rising columns such as sample_15000ms, and a row for each rater")
    traces: dict[str, np.ndarray] = {}
    for line, cells in rows:
        if len(cells) != len(header):
            raise UserError(f"{file}, line {line}: has {len(cells)} fields, and the header {len(header)}")
        try:
            values = np.array([cell or "nan" for cell in cells[named:]], float)
        except ValueError as error:
            raise UserError(f"{file}, line {line}: {error}") from error
        if (off := np.abs(values) > 1 + 1e-6).any():
            raise UserError(f"{file}, line {line}: {values[off][0]:g} is off the scale of -1 to 1")
        findings.leave_out("empty ratings", file.name, np.isnan(values).sum())
        # The release has a few. One person twice would pass for two raters who agree.
        if traces.setdefault(cells[0] if named else str(line), values) is not values:
            findings.leave_out("second traces of one song by the same rater", file.name)
    return times, np.stack(list(traces.values())), list(traces) if named else None
