"""Applying a network to many recordings at once, with the values that each would get alone."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, islice, pairwise
from typing import Any

from torch import Tensor, cat, nn
from torch.nn.functional import pad

from lubench import Setup
from lubench.kit import randomness

from .batches import Reader, Segment
from .bayes import BayesMlp
from .network import Network

#: A batch has at most this many padded frames, and this many input values.
_MOST_FRAMES, _MOST_VALUES = 4096, 1 << 21
#: The passes of this many clips go through a Bayesian head together.
_SAMPLED_CLIPS = 64


def similar_lengths(recordings: Sequence[list[Segment]], width: int) -> Iterator[list[int]]:
    """The recordings' indices, in batches of bounded size that need little padding."""
    longest = [max(each.stop - each.start for each in segments) for segments in recordings]
    most = min(_MOST_FRAMES, _MOST_VALUES // width)
    batch: list[int] = []
    sequences = 0
    for index in sorted(range(len(recordings)), key=longest.__getitem__):
        sequences += len(recordings[index])
        if batch and sequences * longest[index] > most:
            yield batch
            batch, sequences = [], len(recordings[index])
        batch.append(index)
    if batch:
        yield batch


class RecordingBatch:
    """Several recordings' sequences, on their way through the network.

    A stage that is not batchable sees one recording at a time, and draws from that recording's own seed.
    """

    def __init__(self, recordings: Sequence[list[Segment]], reader: Reader, setup: Setup) -> None:
        self.setup, self.speeches = setup, [segments[0].speech for segments in recordings]
        self.x, self.lengths = reader([each for segments in recordings for each in segments])
        self.places = [slice(*ends) for ends in pairwise(accumulate(map(len, recordings), initial=0))]
        #: Where each recording's random numbers go on, once a stage has drawn some.
        self._generators: dict[int, Any] = {}

    def outputs(self, network: Network, batchable: Sequence[bool]) -> list[Any]:
        """The head's outputs, in the recordings' order. `batchable` has an entry for each of the stages."""
        for number, stage in enumerate((network.encoder, network.lstm)):
            if batchable[number]:
                self.x = stage(self.x, self.lengths)
            else:
                self.x = self._each_sequence(stage, last=all(batchable[number + 1 :]))
        rows = network.rows(self.x, self.lengths)
        if batchable[2]:
            return [network.head(rows)]
        if network.per_clip and isinstance(network.head, BayesMlp) and network.head.window is None:
            return list(self._with_own_noise(network.head, rows))
        counts = [1 if network.per_clip else int(self.lengths[place].sum()) for place in self.places]
        return list(self._each(network.head, [(own,) for own in rows.split(counts)], last=True))

    def _with_own_noise(self, head: BayesMlp, rows: Tensor) -> Iterator[Any]:
        """Only the random numbers go clip by clip. The work on the head's weights is shared."""
        noises = self._each(head.row_noise, [(1,)] * len(rows), last=True)
        for part in rows.split(_SAMPLED_CLIPS):
            yield head(part, [cat(layer, dim=1) for layer in zip(*islice(noises, len(part)), strict=True)])

    def _each_sequence(self, stage: nn.Module, last: bool) -> Tensor:
        """The stage gets no more padding than a recording has alone, since it may ignore the lengths."""
        inputs = [(self.x[at, : self.lengths[at].max()].contiguous(), self.lengths[at]) for at in self.places]
        frames = self.x.shape[1]
        return cat([pad(own, (0, 0, 0, frames - own.shape[1])) for own in self._each(stage, inputs, last)])

    def _each(
        self, stage: Callable[..., Any], inputs: Sequence[tuple[Any, ...]], last: bool
    ) -> Iterator[Any]:
        device = self.setup.device
        for index, (speech, arguments) in enumerate(zip(self.speeches, inputs, strict=True)):
            if index in self._generators:
                randomness.restore(self._generators[index], device)
            else:
                randomness.seed(self.setup.seed_for(speech), device)
            found = stage(*arguments)
            if not last:
                self._generators[index] = randomness.state(device)
            yield found
