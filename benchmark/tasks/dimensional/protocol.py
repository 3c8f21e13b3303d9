"""What is done alike for every method under one condition: the split, the raters, the delay, the scales."""

from functools import cached_property

import numpy as np

from ...base.errors import UserError
from ...data.corpus import Recording
from ...data.partition import Partition
from ...data.raters import thinned
from ...data.splits import Split
from ..loading import LoadedCorpus
from ..splitting import CorpusSplits
from .delay import advanced, choose_delay
from .options import Options
from .scales import Scales

#: About this much of the dev partition is scored after each epoch, for the curves.
_MONITOR_SECONDS = 300


class Protocol:
    """A corpus under one condition, with the labels that are reported and a `Fold` for each split."""

    def __init__(self, source: LoadedCorpus, splits: CorpusSplits, options: Options) -> None:
        self.source, self.splits, self.options = source, splits, options
        self.name, self.per_clip = source.name, source.corpus.per_clip
        self.frame_rate = splits.recordings[0].speech.frame_rate
        self.folds = [Fold(self, split) for split in splits.splits]

    @cached_property
    def everything(self) -> Fold:
        """The fold that trains on all that any split does."""
        if not self.splits.cross_validated:
            return self.folds[0]
        none = np.empty(0, int)
        return Fold(self, Split(np.arange(len(self.splits.recordings)), none, none))

    @cached_property
    def scored(self) -> dict[str, list[Recording]]:
        """Each reported partition's recordings. They are never delayed, so scores compare across delays."""
        found = {name: self.splits.take(positions) for name, positions in self.splits.reported.items()}
        if self.options.raters and self.options.thin_reported:
            return {name: self.thin(own, 0) for name, own in found.items()}
        return found

    def thin(self, recordings: list[Recording], seed: int) -> list[Recording]:
        """The recordings with at most the config's number of raters."""
        if not self.options.raters:
            return recordings
        by_agreement = self.source.adapter.thin_by_agreement
        return thinned(recordings, self.options.raters, self.per_clip, seed, by_agreement)

    @cached_property
    def reported(self) -> dict[str, Partition]:
        """Their labels. The floor in the scores is the same for all folds."""
        return {name: self.everything.label(own) for name, own in self.scored.items()}


class Fold:
    """One split. Its scales, its delay and its thinning follow from its training recordings alone."""

    def __init__(self, protocol: Protocol, split: Split) -> None:
        self.protocol, self.split = protocol, split
        self.recordings = protocol.splits.take(split.train)
        self.scales = Scales.of(protocol.source, self.recordings)
        self._training: dict[int, Partition] = {}

    def label(self, recordings: list[Recording]) -> Partition:
        source = self.protocol.source
        return Partition.prepare(source.corpus, recordings, self.scales.floor, source.adapter.mean != "plain")

    @cached_property
    def rated(self) -> Partition:
        """The training recordings, with all their ratings as they are."""
        return self.label(self.recordings)

    @cached_property
    def delay(self) -> int:
        """In frames. Clips have none."""
        protocol = self.protocol
        if protocol.per_clip:
            return 0
        if protocol.options.label_delay != "auto":
            return round(protocol.options.label_delay * protocol.frame_rate)
        try:
            return choose_delay(self.rated)
        except UserError as error:
            raise UserError(f"{protocol.name}: {error}") from error

    @cached_property
    def typical_frames(self) -> int:
        """The median length of a training recording."""
        return max(int(np.median([recording.speech.frames for recording in self.recordings])), 2)

    def train(self, seed: int) -> Partition:
        """What the methods train on. The seed chooses among the votes on clips."""
        raters, per_clip = self.protocol.options.raters, self.protocol.per_clip
        if not (raters or self.delay):
            return self.rated
        seed = seed if per_clip else 0
        if seed not in self._training:
            recordings = self.protocol.thin(self.recordings, seed)
            self._training[seed] = self.label(advanced(recordings, self.delay))
        if not self._training[seed].labels.count.any(axis=0).all():
            raise UserError(f"{self.protocol.name}: label_delay is longer than the rated training audio")
        return self._training[seed]

    @cached_property
    def validation(self) -> Partition:
        """The validation recordings. They inform the model, so they have no more raters than training."""
        return self.label(self.protocol.thin(self.protocol.splits.take(self.split.validation), 0))

    @cached_property
    def monitor(self) -> Partition | None:
        """The sample of dev behind the curves, with all its raters."""
        if not len(self.split.validation):
            return None
        recordings = advanced(self.protocol.splits.take(self.split.validation), self.delay)
        return self.label(recordings).sample(round(_MONITOR_SECONDS * self.protocol.frame_rate))
