"""`lubench inspect`: what an adapter makes of a corpus, and all that is wrong with it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from ..base.errors import Problems, UserError
from ..data.adapter import Adapter
from ..data.audio import SAMPLE_RATE
from ..data.corpus import PARTITIONS, Corpus, Recording
from ..study.config import Config
from ..study.experiment import choose_corpus
from ..tasks.loading import LoadedCorpus, load_corpus
from ..tasks.splitting import CorpusSplits
from ..tasks.task import all_tasks


def inspect(
    name: str,
    path: str | Path | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path | type] = (),
) -> dict[str, Any]:
    """Describe a corpus, as `lubench inspect --json` does. The figures cover what has no `problems`."""
    settings = dict(settings or {})
    config = Config().with_values(
        {key: settings.pop(key) for key in ("folds", "report", "frame_rate") if key in settings}, "--set"
    )
    choice = choose_corpus(name, path, settings, plugins)
    adapter: Adapter = choice.build()
    found: dict[str, CorpusSplits] = {}
    refusals: dict[str, str] = {}
    try:
        source = load_corpus(name, adapter, choice.path, config.frame_rate)
        found, refusals = _splits(source, config)
        corpus, problems = source.corpus, list[str]()
    except Problems as error:
        corpus, problems = error.corpus or Corpus([], per_clip=False), error.problems
    parts = {name: corpus.partition(name) for name in PARTITIONS if corpus.partition(name)}
    if not parts and found:
        parts = next(iter(found.values())).partitions()
    return {
        "corpus": adapter.name,
        **{key: getattr(adapter, key) for key in ("licence", "citation", "source", "published")},
        "settings": adapter.settings(),
        "per_clip": corpus.per_clip,
        **_extent(corpus.recordings),
        "partitions": {name: len(own) for name, own in parts.items()},
        "by_partition": {name: _extent(own) for name, own in parts.items()},
        "splits": {task: _described(each) for task, each in found.items()}
        | {task: {"reported": {}, "folds": [], "notes": [why]} for task, why in refusals.items()},
        **{
            key: value
            for task in all_tasks().values()
            for key, value in task.statistics(corpus, adapter).items()
        },
        "expected": {what: {"found": n, "complete": full} for what, (n, full) in corpus.expected.items()},
        "left_out": dict(corpus.left_out),
        "examples": corpus.examples,
        "notes": [f"{caution}: {text}" for caution, text in corpus.cautions.items()] + corpus.notes,
        "problems": problems,
    }


def _splits(source: LoadedCorpus, config: Config) -> tuple[dict[str, CorpusSplits], dict[str, str]]:
    """By the tasks that the corpus has labels for: its splits, or why it has none."""
    found, refusals = {}, {}
    for name, task in all_tasks().items():
        try:
            found[name] = task.default_splits(source, config.folds, config.report)
        except Problems:
            raise
        except UserError as error:
            # Too few speakers for one task are no fault of the corpus.
            refusals[name] = str(error)
    return {name: splits for name, splits in found.items() if splits}, refusals


def _described(splits: CorpusSplits) -> dict[str, Any]:
    return {
        "reported": {partition: splits.speakers(own) for partition, own in splits.reported.items()},
        "folds": [splits.speakers(split.test) for split in splits.splits if splits.cross_validated],
        "notes": [*splits.notes, *map(splits.speakers_note, splits.reported)],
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
    notes += [f"For the {task} task: {' '.join(each['notes'])}" for task, each in found["splits"].items()]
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
