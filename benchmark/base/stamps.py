"""Knowing that a file is unchanged without reading it, as git does."""

import os
import time

#: Size, time of modification, time of the last change of any kind, and inode.
Stamp = tuple[int, int, int, int]
#: The clock that gives files their times moves at least this often.
TICK_SECONDS = 0.02


def stamp(status: os.stat_result) -> Stamp:
    """What changes with a file's content. No program can set the time of change back."""
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def seconds_to_settle(status: os.stat_result) -> float:
    """How long a new edit could still leave the stamp as it is, by falling in the same tick of the clock.

    Only what is read after that time may be remembered under the stamp.
    """
    tick = TICK_SECONDS + _rounding(status)
    return tick if abs(time.time() - status.st_ctime) < tick else 0


def settled_status(path: str) -> os.stat_result:
    """A file's status, whose stamp any edit after this call changes. For a new file, that takes a wait."""
    status = os.stat(path)  # noqa: PTH116
    if seconds := seconds_to_settle(status):
        time.sleep(seconds)
    return status


def current_stamp(path: str) -> Stamp | None:
    """A file's stamp, or None if there is no such file."""
    try:
        return stamp(os.stat(path))  # noqa: PTH116
    except OSError, ValueError:
        return None


def may_have_changed(status: os.stat_result, since: float) -> bool:
    """Whether a file may have changed after a time that `mark_time` gave."""
    return status.st_ctime + _rounding(status) > since


def mark_time() -> float:
    """A time that lies between the times of all earlier edits and those of all later ones."""
    now = time.time()
    time.sleep(TICK_SECONDS)
    return now


def _rounding(status: os.stat_result) -> int:
    """A file system that keeps whole seconds may round down by two."""
    return 0 if status.st_ctime_ns % 10**9 else 2
