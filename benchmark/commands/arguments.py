"""Arguments that several commands take."""

from collections.abc import Sequence
from pathlib import Path

Place = str | Path


def several(given: Place | Sequence[Place]) -> list[str]:
    """One name or several, as a list."""
    return [str(each) for each in ([given] if isinstance(given, str | Path) else given)]
