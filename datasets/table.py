from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from lubench import Adapter, Corpus, Recording, Speech, UserError
from lubench.kit import (
    FRAME_RATE,
    WORKBOOK_SUFFIXES,
    CorpusCache,
    Findings,
    Locator,
    Positive,
    Problems,
    Sheet,
    read_supplied,
    respell,
)

from ._table_advice import advice
from ._table_audio import AudioFolder
from ._table_columns import SOURCES, TIMES, Layout, check_columns
from ._table_keys import (
    SKIP,
    VARIES,
    first_of_recording,
    read_attributes,
    read_keys,
    read_partitions,
    speakers_in_names,
)
from ._table_ratings import Rows, clip_ratings, merge_repeats, read_values, trace_ratings
from ._table_segments import cut_segments, name_segments
from ._table_times import TraceEnd, read_times, refuse_overrun, refuse_tiny_share
from ._table_votes import Votes, as_mapping, read_votes
from ._table_wide import stack_raters


class Table(Adapter):
    """Your own data: a CSV file or workbook of ratings or votes, of clips, segments or over time."""

    name = "table"

    #: The lowest and highest rating, which are mapped to -1 and 1. Without it, values stay as they are.
    scale: tuple[float, float] | None = None
    #: lubench's name for a column to the file's, in which a `*` stands for the rater. `{speaker: file}` says
    #: that every file has another speaker.
    columns: Mapping[str, str] = {}
    #: The rating columns. By default, those of arousal, valence and dominance that are there.
    targets: tuple[str, ...] = ()
    #: A regular expression whose group finds the speaker in the file's name.
    speaker_pattern: str | None = None
    #: Where the audio is, at any depth, relative to the table.
    audio_folder: str | None = None
    #: What values of the column `partition` mean: train, dev, test or skip.
    partitions: Mapping[str, str] = {}
    #: The unit of times that are bare numbers.
    time_unit: Literal["s", "ms", "min", "h"] = "s"
    #: The columns that count each emotion's votes, or a map from the emotions to them.
    counts: tuple[str, ...] | Mapping[str, str] = ()
    #: The emotions that are modelled, or a map from the table's words to them. By default every word.
    classes: tuple[str, ...] | Mapping[str, str] = ()
    #: Numbers that stand for an absent rating.
    missing: tuple[float, ...] = ()
    #: For the column `features`: rows per second, and the seconds that a row covers (by default one step).
    feature_rate: Positive | None = None
    feature_window: Positive | None = None

    def load(self, path: Path) -> Corpus:
        if path.is_dir():
            path = _table_in(path)
        audio = AudioFolder(path.parent / Path(self.audio_folder).expanduser()) if self.audio_folder else None
        cache = CorpusCache(self, path.parent, [path.name], about=audio and audio.files)
        try:
            return cache.get(lambda: self._read(path, audio, cache))
        except UserError as error:
            found = error if isinstance(error, Problems) else Problems([str(error)])
            hint = advice(path, self.settings())
            if not hint:
                raise
            first, *rest = found.problems
            raise Problems([f"{first.rstrip('.')}. {hint}", *rest], found.corpus) from error

    def _read(self, path: Path, audio: AudioFolder | None, cache: CorpusCache) -> Corpus:
        findings, layout = (
            Findings(),
            Layout.from_settings(self.columns, self.targets, as_mapping(self.counts)),
        )
        sheet = self._read_sheet(path, layout, findings)
        columns = _columns_in_use(sheet, findings)
        group = self.group and respell(sheet.source.name(self.group), columns)
        check_columns(sheet, layout, group, bool(self.speaker_pattern))
        self._check_settings(path, columns)
        sheet, keys = self._read_keys(sheet, columns, audio, findings)
        rows = Rows({name: keys[name].array.codes for name in ("recording", "rater") if name in keys}, {})
        if "time" in columns:
            with findings.catching():
                rows.keys["time"] = read_times(sheet, "time")
        unplaced = bool(findings.problems)
        for target in [target for target in layout.targets if target in columns]:
            rows.values[target] = read_values(sheet, target, self.scale, self.missing, findings)
        folders = {name: path.parent for name in SOURCES if name in columns}
        folders |= {"file": audio.root} if audio else {}
        if unplaced:
            named = set(keys["file"].cat.categories) - {".", ""} if "file" in columns else set()
            findings.each(lambda file, _: Speech.from_file(folders["file"] / file), sorted(named))
            raise Problems(findings.problems)

        votes = read_votes(sheet, layout, keys, as_mapping(self.classes), self.missing, findings)
        others = layout.others(columns) + [name for name in ("fold", "emotion") if name in columns]
        others = [name for name in others if name not in votes.columns]
        attributes = read_attributes(sheet, others, group, rows.keys["recording"], findings)
        if self.group and group in attributes:
            attributes[self.group] = attributes.pop(group)
        merged = merge_repeats(sheet, rows, findings)
        kept = [
            at for at in merged if rows.any_rated(at) or rows.keys["recording"][at[0]] in votes.categories
        ]
        findings.left_out["files without a rating"] = len(merged) - len(kept)
        if not kept:
            raise Problems(findings.problems or [f"{path}: every rating is empty"])

        firsts = np.array([at[0] for at in kept])
        files = pd.DataFrame(keys, copy=False).iloc[firsts].astype(str)
        cache.depend_on(
            str(Path(self.audio_folder or "", file).expanduser()) if name == "file" else file
            for name in folders
            for file in files[name].unique()
        )
        if "start" in columns:
            speeches = cut_segments(sheet, firsts, files["file"].tolist(), folders["file"], findings)
        else:
            speeches = findings.each(
                lambda named, _: self._speech(folders, named, "time" in columns),
                files[list(folders)].to_dict("records"),
            )
        recordings = _recordings(
            sheet, keys, rows, zip(kept, speeches, strict=True), attributes, votes, findings
        )
        return findings.corpus(
            recordings, "time" not in columns, self.scale and (-1.0, 1.0), scheme=votes.scheme
        )

    def _read_sheet(self, path: Path, layout: Layout, findings: Findings) -> Sheet:
        """The table, with a row per rating."""
        sheet = Sheet.read(
            path,
            [SOURCES],
            text=[name for name in layout.known if not layout.holds_numbers(name)],
            numbers=layout.holds_numbers,
            renamed=layout.renamed,
            others_as_text=True,
            times=TIMES,
            time_unit=self.time_unit,
            spelled=layout.known,
        )
        return stack_raters(sheet, layout, findings) if layout.patterns else sheet

    def _read_keys(
        self, sheet: Sheet, columns: list[str], audio: AudioFolder | None, findings: Findings
    ) -> tuple[Sheet, dict[str, pd.Series]]:
        """The rows that are not skipped, and the recording, file, speaker, partition and rater of each."""
        keys = {}
        if "partition" in columns:
            keys["partition"] = read_partitions(sheet, self.partitions, findings)
            used = np.flatnonzero(keys["partition"] != SKIP)
            if not len(used):
                raise UserError(f"{sheet.path}: `partitions` skips every row")
            if len(used) < len(sheet.lines):
                findings.left_out["rows of skipped partitions"] = len(
                    set(sheet.lines) - set(sheet.lines[used])
                )
                sheet, keys["partition"] = sheet.take(used), pd.Series(keys["partition"].array[used])
        keys |= read_keys(sheet, columns, audio, findings)
        if self.speaker_pattern:
            keys["speaker"] = speakers_in_names(sheet, keys["file"], self.speaker_pattern, findings)
        elif "speaker" not in keys:
            keys["speaker"] = keys["file"]
            findings.notes.append("The table names no speakers, so each file counts as its own speaker.")
        keys["recording"] = keys["file"]
        if "start" in columns:
            with findings.catching():
                keys["recording"] = name_segments(sheet, keys["file"])
        if not findings.problems:
            for name in [name for name in ("features", "speaker", "partition") if name in columns]:
                with findings.catching():
                    sheet.refuse(
                        first_of_recording(keys[name], keys["recording"].array.codes)[1], name, VARIES
                    )
        return sheet, keys

    def _check_settings(self, path: Path, columns: list[str]) -> None:
        """Refuse a setting that the table has no use for, or lacks."""
        if "features" not in columns:
            if self.feature_rate or self.feature_window:
                raise UserError(f"{path}: `feature_rate` and `feature_window` need a column `features`")
        elif not self.feature_rate and ("time" in columns or self.feature_window):
            raise UserError(
                f"{path}: the column `features` needs its rows per second, as in --set feature_rate=2"
            )
        for setting, column in (("audio_folder", "file"), ("partitions", "partition")):
            if getattr(self, setting) and column not in columns:
                raise UserError(f"{path}: `{setting}` needs a column `{column}`")

    def _speech(self, folders: Mapping[str, Path], named: Mapping[str, str], traces: bool) -> Speech:
        """One recording's audio, features or both."""
        speech = Speech.from_file(folders["file"] / named["file"]) if "file" in named else None
        if "features" in named:
            path = folders["features"] / named["features"]
            speech = read_supplied(path, self.feature_rate, self.feature_window, not traces, speech)
        assert speech
        return speech.at_frame_rate(self.frame_rate or self.feature_rate or FRAME_RATE) if traces else speech


def _table_in(folder: Path) -> Path:
    """The folder's `ratings.csv`, or else its one workbook of that name."""
    locate = Locator(folder)
    paths = [folder / locate(f"ratings{suffix}") for suffix in (".csv", *WORKBOOK_SUFFIXES)]
    found = [path for path in paths if path.is_file()]
    if not found:
        raise UserError(f"{folder}: holds no ratings.csv or ratings.xlsx. Give the file itself.")
    if len(found) > 1 and found[0] != paths[0]:
        raise UserError(f"{folder}: holds both {found[0].name} and {found[1].name}. Give the file itself.")
    return found[0]


def _columns_in_use(sheet: Sheet, findings: Findings) -> list[str]:
    """A template leaves its unused columns empty."""
    sources = [name for name in SOURCES if sheet.filled.get(name)]
    sources = sources or [name for name in SOURCES if name in sheet.filled]
    columns = [name for name, filled in sheet.filled.items() if filled or name in sources]
    empty = [name for name in sheet.filled if name not in columns and not name.startswith("_")]
    findings.notes += [f"The column {name} is empty." for name in empty]
    if "features" in sources:
        findings.notes.append(
            "The table's own features stand in for openSMILE's in every method that takes those."
        )
    return columns


def _recordings(
    sheet: Sheet,
    keys: dict[str, pd.Series],
    rows: Rows,
    parts: Iterable[tuple[np.ndarray, Speech | None]],
    attributes: dict[str, np.ndarray],
    votes: Votes,
    findings: Findings,
) -> list[Recording]:
    """The recordings whose audio could be read. `parts` has each one's rows and audio."""
    texts = {name: (column.cat.categories.tolist(), column.array.codes) for name, column in keys.items()}
    raters = texts["rater"][0] if "rater" in texts else ["rater"]
    recordings, ends = [], []
    for at, speech in parts:
        if speech is None:
            continue
        own, code = rows.take(at), rows.keys["recording"][at[0]]
        key = {name: words[codes[at[0]]] for name, (words, codes) in texts.items()}
        with findings.catching():
            if "time" in own.keys:
                last = at[own.keys["time"].argmax()]
                ends.append(
                    TraceEnd(key["file"], rows.keys["time"][last], sheet.lines[last], len(at), speech.seconds)
                )
                refuse_overrun(sheet.path, ends[-1], speech.has_audio)
                ratings = trace_ratings(own, raters, speech, findings.left_out)
            else:
                ratings = clip_ratings(own, raters)
            facts = {name: values[code] for name, values in attributes.items() if values[code]}
            recordings.append(
                Recording(
                    key["recording"],
                    key["speaker"],
                    key.get("partition"),
                    speech,
                    ratings,
                    categories=votes.categories.get(code),
                    attributes=facts,
                )
            )
    with findings.catching():
        refuse_tiny_share(sheet.path, ends)
    return recordings
