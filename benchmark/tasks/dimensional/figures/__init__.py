"""The figures of the dimensional task."""

from collections.abc import Iterator

from ....reporting.document import Picture
from ....reporting.figures import scores
from ....reporting.results import Results
from ....storage.plan_record import Section
from . import labels, predictions, studies

#: The figures of one partition are drawn for at most this many corpora, and a study's for as many cases.
_MOST_SECTIONS = 4


def pictures(results: Results) -> Iterator[Picture]:
    """Every figure of the dimensional task for which the folder has results."""
    sections = _featured(results)
    yield from studies.transfer_maps(results, _MOST_SECTIONS)
    yield from studies.condition_curves(results, _MOST_SECTIONS)
    for draw in (
        *(studies.method_grid, studies.method_curves, scores.intervals, scores.significance),
        *(predictions.learning_curves, predictions.traces, predictions.calibration),
    ):
        for section in sections:
            yield from draw(results, section)
    yield from labels.spreads(results, sections)
    yield labels.kl_analysis()


def _featured(results: Results) -> list[Section]:
    """For each corpus, its matched section under the first condition: of test, if that is reported."""
    chosen: dict[str, Section] = {}
    for section in sorted(results.record.sections, key=lambda section: section.partition != "test"):
        if section.matched and any(entry.status == "finished" for entry in results.entries(section)):
            chosen.setdefault(section.test_corpus, section)
    return list(chosen.values())[:_MOST_SECTIONS]
