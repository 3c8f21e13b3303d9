"""The categorical task, as the harness sees it."""

from collections.abc import Iterator

import pandas as pd

from ...reporting.document import Picture
from ...reporting.results import Parts, Results
from ..task import Task
from . import scoring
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
    timed = "over all folds, without feature extraction. Pretraining counts only where it was not cached"
    score_groups = staticmethod(scoring.score_groups)

    def report_parts(self, results: Results) -> Parts:
        def draw() -> Iterator[Picture]:
            from .figures import pictures

            return pictures(results, found)

        found = studies(results)
        tables = [table for study in found for table in study_tables(results, study)]
        tables += [by_emotion(results, section) for section in results.record.sections]
        extras = {
            f"joint_{name}.csv": pd.concat([each.export(name) for each in found])
            for name in ("scores", "tests")
        }
        return tables, extras, draw


TASK = Categorical()
