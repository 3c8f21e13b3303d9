"""What the runs of earlier releases need in order to predict as they did."""

from collections.abc import Callable, Mapping
from typing import Any

from lubench.features import Feature
from lubench.prediction import Prediction, median_filter
from lubench.pretrained import Pretrained

#: Settings that a stored run may lack, with the values that give its behaviour.
_EARLIER_DEFAULTS = {"dropout_passes": 0}


def method_settings(stored: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    """A stored run's settings, with those that its method has gained since."""
    return {name: value for name, value in _EARLIER_DEFAULTS.items() if name in known} | dict(stored)


def restore_feature(feature: Feature | None, record: Mapping[str, Any]) -> None:
    """A run without a summary of its feature took an encoder's states as its transformers defined them."""
    if isinstance(feature, Pretrained) and "feature" not in record:
        feature.use_states_of(record["versions"]["transformers"])


def median_filter_of(readout: Mapping[str, Any]) -> tuple[int, Callable[[Prediction], Prediction]]:
    """The frames of the usual median filter, and a last step for a run that filtered each parameter."""
    frames = readout["median_frames"]
    if "median_of" in readout:
        return frames, lambda prediction: prediction
    return 1, lambda prediction: prediction.map(lambda array: median_filter(array, frames))
