"""`lubench inspect`: what an adapter makes of a corpus, and all that is wrong with it."""

import math
from collections.abc import Mapping, Sequence
from itertools import count as count_from
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

from lubench.adapter import Adapter
from lubench.audio import SAMPLE_RATE
from lubench.data import PARTITIONS, Corpus, Recording
from lubench.errors import Problems
from lubench.experiment import choose_corpus
from lubench.labels import RATERS_FOR_SPREAD
from lubench.partitions import Partition
from lubench.prepared import read_corpus, spread_floor
from lubench.reliability import alpha, ceilings

#: Agreement and ceilings come from at most this many rows, evenly spaced.
_MOST_ROWS = 100_000


def inspect(
    name: str,
    path: str | Path | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path | type] = (),
) -> dict[str, Any]:
    """Describe a corpus, as `lubench inspect --json` does. The figures cover what has no `problems`."""
    choice = choose_corpus(name, path, settings or {}, plugins)
    adapter: Adapter = choice.build()
    try:
        corpus, problems = read_corpus(name, adapter, choice.path), list[str]()
    except Problems as error:
        corpus, problems = error.corpus or Corpus([], per_clip=False), error.problems
    parts = {name: own for name in PARTITIONS if (own := corpus.partition(name))}
    return {
        "corpus": adapter.name,
        **{key: getattr(adapter, key) for key in ("licence", "citation", "source", "published")},
        "settings": adapter.settings(),
        "per_clip": corpus.per_clip,
        **_extent(corpus.recordings),
        "partitions": {name: len(own) for name, own in parts.items()},
        "by_partition": {name: _extent(own) for name, own in parts.items()},
        "targets": _targets(corpus, list(parts.values()), adapter),
        "expected": {what: {"found": n, "complete": full} for what, (n, full) in corpus.expected.items()},
        "left_out": dict(corpus.left_out),
        "examples": corpus.examples,
        "notes": corpus.dimensional_notes + corpus.notes,
        "problems": problems,
    }


def _extent(recordings: list[Recording]) -> dict[str, Any]:
    ratings = [given for recording in recordings for given in recording.ratings.values()]
    sizes = [int(given.mask.any(axis=0).sum()) for given in ratings] or [0]
    named = bool(ratings) and all(given.raters is not None for given in ratings)
    return {
        "recordings": len(recordings),
        "hours": sum(recording.speech.length for recording in recordings) / SAMPLE_RATE / 3600,
        "speakers": len({recording.speaker for recording in recordings}),
        "raters": len({rater for given in ratings for rater in given.raters or ()}) if named else None,
        "raters_per_recording": [min(sizes), max(sizes)],
    }


def _targets(corpus: Corpus, groups: list[list[Recording]], adapter: Adapter) -> dict[str, dict[str, Any]]:
    if not corpus.targets:
        return {}
    # With a run's floor on this scale, the run finds these labels in the cache.
    floor = spread_floor(adapter, corpus.per_clip, corpus.scale or (-1, 1))
    parts = [Partition.prepare(corpus, own, floor, adapter.mean != "plain") for own in groups]
    step = -(-sum(len(part.labels) for part in parts) // _MOST_ROWS)
    width, found = max(part.labels.ratings.shape[2] for part in parts), {}
    numbers = count_from(0)
    recordings = np.concatenate([np.repeat([next(numbers) for _ in p.rows], p.rows)[::step] for p in parts])
    for index, target in enumerate(corpus.targets):
        count, mean, spread = (
            np.concatenate([getattr(part.labels, name)[:, index] for part in parts])
            for name in ("count", "mean", "spread")
        )
        samples = (
            np.where(p.labels.mask[::step, index], p.labels.ratings[::step, index], np.nan) for p in parts
        )
        ratings = np.concatenate(
            [np.pad(s, ((0, 0), (0, width - s.shape[1])), constant_values=np.nan) for s in samples]
        )
        figures = {
            "mean": _average(mean[count > 0]),
            "spread": _average(spread[count >= RATERS_FOR_SPREAD]),
            "agreement": alpha(ratings),
            **{f"ceiling_{metric}": value for metric, value in ceilings(ratings, recordings).items()},
        }
        found[target] = {"rated": int((count > 0).sum()), "unrated": int((count == 0).sum())}
        found[target] |= {name: None if math.isnan(value) else value for name, value in figures.items()}  # type: ignore[misc]
    return found


def _average(values: np.ndarray) -> float:
    return float(values.mean(dtype=np.float64)) if len(values) else math.nan


def as_text(found: dict[str, Any]) -> str:
    """The result of `inspect`, for a terminal. The problems are left to the caller."""
    unit = "clips" if found["per_clip"] else "frames"
    extents = [
        (
            name,
            *(each[key] for key in ("recordings", "hours", "speakers", "raters")),
            _span(each["raters_per_recording"]),
        )
        for name, each in (found["by_partition"] | {"all": found}).items()
    ]
    heads = [f"rated {unit}", "unrated", "mean", "spread", "agreement", "ccc_mean ceiling", "ccc_std ceiling"]
    tables = [
        (extents, ["partition", "recordings", "hours", "speakers", "raters", "per recording"]),
        ([(target, *each.values()) for target, each in found["targets"].items()], ["target", *heads]),
        (
            [(what, *each.values()) for what, each in found["expected"].items()],
            ["count", "found", "complete copy"],
        ),
        (
            [(why, n, ", ".join(found["examples"].get(why, []))) for why, n in found["left_out"].items()],
            ["left out", "count", "such as"],
        ),
    ]
    about = [
        f"{key.capitalize()}: {found[key]}"
        for key in ("corpus", "licence", "citation", "source")
        if found[key]
    ]
    notes = [*found["notes"], *filter(None, [found["published"]])]
    if found["targets"]:
        notes.append(
            "Agreement is Krippendorff's alpha. A ceiling is what a perfect prediction can expect, from "
            "split-half reliability; that of ccc_std needs four raters."
        )
    blocks = ["\n".join(about)]
    blocks += [
        tabulate([list(map(_cell, row)) for row in rows], header, disable_numparse=True)
        for rows, header in tables
        if rows
    ]
    return "\n\n".join(filter(None, [*blocks, "\n".join(f"- {note}" for note in notes)]))


def _span(ends: list[int]) -> str:
    return " to ".join(map(str, sorted(set(ends))))


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:z.3f}"
    return "-" if value is None else str(value)
