"""The base class of neural methods, with the one training loop."""

import inspect
import logging
import math
from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from lubench import Feature, Labels, Method, Prediction, Speech, TrainingSet, UserError
from lubench.kit import Bounds, Configurable, Count, NonNegative, Positive, Probability, is_built_in

from .batches import Reader, Segment, cut, moments
from .devices import Reducible, send
from .front_end import FrontEnd
from .heads import Head, MultiTaskHead, Output, PlainHead
from .loop import Loop, other_state
from .network import Network
from .pretrained import PretrainedFrontEnd
from .terms import ccc_mean_loss

_NO_CHECKPOINTS = "Warning: %s changes attributes of its own in training, so an interrupted run starts again."


class NeuralMethod(Method):
    """A `front_end`, a `head` and a `loss`. The defaults are the paper's sizes and protocol."""

    front_end: FrontEnd
    head: Head
    #: It takes the place of `front_end` if the setting `pretrained` names a model.
    frozen_front_end: ClassVar[PretrainedFrontEnd | None] = PretrainedFrontEnd()

    lstm_size: Count = 256
    lstm_layers: Count = 2
    bidirectional: bool = False
    dropout: Probability = 0.5
    epochs: Count = 100
    learning_rate: Positive = 1e-4
    schedule: Literal["constant", "cosine"] = "constant"
    weight_decay: NonNegative = 0.0
    batch_size: Count = 5
    sequence_frames: Count = 300
    batch_clips: Annotated[int, Bounds(ge=32)] = 32
    complexity_per: Literal["batch", "training-set"] = "batch"

    network: Network

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        own = [
            name
            for part in vars(cls).values()
            if isinstance(part, Configurable)
            for name in part.setting_types()
        ]
        # A method that has a use of its own for these names keeps them.
        if {*own, *inspect.get_annotations(cls)} & PretrainedFrontEnd.setting_types().keys():
            cls.frozen_front_end = None

    @abstractmethod
    def loss(self, output: Output, labels: Labels) -> Tensor:
        """The scalar to minimise. `labels` holds tensors, for the same rows as `output`."""

    @property
    def feature(self) -> Feature:  # type: ignore[override]
        return self._front.feature

    @property
    def _front(self) -> FrontEnd:
        frozen = self.frozen_front_end
        return frozen if frozen and frozen.feature.pretrained else self.front_end

    @property
    def reducible(self) -> bool:  # type: ignore[override]
        return self._front.reducible or self.head.reducible

    def validate(self) -> None:
        for name, kind in (("front_end", FrontEnd), ("head", Head)):
            if not isinstance(getattr(self, name, None), kind):
                raise UserError(f"it needs `{name} = Some{kind.__name__}()`, with the brackets")
        super().validate()

    def ignored(self, per_clip: bool) -> set[str]:
        found = set()
        if self._front is not self.front_end:
            found |= {"front_end", *self.front_end.setting_types()}
        elif self.frozen_front_end:
            found.add("pretrained_layers")
        if self.dropout == 0:
            found.add("dropout_passes")
        if getattr(self.head, "sampler", None) == "fast":
            found.add("draw_frames")
        if type(self.head) in (PlainHead, MultiTaskHead):
            found.add("complexity_per")
        return found | ({"sequence_frames", "batch_size", "complexity_per"} if per_clip else {"batch_clips"})

    @classmethod
    def with_plain_head(cls) -> type[Method]:
        def loss(self: NeuralMethod, output: Output, labels: Labels) -> Tensor:
            return ccc_mean_loss(output, labels)

        return type(cls.__name__, (cls,), {"head": PlainHead(), "loss": loss})

    def fit(self, train: TrainingSet) -> None:
        self._build()
        device, speeches = self.setup.device, [example.speech for example in train.examples]
        centre, deviation = moments(self.feature, speeches, self._front.standardise_columns)
        self.network.centre.copy_(centre)
        self.network.deviation.copy_(deviation)

        items = [(s, e.labels[s.start : s.stop]) for e in train.examples for s in self._cut(e.speech)]
        items = [(segment, labels) for segment, labels in items if labels.count.any()]
        frames = sum(s.speech.frames if self.setup.per_clip else s.stop - s.start for s, _ in items)
        reader = Reader(self.feature, device, keep=speeches)
        # Clips left over are spread among the batches, because a CCC over a few would be noise.
        per_clip = self.setup.per_clip
        steps = max(len(items) // self.batch_clips, 1) if per_clip else -(-len(items) // self.batch_size)
        optimiser = torch.optim.AdamW(
            self.network.parameters(), self.learning_rate, weight_decay=self.weight_decay, fused=True
        )
        loop, checkpoint = Loop(self.network, optimiser, torch.zeros((), device=device)), train.checkpoint()
        untouched = other_state(self, self.network)
        resumable = untouched is not None
        if state := checkpoint.load():
            loop.restore(state)

        shuffler = np.random.default_rng(self.setup.seed)
        for epoch in range(self.epochs):
            order = shuffler.permutation(len(items))
            if (done := loop.step - epoch * steps) >= steps:
                continue
            self.network.train()
            for step, chosen in enumerate(np.array_split(order, steps)[done:], start=done):
                if resumable and checkpoint.due():
                    _finite(loop.total, epoch)
                    if resumable := other_state(self, self.network) == untouched:
                        checkpoint.save(loop.state())
                    else:
                        logging.getLogger("lubench").warning(_NO_CHECKPOINTS, self.name)
                optimiser.param_groups[0]["lr"] = self._rate((epoch + step / steps) / self.epochs)
                loss = self._batch_loss([items[index] for index in chosen], reader, frames)
                optimiser.zero_grad()
                loss.backward()
                optimiser.step()
                loop.total += loss.detach()
                loop.step += 1
            train.end_epoch(epoch + 1, self.epochs, loss=_finite(loop.total, epoch) / steps)
            loop.total.zero_()

    @torch.no_grad()
    def predict(self, speech: Speech) -> Prediction:
        self.network.eval()
        segments = self._cut(speech)
        batches = (segments[at : at + self.batch_size] for at in range(0, len(segments), self.batch_size))
        reader = Reader(self.feature, self.setup.device)
        return Prediction.join([self._prediction(self.network(*reader(batch))) for batch in batches])

    def state(self) -> dict[str, np.ndarray]:
        return {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self._build()
        self.network.load_state_dict({name: torch.tensor(array) for name, array in state.items()})

    def _prediction(self, output: Output) -> Prediction:
        centre, unit = self._scale()
        floor = np.broadcast_to(self.setup.spread_floor, unit.shape)
        # No label's spread counts as less than the floor, so a prediction below it must be wrong.
        spread = None if output.spread is None else (output.spread.cpu().numpy() * unit).clip(min=floor)
        distribution = None
        if output.family:
            parameters = {name: tensor.cpu().numpy() for name, tensor in output.parameters.items()}
            distribution = output.family(**parameters).rescaled(unit, centre)
            if is_built_in(distribution):
                distribution.scale = distribution.scale.swapaxes(1, -1).clip(min=floor).swapaxes(1, -1)
            else:
                distribution = distribution.moved(
                    distribution.mean(), distribution.deviation().clip(min=floor)
                )
        return Prediction(output.mean.cpu().numpy() * unit + centre, spread, distribution)

    def _build(self) -> None:
        encoder, width = self._front.build(self.dropout)
        lstm = nn.LSTM(
            width,
            self.lstm_size,
            self.lstm_layers,
            batch_first=True,
            dropout=self.dropout if self.lstm_layers > 1 else 0,
            bidirectional=self.bidirectional,
        )
        head = self.head.build(self.lstm_size * (1 + self.bidirectional), len(self.setup.targets))
        network = Network(self.feature.width, encoder, lstm, head, self.setup.per_clip)
        for layer in network.modules():
            if isinstance(layer, Reducible) and self.setup.precision != "float32":
                layer.reduced = getattr(torch, self.setup.precision)
        self.network = network.to(self.setup.device)

    def _cut(self, speech: Speech) -> list[Segment]:
        return cut(self.feature, speech, None if self.setup.per_clip else self.sequence_frames)

    def _scale(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre and unit that map each target's scale to [-1, 1], where the network works."""
        low, high = self.setup.limits
        return ((high + low) / 2).astype(np.float32), ((high - low) / 2).astype(np.float32)

    def _rescale(self, labels: Labels) -> Labels:
        centre, unit = self._scale()
        return replace(
            labels,
            ratings=(labels.ratings - centre[:, None]) / unit[:, None],
            mean=(labels.mean - centre) / unit,
            spread=labels.spread / unit,
            floored_spread=labels.floored_spread / unit,
        )

    def _rate(self, progress: float) -> float:
        decay = (1 + math.cos(math.pi * progress)) / 2 if self.schedule == "cosine" else 1
        return self.learning_rate * decay

    def _batch_loss(
        self, batch: list[tuple[Segment, Labels]], reader: Reader, training_frames: int
    ) -> Tensor:
        segments, parts = zip(*batch, strict=True)
        labels = self._rescale(Labels.join(parts)).map(lambda a: send(torch.from_numpy(a), self.setup.device))
        output = self.network(*reader(segments))
        whole = self.setup.per_clip or self.complexity_per == "training-set"
        output.complexity = output.complexity / (training_frames if whole else len(labels))
        return self.loss(output, labels)


def _finite(total: Tensor, epoch: int) -> float:
    """The summed loss. Reading it waits for a GPU, so it is not done at every step."""
    if not math.isfinite(value := total.item()):
        raise FloatingPointError(
            f"the loss is {value} in epoch {epoch + 1}: training diverged. Try a lower learning_rate"
        )
    return value
