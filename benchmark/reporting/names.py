"""Which names the tables and figures of a plan can have, known before anything is trained."""

from pathlib import PurePosixPath

from ..storage.plan_record import PlanRecord
from .document import HEADLINE, file_stem

_SUFFIXES = {"tables": (".tex",), "figures": (".pdf", ".png")}
#: Whole names.
_FIXED = {"tables": ("time", "settings", "tuning"), "figures": ("time", "label-spread", "kl-analysis")}
#: Names that go on with a corpus, and perhaps a partition and a condition. A figure may start with an axis.
_KINDS = {
    "tables": "leaderboard conditions published modalities prototypical mixed similarity anova pairs",
    "figures": "scores significance grid kl-by-epoch traces calibration emotions gains right tuning",
}
_FILLERS = "by and dev sample validation"


def is_report_file(name: str, record: PlanRecord) -> bool:
    """Whether a file in `tables/` or `figures/` is named by a kind and then only by words of the plan."""
    path = PurePosixPath(name.lower())
    folder = path.parent.name
    if path.suffix not in _SUFFIXES[folder]:
        return False
    if path.stem in _FIXED[folder]:
        return True
    kinds = _KINDS[folder].split() + (record.axes if folder == "figures" else [])
    starts = {file_stem(f"{kind}-{section.corpora}") for kind in kinds for section in record.sections}
    if not all(section.matched for section in record.sections):
        starts |= {file_stem(f"cross-corpus-{metric}") for metric in HEADLINE}
    words = set(_FILLERS.split())
    for section in record.sections:
        for text in (
            section.partition,
            f"{section.partition}s",
            *section.condition,
            *section.condition.values(),
        ):
            words.update(file_stem(str(text)).split("-"))
    return any(
        f"{path.stem}-".startswith(f"{start}-") and set(path.stem[len(start) :].split("-")[1:]) <= words
        for start in starts
    )
