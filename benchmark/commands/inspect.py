"""`lubench inspect`: what an adapter makes of a corpus, and all that is wrong with it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median_low
from typing import Any

from tabulate import tabulate

from ..base.errors import Problems, UserError
from ..data.adapter import Adapter
from ..data.audio import SAMPLE_RATE
from ..data.corpus import PARTITIONS, Corpus, Recording
from ..data.raters import recordings_per_rater
from ..data.votes import vote_statistics
from ..study.config import Config
from ..study.experiment import choose_corpus
from ..tasks.loading import LoadedCorpus, load_corpus
from ..tasks.splitting import CorpusSplits
from ..tasks.task import all_tasks

#: The keys of a target's figures, with their headings.
_TARGET_HEADS = {
    "unrated": "unrated",
    "mean": "mean",
    "spread": "spread",
    "agreement": "agreement",
    "rater_bias": "rater bias",
    "ceiling_ccc_mean": "ccc_mean ceiling",
    "ceiling_ccc_std": "ccc_std ceiling",
}
_MOST_CLASSES = 20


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
        # A task may replace the ratings by its labels, so the counts come from the corpus's own recordings.
        by_id = {recording.id: recording for recording in corpus.recordings}
        split = next(iter(found.values())).partitions()
        parts = {name: [by_id[each.id] for each in own] for name, own in split.items()}
    statistics = [task.statistics(corpus, adapter) for task in all_tasks().values()]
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
        **{key: value for each in statistics for key, value in each.items()},
        "votes": vote_statistics(corpus),
        "ratings_per_rater": recordings_per_rater(corpus.recordings),
        "warnings": [text for each in statistics for text in each.get("warnings", [])],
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
    votes = [recording.categories for recording in recordings if recording.categories]
    sizes = [sum(given.gave_any) for given in ratings]
    sizes = sizes or [sum(map(bool, each.perceived.values())) for each in votes] or [0]
    raters = recordings_per_rater(recordings)
    return {
        "recordings": len(recordings),
        "hours": sum(recording.speech.length for recording in recordings) / SAMPLE_RATE / 3600,
        "speakers": len({recording.speaker for recording in recordings}),
        "raters": len(raters) if raters else None,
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
    targets = [
        (target, each["rated"], *(each[key] for key in _TARGET_HEADS))
        for target, each in found["targets"].items()
    ]
    tables = [
        (extents, ["partition", "recordings", "hours", "speakers", "raters", "per recording"]),
        (targets, ["target", f"rated {unit}", *_TARGET_HEADS.values()]),
        *_vote_tables(found["votes"]),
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
    if found["ratings_per_rater"]:
        notes.append(_workload(list(found["ratings_per_rater"].values())))
    if found["targets"]:
        notes.append(
            "Agreement is Krippendorff's alpha. Rater bias is the share of the variance between raters that "
            "is due to each one's constant offset; it needs rater ids. A ceiling is what a perfect "
            "prediction can expect, from split-half reliability; that of ccc_std needs four raters."
        )
    if found["votes"]:
        notes.append(
            "The votes' agreement is Krippendorff's alpha for nominal data. The entropy and the share with a "
            "majority are over the recordings with two votes or more."
        )
    notes += [f"Warning: {text}" for text in found["warnings"]]
    blocks = ["\n".join(about)]
    blocks += [
        tabulate([list(map(_cell, row)) for row in rows], header, disable_numparse=True)
        for rows, header in tables
        if rows
    ]
    return "\n\n".join(filter(None, [*blocks, "\n".join(f"- {note}" for note in notes)]))


def _vote_tables(votes: dict[str, Any] | None) -> list[tuple[list[Any], list[str]]]:
    if not votes:
        return []
    shares = list(votes["shares"].items())
    if len(shares) > _MOST_CLASSES:
        rest = shares[_MOST_CLASSES - 1 :]
        shares[_MOST_CLASSES - 1 :] = [(f"({len(rest):,} more)", sum(share for _, share in rest))]
    summary = [votes[key] for key in ("votes", "recordings", "agreement", "entropy", "majority")]
    return [
        ([summary], ["votes", "recordings", "agreement", "entropy (bits)", "with a majority"]),
        (shares, ["class", "share of votes"]),
    ]


def _workload(counts: list[int]) -> str:
    """A summary of each rater's number of recordings, given the largest first."""
    text = f"Recordings per rater: {_span([counts[-1], counts[0]])}"
    if counts[0] == counts[-1]:
        return f"{text}."
    busiest = max(len(counts) // 10, 1)
    return (
        f"{text}, with a median of {median_low(counts):,}. The busiest {busiest:,} of {len(counts):,} raters "
        f"gave {100 * sum(counts[:busiest]) / sum(counts):.0f} % of the ratings."
    )


def _span(ends: list[int]) -> str:
    return " to ".join(map(str, sorted(set(ends))))


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:z.3f}"
    return "-" if value is None else str(value)
