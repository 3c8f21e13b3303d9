"""Opening a user's text file in whichever usual encoding it has."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from .errors import UserError

# Among all encodings, a few accents in a table of numbers are often taken for Baltic or Chinese.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_SAMPLE_BYTES = 2**20


def read_text(path: Path) -> str:
    """The content of a text file, without a byte-order mark, and with every line end as a line feed."""
    with open_text(path) as file:
        return file.read()


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Like `read_text`, as a stream. A file that cannot be read or decoded raises a `UserError`."""
    import charset_normalizer

    advice = "Save it as UTF-8."
    try:
        with path.open("rb") as raw:
            # The library ranks by likeness to prose, and so takes UTF-8 with minus signs for cp1252.
            matches = charset_normalizer.from_bytes(_sample(raw), cp_isolation=_ENCODINGS, threshold=math.inf)
            match = max(matches, key=_ascii_share, default=None)
            if match is None or _ascii_share(match) < 0.1:
                raise UserError(f"{path}: not text in UTF-8, UTF-16 or Windows-1252. {advice}")
            raw.seek(0)
            with io.TextIOWrapper(raw, "utf_8_sig" if match.encoding == "utf_8" else match.encoding) as file:
                try:
                    yield file
                except UnicodeDecodeError as error:
                    byte = raw.tell() - len(error.object) + error.start
                    raise UserError(f"{path}: the encoding changes at byte {byte}. {advice}") from error
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error


def _ascii_share(match: object) -> float:
    """Tables and configs are mostly ASCII, and a wrong encoding makes less of it."""
    text = str(match)
    return len(text.replace("\0", "").encode("ascii", "ignore")) / len(text) if text else 1.0


def _sample(raw: BinaryIO) -> bytes:
    """The file's start and, since a huge table's only accent may come late, its first block beyond ASCII."""
    start = _block(raw)
    while start.isascii() and (later := _block(raw)):
        if not later.isascii():
            return start + later
    return start


def _block(raw: BinaryIO) -> bytes:
    """The next bytes. They do not end within a character."""
    block = bytearray(raw.read(_SAMPLE_BYTES))
    while not block[-2:].isascii() and (more := raw.read(4)):
        block += more
    return bytes(block)
