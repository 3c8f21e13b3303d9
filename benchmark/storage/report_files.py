"""The list of a folder's report files with their hashes, so that only what lubench wrote is ever removed."""

import hashlib
import json
import logging
import os
import re
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..base.files import file_key, write_atomically

MANIFEST = ".report.json"
#: The files of a report that lie in the output folder itself.
TOP_LEVEL = (
    *("scores.csv", "speaker_scores.csv", "significance.csv", "summary.csv", "trials.csv"),
    *("transfer.csv", "joint_scores.csv", "joint_tests.csv"),
    *("leaderboard.md", "leaderboard.tex", "report.tex", "report.html"),
)
_NESTED = re.compile(r"tables/[\w-]+\.tex|figures/[\w-]+\.(pdf|png)")


class ReportFiles:
    """A file is listed before it is written, and one report is removed before the next is begun.

    So after a kill at any point, the files that are there are listed, and belong to one report.
    """

    def __init__(self, root: Path) -> None:
        self._root, self._spare = root, root / f"previous-report-{uuid.uuid4().hex[:8]}"
        #: By name. A hash is empty if the folder has no record of it.
        self.hashes: dict[str, str] = {}
        try:
            content = json.loads((root / MANIFEST).read_bytes())
            names = [name for name in content["files"] if name in TOP_LEVEL or _NESTED.fullmatch(name)]
            self.hashes = {name: content.get("sha256", {}).get(name, "") for name in names}
            self._key, self.listed = content["key"], True
        except OSError, ValueError, KeyError, TypeError:
            self._key, self.listed = "", False

    def is_unchanged(self, name: str) -> bool:
        """Whether the file is there as lubench wrote it."""
        path = self._root / name
        return name in self.hashes and path.is_file() and file_key(path) == self.hashes[name]

    def are_complete(self, key: str) -> bool:
        """Whether the report that was finished with `key` is there, whole and unchanged."""
        return self._key == key and all(map(self.is_unchanged, self.hashes))

    def adopt(self, names: Iterable[str]) -> None:
        """List files that seem to be a report, in a folder that has no list."""
        self.hashes = dict.fromkeys(names, "")
        self._save()

    def clear(self) -> None:
        """Remove the report."""
        for name in self.hashes:
            self._vacate(name)
        self.hashes = {}
        self._save()

    def add(self, files: Mapping[str, str | bytes]) -> None:
        """Write more files of the report."""
        contents = {name: each.encode() if isinstance(each, str) else each for name, each in files.items()}
        for name, content in contents.items():
            self._vacate(name)
            self.hashes[name] = hashlib.sha256(content).hexdigest()
        self._save()
        for name, content in contents.items():
            write_atomically(self._root / name, content)

    def finish(self, key: str) -> None:
        """Record that the report is whole. `key` hashes all that it was made from."""
        self._save(key)

    def _vacate(self, name: str) -> None:
        """Delete a file that is as lubench wrote it. Move any other aside, since it may be a user's work."""
        path = self._root / name
        if self.is_unchanged(name):
            path.unlink()
        elif os.path.lexists(path):
            if not self._spare.exists():
                logging.getLogger("lubench").warning(
                    f"Warning: lubench cannot tell that {path} is as it wrote it. It moves every "
                    f"such file of the report to {self._spare}, which you may delete."
                )
            (self._spare / name).parent.mkdir(parents=True, exist_ok=True)
            path.replace(self._spare / name)

    def _save(self, key: str = "") -> None:
        self._key = key
        content = {"format": 1, "key": key, "files": sorted(self.hashes), "sha256": self.hashes}
        write_atomically(self._root / MANIFEST, json.dumps(content, indent=2) + "\n")
