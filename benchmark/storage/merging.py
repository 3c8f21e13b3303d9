"""`lubench merge`: one output folder from several, such as those of several machines."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import PureWindowsPath

import numpy as np

from ..base.errors import UserError
from ..base.inputs import PLACE, TREE
from .metric_scores import Row, read_metric, write_metric
from .plan_record import MOST_METHODS, Entry, MethodInfo, PlanRecord, Section, Trial
from .store import Store


@dataclass(frozen=True)
class Merge:
    """The joint plan, each of its entries with the folder that holds it, and the files of labels."""

    record: PlanRecord
    entries: list[tuple[Store, Entry]]
    labels: set[tuple[Store, str]]
    metrics: dict[str, tuple[str, dict[str, list[Row]]]]

    def write(self, out: Store) -> None:
        """Copy the labels and the runs to `out`, and then write the plan."""
        for store, name in self.labels:
            out.copy(store, name)
        # Two folders may hold one run, with predictions for different partitions.
        homes = {folder: store for store, entry in reversed(self.entries) for folder in entry.folders}
        for folder, store in homes.items():
            out.copy_run(store, folder)
        for store, entry in self.entries:
            if entry.status == "finished" and not out.has(entry.predictions):
                out.copy(store, entry.predictions)
        for metric, (source, scores) in self.metrics.items():
            write_metric(out, metric, source, scores)
        self.record.write(out)


def plan_merge(sources: Sequence[Store]) -> Merge:
    """Join the folders' plans without writing anything. Results that must not share a table are refused."""
    records = [(store, PlanRecord.read(store)) for store in sources]
    for store, record in records:
        if not all(section.protocol for section in record.sections):
            raise UserError(
                f"{store.root}: is from a lubench that recorded too little to merge safely. Repeat its "
                "`lubench run` command, which keeps the finished runs."
            )
    if len({record.task for _, record in records}) > 1:
        raise UserError(
            "the folders are of different tasks: " + ", ".join(sorted({r.task for _, r in records}))
        )
    methods, about = _methods(records)
    sections, labels = _sections(records)
    chosen: dict[object, tuple[Store, Entry]] = {}
    for store, record in records:
        for entry in record.entries:
            home, first = chosen.setdefault(key := (entry.place, entry.method, entry.seed), (store, entry))
            if entry.source and first.run != entry.run:
                raise UserError(
                    f"{home.root} and {store.root} hold other predictions for {entry.method}, seed "
                    f"{entry.seed}"
                )
            if first.status != "finished" and entry.status == "finished":
                chosen[key] = store, entry
    _refuse_other_inputs((store, entry) for store, record in records for entry in record.entries)
    for store, entry in chosen.values():
        if entry.status == "finished":
            store.require(entry.predictions)

    entries = [replace(entry, labels=labels[entry.place][1]) for _, entry in chosen.values()]
    plans = [record for _, record in records]
    merged = PlanRecord(
        " + ".join(dict.fromkeys(plan.name for plan in plans)),
        " ".join(dict.fromkeys(plan.description for plan in plans)),
        len({entry.seed for entry in entries}),
        methods,
        list(dict.fromkeys(baseline for plan in plans for baseline in plan.baselines)),
        sections,
        sorted(entries, key=lambda entry: entry.seed),
        list(dict.fromkeys(axis for plan in plans for axis in plan.axes)),
        about,
        any(plan.reduced for plan in plans),
        {name: better for plan in plans for name, better in plan.metrics.items()},
        trials=_trials(records),
        over=plans[0].over if len({plan.over for plan in plans}) == 1 else "auto",
    )
    return Merge(merged, list(chosen.values()), set(labels.values()), _metrics(records))


def _refuse_other_inputs(runs: Iterable[tuple[Store, Entry]]) -> None:
    """Refuse a method whose runs read files of one name and different content."""
    first: dict[tuple[str, str], tuple[Store, set[str]]] = {}
    folders = [(store, entry, folder) for store, entry in runs for folder in entry.folders]
    for store, entry, folder in folders:
        name, contents = f"{folder}/inputs.json", defaultdict(set)
        for path, key in store.read_json(name)["files"].items() if store.has(name) else ():
            if path != PLACE and not path.endswith(TREE):
                contents[PureWindowsPath(path).name].add(key)
        for file, keys in contents.items():
            home, known = first.setdefault((entry.method, file), (store, keys))
            if home != store and known != keys:
                raise UserError(
                    f"{home.root} and {store.root} each have a method {entry.method!r}, and they read "
                    f"different content from {file}. Repeat one command with an equal file."
                )


def _trials(records: list[tuple[Store, PlanRecord]]) -> list[Trial]:
    """Each search once. Folders that finished one must have chosen alike."""
    found: dict[object, tuple[Store, list[Trial]]] = {}
    for store, record in records:
        searches = defaultdict(list)
        for trial in record.trials:
            searches[trial.search].append(trial)
        for search, trials in searches.items():
            home, first = found.setdefault(search, (store, trials))
            known, chosen = ([trial.settings for trial in each if trial.chosen] for each in (first, trials))
            if not known:
                found[search] = store, trials
            elif chosen and chosen != known:
                raise UserError(
                    f"{home.root} and {store.root} chose different settings for {trials[0].method}, so its "
                    "seeds cannot share a row. Copy one folder to the other machine, and add the seeds there."
                )
    return [trial for _, trials in found.values() for trial in trials]


def _metrics(records: list[tuple[Store, PlanRecord]]) -> dict[str, tuple[str, dict[str, list[Row]]]]:
    """The scores by each plugin's metric, with the hash of its source."""
    found: dict[str, tuple[str, dict[str, list[Row]]]] = {}
    for store, metric in ((store, metric) for store, record in records for metric in record.metrics):
        source, scores = read_metric(store, metric)
        if found.setdefault(metric, (source, {}))[0] != source:
            raise UserError(
                f"{store.root}: its metric {metric!r} has other code than another folder's. Repeat "
                "`lubench report` on each with one --plugin."
            )
        found[metric][1].update(scores)
    return found


def _methods(
    records: list[tuple[Store, PlanRecord]],
) -> tuple[dict[str, dict[str, object]], dict[str, MethodInfo]]:
    methods: dict[str, dict[str, object]] = {}
    about: dict[str, MethodInfo] = {}
    homes: dict[str, Store] = {}
    judges: dict[str, set[str]] = {}
    for store, record in records:
        for label, settings in record.methods.items():
            ours, first = record.about[label], about.get(label, record.about[label])
            known, home = methods.setdefault(label, settings), homes.setdefault(label, store)
            differing = [name for name in known | settings if known.get(name) != settings.get(name)]
            differing += ["precision"] * (
                ours.precision != first.precision and "precision" not in record.axes
            )
            metrics = {trial.metric for trial in record.trials if trial.method == label}
            # A search without a finished trial names no metric.
            known_metrics = judges.setdefault(label, metrics) if metrics else metrics
            if (ours.trials, ours.search_space, metrics) != (first.trials, first.search_space, known_metrics):
                differing.append("tuning")
            if differing or ours.identity != first.identity:
                cause = ", ".join(differing) or "code, or the version of lubench or openSMILE"
                raise UserError(
                    f"{home.root} and {store.root} each have a method {label!r}, and they differ in: "
                    f"{cause}. Repeat one command with equal settings, or with another name for the method."
                )
            about[label] = replace(first if first.axes else ours, axes=first.axes | ours.axes)
    if len(methods) > MOST_METHODS:
        raise UserError(f"the folders have {len(methods)} methods, and a table takes {MOST_METHODS}")
    return methods, about


def _sections(
    records: list[tuple[Store, PlanRecord]],
) -> tuple[list[Section], dict[object, tuple[Store, str]]]:
    """The sections, and by its place the labels of each."""
    sections: dict[object, Section] = {}
    labels: dict[object, tuple[Store, str]] = {}
    same = cache(_same_labels)
    for store, record in records:
        files = {entry.place: entry.labels for entry in record.entries}
        for section in record.sections:
            store.require(files[section.place])
            first = sections.setdefault(section.place, section)
            home = labels.setdefault(section.place, (store, files[section.place]))
            if not _same_protocol(first, section) or not same(*home, store, files[section.place]):
                notes = [note for note in section.notes if note not in first.notes]
                notes += [note for note in first.notes if note not in section.notes]
                raise UserError(
                    f"{home[0].root} and {store.root} differ in the audio, the ratings or the protocol of "
                    f"{section.title}, so their scores cannot share a table. "
                    + " ".join(f"Only one says: {note}" for note in notes[:2])
                )
            sections[section.place] = replace(
                first,
                notes=list(dict.fromkeys(first.notes + section.notes)),
                target_flags=section.target_flags | first.target_flags,
                groups=first.groups or section.groups,
            )
    return list(sections.values()), labels


def _same_protocol(a: Section, b: Section) -> bool:
    alike = (a.protocol, len(a.signature)) == (b.protocol, len(b.signature))
    return alike and np.allclose(a.signature, b.signature, rtol=1e-5, atol=1e-5)


def _same_labels(store: Store, name: str, other: Store, other_name: str) -> bool:
    return store.read_truth(name).is_close_to(other.read_truth(other_name))
