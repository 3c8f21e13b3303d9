"""Predictions from other toolkits, as methods of a folder's plan."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from .plan_record import Entry, MethodInfo, PlanRecord
from .store import Store


def keep_imported(record: PlanRecord, store: Store, say: Callable[[str], None]) -> PlanRecord:
    """A new plan, with the imported methods of the folder's last one that were scored on the same labels."""
    if not store.find("imported") or not store.has("plan.json"):
        return record
    last, labels = PlanRecord.read(store), {entry.place: entry.labels for entry in record.entries}
    imported = [entry for entry in last.entries if entry.source and store.has(entry.predictions)]

    @cache
    def same(old: str, new: str) -> bool:
        """Equal labels have another file in another format, or if the corpus's other raters changed."""
        return old == new or (store.has(old) and store.read_truth(old).is_close_to(store.read_truth(new)))

    kept = [
        replace(e, labels=labels[e.place])
        for e in imported
        if e.place in labels and e.method not in record.methods and same(e.labels, labels[e.place])
    ]
    if dropped := {entry.method for entry in imported} - {entry.method for entry in kept}:
        names = ", ".join(sorted(dropped))
        say(f"The new tables lack the imported {names}. Repeat `lubench score` to add them.")
    return with_imported(
        record, record.entries + kept, {entry.method: last.about[entry.method] for entry in kept}
    )


def with_imported(record: PlanRecord, entries: list[Entry], about: dict[str, MethodInfo]) -> PlanRecord:
    methods = record.methods | {name: dict[str, object]() for name in about}
    return replace(record, entries=entries, methods=methods, about=record.about | about)
