"""Which columns of another toolkit's file hold its predictions. Such files often hold the truth as well."""

import re

import numpy as np

from ...base.errors import UserError
from ...base.tables import Sheet

_PREDICTED = {"pred", "preds", "predicted", "prediction", "predictions", "hat", "yhat", "est", "estimate"}
_PREDICTED |= {"estimated", "output"}
_TRUE = {"true", "truth", "gold", "gt", "label", "labels", "target", "ref", "reference", "actual"}
_SPREAD = {"spread", "std", "sd", "stdev", "stddev"}
_KEYS = ("file", "method", "seed", "time", "start", "end")


def find_columns(sheet: Sheet, targets: tuple[str, ...]) -> tuple[dict[str, str], dict[str, str]]:
    """The column of each target's mean, and of its spread, both in the order of `targets`."""
    means: dict[str, str] = {}
    spreads: dict[str, str] = {}
    unclear = []
    # These names hold whatever a target is called, be it `label` or `spread`.
    exact = {f"{t}_{kind}": (t, own) for t in targets for kind, own in (("mean", means), ("spread", spreads))}
    for name, (target, own) in exact.items():
        if sheet.filled.get(name):
            own[target] = name
    for name in [name for name in _candidates(sheet) if name not in exact]:
        for target in targets:
            if not _words(target) <= _words(name):
                continue
            rest = _words(name) - _words(target) - _PREDICTED
            if rest <= {"mean"}:
                found = means
            elif rest <= _SPREAD:
                found = spreads
            else:
                unclear.append(name)
                continue
            if found.setdefault(target, name) != name:
                raise UserError(
                    f"{sheet.path}: either of the columns {found[target]!r} and {name!r} could be the "
                    "prediction. Remove the one that is not to be scored, or start its name with _."
                )
    if not means:
        raise UserError(
            f"{sheet.path}: needs a column such as {targets[0]}_mean, and may have {targets[0]}_spread"
        )
    if spreads and spreads.keys() != means.keys():
        raise UserError(f"{sheet.path}: give a mean and a spread for the same targets, or no spread at all")

    used = [*means.values(), *spreads.values()]
    marked = [name for name in _candidates(sheet) if _words(name) & _PREDICTED and _is_numeric(sheet, name)]
    unmarked = [name for name in used if name not in marked]
    if marked and unmarked:
        raise UserError(
            f"{sheet.path}: {marked[0]!r} is called a prediction and {unmarked[0]!r} is not, so that may be "
            f"the truth. {_advice(targets[0])}"
        )
    unclear = [name for name in unclear if name not in used]
    if unclear and not spreads:
        raise UserError(
            f"{sheet.path}: is {unclear[0]} a standard deviation, or the prediction in place of "
            f"{used[0]!r}? {_advice(targets[0])}"
        )
    return {t: means[t] for t in targets if t in means}, {t: spreads[t] for t in targets if t in spreads}


def refuse_truth(sheet: Sheet, column: str, used: list[str]) -> None:
    """Refuse a `column` that equals the labels, if the predictions could be in another."""
    for name in _candidates(sheet):
        if name not in used and _is_numeric(sheet, name) and (sheet.parsed(name) % 1 > 0).any():
            raise UserError(
                f"{sheet.path}: {column!r} holds the folder's own labels. Is {name!r} the prediction? "
                + _advice("<target>")
            )


def _advice(target: str) -> str:
    return f"Call the columns to score {target}_mean and {target}_spread, and start other names with _."


def _candidates(sheet: Sheet) -> list[str]:
    """The filled columns, without those that are marked as unused or as the truth."""
    names = [name for name, filled in sheet.filled.items() if filled and name not in _KEYS]
    return [name for name in names if not name.startswith("_") and not _words(name) & _TRUE]


def _is_numeric(sheet: Sheet, name: str) -> bool:
    return not np.isinf(sheet.parsed(name)).any()


def _words(name: str) -> set[str]:
    """Headings are in lower case, so the word `pred` is also split from `PredArousal`."""
    spaced = re.sub("(predicted|predictions?|preds?|true|arousal|valence|dominance)", r" \1 ", name.lower())
    return set(re.findall(r"[^\W_]+", spaced))
