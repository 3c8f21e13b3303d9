"""What is done alike for every method under one condition: the raters, the delay, what is scored."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any as Config

from ...base.errors import UserError
from ...data.audio import FRAME_RATE
from ...data.duplicates import describe_duplicate, find_duplicates
from ...data.partition import Partition
from ...data.raters import thinned
from .corpus import MONITOR_FRAMES, PreparedCorpus
from .delay import advanced, choose_delay
from .postprocessing import Postprocessing


@dataclass(frozen=True)
class EvalSet:
    """A partition on which a model is scored."""

    corpus: str
    partition: str
    data: Partition
    readout: Postprocessing
    #: The number to which its raters are thinned, if they are.
    raters: int | None = None


class Protocol:
    """A corpus under one condition."""

    def __init__(self, corpus: PreparedCorpus, config: Config) -> None:
        self.corpus, self.config, self.per_clip = corpus, config, corpus.corpus.per_clip
        self._training: dict[int, Partition] = {}

    @cached_property
    def delay(self) -> int:
        """In frames. Clips have none."""
        if self.per_clip:
            return 0
        if self.config.label_delay != "auto":
            return round(self.config.label_delay * FRAME_RATE)
        try:
            return choose_delay(self.corpus.train)
        except UserError as error:
            raise UserError(f"{self.corpus.name}: {error}") from error

    def train(self, seed: int) -> Partition:
        """The training partition. The seed chooses among the votes on clips."""
        if not (self.config.raters or self.delay):
            return self.corpus.train
        seed = seed if self.per_clip else 0
        if seed not in self._training:
            self._training[seed] = part = self._prepare("train", self.config.raters, self.delay, seed)
            if not part.labels.count.any(axis=0).all():
                raise UserError(f"{self.corpus.name}: label_delay is longer than the rated training audio")
        return self._training[seed]

    @cached_property
    def monitor(self) -> Partition | None:
        """The sample of dev behind the curves, with all its raters."""
        if self.corpus.monitor is None or not self.delay:
            return self.corpus.monitor
        return self._prepare("dev", None, self.delay).sample(MONITOR_FRAMES)

    @cached_property
    def reported(self) -> dict[str, Partition]:
        """The partitions that are scored. They are never delayed, so scores compare across delays."""
        if not (self.config.raters and self.config.thin_reported):
            return self.corpus.reported
        return {name: self._prepare(name, self.config.raters) for name in self.corpus.reported}

    def on(self, test: "Protocol") -> Iterator[EvalSet]:
        """How a model of this corpus is scored on `test`, which may be this one."""
        # An odd number of frames, so that the window is centred.
        median = 1 if test.per_clip else round(self.config.median_filter * FRAME_RATE) // 2 * 2 + 1
        readout = Postprocessing(median, self.delay)
        if test is not self:
            readout = self._across(test, readout)
        raters = self.config.raters if self.config.thin_reported else None
        return (
            EvalSet(test.corpus.name, name, part, readout, raters) for name, part in test.reported.items()
        )

    def _across(self, test: "Protocol", readout: Postprocessing) -> Postprocessing:
        source, target = self.corpus, test.corpus
        pair = f"{source.name} cannot be tested on {target.name}"
        shared = tuple(name for name in target.train.targets if name in source.train.targets)
        if not shared:
            raise UserError(f"{pair}: they have no target in common")
        for name, part in target.reported.items():
            groups = ["trained"] * len(source.train.recordings) + ["scored"] * len(part.recordings)
            for trained, scored in find_duplicates([*source.train.recordings, *part.recordings], groups):
                same = describe_duplicate(trained.speech, scored.speech)
                raise UserError(
                    f"{pair}: it trains on {trained.id}, which is {same} as {scored.id} in "
                    f"the {name} partition. That would flatter the scores."
                )
        (low, high), (new_low, new_high) = source.known_scale(pair), target.known_scale(pair)
        gain = (new_high - new_low) / (high - low)
        return replace(
            readout,
            targets=shared,
            gain=gain,
            offset=new_low - gain * low,
            clips=test.per_clip and not self.per_clip,
            window=source.typical_frames if self.per_clip and not test.per_clip else 0,
        )

    def _prepare(self, name: str, raters: int | None, delay: int = 0, seed: int = 0) -> Partition:
        recordings = self.corpus.corpus.partition(name)
        recordings = thinned(recordings, raters, self.per_clip, seed) if raters else recordings
        return self.corpus.label(advanced(recordings, delay))
