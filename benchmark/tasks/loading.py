"""Loading a corpus through its adapter, with the checks and groups that every task needs."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..base.errors import DiskFull, Problems, UserError, explain, place_of, unknown
from ..base.settings import Configurable
from ..base.shards import batched_writes
from ..base.spelling import folded, respell
from ..data.adapter import Adapter
from ..data.audio import SAMPLE_RATE
from ..data.corpus import Corpus, Recording, replace_unchecked
from ..data.outliers import extremes, far_outside
from ..data.resampling import at_frame_rate
from ..data.wav import copying_new_files

_SAMPLED_RATINGS, _SAMPLED_RECORDINGS = 10**6, 1000


@dataclass(frozen=True)
class LoadedCorpus:
    """A corpus under the `name` that the tables show. Each of its recordings has a `group`."""

    name: str
    adapter: Adapter
    path: Path | None
    corpus: Corpus

    @property
    def place(self) -> Path | str:
        """What a message about it starts with."""
        return self.path or self.name

    def settings_notes(self) -> list[str]:
        """A sentence on the adapter's settings that are not the defaults, if there are any."""
        changed = "; ".join(f"{name} {value}" for name, value in changed_settings(self.adapter).items())
        return [f"Settings of {self.name}: {changed}."] if changed else []


def changed_settings(component: Configurable) -> dict[str, object]:
    """The settings of a method or an adapter that are not its defaults."""
    defaults = type(component)().settings()
    return {name: value for name, value in component.settings().items() if str(value) != str(defaults[name])}


def load_corpus(
    name: str, adapter: Adapter, path: Path | None, frame_rate: float | None = None
) -> LoadedCorpus:
    """The adapter's corpus. Each of its problems names a file, or else the corpus."""
    place, adapter.frame_rate = path or name, frame_rate
    try:
        with copying_new_files(), batched_writes():
            corpus = adapter.load(path or Path())
    except DiskFull:
        raise
    except UserError as error:
        found = error if isinstance(error, Problems) else Problems([str(error)])
        named = [each if _names_a_file(each, Path(place)) else f"{place}: {each}" for each in found.problems]
        raise Problems(named, found.corpus) from error
    except Exception as error:
        source = place_of(error, adapter.load.__code__.co_filename)
        raise UserError(f"{place}: cannot be read as {adapter.name}: {explain(error)} ({source})") from error
    if not isinstance(corpus, Corpus):
        raise UserError(f"{type(adapter).__name__}.load must return a Corpus, not {type(corpus).__name__}")
    if not corpus.recordings:
        reasons = "".join(f" Left out: {why} ({n:,})." for why, n in corpus.left_out.items())
        raise Problems([f"{place}: has no recording with ratings.{reasons}"], corpus)
    if corpus.scale is None and (outliers := list(_outliers(corpus))):
        raise Problems([f"{place}: {each}" for each in outliers], corpus)
    if corpus.scale and (stray := next(_off_the_scale(corpus, *corpus.scale), None)):
        raise Problems([f"{place}: {stray}"], corpus)
    corpus = at_frame_rate(corpus, frame_rate) if frame_rate else corpus
    groups = _groups(corpus, adapter.group, place)
    grouped = [replace_unchecked(each, group=groups[each.speaker]) for each in corpus.recordings]
    return LoadedCorpus(name, adapter, path, replace_unchecked(corpus, recordings=grouped))


def loudness(recordings: list[Recording]) -> list[float]:
    """The level in decibels of the first seconds of some recordings, to tell corpora apart by."""
    chosen = [each.speech for each in recordings[:: -(-len(recordings) // 16)] if each.speech.has_audio]
    powers = (np.square(speech.samples(0, 5 * SAMPLE_RATE), dtype=np.float64).mean() for speech in chosen)
    return [round(10 * float(np.log10(power + 1e-12)), 5) for power in powers]


def supplied_keys(recordings: list[Recording]) -> list[object]:
    """What identifies the supplied features. They are read and not computed, so all machines agree on it."""
    given = (each.speech.supplied for each in recordings)
    return [(rows.name, rows.rate, rows.window) for rows in given if rows]


def _groups(corpus: Corpus, attribute: str | None, place: object) -> dict[str, str]:
    """By speaker, the first of all the speakers who are linked to them through values of `attribute`."""
    from scipy import sparse

    speakers = [each.speaker for each in corpus.recordings]
    if attribute is None:
        return dict(zip(speakers, speakers, strict=True))
    values = []
    for recording in corpus.recordings:
        key = respell(attribute, recording.attributes)
        if not recording.attributes.get(key):
            cause = unknown("attribute", attribute, recording.attributes)
            raise Problems([f"{place}: {recording.id} has no value for `group`: {cause}"], corpus)
        values.append(folded(recording.attributes[key]))
    (names, rows), (_, columns) = (np.unique(each, return_inverse=True) for each in (speakers, values))
    links = sparse.coo_array(
        (np.ones(len(rows)), (rows, len(names) + columns)), (len(names) + len(values),) * 2
    )
    components = sparse.csgraph.connected_components(links, directed=False)[1]
    first: dict[int, str] = {}
    return {name: first.setdefault(components[at], name) for at, name in enumerate(names.tolist())}


def _outliers(corpus: Corpus) -> Iterator[str]:
    """One rating far from the rest would set the scale, and with it the spread floor."""
    for target in corpus.targets:
        rated = [each for each in corpus.recordings if target in each.ratings]
        given = [each.ratings[target].values.ravel() for each in rated]
        step = -(-sum(map(len, given)) // _SAMPLED_RATINGS) or 1
        ends = extremes(given)
        sample = np.concatenate([own[::step] for own in given] + [ends.ravel()] if step > 1 else given)
        far = sample[far_outside(sample)]
        for recording, own in zip(rated, ends, strict=True) if len(far) else ():
            for value in sorted({end for end in own if end in far}):
                yield (
                    f"{recording.id} has the {target} rating {value:g}, far outside the others. Make an "
                    "absent rating NaN, or state the corpus's `scale`."
                )


def _off_the_scale(corpus: Corpus, low: float, high: float) -> Iterator[str]:
    """A scale that the ratings are not on would give a wrong spread floor. Some recordings show that."""
    margin = high - low
    for recording in corpus.recordings[:: -(-len(corpus.recordings) // _SAMPLED_RECORDINGS)]:
        for target, ratings in recording.ratings.items():
            stray = ratings.values[(ratings.values < low - margin) | (ratings.values > high + margin)]
            if len(stray):
                yield (
                    f"{recording.id} has the {target} rating {stray[0]:g}, but the corpus's `scale` is "
                    f"{low:g} to {high:g}. Give the ratings' own scale, or None."
                )


def _names_a_file(problem: str, place: Path) -> bool:
    return str(place) in problem or (place.is_file() and problem.startswith(f"{place.parent}{os.sep}"))
