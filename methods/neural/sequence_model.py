"""A front end, a temporal model and a head over batches of sequences, for any task."""

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from lubench import Feature, LogUniform, Method, Pretrained, Speech, TrainingSet, Uniform, UserError
from lubench.kit import Bounds, Configurable, Count, NonNegative, Positive, Probability, randomness

from .batches import Reader, Segment, cut, moments, rows_in
from .checkpoints import GuardedCheckpoint
from .devices import MixedPrecision
from .front_end import FrontEnd
from .functionals import EgemapsFrontEnd
from .heads import Head
from .inference import RecordingBatch, similar_lengths
from .lstm import PaddedLstm
from .network import Network
from .pretrained import PretrainedFrontEnd
from .temporal import Lstm, NoTemporalModel, TemporalModel
from .trainer import Schedule, Trainer
from .waveform import WaveformFrontEnd
from .weights import Weights

_SEQUENCE_SECONDS = 12


class SequenceModel(Method):
    """Builds, trains, applies and stores the network. A subclass gives the labels and outputs their meaning.

    Its `fit` calls `fit_network`, and its `predict` calls `network_outputs`. The defaults are the paper's.
    """

    front_end: FrontEnd
    temporal_model: TemporalModel = Lstm()
    head: Head
    #: It takes the place of `front_end` if the setting `pretrained` names a model.
    frozen_front_end: ClassVar[PretrainedFrontEnd | None] = PretrainedFrontEnd()
    #: It takes the place of a waveform front end if `use_egemaps` is set.
    egemaps_front_end: ClassVar[EgemapsFrontEnd | None] = None

    use_egemaps: bool = False
    #: "auto" skips the temporal model where the feature has one pooled row for a clip.
    use_temporal: bool | Literal["auto"] = "auto"
    dropout: Probability = 0.5
    epochs: Count = 100
    learning_rate: Positive = 1e-4
    schedule: Schedule = "constant"
    weight_decay: NonNegative = 0.0
    #: Above 0, the model is a moving average of the weights over about this many epochs.
    average_epochs: NonNegative = 0.0
    batch_size: Count = 5
    #: By default 12, unless `sequence_frames` gives the length in rows.
    sequence_seconds: Positive | None = None
    sequence_frames: Count | None = None
    batch_clips: Annotated[int, Bounds(ge=32)] = 32
    #: An epoch repeats a small corpus until it has this many steps, so that a patience in epochs suits any.
    min_epoch_steps: Count = 1

    search_space = {
        "learning_rate": LogUniform(3e-4, 1e-2),
        "weight_decay": LogUniform(0.01, 10),
        "dropout": Uniform(0, 0.5),
    }

    network: Network

    def __init_subclass__(cls) -> None:
        """A subclass may declare the names of the settings that the inherited parts bring."""
        super().__init_subclass__()
        declared = set(inspect.get_annotations(cls))
        for part in vars(cls).values():
            if isinstance(part, Configurable):
                declared |= part.setting_types().keys()
        if declared & PretrainedFrontEnd.setting_types().keys():
            cls.frozen_front_end = None
        cls.egemaps_front_end = None
        is_waveform = isinstance(getattr(cls, "front_end", None), WaveformFrontEnd)
        if is_waveform and not any(_declares(cls, name) for name in EgemapsFrontEnd.setting_types()):
            cls.egemaps_front_end = EgemapsFrontEnd()
        if isinstance(cls.temporal_model, Lstm):
            # `lstm_size: int = 64` changes the LSTM's default, as it does without the type.
            for name in Lstm.setting_types():
                cls.__annotations__.pop(name, None)

    def _store(self, settings: dict[str, Any]) -> None:
        super()._store(settings)
        if isinstance(self.temporal_model, TemporalModel):
            vars(self).update(self.temporal_model.settings())

    @property
    def feature(self) -> Feature:  # type: ignore[override]
        return self._front.feature

    @property
    def reducible(self) -> bool:  # type: ignore[override]
        return any(part.supports_bfloat16 for part in (self._front, self.temporal_model, self.head))

    def validate(self) -> None:
        for name, kind in (("front_end", FrontEnd), ("temporal_model", TemporalModel), ("head", Head)):
            if not isinstance(getattr(self, name, None), kind):
                raise UserError(f"it needs `{name} = Some{kind.__name__}()`, with the brackets")
        super().validate()

    def ignored(self, per_clip: bool) -> set[str]:
        # Methods that end up on eGeMAPS are alike, whichever way they get there.
        found, on_egemaps = self.head.ignored() | {"egemaps_front_end"}, type(self._front) is EgemapsFrontEnd
        for front_end in filter(None, (self.front_end, self.egemaps_front_end)):
            if front_end is not self._front:
                found |= front_end.setting_types().keys()
        if self._front is not self.front_end or on_egemaps:
            found.add("front_end")
        if self.frozen_front_end and self._front is not self.frozen_front_end:
            found.add("pretrained_layers")
        if not (on_egemaps or isinstance(self._front, WaveformFrontEnd)):
            found.add("use_egemaps")
        temporal = self._temporal(per_clip)
        if temporal is not self.temporal_model:
            found |= {"temporal_model", *self.temporal_model.setting_types()}
        # The setting changes nothing where it says what "auto" would choose.
        if type(self.temporal_model) is NoTemporalModel or self.use_temporal != self._pooled(per_clip):
            found.add("use_temporal")
        if on_egemaps and not temporal.has_dropout():
            found.add("dropout")
        if self.dropout == 0:
            found.add("dropout_passes")
        if self.sequence_seconds is not None:
            found.add("sequence_frames")
        if per_clip:
            return found | {"sequence_seconds", "sequence_frames", "batch_size", "carry_state"}
        return found | {"batch_clips"}

    def epoch_repeats(self, speeches: Sequence[Speech]) -> int:
        return self._steps_and_repeats(sum(len(self.cut_segments(speech)) for speech in speeches))[1]

    def head_outputs(self) -> int:
        """The number of columns that the head predicts."""
        return len(self.setup.targets)

    def cut_segments(self, speech: Speech) -> list[Segment]:
        """A recording's consecutive sequences, or the whole of a rated clip."""
        frames = rows_in(self.sequence_seconds or _SEQUENCE_SECONDS, self.setup.frame_rate)
        if self.sequence_frames and not self.sequence_seconds:
            frames = self.sequence_frames
        return cut(self.feature, speech, None if self.setup.per_clip else frames)

    def fit_network[Item](
        self, train: TrainingSet, items: Sequence[Item], batch_loss: Callable[[list[Item], Reader], Tensor]
    ) -> None:
        """Train a new network. Each item stands for a segment, whose features the reader gives."""
        self._build()
        network, speeches = self.network, [example.speech for example in train.examples]
        centre, deviation = moments(self.feature, speeches, self._front.standardise_columns)
        network.centre.copy_(centre)
        network.deviation.copy_(deviation)
        reader = self._reader(keep=speeches)
        steps, repeats = self._steps_and_repeats(len(items))
        items, steps = list(items) * repeats, steps * repeats
        groups = [
            *self._front.parameter_groups(network.encoder),
            *self._temporal(self.setup.per_clip).parameter_groups(network.lstm),
            *self.head.parameter_groups(network.head),
        ]
        trainer = Trainer(
            network,
            groups,
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            schedule=self.schedule,
            weight_decay=self.weight_decay,
            average_epochs=self.average_epochs,
            seed=self.setup.seed,
        )
        checkpoint = GuardedCheckpoint(train.checkpoint(), self, network)
        stopping = train.early_stopping(self, Weights(network))
        trainer.fit(
            items, lambda batch: batch_loss(batch, reader), steps, checkpoint=checkpoint, stopping=stopping
        )

    @torch.no_grad()
    def network_outputs(self, speech: Speech) -> Iterator[Any]:
        """The head's outputs for a recording, a batch of sequences at a time."""
        self.network.eval()
        segments, reader = self.cut_segments(speech), self._reader()
        starts = range(0, len(segments), self.batch_size)
        batches = (reader(segments[start : start + self.batch_size]) for start in starts)
        if self._carries_state() and len(segments) > 1:
            yield from self.network.consecutive(batches)
        else:
            yield from (self.network(x, lengths) for x, lengths in batches)

    @torch.no_grad()
    def batch_outputs(self, speeches: Sequence[Speech]) -> tuple[list[int], list[Any]]:
        """The head's outputs for several recordings, each from its own seed, and the order that they are in.

        The values are those of `network_outputs`, to rounding.
        """
        self.network.eval()
        parts = self._front, self._temporal(self.setup.per_clip), self.head
        segments = [self.cut_segments(speech) for speech in speeches]
        # A recording with more sequences than a batch gains nothing from the company of others.
        most = 1 if self._carries_state() else self.batch_size
        order = [at for at, own in enumerate(segments) if len(own) > most]
        short = [at for at, own in enumerate(segments) if len(own) <= most]
        outputs: list[Any] = []
        with randomness.borrowed(self.setup.device):
            randomness.seed(self.setup.seed, self.setup.device)
            for at in order:
                randomness.seed(self.setup.seed_for(speeches[at]), self.setup.device)
                outputs += self.network_outputs(speeches[at])
            reader = self._reader(keep=[speeches[at] for at in short])
            for batch in similar_lengths([segments[at] for at in short], self.feature.width):
                chosen = [short[at] for at in batch]
                recordings = RecordingBatch([segments[at] for at in chosen], reader, self.setup)
                outputs += recordings.outputs(self.network, [part.batchable for part in parts])
                order += chosen
        return order, outputs

    def state(self) -> dict[str, np.ndarray]:
        return Weights(self.network).state()

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._build()
        Weights(self.network).restore(state)

    @property
    def _front(self) -> FrontEnd:
        if self.frozen_front_end and self.frozen_front_end.feature.pretrained:
            return self.frozen_front_end
        if self.egemaps_front_end and self.use_egemaps:
            return self.egemaps_front_end
        return self.front_end

    def _reader(self, keep: Sequence[Speech] = ()) -> Reader:
        return Reader(self.feature, self.setup.device, keep, (self.network.centre, self.network.deviation))

    def _pooled(self, per_clip: bool) -> bool:
        """Whether the feature has one row for a clip."""
        return per_clip and (self.feature.per_clip or isinstance(self.feature, Pretrained))

    def _temporal(self, per_clip: bool) -> TemporalModel:
        used = not self._pooled(per_clip) if self.use_temporal == "auto" else self.use_temporal
        return self.temporal_model if used else NoTemporalModel()

    def _steps_and_repeats(self, segments: int) -> tuple[int, int]:
        """The steps of one pass through the training data, and the passes in an epoch."""
        if self.setup.per_clip:
            # Clips left over are spread among the batches, because a CCC over a few would be noise.
            steps = max(segments // self.batch_clips, 1)
        else:
            steps = math.ceil(segments / self.batch_size)
        return steps, math.ceil(self.min_epoch_steps / steps)

    def _carries_state(self) -> bool:
        temporal, lstm = self._temporal(self.setup.per_clip), self.network.lstm
        is_plain = type(lstm) is PaddedLstm and not lstm.bidirectional
        return isinstance(temporal, Lstm) and temporal.carry_state and is_plain

    def _build(self) -> None:
        self.head.frame_rate = self.temporal_model.frame_rate = self._front.frame_rate = self.setup.frame_rate
        encoder, width = self._front.build(self.dropout)
        temporal, width = self._temporal(self.setup.per_clip).build(width, self.dropout)
        head = self.head.build(width, self.head_outputs())
        network = Network(self.feature.width, encoder, temporal, head, self.setup.per_clip)
        for layer in network.modules():
            if isinstance(layer, MixedPrecision) and self.setup.precision != "float32":
                layer.training_dtype = getattr(torch, self.setup.precision)
        self.network = network.to(self.setup.device)


def _declares(cls: type, name: str) -> bool:
    """Whether a class has a setting of this name, of its own or from a part."""
    parts = (part for each in dir(cls) if isinstance(part := getattr(cls, each, None), Configurable))
    annotated = any(name in inspect.get_annotations(base) for base in cls.__mro__)
    return annotated or any(name in part.setting_types() for part in parts)
