"""A corpus made ready for a plan: loaded, labelled and described."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lubench.adapter import Adapter
from lubench.audio import FRAME_RATE
from lubench.data import Corpus
from lubench.errors import UserError
from lubench.labels import RATERS_FOR_SPREAD, RATERS_FOR_T
from lubench.partitions import Partition

#: About this much of the dev partition is scored after each epoch, for the curves.
MONITOR_FRAMES = 5 * 60 * FRAME_RATE


@dataclass(frozen=True)
class PreparedCorpus:
    """A corpus's training partition, the partitions that are reported, and a sample of dev for the curves."""

    name: str
    adapter: Adapter
    corpus: Corpus
    floor: float
    train: Partition
    reported: dict[str, Partition]
    monitor: Partition | None

    @classmethod
    def load(cls, name: str, adapter: Adapter, path: Path | None, report: list[str]) -> "PreparedCorpus":
        """Load a corpus. With an empty `report`, test is reported if it is rated, and otherwise dev."""
        place = path or name
        try:
            corpus = adapter.load(path or Path())
        except UserError as error:
            raise UserError(error if str(place) in str(error) else f"{place}: {error}") from error
        low, high = corpus.scale
        floor = adapter.spread_floor or (0.05 if corpus.per_clip else 0.01) * (high - low) / 2
        rated = {
            recording.partition
            for recording in corpus.recordings
            if any(ratings.mask.any() for ratings in recording.ratings.values())
        }
        report = sorted(set(report)) or ["test" if "test" in rated else "dev"]
        for partition in ("train", *report):
            if partition not in rated:
                raise UserError(f"{place}: the {partition} partition has no rated recordings")
        weighted = adapter.mean == "evaluator-weighted"
        parts = {
            partition: Partition.prepare(corpus, corpus.partition(partition), floor, weighted)
            for partition in rated & {"train", "dev", *report}
        }
        for target, counts in zip(corpus.targets, parts["train"].labels.count.T, strict=True):
            if not counts.any():
                raise UserError(f"{place}: the train partition has no {target} ratings")
        monitor = parts["dev"].sample(MONITOR_FRAMES) if "dev" in parts else None
        return cls(name, adapter, corpus, floor, parts["train"], {p: parts[p] for p in report}, monitor)

    def notes(self, partition: str) -> list[str]:
        """What a reader of the table for `partition` must know about the data."""
        part = self.reported[partition]
        notes = [
            *self.corpus.notes,
            f"Trained on {_size(self.train)}; scored on {_size(part)}.",
            f"The truth is the raters' {self.adapter.mean} mean and their spread, which is floored at "
            f"{self.floor:g} in the KL divergences.",
        ]
        if self.corpus.left_out:
            notes.append(
                "Left out: " + "; ".join(f"{k} ({n:,})" for k, n in self.corpus.left_out.items()) + "."
            )
        unit = "clips" if self.corpus.per_clip else "frames"
        for target, counts in zip(part.targets, part.labels.count.T, strict=True):
            none, no_spread, no_t = (np.sum(counts < n) for n in (1, RATERS_FOR_SPREAD, RATERS_FOR_T))
            if no_t:
                notes.append(
                    f"Of {len(counts):,} {unit}, too few raters leave {none:,} out of every {target} score, "
                    f"{no_spread:,} out of ccc_std and kl_gaussian, and {no_t:,} out of kl_t."
                )
        if self.adapter.citation:
            notes.append(f"Data: {self.adapter.citation}.")
        return notes


def _size(partition: Partition) -> str:
    recordings = partition.recordings
    minutes = sum(recording.speech.frames for recording in recordings) / FRAME_RATE / 60
    speakers = len({recording.speaker for recording in recordings})
    return f"{len(recordings):,} recordings ({speakers:,} speakers, {minutes:,.1f} min)"
