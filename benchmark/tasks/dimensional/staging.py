"""From a condition's corpora to the data of each run, and to the sections of the report."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...base.errors import Declined, UserError
from ...data.audio import Speech
from ...data.corpus import Recording
from ...data.duplicates import describe_duplicate, find_duplicates
from ...data.partition import Example, Partition
from ...data.splits import Split
from ...evaluation.scoring import score
from ...models import fitting
from ...models.method import Method, Setup
from ...models.prediction import Prediction
from ..splitting import split_corpus
from ..task import EvalSet, Request, RunData, StagedCorpus
from .notes import section
from .postprocessing import Postprocessing
from .protocol import Fold, Protocol

#: A restored model is tested on this much audio. A fit is timed on two batches at the paper's sizes.
_TRIAL_SECONDS, _TIMING_SECONDS = 30, 120


@dataclass(frozen=True)
class RatedSet(EvalSet):
    postprocessing: Postprocessing

    def predict(self, method: Method) -> Prediction:
        return self.postprocessing.predict(method, self.data)


@dataclass(frozen=True)
class RatedData(RunData):
    monitor: Partition | None

    def examples(self, method: Method) -> list[Example]:
        for target, most in zip(self.train.targets, self.train.labels.count.max(axis=0), strict=True):
            if most < method.min_raters:
                raise Declined(f"it needs {method.min_raters} raters, and {target} has at most {most:.0f}")
        return self.train.examples()

    def speeches(self) -> list[Speech]:
        sets = [each for each in self.evaluated if isinstance(each, RatedSet)]
        whole = [each.data for each in sets if not each.postprocessing.window]
        parts = filter(None, (self.train, *whole, self.validation.data if self.validation else self.monitor))
        return [recording.speech for part in parts for recording in part.recordings]

    def trial_prediction(self, method: Method) -> Prediction:
        return fitting.predict(method, self.train.sample(round(_TRIAL_SECONDS * self.setup.frame_rate)))

    def validation_scores(self, method: Method) -> dict[str, float]:
        if self.monitor is None:
            return {}
        scores = score(self.monitor.labels, fitting.predict(method, self.monitor), self.monitor.targets)
        return {f"dev/{target}/{metric}": value for (target, metric), value in scores.items()}

    def timing_sample(self) -> tuple[list[Example], float]:
        """Of traces, the openings of several recordings, since a method may hold some speakers out."""
        frames = round(_TIMING_SECONDS * self.setup.frame_rate)
        scored = self.validation.data if self.validation else self.monitor
        monitored = sum(each.speech.frames for each in scored.recordings) if scored else 0
        if self.setup.per_clip:
            return self.train.sample(frames).examples(), monitored
        length = frames // 5
        examples = self.train.sample(frames, length).examples()
        return [
            replace(e, speech=e.speech.part(0, length), labels=e.labels[:length]) for e in examples
        ], monitored


def stage(request: Request) -> Iterator[StagedCorpus]:
    protocols = {}
    for name, source in request.corpora.items():
        if source.corpus.scheme and not source.corpus.targets:
            raise UserError(
                f"{source.place}: has votes for categories, and no dimensional ratings, which these methods "
                "need. Run methods of the categorical task, as in the config joint-crema-d-cpu."
            )
        splits = split_corpus(
            source, source.corpus.recordings, request.folds, request.report, validated=request.validated
        )
        protocols[name] = Protocol(source, splits, request.options)
    for name, protocol in protocols.items():
        tests = [protocols[each] for each in dict.fromkeys([name, *request.tests])]
        for test in tests[1:]:
            _refuse_shared_audio(protocol, test, request.validated)
        places = [(test, partition) for test in tests for partition in test.reported]
        sections = [
            (
                section(protocol, test, partition, _postprocessing(protocol.folds[0], test)),
                test.reported[partition],
            )
            for test, partition in places
        ]
        splits_data = [
            partial(
                _run_data, fold, request.validated, [_eval_set(protocol, number, *place) for place in places]
            )
            for number, fold in enumerate(protocol.folds)
        ]
        whole = protocol.splits.whole
        everything = partial(_refit_data, protocol, whole, request.validated) if whole else None
        yield StagedCorpus(name, sections, list(splits_data), everything)


def _eval_set(source: Protocol, number: int, test: Protocol, partition: str) -> EvalSet:
    """What the model of one fold predicts: its own held-out speakers, or its share of another corpus."""
    fold, data = source.folds[number], test.reported[partition]
    positions = np.arange(len(data.recordings))
    if len(source.folds) > 1:
        if test is source:
            positions = np.flatnonzero(np.isin(test.splits.reported[partition], fold.split.test))
        elif len(positions) >= len(source.folds):
            positions = positions[number :: len(source.folds)]
        else:
            raise UserError(f"{test.name}: has fewer {partition} recordings than {source.name} has folds")
        data = test.everything.label([test.scored[partition][at] for at in positions])
    steps = _postprocessing(fold, test)
    key = steps.key, source.options.thin_reported and source.options.raters
    return RatedSet(partition, data, positions, steps.targets or data.targets, key, steps)


def _file_layout(recordings: list[Recording]) -> dict[str, object] | None:
    """How `predict` reads a file of supplied features, if the corpus has any."""
    given = [each.speech.supplied for each in recordings if each.speech.supplied]
    if not given:
        return None
    rate, window = (given[0].rate, given[0].window) if given[0].timed else (None, None)
    return {"rate": rate, "window": window, "columns": max(rows.columns for rows in given)}


def _refit_data(protocol: Protocol, whole: Split, validated: bool, seed: int) -> RunData:
    return _run_data(Fold(protocol, whole), validated, [], seed)


def _run_data(fold: Fold, validated: bool, evaluated: list[EvalSet], seed: int) -> RunData:
    protocol, scales, train = fold.protocol, fold.scales, fold.train(seed)
    adapter, steps, first = (
        protocol.source.adapter,
        _postprocessing(fold, protocol),
        fold.recordings[0].speech,
    )
    setup = Setup(
        train.targets,
        protocol.per_clip,
        scales.overall,
        scales.floor,
        target_scales=scales.by_target,
        median_frames=steps.median_frames,
        frame_rate=first.frame_rate,
        supplied_width=first.supplied_width,
    )
    about = {
        "adapter": adapter.name,
        "settings": adapter.settings() | {"spread_floor": np.asarray(scales.floor).tolist()},
        "raters": protocol.options.raters,
        "delay_frames": fold.delay,
        "training_data": train.key,
    }
    stored = {
        "median_frames": steps.median_frames,
        "median_of": "moments",
        "delay": steps.delay,
        "typical_frames": fold.typical_frames,
        "longest_frames": max(each.speech.frames for each in protocol.source.corpus.recordings),
        "supplied": _file_layout(fold.recordings),
        "notes": [f"{caution}." for caution in protocol.source.corpus.cautions],
    }
    monitor, validation = None, None
    if validated:
        data = fold.validation
        validation = RatedSet("validation", data, fold.split.validation, data.targets, steps.key, steps)
    else:
        monitor = fold.monitor
    key = train.key, monitor and monitor.key
    return RatedData(key, setup, train, evaluated, about, stored, validation, monitor)


def _postprocessing(fold: Fold, test: Protocol) -> Postprocessing:
    """How the predictions of a fold's model are brought to the ratings of `test`, which may be its own."""
    source = fold.protocol
    # An odd number of frames, so that the window is centred.
    median = 1 if test.per_clip else round(source.options.median_filter * test.frame_rate) // 2 * 2 + 1
    if test is source:
        return Postprocessing(median, fold.delay)
    pair = f"{source.name} cannot be tested on {test.name}"
    shared = tuple(name for name in test.source.corpus.targets if name in source.source.corpus.targets)
    if not shared:
        raise UserError(f"{pair}: they have no target in common")
    ours, theirs = fold.recordings[0].speech, test.splits.recordings[0].speech
    if ours.frame_rate != theirs.frame_rate:
        raise UserError(f"{pair}: their frame rates differ. Give both one with `frame_rate`.")
    if (ours.supplied_width, ours.has_audio) != (theirs.supplied_width, theirs.has_audio):
        raise UserError(f"{pair}: they must both have audio, or both supply features of one width")
    low, high = fold.scales.known(source.source, pair)
    new_low, new_high = test.everything.scales.known(test.source, pair)
    gain = (new_high - new_low) / (high - low)
    return Postprocessing(
        median,
        fold.delay,
        shared,
        gain,
        offset=new_low - gain * low,
        clips=test.per_clip and not source.per_clip,
        window=fold.typical_frames if source.per_clip and not test.per_clip else 0,
    )


def _refuse_shared_audio(source: Protocol, test: Protocol, validated: bool) -> None:
    """Validation recordings count too, since they choose the epochs and the settings."""
    split = source.everything.split
    validation = source.splits.take(split.validation) if validated else []
    trained = [*source.everything.recordings, *validation]
    for name, scored in test.scored.items():
        groups = ["trained"] * len(trained) + ["scored"] * len(scored)
        for one, other in find_duplicates([*trained, *scored], groups):
            use = "validates" if any(one is each for each in validation) else "trains"
            raise UserError(
                f"{source.name} cannot be tested on {test.name}: it {use} on {one.id}, which is "
                f"{describe_duplicate(one.speech, other.speech)} as {other.id} in the {name} partition. "
                "That would flatter the scores."
            )
