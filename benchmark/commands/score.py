"""`lubench score`: predictions from another toolkit, stored and scored like a run's."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, count
from pathlib import Path

import numpy as np
import pandas as pd

from ..base.durations import segment_id, split_segment_id
from ..base.errors import UserError
from ..base.files import digest, slug
from ..base.progress import Display
from ..base.spelling import folded, partition_name
from ..base.tables import Sheet, one_spelling, recode, unguarded
from ..reporting.ownership import claimed
from ..storage.imported import with_imported
from ..storage.plan_record import MOST_METHODS, Entry, MethodInfo, PlanRecord, Section
from ..storage.store import Store
from ..tasks.task import find_task
from .arguments import Place
from .recording_names import match_files
from .report import rebuild_report

_PLACE = ("train_corpus", "test_corpus", "partition")
_SEGMENT = ("start", "end")
_SOURCE_PARTS = 3


def score(
    predictions: Place,
    folder: Place,
    *,
    method: str | None = None,
    plugins: Sequence[Place | type] = (),
    quiet: bool = False,
) -> pd.DataFrame:
    """Add a CSV file of another toolkit's predictions to an output folder's tables, and return its scores."""
    store, path = Store(Path(folder).expanduser()), Path(predictions).expanduser()
    with claimed(store, PlanRecord.read(store), [path]):
        import_predictions(path, store, method, Display(quiet).say)
        return rebuild_report(store, quiet, plugins=plugins)


def import_predictions(path: Path, store: Store, method: str | None, say: Callable[[str], None]) -> None:
    """Add the file's methods to the folder's plan. Nothing is written unless all of them can be scored."""
    record = PlanRecord.read(store)
    task = find_task(record.task)
    keys = [*_PLACE, *dict.fromkeys(axis.lower() for each in record.sections for axis in each.condition)]
    sheet = Sheet.read(path, ["file"], ["file", "method", *keys], times=_SEGMENT)
    rows = _rows(sheet, keys, method)
    labels = {entry.place: entry.labels for entry in record.entries}
    truth, found, used = cache(store.read_truth), [], np.zeros(len(rows), bool)
    if set(_SEGMENT) <= sheet.filled.keys():
        for file in set(labels.values()):
            store.require(file)
        # Toolkits give whole clips a start and an end too.
        if any(split_segment_id(truth(file).ids[0])[1] for file in set(labels.values())):
            rows["file"] = pd.Categorical(
                list(map(segment_id, rows["file"], *map(sheet.numbers, _SEGMENT), strict=True))
            )
    wanted, columns = _of_reported_partitions(rows, record), {}
    for values, group in wanted.groupby(
        [name for name in ("method", "seed", *keys) if name in rows], sort=False, observed=True
    ):
        name, seed, *_ = values
        if name in record.methods and not record.about[name].imported:
            raise UserError(f"{path}: the folder has trained a method called {name!r}. Give --method NAME.")
        by_file = group.groupby("file", observed=True, sort=False).indices
        scored = []
        for section in _candidates(record, group.iloc[0], keys):
            store.require(labels[section.place])
            if files := match_files(truth(labels[section.place]).ids, list(by_file), path):
                scored.append((section, files))
        if not scored:
            known = truth(record.entries[0].labels).ids[0]
            raise UserError(
                f"{path}, line {sheet.lines[group.index[0]]}: {group['file'].iloc[0]!r} and the rest of "
                f"{name} name no recording that the folder reports on, such as {known!r}"
            )
        _refuse_ambiguous(scored, path)
        for section, files in scored:
            own, title = truth(labels[section.place]), f"{path}: {name}, seed {seed:.0f}, {section.title}"
            at = {id_: group.index.to_numpy()[by_file[file]] for id_, file in files.items()}
            used[np.concatenate(list(at.values()))] = True
            prediction, targets, columns[name] = task.read_predictions(sheet, own, at, title)
            found.append((section, str(name), int(seed), prediction, targets, own.rows))
    names = list(dict.fromkeys(name for _, name, *_ in found))
    if len(record.methods.keys() | set(names)) > MOST_METHODS:
        raise UserError(f"{path}: a table takes at most {MOST_METHODS} methods")
    for name in names:
        seeds = _seeds(seed for _, method, seed, *_ in found if method == name)
        say(f"Scoring {name} ({seeds}) with the column {columns[name]}.")
    if not used.all():
        say(f"Left out {(~used).sum():,} rows of recordings that the folder does not report on.")

    # A file that repeats a seed takes the place of the whole earlier one, whose other seeds would be stale.
    new = {(section.place, name, seed) for section, name, seed, *_ in found}
    stale = {(e.place, e.method, e.source) for e in record.entries if (e.place, e.method, e.seed) in new}
    replaced = [entry for entry in record.entries if (entry.place, entry.method, entry.source) in stale]
    for name, source in sorted({key[1:] for key in stale}):
        seeds = _seeds(entry.seed for entry in replaced if (entry.method, entry.source) == (name, source))
        say(f"Replaced the predictions of {name} from {source} ({seeds}).")
    entries = [entry for entry in record.entries if (entry.place, entry.method, entry.source) not in stale]
    source = _source_name(path, store, {entry.source for entry in entries if entry.method in names})
    for section, name, seed, prediction, targets, lengths in found:
        run = f"imported/{slug(name)}/seed{seed}-{digest(targets, *prediction.arrays().values())[:16]}"
        file = f"{run}/predictions.safetensors"
        store.write_arrays(file, prediction.arrays(), rows=lengths, targets=targets)
        fields = *section.place[:3], name, seed, "finished", "", run, file, labels[section.place], source
        entries.append(Entry(*fields, condition=section.condition))
    with_imported(record, entries, {name: MethodInfo(name, name, imported=True) for name in names}).write(
        store
    )


def _seeds(seeds: Iterable[int]) -> str:
    return f"seed {', '.join(map(str, sorted(set(seeds))))}"


def _rows(sheet: Sheet, keys: list[str], method: str | None) -> pd.DataFrame:
    """The columns that say whose prediction a row is, and of what."""
    given = [name for name in ("file", "method", *keys) if sheet.filled.get(name) or name == "file"]
    for name in given:
        sheet.refuse_empty(name)
    rows = pd.DataFrame({name: one_spelling(sheet.text[name]) for name in given if name != "file"})
    rows["file"] = recode(sheet.text["file"], unguarded)
    if "partition" in rows:
        rows["partition"] = recode(rows["partition"], lambda name: partition_name(name) or name)
    if method and "method" in rows and rows["method"].nunique() > 1:
        raise UserError(f"{sheet.path}: --method would give its {rows['method'].nunique()} methods one name")
    if method or "method" not in rows:
        rows["method"] = method or sheet.path.stem
    rows["seed"] = sheet.numbers("seed") if sheet.filled.get("seed") else 0.0
    if sheet.filled.get("seed"):
        sheet.refuse(~((rows["seed"] >= 0) & (rows["seed"] % 1 == 0)), "seed", "is not a whole number")
    return rows


def _of_reported_partitions(rows: pd.DataFrame, record: PlanRecord) -> pd.DataFrame:
    """Without the rows of a partition that the folder does not report on, if their run has others."""
    if "partition" not in rows:
        return rows
    unreported = {"train", "dev", "test"} - {section.partition for section in record.sections}
    wanted = ~rows["partition"].isin(unreported)
    has_wanted = wanted.groupby([rows["method"], rows["seed"]], observed=True).transform("any")
    return rows[wanted | ~has_wanted]


def _candidates(record: PlanRecord, row: pd.Series, keys: list[str]) -> Iterator[Section]:
    """The sections that agree with the row's keys. Without `train_corpus`, only matched ones."""
    for section in record.sections:
        values = {key: getattr(section, key) for key in _PLACE} | {
            k.lower(): v for k, v in section.condition.items()
        }
        agrees = all(folded(str(values.get(key))) == folded(row[key]) for key in keys if key in row)
        if agrees and (section.matched or "train_corpus" in row):
            yield section


def _source_name(path: Path, store: Store, taken: set[str]) -> str:
    """A name for this import that no other has, even if one file was written anew for each seed.

    It is printed under the tables, so it leaves out the folders that hold the output folder too.
    """
    file, beside = path.resolve(), store.root.resolve()
    parts = [each.name for each in (file, *file.parents) if not beside.is_relative_to(each)]
    name = "/".join(reversed(parts[:_SOURCE_PARTS]))
    numbered = (f"{name} ({number})" for number in count(2))
    return next(each for each in chain([name], numbered) if each not in taken)


def _refuse_ambiguous(scored: list[tuple[Section, dict[str, str]]], path: Path) -> None:
    first: dict[str, Section] = {}
    for section, files in scored:
        for file in files.values():
            if (other := first.setdefault(file, section)) is not section:
                raise UserError(
                    f"{path}: {file!r} fits both {other.title} and {section.title}. Add the column that "
                    f"tells them apart: {', '.join([*_PLACE, *section.condition])}."
                )
