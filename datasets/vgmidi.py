import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import numpy as np

from lubench import Caution, Corpus, Ratings, Recording, Speech, UserError
from lubench.kit import (
    FRAME_RATE,
    SAMPLE_RATE,
    Exclusions,
    Findings,
    Release,
    Tree,
    audio_files,
    folded,
    to_frames,
)

from ._json_files import read_json

TARGETS = ("arousal", "valence")
ROUNDS = ("vgmidi_raw_1.json", "vgmidi_raw_2.json")
PIECES = 200
ORIGINAL = "Original audio: the files under the makers' names are taken to be what the raters heard."
RENDERED = (
    "it is made from the MIDI files, and is not what the raters heard. Its sound differs, and its timing can "
    "drift against the ratings."
)
#: The first round lists its audio by title alone. These titles are ambiguous, or differ from the file's.
ORIGINAL_NAMES = {
    "Boggys Igloo H": "BanjoKazooie_BoggysIglooHappy",
    "Boggys Igloo S": "BanjoKazooie_BoggysIglooSad",
    "Highwind takes to the Skies": "Final_Fantasy_7_AHighwindtakestotheSkies",
    "Main Theme": "Final_Fantasy_7_MainTheme",
    "Overworld": "Final_Fantasy_7_Overworld",
    "SMB Main Theme": "Super_Mario_Bros_MainTheme",
    "SMW Overworld": "Super_Mario_World_Overworld",
    "Stone Tower Temple": "Legend_Of_Zelda_The_Majoras_Mask_StoneTowerTempleInverted",
}
#: The music may end this many seconds from the listed duration, which is about one bin.
TOLERANCE = 2.0
#: A renderer adds a tail of fading sound. A block of 0.1 s with this share of the mean power is still music.
_MUSIC_POWER, _BLOCK = 0.1, SAMPLE_RATE // 10


@dataclass(frozen=True)
class Piece:
    """A piece as a round lists it. Its `duration` in seconds is rated in `measures` equal bins."""

    duration: float
    measures: int
    midi: str
    audio: str

    @property
    def stem(self) -> str:
        """`<series>_<console>_<game>_<title>`."""
        return PurePosixPath(self.midi).stem


@dataclass(frozen=True)
class Annotation:
    """One rater's traces of one piece. Their age and their words tell a form that was sent twice."""

    arousal: list[float | None]
    valence: list[float | None]
    age: Any = None
    ex1_description: Any = None


@dataclass(frozen=True)
class Round:
    pieces: dict[str, Piece]
    annotations: dict[str, Annotation]


@dataclass(frozen=True)
class RatedPiece:
    """A piece with each target's ratings, as [raters, measures]."""

    piece: Piece
    traces: dict[str, np.ndarray]


class Vgmidi(Release):
    """VGMIDI: about 30 raters' traces for each of 200 piano pieces from video games."""

    name = "vgmidi"
    licence = "None stated. The music is from commercial games"
    source = "https://github.com/lucasnfe/vgmidi"
    citation = "Ferreira, Whitehead: Learning to Generate Music with Sentiment. ISMIR, 2019"

    #: The makers' files, or renderings that are named as the MIDI files. `auto` takes what has more pieces.
    audio: Literal["auto", "original", "rendered"] = "auto"

    def read(self, path: Path, excluded: Exclusions) -> Corpus:
        tree, findings = Tree(path, "VGMIDI"), Findings()
        folder = tree.need("annotations")
        rounds = [folder / name for name in ROUNDS if (folder / name).is_file()]
        if not rounds:
            raise UserError(f"{folder}: holds neither {' nor '.join(ROUNDS)}")
        rated = [each for file in rounds for each in _read_round(file, excluded, findings)]
        kind, audio = self._choose_audio(tree, [each.piece for each in rated])

        def read(each: RatedPiece, own: Findings) -> Recording | None:
            if each.piece not in audio:
                own.leave_out(f"pieces without {kind} audio", each.piece.stem)
                return None
            speech = Speech.from_file(audio[each.piece])
            if not _has_duration(speech, each.piece.duration):
                own.leave_out("pieces whose audio does not have the listed duration", each.piece.stem)
                return None
            return _recording(each, speech.at_frame_rate(self.frame_rate or FRAME_RATE))

        recordings = list(filter(None, findings.each(read, rated)))
        if kind == "rendered":
            findings.cautions[Caution.RENDERED] = RENDERED
        else:
            findings.notes.append(ORIGINAL)
        findings.notes.append(
            "Music, not speech: each game counts as a speaker. A rating is the last position in a bin of "
            "about 2 s, and frames between the ends of bins are interpolated."
        )
        findings.expect(len(recordings), PIECES, "pieces")
        expected = {"pieces": (len(recordings), f"{PIECES}")}
        return findings.corpus(recordings, per_clip=False, expected=expected)

    def _choose_audio(self, tree: Tree, pieces: list[Piece]) -> tuple[str, dict[Piece, Path]]:
        """One kind of audio for all pieces, since a method could tell two kinds apart by their sound."""
        files = audio_files(tree.find("audio"))
        found = {
            "original": _find_originals(pieces, files),
            "rendered": {each: files[folded(each.stem)] for each in pieces if folded(each.stem) in files},
        }
        kind = max(found, key=lambda name: len(found[name])) if self.audio == "auto" else self.audio
        if pieces and not found[kind]:
            raise UserError(
                f"{tree.root}: labelled/audio has no {kind} audio of the rated pieces. To render it, turn "
                "each file of labelled/midi into a WAV file of the same name there: see docs/open-corpora.md."
            )
        return kind, found[kind]


def _read_round(file: Path, excluded: Exclusions, findings: Findings) -> list[RatedPiece]:
    """The rated pieces of one file. Its piece ids mean nothing in the other."""
    content = read_json(file, Round)
    by_piece: dict[str, dict[str, Annotation]] = defaultdict(dict)
    for key, annotation in content.annotations.items():
        identity = key.partition("_")[0]
        if identity not in content.pieces:
            findings.leave_out("annotations of pieces that are not listed", f"{file.name}: {identity}")
        elif annotation.age is not None and annotation in by_piece[identity].values():
            # One person twice would pass for two raters who agree.
            findings.leave_out("annotations that were sent twice", f"{file.name}: {key}")
        else:
            by_piece[identity][key] = annotation
    rated = []
    for identity, piece in content.pieces.items():
        if excluded(piece.stem):
            findings.leave_out("excluded pieces", piece.stem)
            continue
        with findings.catching():
            _check_piece(piece, f"{file}, at pieces/{identity}")
            traces = _traces(by_piece[identity], piece.measures, file, findings)
            if traces:
                rated.append(RatedPiece(piece, traces))
            else:
                findings.leave_out("pieces without ratings", piece.stem)
    return rated


def _check_piece(piece: Piece, place: str) -> None:
    if not (0 < piece.duration < math.inf and piece.measures > 0):
        raise UserError(f"{place}: the duration and the measures must be above 0")
    if piece.stem.count("_") < 3:
        raise UserError(f"{place}: {piece.midi!r} is not named <series>_<console>_<game>_<title>.mid")


def _traces(
    annotations: Mapping[str, Annotation], measures: int, file: Path, findings: Findings
) -> dict[str, np.ndarray]:
    traces = defaultdict(list)
    for key, annotation in annotations.items():
        for target in TARGETS:
            values = np.array(getattr(annotation, target), float)
            off_scale = values[np.abs(values) > 1]
            if len(off_scale):
                raise UserError(
                    f"{file}, at annotations/{key}/{target}: {off_scale[0]:g} is off the scale of -1 to 1"
                )
            if len(values) == measures:
                findings.leave_out("empty ratings", f"{file.name}: {key}", np.isnan(values).sum())
                traces[target].append(values)
            else:
                findings.leave_out("traces of another length than their piece", f"{file.name}: {key}")
    return {target: np.stack(traces[target]) for target in TARGETS if traces[target]}


def _find_originals(pieces: list[Piece], files: Mapping[str, Path]) -> dict[Piece, Path]:
    """The makers' file of each piece: that of the listed name, or else the only `<game>_<title>`."""
    renderings = {folded(piece.stem) for piece in pieces}
    by_title = defaultdict(list)
    for stem, file in files.items():
        # The makers' names have no spaces, which tells them from renderings of pieces that are not read.
        if stem not in renderings and " " not in stem:
            by_title[_letters(stem.rpartition("_")[2])].append(file)
    found = {}
    for piece in pieces:
        listed = PurePosixPath(piece.audio).stem
        name = folded(ORIGINAL_NAMES.get(listed, listed))
        if folded(listed) in files:
            found[piece] = files[folded(listed)]
        elif name in files:
            found[piece] = files[name]
        elif listed not in ORIGINAL_NAMES and len(by_title[_letters(listed)]) == 1:
            found[piece] = by_title[_letters(listed)][0]
    return found


def _letters(title: str) -> str:
    return re.sub(r"[\W_]", "", folded(title))


def _has_duration(speech: Speech, duration: float) -> bool:
    """Whether the audio lasts `duration` seconds, but for a fading or silent tail."""
    if speech.seconds < duration - TOLERANCE:
        return False
    power = np.square(speech.samples(), dtype=np.float64)
    music, tail = (
        power[: math.ceil(duration * SAMPLE_RATE)],
        power[round((duration + TOLERANCE) * SAMPLE_RATE) :],
    )
    blocks = tail[: len(tail) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)
    return not (blocks.mean(axis=1) > _MUSIC_POWER * music.mean()).any()


def _recording(rated: RatedPiece, speech: Speech) -> Recording:
    """The piece without its tail. Each rating is placed at the end of its bin."""
    piece, rate = rated.piece, speech.frame_rate
    speech = speech.part(0, math.ceil(piece.duration * rate))
    ends = np.arange(1, piece.measures + 1) * piece.duration / piece.measures
    ratings = {
        target: Ratings(np.stack([to_frames(ends, row, speech.frames, rate) for row in rows], axis=1))
        for target, rows in rated.traces.items()
    }
    series, console, game, _ = piece.stem.split("_", 3)
    attributes = {"series": game if series == "Other" else series, "console": console}
    return Recording(piece.stem, game, None, speech, ratings, attributes=attributes)
