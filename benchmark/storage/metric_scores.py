"""The scores by a plugin's metric. They are stored, so that a report needs no plugin."""

from ..base.files import digest, slug
from .plan_record import Entry
from .store import Store

#: Speaker (None for all), target, metric and value.
Row = tuple[str | None, str, str, float]


def metric_file(metric: str) -> str:
    """It holds the hash of the metric's `source`, and its `scores` by `scores_key`."""
    return f"metrics/{slug(metric)}-{digest(metric)[:8]}.json"


def read_metric(store: Store, metric: str) -> tuple[str, dict[str, list[Row]]]:
    """The hash of the metric's source, and its scores. Both are empty if it is not stored."""
    if not store.has(metric_file(metric)):
        return "", {}
    content = store.read_json(metric_file(metric))
    return content["source"], {key: [tuple(row) for row in rows] for key, rows in content["scores"].items()}


def write_metric(store: Store, metric: str, source: str, scores: dict[str, list[Row]]) -> None:
    store.write_json(metric_file(metric), {"source": source, "scores": scores})


def scores_key(store: Store, entry: Entry) -> str:
    """The key of an entry's scores. It is the same in a merged folder."""
    return digest(store.content_key(entry.predictions), entry.place[:3], sorted(entry.condition.items()))
