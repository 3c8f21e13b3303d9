"""The files of an output folder. docs/results.md describes the format."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..base.errors import UserError
from ..base.files import TEMPORARY, digest, file_key, replacing, slug, write_atomically
from ..base.ragged import flatten
from ..base.tables import csv_text
from ..data.labels import NO_RATER, Labels
from ..data.partition import Partition
from ..models.prediction import Prediction
from .migrations.labels import upgrade_labels, upgrade_prediction
from .report_files import ReportFiles

#: The format of new files. Those of every earlier format are read too.
FORMAT = 2
PLAN = "plan.json"


@dataclass(frozen=True)
class Truth:
    """A stored partition: its labels, and for each recording its id, speaker and number of rows."""

    labels: Labels
    targets: tuple[str, ...]
    ids: list[str]
    speakers: list[str]
    rows: list[int]
    #: The raters' names, by their index in `labels.raters`. Empty if they are unknown.
    raters: tuple[str, ...]
    #: Rows per second, for traces.
    frame_rate: float

    def of(self, targets: tuple[str, ...]) -> Truth:
        """The labels of some targets."""
        if targets == self.targets:
            return self
        columns = [self.targets.index(target) for target in targets]
        return replace(self, labels=self.labels[:, columns], targets=targets)

    def is_close_to(self, other: Truth) -> bool:
        """Equality by content. The last digits may differ between machines, and padding between formats."""
        a, b = self, other
        layout = attrgetter("targets", "ids", "speakers", "rows", "frame_rate")
        if layout(a) != layout(b):
            return False
        close = partial(np.allclose, rtol=1e-5, atol=1e-6)
        x, y = a.labels, b.labels
        return (
            np.array_equal(x.count, y.count)
            and close([x.mean, x.spread, x.floored_spread], [y.mean, y.spread, y.floored_spread])
            and all(close(x.ratings_of(t), y.ratings_of(t)) for t in range(len(a.targets)))
            and a._has_raters_of(b)
        )

    def _has_raters_of(self, other: Truth) -> bool:
        """Whether the same people gave the ratings, as far as both know."""
        if not (self.raters and other.raters):
            return True
        # The last entry serves the index -1. A name that `other` lacks matches nothing.
        theirs = {name: index for index, name in enumerate(other.raters)}
        translated = np.array([*(theirs.get(name, -2) for name in self.raters), NO_RATER])
        return all(
            np.array_equal(translated[self.labels.raters_of(t)], other.labels.raters_of(t))
            for t in range(len(self.targets))
        )

    @cached_property
    def speaker_rows(self) -> dict[str, np.ndarray]:
        """The indices of each speaker's rows."""
        names, numbers = np.unique(self.speakers, return_inverse=True)
        groups = pd.DataFrame({"speaker": np.repeat(numbers, self.rows)}).groupby("speaker").indices
        return {str(names[number]): rows for number, rows in groups.items()}


@dataclass(frozen=True)
class Store:
    """Reads and writes the files under `root`. Names are relative to it, and every write is atomic."""

    root: Path

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder, and keep other commands out of it."""
        lock = FileLock(self.root / ".lock")
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except Timeout as error:
            raise UserError(
                f"{self.root}: another lubench command is using this folder. Wait, or use another."
            ) from error
        except OSError as error:
            raise UserError(f"{self.root}: cannot be used as the output folder ({error.strerror})") from error
        try:
            self.sweep(".", "labels", "tables", "figures")
            yield
        finally:
            lock.release()

    def has(self, name: str) -> bool:
        """Whether a JSON or safetensors file is there, and whole. A damaged one counts as missing."""
        path = self.root / name
        if not path.is_file():
            return False
        try:
            json.loads(path.read_bytes()) if path.suffix == ".json" else safe_open(path, "numpy")
        except ValueError, SafetensorError:
            _report_damage(path, path.stat().st_mtime_ns)
            return False
        return True

    def require(self, name: str) -> None:
        """Refuse to go on without a whole file."""
        if not self.has(name):
            raise UserError(f"{self.root / name}: is missing or damaged. Repeat the command that made it.")

    def find(self, pattern: str) -> list[str]:
        """The names that match a glob pattern."""
        return [path.relative_to(self.root).as_posix() for path in self.root.glob(pattern)]

    def sweep(self, *folders: str) -> None:
        """Remove the temporary files that a killed writer left in `folders`."""
        for name in [name for folder in folders for name in self.find(f"{folder}/{TEMPORARY}")]:
            self.remove(name)

    def content_key(self, name: str) -> str:
        """A hash of a file's bytes."""
        return file_key(self.root / name)

    def remove(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)

    def copy_run(self, source: Store, folder: str) -> None:
        """Copy a run's folder from `source` in place of ours. Its record comes last, as in training."""
        record = f"{folder}/run.json"
        self.remove(record)
        for pattern in ("*.json", "curves.csv", "selection.csv", "**/*.safetensors"):
            for name in self.find(f"{folder}/{pattern}"):
                self.remove(name)
        names = [name for name in source.find(f"{folder}/**/[!.]*.*") if "/checkpoint-" not in name]
        for name in sorted(names, key=record.__eq__):
            self.copy(source, name)

    def copy(self, source: Store, name: str) -> None:
        with (source.root / name).open("rb") as original, replacing(self.root / name) as file:
            shutil.copyfileobj(original, file)

    def write_json(self, name: str, content: dict[str, Any]) -> None:
        """Write a JSON file. A new plan first removes the old report, so that a kill cannot mix them."""
        text = json.dumps({"format": FORMAT} | content, indent=2, default=str, ensure_ascii=False) + "\n"
        path = self.root / name
        if name == PLAN and path.is_file() and path.read_bytes() != text.encode():
            ReportFiles(self.root).clear()
        write_atomically(path, text)

    def read_json(self, name: str) -> dict[str, Any]:
        content: dict[str, Any] = json.loads((self.root / name).read_bytes())
        self._check_format(name, content)
        return content

    def write_csv(self, name: str, table: pd.DataFrame) -> None:
        write_atomically(self.root / name, csv_text(table))

    def write_arrays(self, name: str, arrays: dict[str, np.ndarray], **about: Any) -> None:
        metadata = {"lubench": json.dumps({"format": FORMAT} | about)}
        # safetensors writes an array's memory as it lies, whatever its strides.
        contiguous = {key: np.asarray(array, order="C") for key, array in arrays.items()}
        write_atomically(self.root / name, save(contiguous, metadata))

    def read_arrays(self, name: str) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        with safe_open(self.root / name, "numpy") as file:
            about = json.loads(file.metadata()["lubench"])
            self._check_format(name, about)
            return {key: file.get_tensor(key) for key in file.keys()}, about  # noqa: SIM118

    def read_prediction(self, name: str, truth: Truth) -> tuple[Prediction, Truth]:
        """A prediction, and `truth` cut to the targets that it has."""
        arrays, about = self.read_arrays(name)
        prediction = Prediction.from_arrays(upgrade_prediction(arrays, about))
        return prediction, truth.of(tuple(about.get("targets", truth.targets)))

    def write_truth(self, title: str, partition: Partition) -> str:
        """Store a partition's labels, and return the file's name."""
        about = {
            "targets": partition.targets,
            "ids": [recording.id for recording in partition.recordings],
            "speakers": [recording.speaker for recording in partition.recordings],
            "rows": partition.rows,
            "widths": partition.widths,
            "raters": partition.raters,
            "frame_rate": partition.recordings[0].speech.frame_rate,
        }
        name = f"labels/{slug(title)}-{digest(partition.key, about)[:16]}.safetensors"
        if not self.has(name):
            labels = partition.labels
            arrays = {
                "ratings": flatten(labels.with_nan()),
                # In the smallest signed type that holds them.
                "raters": labels.flat()["raters"].astype(np.min_scalar_type(-1 - len(partition.raters))),
                "count": labels.count,
                "mean": labels.mean,
                "spread": labels.spread,
                "floored_spread": labels.floored_spread,
            }
            self.write_arrays(name, arrays, **about)
        return name

    def read_truth(self, name: str) -> Truth:
        arrays, about = upgrade_labels(*self.read_arrays(name))
        mask = ~np.isnan(arrays["ratings"])
        flat = {
            "ratings": np.where(mask, arrays["ratings"], np.float32(0)),
            "mask": mask,
            "raters": arrays["raters"].astype(np.int32),
            "count": arrays["count"],
            "mean": arrays["mean"],
            "spread": arrays["spread"],
            "floored_spread": arrays["floored_spread"],
        }
        return Truth(
            Labels.from_flat(flat, np.repeat(np.array(about["widths"], np.int32), about["rows"])),
            targets=tuple(about["targets"]),
            ids=about["ids"],
            speakers=about["speakers"],
            rows=about["rows"],
            raters=tuple(about["raters"]),
            frame_rate=about["frame_rate"],
        )

    def _check_format(self, name: str, content: dict[str, Any]) -> None:
        if content.get("format") not in range(1, FORMAT + 1):
            raise UserError(
                f"{self.root / name}: has format {content.get('format')}, and this lubench reads up "
                f"to {FORMAT}. Upgrade lubench."
            )


@cache
def _report_damage(path: Path, version: int) -> None:
    logging.getLogger("lubench").warning(f"Warning: {path} is damaged, and counts as missing.")
