"""What stands under every table: its test, unit and n, the selection rule, the data and the budget."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from ..base.progress import clock, plural
from ..data.corpus import Caution
from ..evaluation.significance import ALPHA, LOPSIDED, ONE_SEED
from ..evaluation.standings import Column
from ..storage.plan_record import Entry, Flag, Section
from .results import Results

#: Each panel's columns by metric, with the panel's title.
Panels = Sequence[tuple[str, Mapping[str, Column]]]
_MOST_NAMED = 12
#: What each kind of test leaves out.
_LIMITS = {
    "both": "Tests and intervals over seeds and speakers add how a score varies between speakers, by leaving "
    "out one at a time. They take the training speakers as given.",
    "seeds": "A test over seeds shows how training varies, and leaves out how speakers do: its marks hold "
    "for these speakers, and may not hold for others.",
    "speakers": "Each speaker is scored alone and averaged over the seeds, so the test takes the trained "
    "models as given.",
}


def grouped[T](pairs: Iterable[tuple[T, str]]) -> dict[T, list[str]]:
    """The distinct names that come with each key."""
    groups: dict[T, dict[str, None]] = defaultdict(dict)
    for key, name in pairs:
        groups[key][name] = None
    return {key: list(names) for key, names in groups.items()}


def listed(names: Collection[str], separator: str = ", ") -> str:
    """The names, or the first of very many."""
    more = len(names) - _MOST_NAMED
    return separator.join(list(names)[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _columns(panels: Panels) -> list[Column]:
    return [column for _, each in panels for column in each.values()]


def _counted(name: str, sizes: Collection[int]) -> str:
    ends = {min(sizes, default=0), max(sizes, default=0)}
    return f"{name} (n = {' to '.join(map(str, sorted(ends)))})"


def unit(panels: Panels) -> str:
    """What the means are over, as in `seeds (n = 10)`."""
    sizes: dict[str, list[int]] = defaultdict(list)
    for column in _columns(panels):
        sizes[column.rules.cells] += [standing.n for standing in column.standings.values()]
    return " or ".join(_counted(name, own) for name, own in sizes.items()) or _counted("seeds", [])


def _speakers(columns: Sequence[Column]) -> str:
    counts = [sample.jackknife.n for column in columns for sample in column.samples.values()]
    return _counted("speakers", [n for n in counts if n])


def intervals(panels: Panels) -> str:
    """What the error bars are."""
    text = f"Means and 95 % intervals over {unit(panels)}"
    if both := [column for column in _columns(panels) if column.rules.over == "both"]:
        where = "" if len(both) == len(_columns(panels)) else ", where there are five or more"
        text += (
            f" and {_speakers(both)}{where}. The methods share their speakers, so two intervals can overlap "
            "although the paired test shows a difference"
        )
    return f"{text}."


def procedure(panels: Panels) -> str:
    """The tests and their correction."""
    columns = _columns(panels)
    used = {column.rules.over for column in columns}
    names = {
        "both": f"t-tests over seeds and {_speakers(columns)} together",
        "seeds": "Welch t-tests over seeds",
        "speakers": "t-tests paired over speakers",
    }
    tests = " or, with fewer than five speakers, ".join(name for over, name in names.items() if over in used)
    correction = (
        "no correction" if _uncorrected(panels) else "Holm's correction over the column's ordered pairs"
    )
    return f"one-tailed {tests or 't-tests'} at {ALPHA}, with {correction}"


def _uncorrected(panels: Panels) -> bool:
    return any(column.rules.correction == "none" for column in _columns(panels))


def statistics(panels: Panels, baselines: Sequence[str]) -> Iterator[str]:
    """How the cells and the marks are made, and where there is no test."""
    columns = [(title, metric, column) for title, each in panels for metric, column in each.items()]
    limits = dict.fromkeys(_LIMITS[column.rules.over] for *_, column in columns)
    yield " ".join([f"Cells are the mean ± standard deviation over {unit(panels)}.", *limits])
    aims = {metric: column.better for _, metric, column in columns if not isinstance(column.better, str)}
    present = [
        baseline for baseline in baselines if any(baseline in column.standings for *_, column in columns)
    ]
    yield (
        f"** is better than all other methods in its column, and * better than some: {procedure(panels)}."
        + (" Uncorrected, equal methods often get marks." if _uncorrected(panels) else "")
        + "".join(f" {metric} is tested by its mean's distance from {aim:g}." for metric, aim in aims.items())
        + (f" Baselines stay out of the marks: {listed(present)}." if present else "")
    )
    if any((column.differences.test == LOPSIDED).any() for *_, column in columns):
        yield "Where a few seeds meet more than twice as many, the test has the few's degrees of freedom."
    missing = ((why, name) for *_, c in columns for why, names in c.untested().items() for name in names)
    for reason, methods in grouped(missing).items():
        yield f"Some comparisons of {listed(methods)} have no test, and so no mark: {reason}."
    if any(c.rules.over == "both" and ONE_SEED in c.untested() for *_, c in columns):
        yield (
            "One seed cannot show that a method is deterministic, so run two. A test over speakers alone "
            "needs only one, and takes the trained models as given."
        )
    if raised := listed([baseline for baseline in present if any(baseline in c.raised for *_, c in columns)]):
        yield f"A negative CCC of {raised} is tested as 0, which is chance."
    for baseline in present:
        yield from _unbeaten(panels, baseline)


def _unbeaten(panels: Panels, baseline: str) -> Iterator[str]:
    """Where no test shows a method to beat `baseline`. A note speaks only of the methods that were tested."""
    cases: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for title, columns in panels:
        for metric, column in columns.items():
            unbeaten = column.unbeaten_baselines()
            if baseline in unbeaten:
                cases[listed(unbeaten[baseline] or [])].append((metric, title))
    for tested, found in cases.items():
        alike = grouped((tuple(titles), metric) for metric, titles in grouped(found).items())
        places = "; ".join(
            ", ".join(metrics) + ("" if len(titles) == len(panels) else f" ({_some(titles, len(panels))})")
            for titles, metrics in alike.items()
        )
        if tested:
            yield f"On {places}, only {tested} could be tested against {baseline}, with no significant gain."
        else:
            yield f"No method is significantly better than {baseline} on {places}."


def _some(titles: Sequence[str], total: int) -> str:
    return "; ".join(titles) if len(titles) < 3 else f"in {len(titles)} of {total} cases"


def leaders(columns: Mapping[str, Column]) -> str:
    """The best methods and those that are not shown to differ from them, in words."""
    found = (
        (listed([method for method, standing in column.standings.items() if standing.contender]), metric)
        for metric, column in columns.items()
    )
    parts = [f"{methods} ({', '.join(metrics)})" for methods, metrics in grouped(found).items() if methods]
    return f"Best, or not shown to differ from it: {'; '.join(parts)}." if parts else ""


def experiment(
    results: Results, sections: Sequence[Section], label: Callable[[Section], str] = lambda _: ""
) -> list[str]:
    """The runs that did not finish, the selection rule, the budget and the data.

    A note that only some of the sections have follows their `label`.
    """
    methods = results.methods(*sections)
    entries = [entry for section in sections for entry in results.entries(section)]
    unfinished = grouped(
        ((e.method, e.status, e.reason), str(e.seed)) for e in entries if e.status != "finished"
    )
    notes = [f"{m} {status} (seed {listed(seeds)}): {why}" for (m, status, why), seeds in unfinished.items()]
    finished = {(entry.place, entry.method) for entry in entries if entry.status == "finished"}
    if any(
        e.status == "failed" or (e.status == "declined" and (e.place, e.method) in finished) for e in entries
    ):
        notes.append(
            "A method with a failed or declined run gets no marks, since its other seeds may flatter it."
        )
    imported = grouped((entry.method, entry.source) for entry in entries if entry.source)
    notes += [
        f"{listed(names)}: predictions from {files}, scored as they are. lubench knows neither their "
        "training data, their selection rule nor their budget."
        for files, names in grouped((listed(files), method) for method, files in imported.items()).items()
    ]
    whose = " of the other methods" * bool(imported)
    rules = dict.fromkeys(section.selection or results.task.selection for section in sections)
    notes.append(f"Selection{whose}: {'. Or, by the condition, '.join(rules)}.")
    if unstopped := _unstopped(results, sections):
        notes.append(
            f"That rule does not hold for {listed(unstopped)}, whose training does not use early stopping "
            "and keeps its last epoch."
        )
    trained = [method for method in methods if method not in imported]
    notes += [_budget(results, trained), *_tuning(results, trained)]
    # A cross-corpus section mostly repeats what the matched ones say of its two corpora.
    described = [section for section in sections if section.matched] or sections
    labels = {label(section) for section in described}
    holders = grouped((note, label(section)) for section in described for note in section.notes)
    alike = grouped((tuple(names), note) for note, names in holders.items())
    for names, shared in sorted(alike.items(), key=lambda item: -len(item[0])):
        notes += shared if set(names) == labels else [f"For {'; '.join(names)}: {' '.join(shared)}"]
    return notes + list(
        dict.fromkeys(note for each in sections for note in each.notes if note not in holders)
    )


def _unstopped(results: Results, sections: Sequence[Section]) -> list[str]:
    """The methods that train in epochs under a patience, and never went back to their best one."""
    store, about = results.store, results.record.about

    def stops(entry: Entry) -> bool:
        name = f"{entry.run}/run.json"
        return not store.has(name) or bool(store.read_json(name).get("stopping"))

    entries = (entry for section in sections if section.selection for entry in results.entries(section))
    # A method's code is the same for all its runs, so one of them tells.
    found = {e.method: e for e in entries if e.status == "finished" and "epoch" in about[e.method].budget}
    return [method for method, entry in found.items() if not stops(entry)]


def _budget(results: Results, methods: list[str]) -> str:
    record = results.record
    budgets = grouped((record.about[method].budget, method) for method in methods)
    budgets.pop("", None)
    parts = [
        budget if len(budgets) == 1 else f"{budget} for {listed(who)}" for budget, who in budgets.items()
    ]
    changed = any(record.methods[method] for method in methods)
    changed = changed or any(record.about[method].trials for method in methods)
    parts.append("settings that are not the defaults are listed apart" if changed else "the default settings")
    return f"Budget: {'; '.join(parts[:_MOST_NAMED] + parts[_MOST_NAMED:][-1:])}."


def _tuning(results: Results, methods: list[str]) -> Iterator[str]:
    """The trials of the methods that compete, and their cost."""
    record = results.record
    counts = grouped((record.about[m].trials, m) for m in methods if m not in record.baselines)
    untuned, trials = counts.pop(0, []), [trial for trial in record.trials if trial.method in methods]
    if not trials:
        return
    parts = [
        f"{plural(count, 'trial')} for {'each method' if len(counts) == 1 and not untuned else listed(who)}"
        for count, who in counts.items()
    ]
    folds = " in each fold" if any(trial.fold for trial in trials) else ""
    metrics = grouped((trial.metric, trial.method) for trial in trials)
    usual, *others = sorted(metrics, key=lambda metric: -len(metrics[metric]))
    exceptions = "".join(f" ({metric} for {listed(metrics[metric])})" for metric in others)
    seconds = sum({trial.run: trial.seconds for trial in trials}.values())
    yield (
        f"Tuning: {'; '.join(parts)}{folds}, judged by {usual}{exceptions} on validation speakers. The "
        f"chosen settings were trained with fresh seeds. All trials took {clock(seconds)} of training."
    )
    if untuned or len(counts) > 1:
        yield "The methods were not tuned equally." + (f" Untuned: {listed(untuned)}." if untuned else "")


def stamp(results: Results, sections: Sequence[Section]) -> str:
    """What must go wherever a result goes, such as `Synthetic data, reduced budget`."""
    record, flags = results.record, {flag for section in sections for flag in section.flags}
    found = [str(caution) for caution in Caution if Flag[caution.name] in flags]
    if record.reduced or any(record.about[method].reduced for method in results.methods(*sections)):
        found.append("reduced budget")
    if Flag.THINNED_TRUTH in flags:
        found.append("scored against thinned raters")
    return ", ".join(found).capitalize()
