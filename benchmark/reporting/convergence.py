"""The methods whose rows must not be taken at face value: unconverged, or no better than a constant."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd

from ..base.progress import plural
from ..evaluation.directions import as_loss
from ..models.stopping import LEAST_GAIN, is_still_falling, late_gain
from ..storage.plan_record import Entry, Section, spelled
from .results import Results
from .statements import grouped, listed

_UNCONVERGED, _TRIVIAL = "‡", "§"
_MEANINGS = {
    _UNCONVERGED: "Still improving at the end of its budget, so its scores may understate the method",
    _TRIVIAL: "No better than a constant",
}


@dataclass(frozen=True)
class Caveat:
    """What speaks against a method's row, under the `symbol` that the row gets."""

    method: str
    symbol: str
    detail: str


#: By target and metric: the score to beat, and each method's scores by seed.
_Scores = dict[str, dict[str, tuple[float, dict[str, dict[int, float]]]]]
#: By a section's place. Several tables ask for each section, and its curves are read once.
_FOUND: WeakKeyDictionary[Results, dict[object, list[Caveat]]] = WeakKeyDictionary()


def symbols(results: Results, section: Section) -> dict[str, str]:
    """By method, for the methods that have any."""
    found = grouped((each.method, each.symbol) for each in _caveats(results, section))
    return {method: "".join(own) for method, own in found.items()}


def notes(results: Results, sections: Sequence[Section]) -> Iterator[str]:
    """One for each symbol that the sections have."""
    for symbol, meaning in _MEANINGS.items():
        cases = []
        for section in sections:
            own = (each for each in _caveats(results, section) if each.symbol == symbol)
            where = "" if len(sections) == 1 else f"; {spelled(section.condition) or section.corpora}"
            alike = grouped((each.detail, each.method) for each in own)
            cases += [f"{listed(methods)} ({detail}{where})" for detail, methods in alike.items()]
        if cases:
            yield f"{symbol} {meaning}: {listed(list(dict.fromkeys(cases)), '; ')}."


def _caveats(results: Results, section: Section) -> list[Caveat]:
    known = _FOUND.setdefault(results, {})
    if section.place not in known:
        entries: dict[str, list[Entry]] = defaultdict(list)
        for entry in results.entries(section):
            if entry.status == "finished" and entry.method not in results.record.baselines:
                entries[entry.method].append(entry)
        scores = {
            target: {
                metric: (bound, results.seed_scores(section, target, metric))
                for metric, bound in results.task.trivial_scores(results, section, target).items()
            }
            for target in section.targets
        }
        known[section.place] = [
            Caveat(method, symbol, detail)
            for method, own in entries.items()
            for symbol, detail in (
                (_UNCONVERGED, _unconverged(results, own)),
                (_TRIVIAL, _trivial(results, section, scores, method)),
            )
            if detail
        ]
    return known[section.place]


def _unconverged(results: Results, entries: list[Entry]) -> str:
    """What was still improving, if anything was."""
    store = results.store
    names = (f"{entry.run}/run.json" for entry in entries)
    records: list[dict[str, Any]] = [store.read_json(name) for name in names if store.has(name)]
    loops = [loop for record in records for loop in record.get("stopping", [])]
    if loops:
        cut_short = sum(not loop["stopped_early"] for loop in loops)
        return f"{cut_short} of {plural(len(loops), 'fit')} reached the most epochs" if cut_short else ""
    if any(record.get("inner_loss_falling") for record in records):
        return "training loss"
    tables = results.curves(entries)
    if not tables or "loss" not in tables[0]:
        return ""
    curves = pd.concat(tables).groupby("epoch").mean()
    watched = {name: metric for name in curves if (metric := name.rpartition("/")[2]) in results.task.watched}
    if not watched:
        return "training loss" if is_still_falling(curves["loss"].to_numpy()) else ""
    rising = (metric for name, metric in watched.items() if late_gain(curves[name].to_numpy()) > LEAST_GAIN)
    return ", ".join(dict.fromkeys(rising))


def _trivial(results: Results, section: Section, scores: _Scores, method: str) -> str:
    """The scores on which the method, or some of its seeds, did no better than a constant."""
    places = []
    for target in section.targets:
        for metric, (bound, by_method) in scores[target].items():
            values = by_method.get(method, {})
            better = results.better[metric]
            losses = {seed: as_loss(value, better) - as_loss(bound, better) for seed, value in values.items()}
            seeds = [str(seed) for seed, loss in losses.items() if loss >= 0]
            if seeds and sum(losses.values()) >= 0:
                places.append((metric, target))
            elif seeds and metric == results.task.criteria[-1]:
                # A seed that learnt nothing would hide in the mean.
                places.append((metric, f"{target} with seed {listed(seeds)}"))
    return ", ".join(
        metric if targets == section.targets else f"{metric} of {' and '.join(targets)}"
        for metric, targets in grouped(places).items()
    )
