"""Format 1 padded every row of ratings to the widest, and kept neither raters nor a frame rate."""

from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


def upgrade_labels(arrays: Arrays, about: dict[str, Any]) -> tuple[Arrays, dict[str, Any]]:
    """The arrays and metadata of a labels file, as format 2 has them."""
    if about["format"] > 1:
        return arrays, about
    ratings = np.where(arrays["mask"], arrays["ratings"], np.float32("nan"))
    arrays = arrays | {"ratings": ratings.ravel(), "raters": np.full(ratings.size, -1, np.int8)}
    return arrays, about | {"widths": [ratings.shape[2]] * len(about["rows"]), "raters": [], "frame_rate": 25}


def upgrade_prediction(arrays: Arrays, about: dict[str, Any]) -> Arrays:
    """The arrays of a prediction, as format 2 has them. Only a plugin's distribution differs."""
    if about["format"] > 1 or "evaluated.ratings" not in arrays:
        return arrays
    *shape, width = arrays["evaluated.ratings"].shape
    flat = {name: array.ravel() if array.ndim == 3 else array for name, array in arrays.items()}
    return flat | {"evaluated.widths": np.full(shape, width, np.int32)}
