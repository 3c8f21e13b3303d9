"""Which way a metric points, from its name or from the user."""

import re
from collections.abc import Callable, Collection, Mapping

from ..base.errors import UserError, unknown
from ..base.spelling import folded
from .scoring import BETTER

_CORRELATIONS = "ccc pcc pearson spearman correlation r2 pearson_r spearman_rho"
_HIGHER = f"{_CORRELATIONS} f1 accuracy acc uar war ua wa precision recall auc auroc kappa mcc log_likelihood"
_LOWER = "kl kld jsd nll crps loss error mse rmse mae ece brier eer wer"
_LOWER += " error_rate cross_entropy"
_RATES = ("error_rate", "ece", "eer", "wer")
_KNOWN = BETTER | dict.fromkeys(_HIGHER.split(), "greater") | dict.fromkeys(_LOWER.split(), "less")
#: Words that do not turn a metric round. Any other might, as in `neg_mse` or `1-ccc`.
_NEUTRAL = (
    "arousal valence dominance train dev val test mean std macro micro weighted balanced score gaussian t"
)
_WORDS = {"higher": "greater", "lower": "less"}


def as_loss(value: float, better: str | float) -> float:
    """A score, turned so that lower is better."""
    if isinstance(better, str):
        return -value if better == "greater" else value
    return abs(value - better)


def directions(
    metrics: Collection[str], given: Mapping[str, str | float], ask: Callable[[str], str] | None, place: str
) -> dict[str, str | float]:
    """For each metric "greater", "less" or the value to be nearest to. `ask` gets what is still open."""
    names = {metric.casefold(): metric for metric in metrics}
    found = {metric: _by_name(metric) for metric in metrics}
    for name, answer in given.items():
        if name.casefold() not in names:
            raise UserError(f"--better: {unknown('metric', name, metrics)}")
        found[names[name.casefold()]] = _parse(name, answer)
    missing = [metric for metric, way in found.items() if way is None]
    if missing and ask is None:
        raise UserError(
            f"{place}: which way is better for {', '.join(map(repr, missing))}? For each, give "
            "--better NAME=higher, --better NAME=lower, or the value to be nearest to."
        )
    return {m: _parse(m, ask(m)) if way is None and ask else way for m, way in found.items()}  # type: ignore[misc]


def may_be_percent(metric: str, way: str | float) -> bool:
    """Whether people give the metric both as a fraction and as a percentage. A loss has no such bound."""
    return way != "less" or _base(metric) in _RATES


def _by_name(metric: str) -> str | float | None:
    base = _base(metric)
    way = _KNOWN.get(base)
    # `ccc_std` scores the raters' spread, but `uar_std` is the deviation of a score.
    is_deviation = way == "greater" and "std" in _words(metric) and base not in _CORRELATIONS.split()
    return None if metric.startswith("-") or is_deviation else way


def _base(metric: str) -> str:
    return "_".join(word for word in _words(metric) if word not in _NEUTRAL.split())


def _words(metric: str) -> list[str]:
    return [word for word in re.split(r"[\s_/.()%-]+", folded(metric)) if word]


def _parse(metric: str, answer: str | float) -> str | float:
    text = str(answer).strip().lower()
    if text not in _WORDS and not re.fullmatch(r"-?(\d+\.?\d*|\.\d+)", text):
        raise UserError(f"--better {metric}={answer}: give higher, lower, or the value to be nearest to")
    return _WORDS.get(text) or float(text)
