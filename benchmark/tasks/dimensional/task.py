"""The dimensional task, as the harness sees it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd

from ...data.adapter import Adapter
from ...data.audio import Speech
from ...data.corpus import Corpus
from ...evaluation import scoring
from ...models.component import ComponentSpec
from ...models.method import Method
from ...reporting.document import Picture
from ...reporting.leaderboard import across_conditions, leaderboard
from ...reporting.results import Parts, Results
from ...reporting.statements import listed
from ...storage.plan_record import Flag, Section, spelled
from ..loading import LoadedCorpus
from ..splitting import CorpusSplits, Folds, split_corpus
from ..task import Checks, Task
from . import external, staging
from .cautions import sentences
from .checks import MethodChecks
from .new_audio import predict_files
from .options import Options
from .published import published_tables
from .statistics import target_statistics
from .transfer import transfer_scores, transfer_tables

#: A constant has a CCC of 0, and a method that has learnt nothing scatters around that.
_TRIVIAL_CCC = 0.05


class Dimensional(Task):
    name = "dimensional"
    better = scoring.BETTER
    over = "seeds"
    selection = "the model at the end of training. No reported label reaches a method"
    timed = "with the scoring for the curves but without feature extraction"
    options = Options
    criteria = ("crps", "ccc_mean")
    watched = ("ccc_mean", "ccc_std")
    stage = staticmethod(staging.stage)
    score_groups = staticmethod(scoring.score_groups)
    summed = staticmethod(scoring.summed)
    read_predictions = staticmethod(external.read_prediction)

    def default_splits(
        self, source: LoadedCorpus, folds: Folds, report: Sequence[str]
    ) -> CorpusSplits | None:
        return (
            split_corpus(source, source.corpus.recordings, folds, report) if source.corpus.targets else None
        )

    def statistics(self, corpus: Corpus, adapter: Adapter) -> dict[str, Any]:
        targets = target_statistics(corpus, adapter)
        flagged = [(flag, target) for target, each in targets.items() for flag in each["flags"]]
        return {"targets": targets, "warnings": [text for _, text in sentences(flagged)]}

    def metric_cautions(self, sections: Sequence[Section]) -> list[tuple[str, str]]:
        places: dict[tuple[Flag, str], list[Section]] = defaultdict(list)
        for section in sections:
            for target in section.targets:
                for flag in section.target_flags.get(target, []):
                    places[flag, target].append(section)
        return sentences(
            (flag, target if len(own) == len(sections) else f"{target} ({_titles(own)})")
            for (flag, target), own in places.items()
        )

    def trivial_scores(self, results: Results, section: Section, target: str) -> dict[str, float]:
        found = dict.fromkeys(("ccc_mean", "ccc_std"), _TRIVIAL_CCC)
        for method, scores in results.seed_scores(section, target, "kl_gaussian").items():
            if results.record.about[method].name == "constant":
                found["kl_gaussian"] = fmean(scores.values())
        return found

    def checks(self, component: ComponentSpec) -> Checks:
        return {kind: MethodChecks(component, kind == "clips").checks for kind in ("traces", "clips")}

    def predict_files(
        self, method: Method, stored: dict[str, Any], speeches: Sequence[tuple[Path, Speech]], **settings: Any
    ) -> pd.DataFrame:
        return predict_files(method, stored, speeches)

    def plot(self, table: pd.DataFrame, method: Method, caption: str) -> Picture:
        from .figures.new_audio import plotted

        return plotted(table, method.setup.targets, caption)

    def report_parts(self, results: Results) -> Parts:
        def draw() -> Iterator[Picture]:
            from .figures import pictures

            return pictures(results)

        boards = [leaderboard(results, section) for section in results.record.sections]
        tables = [*transfer_tables(results), *across_conditions(results), *boards, *published_tables(results)]
        return tables, {"transfer.csv": transfer_scores(results)}, draw


def _titles(sections: list[Section]) -> str:
    names = (", ".join(filter(None, [each.test_corpus, spelled(each.condition)])) for each in sections)
    return listed(dict.fromkeys(names), "; ")


TASK = Dimensional()
