"""The exceptions that users meet."""

import errno
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

#: The codes of the errors that become `DiskFull`.
NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


class UserError(Exception):
    """A mistake in the input. The message names the file, the place and the cause."""


class Problems(UserError):
    """Several mistakes in one corpus. `corpus` is the part of it that could be read, if any."""

    def __init__(self, problems: list[str], corpus: Any = None) -> None:
        more = [f"... and {len(problems) - 20:,} more. `lubench inspect` lists all."] * (len(problems) > 20)
        count = [f"{len(problems):,} problems:"] * (len(problems) > 1)
        super().__init__("\n  ".join(count + problems[:20] + more))
        self.problems, self.corpus = problems, corpus


class Declined(Exception):
    """A method cannot be trained on a corpus. The table says why, and the other runs go on."""


class NotFinite(ValueError):
    """A prediction holds a value that cannot be scored."""


class DiskFull(OSError):
    """There is no room for a file. All work stops, since every run would fail alike."""


class UnwritableCache(DiskFull):
    """The cache folder cannot be written. As with a full disk, all work stops."""


class RunsFailed(Exception):
    """Raised after all other work is done and stored. `scores` holds the scores of the finished runs."""

    def __init__(self, message: str, scores: Any = None) -> None:
        super().__init__(message)
        self.scores = scores


def explain(error: BaseException) -> str:
    """One line for an error in a user's code."""
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def place_of(error: Exception, file: str) -> str:
    """`file`, with the last of its lines that `error` passed through."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
    return f"{file}, line {lines[-1]}" if lines else file


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is not a known `kind`, with the nearest match or else the choices."""
    known = sorted(set(known))
    near = get_close_matches(str(name).lower(), known, n=1)
    hint = f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(known) or '(none)'}."
    return f"unknown {kind} {name!r}. {hint}"
