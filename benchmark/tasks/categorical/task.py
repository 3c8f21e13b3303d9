"""The categorical task, as the harness sees it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ...base.errors import UserError
from ...data.audio import Speech
from ...models import fitting
from ...models.component import ComponentSpec
from ...models.method import Method
from ...reporting.document import Picture
from ...reporting.results import Parts, Results
from ..loading import LoadedCorpus
from ..splitting import CorpusSplits, Folds
from ..task import Checks, Task
from . import scoring, staging
from .checks import classifier_checks
from .classifier import UNKNOWN_SPEAKER, Utterance
from .study import studies
from .tables import by_emotion, study_tables


class Categorical(Task):
    name = "categorical"
    better = scoring.BETTER
    # An SVM does not vary between seeds.
    over = "speakers"
    selection = (
        "within each fold, on its training speakers alone. Held-out speakers enter no pretraining or search"
    )
    timed = "without feature extraction. Pretraining counts only where it was not cached"
    options = staging.Options
    criteria = (scoring.METRIC,)
    file_keys = ("marker_pairs",)
    predict_settings = {"one_speaker": bool}
    stage = staticmethod(staging.stage)
    score_groups = staticmethod(scoring.score_groups)
    summed = staticmethod(scoring.summed)

    def default_splits(
        self, source: LoadedCorpus, folds: Folds, report: Sequence[str]
    ) -> CorpusSplits | None:
        votes = (each.categories for each in source.corpus.recordings if each.categories)
        if source.corpus.scheme is None or all(each.self_reported is None for each in votes):
            return None
        return staging.split_utterances(source, folds, report)

    def checks(self, component: ComponentSpec) -> Checks:
        return {"utterances": classifier_checks(component)}

    def predict_files(
        self, method: Method, stored: dict[str, Any], speeches: Sequence[tuple[Path, Speech]], **settings: Any
    ) -> pd.DataFrame:
        """Each file's decision values. Above 0 means present."""
        if stored["modality"] != "audio":
            raise UserError(f"a model of the modality {stored['modality']} needs markers, which audio lacks")
        if settings.get("one_speaker") and len(speeches) < 2:
            raise UserError("one_speaker normalises the files by their own statistics, so it needs several")
        speaker, targets = 0 if settings.get("one_speaker") else UNKNOWN_SPEAKER, method.setup.targets
        utterances = [Utterance.of(speech, speaker) for _, speech in speeches]
        found = fitting.predict_examples(method, utterances, [1] * len(utterances), len(targets))
        return pd.DataFrame(
            {"file": [str(file) for file, _ in speeches]} | dict(zip(targets, found.mean.T, strict=True))
        )

    def report_parts(self, results: Results) -> Parts:
        def draw() -> Iterator[Picture]:
            from .figures import pictures

            return pictures(results, found)

        found = studies(results)
        tables = [table for study in found for table in study_tables(results, study)]
        tables += [
            by_emotion(results, section, metric)
            for metric in results.better
            for section in results.record.sections
        ]
        extras = {
            f"joint_{name}.csv": pd.concat([each.export(name) for each in found])
            for name in ("scores", "tests")
        }
        return tables, extras, draw


TASK = Categorical()
