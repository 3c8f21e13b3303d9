"""What the tables must say about an experiment: its settings, its data and the best possible scores."""

from lubench.ceiling import best_scores
from lubench.experiment import Choice, Experiment
from lubench.prepared import PreparedCorpus
from lubench.record import Record, Section


def describe(experiment: Experiment, corpora: list[PreparedCorpus], precisions: dict[str, str]) -> Record:
    """The experiment's record, as yet without entries."""
    return Record(
        experiment.name,
        experiment.config.description,
        experiment.config.seeds,
        {label: _changed(choice) for label, choice in experiment.methods.items()},
        [label for label, choice in experiment.methods.items() if choice.cls.anchor],
        [_section(corpus, name, experiment, precisions) for corpus in corpora for name in corpus.reported],
        entries=[],
    )


def _changed(choice: Choice) -> dict[str, object]:
    defaults = choice.cls().settings()
    return {
        name: value for name, value in choice.build().settings().items() if str(value) != str(defaults[name])
    }


def _section(
    corpus: PreparedCorpus, partition: str, experiment: Experiment, precisions: dict[str, str]
) -> Section:
    part, notes = corpus.reported[partition], corpus.notes(partition)
    if changed := _changed(experiment.corpora[corpus.name]):
        notes.append(
            "Corpus settings: " + "; ".join(f"{name} {value}" for name, value in changed.items()) + "."
        )
    if experiment.config.median_filter and not corpus.corpus.per_clip:
        notes.append(
            f"Every method's predictions pass a {experiment.config.median_filter:g} s median filter."
        )
    if reduced := [label for label, precision in precisions.items() if precision != "float32"]:
        notes.append(f"Trained with their largest matrix products in bfloat16: {', '.join(reduced)}.")
    best: dict[str, dict[str, float]] = {}
    if corpus.adapter.mean == "plain":
        for (target, metric), value in best_scores(part).items():
            best.setdefault(target, {})[metric] = value
    return Section(corpus.name, corpus.name, partition, list(part.targets), notes, best)
