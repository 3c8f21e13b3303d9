"""The base class of neural methods for the dimensional task: the rating scale, the loss and predictions."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from lubench import Labels, Method, Prediction, Speech, TrainingSet
from lubench.kit import is_built_in, overridden_after

from .batches import Reader, Segment
from .devices import send
from .heads import MultiTaskHead, Output, PlainHead
from .sequence_model import SequenceModel
from .terms import ccc_mean_loss


class NeuralMethod(SequenceModel):
    """Subclass this with a `front_end`, a `head` and a `loss`, as examples/huber.py does.

    The network works on a scale from -1 to 1, and its predictions are mapped back to the ratings' scale.
    """

    complexity_per: Literal["batch", "training-set"] = "batch"

    @abstractmethod
    def loss(self, output: Output, labels: Labels) -> Tensor:
        """The scalar to minimise. `labels` holds tensors, for the same rows as `output`."""

    def ignored(self, per_clip: bool) -> set[str]:
        found = super().ignored(per_clip)
        if per_clip or type(self.head) in (PlainHead, MultiTaskHead):
            found.add("complexity_per")
        return found

    @classmethod
    def with_plain_head(cls) -> type[Method]:
        def loss(self: NeuralMethod, output: Output, labels: Labels) -> Tensor:
            return ccc_mean_loss(output, labels)

        return type(cls.__name__, (cls,), {"head": PlainHead(), "loss": loss})

    def fit(self, train: TrainingSet) -> None:
        items = [(s, e.labels[s.start : s.stop]) for e in train.examples for s in self.cut_segments(e.speech)]
        segments, labels = zip(*((s, own) for s, own in items if own.count.any()), strict=True)
        frames = sum(s.speech.frames if self.setup.per_clip else s.stop - s.start for s in segments)
        # A batch has many clips, so their labels are joined once. Those of traces stay in the cache.
        clips = Labels.join(labels) if self.setup.per_clip else None

        def batch_loss(batch: list[int], reader: Reader) -> Tensor:
            rated = Labels.join([labels[at] for at in batch]) if clips is None else clips[np.array(batch)]
            return self._batch_loss([segments[at] for at in batch], rated, reader, frames)

        self.fit_network(train, range(len(segments)), batch_loss)

    @torch.no_grad()
    def predict(self, speech: Speech) -> Prediction:
        return Prediction.join([self._prediction(output) for output in self.network_outputs(speech)])

    @torch.no_grad()
    def predict_batch(self, speeches: Sequence[Speech]) -> Prediction:
        if overridden_after(type(self), "network_outputs", "batch_outputs"):
            return super().predict_batch(speeches)
        order, outputs = self.batch_outputs(speeches)
        found = Prediction.join([self._prediction(output) for output in outputs])
        if order == sorted(order):
            return found
        owners = np.repeat(order, [self.rows(speeches[at]) for at in order])
        return found[np.argsort(owners, kind="stable")]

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

    def _batch_loss(
        self, segments: list[Segment], labels: Labels, reader: Reader, training_frames: int
    ) -> Tensor:
        labels = self._rescale(labels).map(lambda a: send(torch.from_numpy(a), self.setup.device))
        output = self.network(*reader(segments))
        whole = self.setup.per_clip or self.complexity_per == "training-set"
        output.complexity = output.complexity / (training_frames if whole else len(labels))
        return self.loss(output, labels)
