"""The settings of methods that earlier releases stored."""

from collections.abc import Mapping
from typing import Any

#: Settings that a stored run may lack, with the values that give its behaviour.
_EARLIER_DEFAULTS = {"dropout_passes": 0, "use_temporal": True, "clip_deviations": None, "carry_state": False}
#: Settings that are gone. They decided only how a model was trained, so its weights need none.
_REMOVED = ("alphas",)


def method_settings(stored: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    """A stored run's settings, with those that its method has gained since, and without those it has lost."""
    gained = {name: value for name, value in _EARLIER_DEFAULTS.items() if name in known}
    return gained | {name: value for name, value in stored.items() if name in known or name not in _REMOVED}
