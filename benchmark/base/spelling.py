"""Names as people type them: in another letter case, padded, or with other joints and Unicode forms."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from .errors import UserError

PARTITION_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def folded(name: str) -> str:
    """Equal for two spellings of one name."""
    return unicodedata.normalize("NFKC", name).casefold().strip()


def loose(name: str) -> str:
    """Like `folded`, and with spaces, hyphens and underscores alike."""
    return re.sub(r"[\s_-]+", "_", folded(name))


def partition_name(name: str) -> str | None:
    """`train`, `dev` or `test`, if `name` is a usual word for one of them."""
    return PARTITION_NAMES.get(folded(name).rstrip("."))


def respell(name: str, known: Collection[str]) -> str:
    """The one known name that `name` spells, or else `name`."""
    if name in known or not isinstance(name, str):
        return name
    matches = {each for each in known if loose(each) == loose(name)}
    return matches.pop() if len(matches) == 1 else name


def respelled[T](values: Mapping[str, T], known: Collection[str], place: str) -> dict[str, T]:
    """`values` under their known names. Each part of a dotted name is respelled alone."""
    found: dict[str, T] = {}
    for given, value in values.items():
        name = respell(given, known)
        if name not in known and "." in str(name):
            name = ".".join(respell(part, known) for part in name.rsplit(".", 1))
        if name in found:
            raise UserError(f"{place}: the key {name!r} is given twice")
        found[name] = value
    return found


class Locator:
    """Finds the files that a user names relative to `base`, with either separator and in any spelling."""

    def __init__(self, base: Path) -> None:
        self.base = base
        self._listings: dict[str, dict[str, list[str]]] = {}

    def __call__(self, name: str) -> Path:
        """The path as the disk spells it, relative if `name` is. If there is no such file, as it is given."""
        given = Path(name.replace("\\", "/"))
        # As text, since a table may name a hundred thousand files.
        folder = given.anchor
        for part in given.parts[bool(given.anchor) :]:
            matches = self._listing(folder).get(folded(part), [])
            folder += f"{matches[0] if len(matches) == 1 else part}/"
        return Path(folder)

    def _listing(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._listings:
            listing = self._listings.setdefault(folder, {})
            with suppress(OSError, ValueError):
                for entry in (self.base / folder).iterdir():
                    listing.setdefault(folded(entry.name), []).append(entry.name)
        return self._listings[folder]
