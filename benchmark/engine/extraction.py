"""Filling the feature cache ahead of training."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..base.hardware import computing_with
from ..base.parallel import cores, in_threads
from ..base.progress import Display
from ..data.audio import Speech
from ..features.feature import Feature
from ..study.run import Run


def extract_features(runs: list[Run], display: Display) -> None:
    """Fill the feature cache on all cores."""
    for run, feature, speeches in missing_features(runs):
        text = f"Extracting {type(feature).__name__} for {run.corpus}"
        display.say(text)
        # The run that needs the feature meets the same error, and reports it.
        with suppress(Exception), computing_with(max(cores() // len(speeches), 1)):
            display.count(text, in_threads(feature.prepare, speeches), len(speeches))


def missing_features(runs: Sequence[Run]) -> Iterator[tuple[Run, Feature, list[Speech]]]:
    """Each feature that the cache lacks for some recordings, with a run that needs it."""
    seen: set[tuple[str, Speech]] = set()
    for run in {(run.kind, run.fold): run for run in runs}.values():
        feature = run.method().feature
        if feature is None:
            continue
        new = [speech for speech in dict.fromkeys(run.data.speeches()) if (feature.key, speech) not in seen]
        seen.update((feature.key, speech) for speech in new)
        missing = [speech for speech in new if not feature.is_ready(speech)]
        if missing:
            yield run, feature, missing
