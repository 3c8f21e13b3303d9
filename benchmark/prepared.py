"""A corpus made ready for a plan: loaded, labelled and described."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lubench.adapter import Adapter
from lubench.audio import FRAME_RATE
from lubench.data import Corpus
from lubench.errors import DiskFull, UserError, explain, place_of
from lubench.labels import RATERS_FOR_SPREAD, RATERS_FOR_T
from lubench.partitions import Partition
from lubench.progress import plural

#: About this much of the dev partition is scored after each epoch, for the curves.
MONITOR_FRAMES = 5 * 60 * FRAME_RATE


@dataclass(frozen=True)
class PreparedCorpus:
    """A corpus's training partition, the partitions that are reported, and a sample of dev for the curves."""

    name: str
    adapter: Adapter
    #: Without its recordings, so that their ratings can be freed.
    corpus: Corpus
    scale: tuple[float, float]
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
        except DiskFull:
            raise
        except UserError as error:
            raise UserError(error if str(place) in str(error) else f"{place}: {error}") from error
        except Exception as error:
            source = place_of(error, adapter.load.__code__.co_filename)
            raise UserError(
                f"{place}: cannot be read as {adapter.name}: {explain(error)} ({source})"
            ) from error
        if not isinstance(corpus, Corpus):
            raise UserError(
                f"{type(adapter).__name__}.load must return a Corpus, not {type(corpus).__name__}"
            )
        rated = {
            recording.partition
            for recording in corpus.recordings
            if any(ratings.mask.any() for ratings in recording.ratings.values())
        }
        report = sorted(set(report)) or ["test" if "test" in rated else "dev"]
        for partition in ("train", *report):
            if partition not in rated:
                raise UserError(f"{place}: the {partition} partition has no rated recordings")
        low, high = scale = corpus.scale or _training_scale(corpus)
        floor = adapter.spread_floor or (0.05 if corpus.per_clip else 0.01) * (high - low) / 2
        weighted = adapter.mean == "evaluator-weighted"
        parts = {
            partition: Partition.prepare(corpus, corpus.partition(partition), floor, weighted)
            for partition in rated & {"train", "dev", *report}
        }
        for target, counts in zip(corpus.targets, parts["train"].labels.count.T, strict=True):
            if not counts.any():
                raise UserError(f"{place}: the train partition has no {target} ratings")
        monitor = parts["dev"].sample(MONITOR_FRAMES) if "dev" in parts else None
        corpus = replace(corpus, recordings=[])
        return cls(
            name, adapter, corpus, scale, floor, parts["train"], {p: parts[p] for p in report}, monitor
        )

    def notes(self, partition: str) -> list[str]:
        """What a reader of the table for `partition` must know about the data."""
        part = self.reported[partition]
        unit = "clip" if self.corpus.per_clip else "frame"
        notes = [
            *self.corpus.notes,
            f"Trained on {_describe(self.train, unit)}.",
            f"Scored on {_describe(part, unit)}.",
            f"The truth is the raters' {self.adapter.mean} mean and their spread, which is floored at "
            f"{self.floor:g} in the KL divergences. Neural methods predict no spread below that.",
        ]
        if self.corpus.left_out:
            notes.append(
                "Left out: " + "; ".join(f"{k} ({n:,})" for k, n in self.corpus.left_out.items()) + "."
            )
        needs = {"every score": 1, "ccc_std and kl_gaussian": RATERS_FOR_SPREAD, "kl_t": RATERS_FOR_T}
        for target, counts in zip(part.targets, part.labels.count.T, strict=True):
            if short := [
                f"{n:,} for {what}" for what, least in needs.items() if (n := np.sum(counts < least))
            ]:
                notes.append(
                    f"Of {plural(len(counts), unit)}, too few raters gave {target} in {', '.join(short)}."
                )
        if self.adapter.citation:
            notes.append(f"Data: {self.adapter.citation}.")
        return notes


def _training_scale(corpus: Corpus) -> tuple[float, float]:
    """-1 to 1, or the range of the training ratings if they go beyond that."""
    given = [r.values for each in corpus.partition("train") for r in each.ratings.values() if r.values.size]
    low, high = (float(end.reduce([end.reduce(v, axis=None) for v in given])) for end in (np.fmin, np.fmax))
    return (low, high) if max(-low, high) > 1 and low < high else (-1.0, 1.0)


def _describe(partition: Partition, unit: str) -> str:
    recordings, labels = partition.recordings, partition.labels
    minutes = sum(recording.speech.frames for recording in recordings) / FRAME_RATE / 60
    speakers = len({recording.speaker for recording in recordings})
    raters = " to ".join(f"{n:.0f}" for n in sorted({labels.count.min(), labels.count.max()}))
    low = labels.ratings.min(where=labels.mask, initial=np.inf)
    high = labels.ratings.max(where=labels.mask, initial=-np.inf)
    return (
        f"{plural(len(recordings), 'recording')} of {plural(speakers, 'speaker')} ({minutes:,.1f} min), with "
        f"ratings from {low:.3g} to {high:.3g}, {raters} per {unit}"
    )
