"""A benchmark harness for label uncertainty in speech emotion recognition.

Names are imported on first use, so that `lubench --help` loads no heavy library.
"""

import time
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lubench import losses as losses
    from lubench import metrics as metrics
    from lubench.adapter import Adapter as Adapter
    from lubench.analysis import compare as compare
    from lubench.analysis import merge as merge
    from lubench.analysis import report as report
    from lubench.analysis import score as score
    from lubench.api import run as run
    from lubench.audio import Speech as Speech
    from lubench.categorical.classifier import Classifier as Classifier
    from lubench.checks import check as check
    from lubench.data import Categories as Categories
    from lubench.data import Corpus as Corpus
    from lubench.data import Markers as Markers
    from lubench.data import Ratings as Ratings
    from lubench.data import Recording as Recording
    from lubench.data import Scheme as Scheme
    from lubench.distributions import Distribution as Distribution
    from lubench.distributions import Gaussian as Gaussian
    from lubench.distributions import GaussianMixture as GaussianMixture
    from lubench.distributions import StudentT as StudentT
    from lubench.errors import Declined as Declined
    from lubench.errors import RunsFailed as RunsFailed
    from lubench.errors import UserError as UserError
    from lubench.features import Feature as Feature
    from lubench.inspection import inspect as inspect
    from lubench.method import Method as Method
    from lubench.predicting import predict as predict
    from lubench.prediction import Prediction as Prediction
    from lubench.pretrained import Pretrained as Pretrained
    from lubench.smile import Egemaps as Egemaps
    from lubench.smile import Is09 as Is09

_IMPORTED_AT = time.time()
_HOMES = {
    "Adapter": "adapter",
    "Categories": "data",
    "Classifier": "categorical.classifier",
    "Corpus": "data",
    "Declined": "errors",
    "Distribution": "distributions",
    "Egemaps": "smile",
    "Feature": "features",
    "Gaussian": "distributions",
    "GaussianMixture": "distributions",
    "Is09": "smile",
    "Markers": "data",
    "Method": "method",
    "Prediction": "prediction",
    "Pretrained": "pretrained",
    "Ratings": "data",
    "Recording": "data",
    "RunsFailed": "errors",
    "Scheme": "data",
    "Speech": "audio",
    "StudentT": "distributions",
    "UserError": "errors",
    "check": "checks",
    "compare": "analysis",
    "inspect": "inspection",
    "losses": "losses",
    "merge": "analysis",
    "metrics": "metrics",
    "predict": "predicting",
    "report": "analysis",
    "run": "api",
    "score": "analysis",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lubench' has no attribute {name!r}")
    module = import_module(f"lubench.{_HOMES[name]}")
    return module if name == _HOMES[name] else getattr(module, name)
