"""The dimensional task, as the harness sees it."""

from collections.abc import Iterator

from ...evaluation import scoring
from ...reporting.document import Picture
from ...reporting.leaderboard import across_conditions, leaderboard
from ...reporting.results import Parts, Results
from ..task import Task
from .published import published_tables
from .transfer import transfer_scores, transfer_tables


class Dimensional(Task):
    name = "dimensional"
    better = scoring.BETTER
    over = "seeds"
    selection = "the model at the end of training. No reported label reaches a method"
    timed = "with the scoring for the curves but without feature extraction"
    score_groups = staticmethod(scoring.score_groups)

    def report_parts(self, results: Results) -> Parts:
        def draw() -> Iterator[Picture]:
            from .figures import pictures

            return pictures(results)

        boards = [leaderboard(results, section) for section in results.record.sections]
        tables = [*transfer_tables(results), *across_conditions(results), *boards, *published_tables(results)]
        return tables, {"transfer.csv": transfer_scores(results)}, draw


TASK = Dimensional()
