"""What the runs of earlier releases need in order to predict as they did."""

from collections.abc import Callable, Mapping
from typing import Any

from ...features.feature import Feature
from ...models.prediction import Prediction, median_filter


def restore_feature(feature: Feature | None, record: Mapping[str, Any]) -> None:
    """A run without a summary of its feature took an encoder's states as its transformers defined them."""
    # Here, since it imports torch, which a report does without.
    from ...features.pretrained import Pretrained

    if isinstance(feature, Pretrained) and "feature" not in record:
        feature.use_states_of(record["versions"]["transformers"])


def median_filter_of(readout: Mapping[str, Any]) -> tuple[int, Callable[[Prediction], Prediction]]:
    """The frames of the usual median filter, and a last step for a run that filtered each parameter."""
    frames = readout["median_frames"]
    if "median_of" in readout:
        return frames, lambda prediction: prediction
    return 1, lambda prediction: prediction.map(lambda array: median_filter(array, frames))
