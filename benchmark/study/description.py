"""What the tables must say about an experiment: its settings, its data and the best possible scores."""

from collections.abc import Iterator, Mapping

import numpy as np

from ..base.files import digest
from ..base.progress import plural
from ..base.spelling import folded
from ..data.audio import FRAME_RATE
from ..data.labels import RATERS_FOR_SPREAD, RATERS_FOR_T
from ..data.partition import Partition
from ..models.component import ComponentSpec
from ..storage.plan_record import THINNED_TRUTH, TOO_FEW_RATERS, MethodInfo, PlanRecord, Section
from ..tasks.dimensional.ceiling import best_scores
from ..tasks.dimensional.corpus import loudness
from ..tasks.dimensional.protocol import EvalSet, Protocol
from .experiment import Experiment
from .grid import Condition
from .identity import Identity

_FEW_VALUES, _SAMPLED_ROWS = 21, 20_000


def describe(
    experiment: Experiment,
    identities: Mapping[str, Identity],
    precisions: Mapping[str, str],
    sections: list[Section],
) -> PlanRecord:
    """The experiment's record, as yet without entries."""
    return PlanRecord(
        experiment.name,
        experiment.config.description,
        experiment.config.seeds,
        {label: _changed(choice) for label, choice in experiment.methods.items()},
        [label for label, choice in experiment.methods.items() if choice.cls.anchor],
        sections,
        entries=[],
        axes=list(dict.fromkeys([*experiment.grid.columns, *sections[0].condition])),
        about={
            label: MethodInfo(
                v.choice.cls.name, v.base, v.axes, identities[label].key, precisions[label], _budget(v.choice)
            )
            for label, v in experiment.grid.variants.items()
        },
    )


def section(condition: Condition, source: Protocol, test: Protocol, reported: EvalSet) -> Section:
    """The description of `reported`, a partition of `test` that is scored with models of `source`."""
    part = reported.data
    notes = [*_data_notes(source, test, part), *_protocol_notes(source, test, reported)]
    notes += settings_notes(condition, [source.corpus.name, test.corpus.name])
    best: dict[str, dict[str, float]] = {}
    if test.corpus.adapter.mean == "plain":
        for (target, metric), value in best_scores(part).items():
            best.setdefault(target, {})[metric] = value
    train = source.corpus.train
    ids = [recording.id for recording in train.recordings]
    return Section(
        *(source.corpus.name, test.corpus.name, reported.partition),
        *(list(reported.readout.targets or part.targets), notes, best),
        condition=condition.axes,
        adapter=test.corpus.adapter.name,
        protocol=digest(ids, train.rows, source.config.raters, vars(reported.readout)),
        signature=[*source.corpus.signature, *loudness(part)],
    )


def settings_notes(condition: Condition, corpora: list[str]) -> Iterator[str]:
    """The corpora's settings that are not the defaults."""
    for name in dict.fromkeys(corpora):
        if changed := _changed(condition.corpora[name]):
            yield f"Settings of {name}: " + "; ".join(f"{k} {v}" for k, v in changed.items()) + "."


def _changed(choice: ComponentSpec) -> dict[str, object]:
    defaults = choice.cls().settings()
    return {
        name: value for name, value in choice.build().settings().items() if str(value) != str(defaults[name])
    }


def _budget(choice: ComponentSpec) -> str:
    full = choice.cls().budget()
    parts = []
    for unit, count in choice.build().budget().items():
        noun, *rest = unit.split()
        reduced = [f"(reduced from {full[unit]:,})"] if count < full.get(unit, 0) else []
        parts.append(" ".join([plural(count, noun), *rest, *reduced]))
    return ", ".join(parts)


def _data_notes(source: Protocol, test: Protocol, part: Partition) -> Iterator[str]:
    corpora = [source.corpus] if source is test else [source.corpus, test.corpus]
    yield from dict.fromkeys(
        note for each in corpora for note in each.corpus.dimensional_notes + each.corpus.notes
    )
    yield f"Trained on {_extent(source.corpus.train, source.per_clip)}."
    yield f"Scored on {_extent(part, test.per_clip)}."
    floor = test.corpus.floor
    if np.ndim(floor):
        floor = ", ".join(f"{each:g} for {target}" for each, target in zip(floor, part.targets, strict=True))
    yield (
        f"The truth is the raters' {test.corpus.adapter.mean} mean and their spread, which is floored at "
        f"{floor if isinstance(floor, str) else format(floor, 'g')} in the KL divergences."
    )
    if source is test:
        yield "lubench's networks predict no spread below the floor of the KLs."
    for each in corpora:
        if left_out := "; ".join(f"{k} ({n:,})" for k, n in each.corpus.left_out.items()):
            yield f"Left out of {each.name}: {left_out}."
    first = part.labels[:: -(-len(part.labels) // _SAMPLED_ROWS)]
    if (values := len(np.unique(first.ratings[:, 0][first.mask[:, 0]]))) <= min(
        _FEW_VALUES, first.count.sum() / 100
    ):
        yield (
            f"Ratings take as few as {values} values, so nll and crps reward peaks at those, even without "
            "any audio. The anchor histogram shows how much."
        )
    needs = {1: "any score", RATERS_FOR_SPREAD: "ccc_std or either KL", RATERS_FOR_T: "kl_t"}
    for target, counts in zip(part.targets, part.labels.count.T, strict=True):
        short = [
            f"{n:,} with {plural(least - 1, 'rater')} do not count for {what}"
            for least, what in needs.items()
            if (n := np.sum(counts == least - 1))
        ]
        if short:
            rows = plural(len(counts), "clip" if test.per_clip else "frame")
            yield f"Of {rows} of {target}, {', and '.join(short)}."
    yield from dict.fromkeys(f"Data: {each.adapter.citation}." for each in corpora if each.adapter.citation)


def _protocol_notes(source: Protocol, test: Protocol, reported: EvalSet) -> Iterator[str]:
    config, readout = source.config, reported.readout
    if config.raters:
        given = (r for each in source.corpus.corpus.partition("train") for r in each.ratings.values())
        by_seed = source.per_clip and not any(ratings.raters for ratings in given)
        rule = (
            "that the seed draws, since they have no ids" if by_seed else "who correlate best with the rest"
        )
        yield f"Training keeps at most {plural(config.raters, 'rater')} of a recording."
        if (most := source.corpus.train.labels.count.max()) < config.raters:
            yield f"{TOO_FEW_RATERS} no training recording has more than {most:.0f} raters."
        yield f"Thinning keeps the raters {rule}."
        yield (
            f"{THINNED_TRUTH} the scored raters are thinned too, so the truth differs between rater counts."
            if config.thin_reported
            else "The scores are against all raters."
        )
    if config.label_delay and source.per_clip:
        yield "The label delay does not apply to rated clips."
    elif config.label_delay:
        how = "chosen on the training speakers" if config.label_delay == "auto" else "fixed"
        yield (
            f"Label delay: {readout.delay / FRAME_RATE:g} s, {how}. Every method trains on ratings that much "
            "earlier, and its predictions are moved back to be scored against the ratings as they are."
        )
    if readout.median_frames > 1:
        yield f"Methods trained here are scored after a {config.median_filter:g} s median filter."
    if source is test:
        return
    yield "In a cross-corpus test, nothing is fitted on the corpus that is scored."
    trained = {folded(each.speaker) for each in source.corpus.train.recordings}
    shared = sorted({each.speaker for each in reported.data.recordings if folded(each.speaker) in trained})
    if shared:
        yield (
            f"Training speakers of {source.corpus.name} have the ids of {plural(len(shared), 'speaker')} in "
            f"{test.corpus.name}'s {reported.partition} partition, such as {shared[0]}. If they are the same "
            "people, that flatters these scores."
        )
    for each in (source.corpus, test.corpus):
        if each.corpus.scale is None:
            yield f"{each.name} states no scale, and is taken to run from -1 to 1."
    if (readout.gain, readout.offset) != (1, 0):
        scales = (f"{low:g} to {high:g}" for low, high in (source.corpus.scale, test.corpus.scale))
        yield "Predictions are mapped linearly from the scale {} to the scale {}.".format(*scales)
    if readout.clips:
        yield f"Models of {source.corpus.name} predict traces, which are averaged over a clip."
    if readout.window:
        seconds = readout.window / FRAME_RATE
        yield f"Models of {source.corpus.name} predict clips, and hear a trace about {seconds:g} s at a time."


def _extent(partition: Partition, per_clip: bool) -> str:
    recordings, labels = partition.recordings, partition.labels
    minutes = sum(recording.speech.frames for recording in recordings) / FRAME_RATE / 60
    speakers = len({recording.speaker for recording in recordings})
    raters = " to ".join(f"{n:.0f}" for n in sorted({labels.count.min(), labels.count.max()}))
    low = labels.ratings.min(where=labels.mask, initial=np.inf)
    high = labels.ratings.max(where=labels.mask, initial=-np.inf)
    return (
        f"{plural(len(recordings), 'recording')} of {plural(speakers, 'speaker')} ({minutes:,.1f} min), with "
        f"ratings from {low:.3g} to {high:.3g}, {raters} per {'clip' if per_clip else 'frame'}"
    )
