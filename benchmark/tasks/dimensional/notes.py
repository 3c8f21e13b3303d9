"""What the tables must say about a reported partition: its data, its protocol and its ceiling."""

from collections.abc import Iterator

import numpy as np

from ...base.files import digest
from ...base.progress import plural
from ...base.spelling import folded
from ...data.labels import RATERS_FOR_SPREAD, RATERS_FOR_T
from ...data.partition import Partition
from ...storage.plan_record import Flag, Section, flags_of
from ..loading import loudness, supplied_keys
from .cautions import width_flags
from .ceiling import best_scores
from .postprocessing import Postprocessing
from .protocol import Protocol
from .statistics import corpus_spread_flags, partition_spread_flags

_FEW_VALUES, _SAMPLED_ROWS = 21, 20_000


def section(source: Protocol, test: Protocol, partition: str, steps: Postprocessing) -> Section:
    """The description of a partition of `test` that is scored with models of `source`."""
    part, train, options = test.reported[partition], source.everything.rated, source.options
    corpora = [each.source for each in dict.fromkeys([source, test])]
    notes = [f"{caution}: {text}" for each in corpora for caution, text in each.corpus.cautions.items()]
    notes += [note for each in corpora for note in each.corpus.notes]
    notes += [*_data_notes(source, test, partition), *_protocol_notes(source, test, steps)]
    if source is not test:
        notes += _cross_corpus_notes(source, test, partition, steps)
    notes += [note for each in corpora for note in each.settings_notes()]

    flags = flags_of(caution for each in corpora for caution in each.corpus.cautions)
    if options.raters and options.thin_reported:
        flags.append(Flag.THINNED_TRUTH)
    if options.raters and train.labels.count.max() < options.raters:
        flags.append(Flag.TOO_FEW_RATERS)
    best: dict[str, dict[str, float]] = {}
    if test.source.adapter.mean == "plain":
        for (target, metric), value in best_scores(part).items():
            best.setdefault(target, {})[metric] = value
    protocol = [[each.id for each in train.recordings], train.rows, options.raters, vars(steps)]
    if source.splits.cross_validated:
        protocol += [
            [fold.split.test.tolist() for fold in source.folds],
            [fold.delay for fold in source.folds],
        ]
    return Section(
        source.name,
        test.name,
        partition,
        list(steps.targets or part.targets),
        list(dict.fromkeys(notes)),
        best,
        adapter=test.source.adapter.name,
        protocol=digest(*protocol, *supplied_keys([*train.recordings, *part.recordings])),
        signature=[*_signature(train), *loudness(part.recordings)],
        flags=flags,
        speakers=test.splits.speakers(test.splits.reported[partition]),
        target_flags=_target_flags(test, part),
        groups=test.splits.speaker_groups(test.splits.reported[partition]),
    )


def _target_flags(test: Protocol, part: Partition) -> dict[str, list[Flag]]:
    """Reliability is judged on the whole corpus, which is more precise, unless the truth is thinned."""
    if test.options.raters and test.options.thin_reported:
        spread = partition_spread_flags([part])
    else:
        spread = corpus_spread_flags(test.source.corpus, test.source.adapter)
    counts = zip(part.targets, part.labels.count.T, strict=True)
    return {target: spread[target] + width_flags(own) for target, own in counts}


def _signature(train: Partition) -> list[float]:
    """Numbers that change with the training audio and ratings, and hardly with rounding."""
    both = np.stack([train.labels.mean, train.labels.floored_spread]).reshape(2, -1)
    wave = np.cos(np.arange(both.shape[1])) / np.sqrt(both.shape[1])
    return [
        *both.mean(axis=1, dtype=np.float64).tolist(),
        *(both @ wave).tolist(),
        *loudness(train.recordings),
    ]


def _data_notes(source: Protocol, test: Protocol, partition: str) -> Iterator[str]:
    part, corpora = test.reported[partition], [each.source for each in dict.fromkeys([source, test])]
    yield from source.splits.notes
    if not source.splits.cross_validated or source is not test:
        how = "Each model is trained on its folds of" if source.splits.cross_validated else "Trained on"
        yield f"{how} {_extent(source.everything.rated, source.per_clip)}."
    yield f"Scored on {_extent(part, test.per_clip)}."
    yield test.splits.speakers_note(partition)
    floor = test.everything.scales.floor
    if np.ndim(floor):
        floor = ", ".join(f"{each:g} for {target}" for each, target in zip(floor, part.targets, strict=True))
    yield (
        f"The truth is the raters' {test.source.adapter.mean} mean and their spread, which is floored at "
        f"{floor if isinstance(floor, str) else format(floor, 'g')} in the KL divergences."
    )
    if source is test:
        yield "lubench's networks predict no spread below the floor of the KLs."
    for each in corpora:
        left_out = "; ".join(f"{why} ({count:,})" for why, count in each.corpus.left_out.items())
        if left_out:
            yield f"Left out of {each.name}: {left_out}."
    first = part.labels[:: -(-len(part.labels) // _SAMPLED_ROWS)]
    values = len(np.unique(first.ratings_of(0)))
    if values <= min(_FEW_VALUES, first.count.sum() / 100):
        yield (
            f"Ratings take as few as {values} values, so nll and crps reward peaks at those, even without "
            "any audio. The baseline histogram shows how much."
        )
    needs = {1: "any score", RATERS_FOR_SPREAD: "ccc_std or either KL", RATERS_FOR_T: "kl_t"}
    for target, counts in zip(part.targets, part.labels.count.T, strict=True):
        short = [
            f"{np.sum(counts == least - 1):,} with {plural(least - 1, 'rater')} do not count for {what}"
            for least, what in needs.items()
            if np.any(counts == least - 1)
        ]
        if short:
            rows = plural(len(counts), "clip" if test.per_clip else "frame")
            yield f"Of {rows} of {target}, {', and '.join(short)}."
    yield from (f"Data: {each.adapter.citation}." for each in corpora if each.adapter.citation)


def _protocol_notes(source: Protocol, test: Protocol, steps: Postprocessing) -> Iterator[str]:
    options, train = source.options, source.everything
    if options.raters:
        yield f"Training keeps at most {plural(options.raters, 'rater')} of a recording."
        most = train.rated.labels.count.max()
        if most < options.raters:
            yield f"This count is not reached: no training recording has more than {most:.0f} raters."
        if source.per_clip and not any(r.raters for each in train.recordings for r in each.ratings.values()):
            yield "Thinning keeps the raters that the seed draws, since they have no ids."
        elif source.per_clip and not source.source.adapter.thin_by_agreement:
            yield "Thinning keeps the raters that the seed draws."
        else:
            yield "Thinning keeps the raters who correlate best with the rest."
        if options.thin_reported:
            yield "Variant: the scored raters are thinned too, so the truth differs between rater counts."
        else:
            yield "The scores are against all raters."
    if options.label_delay and source.per_clip:
        yield "The label delay does not apply to rated clips."
    elif options.label_delay:
        how = "chosen on the training speakers" if options.label_delay == "auto" else "fixed"
        delays = sorted(fold.delay / source.frame_rate for fold in source.folds)
        seconds = " to ".join(f"{each:g}" for each in sorted({delays[0], delays[-1]}))
        yield (
            f"Label delay: {seconds} s, {how}. Every method trains on ratings that much earlier, and its "
            "predictions are moved back to be scored against the ratings as they are."
        )
    if steps.median_frames > 1:
        yield f"Methods trained here are scored after a {options.median_filter:g} s median filter."


def _cross_corpus_notes(
    source: Protocol, test: Protocol, partition: str, steps: Postprocessing
) -> Iterator[str]:
    yield "In a cross-corpus test, nothing is fitted on the corpus that is scored."
    if source.splits.cross_validated:
        yield f"The models of {source.name}'s folds each predict an equal share of {test.name}."
    trained = {folded(each.speaker) for each in source.everything.recordings}
    shared = sorted({each.speaker for each in test.scored[partition] if folded(each.speaker) in trained})
    if shared:
        yield (
            f"Training speakers of {source.name} have the ids of {plural(len(shared), 'speaker')} in "
            f"{test.name}'s {partition} partition, such as {shared[0]}. If they are the same people, that "
            "flatters these scores."
        )
    for each in (source, test):
        if each.source.corpus.scale is None:
            yield f"{each.name} states no scale, and is taken to run from -1 to 1."
    if (steps.gain, steps.offset) != (1, 0):
        scales = ("{:g} to {:g}".format(*each.everything.scales.overall) for each in (source, test))
        yield "Predictions are mapped linearly from the scale {} to the scale {}.".format(*scales)
    if steps.clips:
        yield f"Models of {source.name} predict traces, which are averaged over a clip."
    if steps.window:
        seconds = steps.window / test.frame_rate
        yield f"Models of {source.name} predict clips, and are applied to windows of about {seconds:g} s."


def _extent(partition: Partition, per_clip: bool) -> str:
    recordings, labels = partition.recordings, partition.labels
    minutes = sum(each.speech.seconds for each in recordings) / 60
    speakers = len({recording.speaker for recording in recordings})
    raters = " to ".join(f"{n:.0f}" for n in sorted({labels.count.min(), labels.count.max()}))
    given = [labels.ratings_of(target) for target in range(len(partition.targets))]
    low, high = (
        min(each.min(initial=np.inf) for each in given),
        max(each.max(initial=-np.inf) for each in given),
    )
    return (
        f"{plural(len(recordings), 'recording')} of {plural(speakers, 'speaker')} ({minutes:,.1f} min), with "
        f"ratings from {low:.3g} to {high:.3g}, {raters} per {'clip' if per_clip else 'frame'}"
    )
