"""The key under which runs share what they compute from a feature."""

from collections.abc import Sequence

from ..base.files import digest
from ..base.fingerprint import is_harness
from ..data.audio import Speech
from .feature import Feature


def sharing_key(feature: Feature, speeches: Sequence[Speech], *more: object) -> str | None:
    """A hash of the feature's values for `speeches`, and of `more`.

    None for a plugin's feature, whose values may follow a file that changes while its key stays.
    """
    if not is_harness(type(feature).__module__):
        return None
    return digest(feature.key, feature.per_clip, feature.width, [speech.key for speech in speeches], *more)
