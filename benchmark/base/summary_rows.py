"""Recognising the label of a row that sums up other rows, such as `mean` or `Grand total`."""

import re

from .spelling import folded

_STATISTICS = (
    "all aggregate average averaged averages avg consensus deviation gold mean means median overall pooled "
    "std stddev stdev subtotal sum summary total totals variance"
)
#: These might also be a person's name or initials.
_ABBREVIATIONS = "ave best ci count max maximum min minimum sd se sem stderr var worst"
_FILLERS = (
    "across dev grand macro micro of over rater raters runs seed seeds speaker speakers standard weighted"
)

ADVICE = "looks like a summary of other rows. Remove such rows"


def is_summary(label: str, may_be_name: bool = True) -> bool:
    """Whether `label` names a statistic and nothing else."""
    words = set(re.findall(r"[^\W_]+", folded(label))) - set(_FILLERS.split())
    known = _STATISTICS if may_be_name else f"{_STATISTICS} {_ABBREVIATIONS}"
    return bool(words) and words <= set(known.split())
