import csv
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Literal

import numpy as np

from lubench import Corpus, Ratings, Recording, Speech, UserError
from lubench.kit import (
    FRAME_RATE,
    SAMPLE_RATE,
    CorpusCache,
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
    read_features,
    read_text,
    refuse_hollow,
    to_frames,
)

TARGETS = ("arousal", "valence")
RATINGS = "annotations per each rater/dynamic (per second annotations)"
EXCERPTS, SONGS = 1744, 58
#: The highest ids of the songs of 2013 and 2014.
LAST_OF_2013, LAST_OF_2014 = 1000, 2000
FEATURE_RATE, FEATURE_WINDOW = 2, 1
#: The rows of features that lie within an excerpt of 45 s.
EXCERPT_ROWS = 89
_START = "start of the segment (min.sec)"
#: By the song's id and the target, the file of ratings.
Songs = dict[str, dict[str, Path]]


class Deam(Release):
    """DEAM: crowd raters' traces of music. The whole songs are the test partition."""

    name = "deam"
    licence = "Creative Commons, reported as BY-NC: non-commercial use only"
    source = "https://cvml.unige.ch/databases/DEAM/"
    citation = (
        "Aljanaki, Yang, Soleymani: Developing a benchmark for emotional analysis of music. "
        "PLoS ONE 12(3), 2017"
    )

    #: What methods get. `auto` is the audio, or the release's features in a copy without audio.
    inputs: Literal["auto", "audio", "features"] = "auto"
    #: Leaves out the excerpts of 2013, whose features need the offsets in `songs_info.csv`.
    skip_2013: bool = False

    def read(self, path: Path, excluded: Exclusions) -> Corpus:
        tree, findings = Tree(path, "DEAM"), Findings()
        sheets = {t: files(tree.need(f"{RATINGS}/{t}"), ".csv", findings, excluded) for t in TARGETS}
        stems, songs = sorted(set().union(*sheets.values())), {}
        for stem in stems:
            given = {target: sheets[target][stem] for target in TARGETS if stem in sheets[target]}
            name = next(iter(given.values())).name
            if not re.fullmatch("[0-9]+", stem):
                findings.leave_out("files that are not named for a song", name)
            elif self.skip_2013 and int(stem) <= LAST_OF_2013:
                findings.leave_out("excerpts of 2013", name)
            else:
                findings.leave_out("targets without a file", name, len(TARGETS) - len(given))
                songs[stem] = given
        if self.inputs == "features" or (
            self.inputs == "auto" and not tree.find("MEMD_audio") and tree.find("features")
        ):
            return self._with_features(tree, songs, findings)
        folder = None
        with findings.catching():
            folder = tree.need("MEMD_audio")
        audio = audio_files(folder)
        count_unrated(audio, stems, excluded, findings)

        def speech(stem: str) -> Speech | None:
            return Speech.from_file(audio_of(stem, audio, folder)) if folder else None

        return _corpus(songs, speech, self.frame_rate or FRAME_RATE, findings)

    def _with_features(self, tree: Tree, songs: Songs, findings: Findings) -> Corpus:
        found = files(folder := tree.need("features"), ".csv", Findings())
        starts = _read_starts(tree, [stem for stem in songs if int(stem) <= LAST_OF_2013])
        findings.notes.append(
            "The release's own features stand in for eGeMAPS in every method that takes it."
        )

        def speech(stem: str) -> Speech:
            values = read_features(found.get(stem, folder / f"{stem}.csv"), FEATURE_RATE)
            if stem in starts:
                if starts[stem] * FEATURE_RATE >= len(values):
                    raise UserError(f"{found[stem]}: ends before its excerpt starts, at {starts[stem]} s")
                values = values[starts[stem] * FEATURE_RATE :][:EXCERPT_ROWS]
            return Speech.from_features(values, FEATURE_RATE, FEATURE_WINDOW)

        def read() -> Corpus:
            return _corpus(songs, speech, self.frame_rate or FEATURE_RATE, findings)

        inputs = [file for given in songs.values() for file in given.values()] + list(found.values())
        about = [file.parts[-2:] for file in inputs], starts, vars(findings)
        return read() if findings.problems else CorpusCache(self, Path(), inputs, about).get(read)


def _corpus(
    songs: Songs, speech_of: Callable[[str], Speech | None], rate: float, findings: Findings
) -> Corpus:
    def read(stem: str, own: Findings) -> Recording:
        tables = {}
        for target, file in songs[stem].items():
            with own.catching():
                tables[target] = read_traces(file, own)
        if (speech := speech_of(stem)) is None:
            # The corpus is refused, but `inspect` can still describe its ratings.
            last = max((times[-1] for times, *_ in tables.values()), default=0)
            speech = Speech(stem, round(SAMPLE_RATE * last), has_audio=False)
        speech, ratings = speech.at_frame_rate(rate), {}
        for target, (times, values, raters) in tables.items():
            check_span(songs[stem][target], times, speech, own)
            traces = np.stack([to_frames(times, row, speech.frames, rate) for row in values], axis=1)
            ratings[target] = Ratings(traces, raters=raters)
        number = int(stem)
        partition = "test" if number > LAST_OF_2014 else "train" if number % 5 else "dev"
        year = "2013" if number <= LAST_OF_2013 else "2014" if number <= LAST_OF_2014 else "2015"
        return Recording(stem, stem, partition, speech, ratings, attributes={"year": year})

    recordings = list(filter(None, findings.each(read, songs)))
    whole = sum(recording.partition == "test" for recording in recordings)
    findings.notes.append(
        "Music, not speech: each song counts as a speaker. Test is the whole songs, and dev the "
        "excerpts whose number divides by 5. Ratings start at 15 s, and were given at 2 Hz."
    )
    findings.expect(len(recordings), EXCERPTS + SONGS, "songs")
    expected = {"excerpts": (len(recordings) - whole, f"{EXCERPTS:,}"), "whole songs": (whole, f"{SONGS}")}
    return findings.corpus(recordings, per_clip=False, expected=expected)


def _read_starts(tree: Tree, stems: Collection[str]) -> dict[str, int]:
    """The second of its song at which each of these excerpts starts."""
    if not stems:
        return {}
    file = tree.find_file("songs_info.csv")
    if file is None:
        raise UserError(
            f"{tree.root}: no songs_info.csv. The features of the songs up to {LAST_OF_2013} describe whole "
            "songs, and that file of the 2013 release says where each rated excerpt starts. Put it in this "
            "folder, or leave these songs out with --set skip_2013=true."
        )
    sheet = Sheet.read(file, ["song_id", _START], ["song_id"], [_START])
    # The digits after the point are seconds: 0.2 is 20 s.
    minutes, seconds = np.divmod(np.rint(100 * sheet.numbers(_START)), 100)
    sheet.refuse(~((minutes >= 0) & (seconds < 60)), _START, "is not minutes.seconds")
    starts = dict(zip(sheet.text["song_id"], (60 * minutes + seconds).astype(int).tolist(), strict=True))
    if missing := [stem for stem in stems if stem not in starts]:
        raise UserError(f"{file}: has no row for {len(missing):,} of the rated songs, such as {missing[0]}")
    return {stem: starts[stem] for stem in stems}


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
