"""Reading a corpus's audio files, and refusing one that was cut short, which libsndfile reads in silence."""

import re
from pathlib import Path
from typing import Any

from lubench.audio import SAMPLE_RATE, Speech
from lubench.errors import UserError

# libsndfile's log gives the size that a header promises, and the size that is there.
_SIZES = re.compile(r"^ *(?:data|SSND|Data Size|riff|Riff size) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
# A program that writes to a pipe cannot go back to the header, and leaves one of these largest sizes there.
_UNKNOWN_SIZES = range(0x7FFF_0000, 0x8000_0100), range(0xFFFF_0000, 0x1_0000_0100)
_AGAIN = "Download or copy it again"


def read_whole(path: Path) -> Speech:
    """Like `Speech.from_file`, for a file that must be complete."""
    header, speech = probe(path), Speech.from_file(path)
    seconds = speech.length / SAMPLE_RATE
    if seconds < header.duration - 0.1 and _states_length(path, header):
        raise UserError(f"{path}: is truncated, to {seconds:.2f} of its {header.duration:.2f} s. {_AGAIN}.")
    return speech


def read_part(path: Path, start: float, stop: float) -> Speech:
    """The audio between two times, which is cut at the file's own rate."""
    import soundfile

    header = probe(path)
    first, last = (round(seconds * header.samplerate) for seconds in (start, stop))
    try:
        with path.open("rb") as stream:
            samples = soundfile.read(stream, start=first, stop=last, dtype="float32")[0]
        if len(samples) < min(last, header.frames) - first:
            raise UserError(f"is truncated before {stop:.2f} s. {_AGAIN}.")
        return Speech.from_samples(samples, header.samplerate)
    except (UserError, soundfile.LibsndfileError) as error:
        raise UserError(f"{path}: {getattr(error, 'error_string', error)}") from error


def probe(path: Path) -> Any:
    """soundfile's account of a file's header, which must not promise more than the file holds."""
    import soundfile

    try:
        with path.open("rb") as stream:
            header = soundfile.info(stream)
    except (soundfile.LibsndfileError, FileNotFoundError, IsADirectoryError):
        # This names the cause.
        Speech.from_file(path)
        raise
    for promised, there in (map(int, match) for match in _SIZES.findall(header.extra_info)):
        # Writers differ by a few bytes of padding.
        if promised > there + 64 and not any(promised in sizes for sizes in _UNKNOWN_SIZES):
            raise UserError(f"{path}: is truncated, to {there:,} of its {promised:,} bytes. {_AGAIN}.")
    if header.format == "NIST" and header.frames < (stated := _sphere_samples(path)):
        raise UserError(f"{path}: is truncated, to {header.frames:,} of its {stated:,} samples. {_AGAIN}.")
    if header.format == "OGG" and not _ogg_ends(path):
        raise UserError(f"{path}: is truncated: its stream has no end. {_AGAIN}.")
    return header


def _states_length(path: Path, header: Any) -> bool:
    """Without one of these tags, an MP3 file's length is only an estimate."""
    with path.open("rb") as file:
        return header.format != "MP3" or bool(re.search(rb"(Xing|Info)\0\0\0", file.read(2**20)))


def _sphere_samples(path: Path) -> int:
    with path.open("rb") as file:
        return int(match[1]) if (match := re.search(rb"sample_count -i (\d+)", file.read(1024))) else 0


def _ogg_ends(path: Path) -> bool:
    """An Ogg file states no length, but its last page has a flag, and lists the sizes of its segments."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2**17, 0))
        tail = file.read()
    for match in re.finditer(rb"(?s)(?=OggS\0[\4-\7].{20}(.))", tail):
        sizes = tail[match.start() + 27 :][: ord(match[1])]
        if match.start() + 27 + ord(match[1]) + sum(sizes) <= len(tail):
            return True
    return False
