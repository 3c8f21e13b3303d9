"""The face's features: statistics of the distances between pairs of markers."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..base.cache import CachedArray
from ..base.errors import UserError
from ..base.files import digest, file_key
from ..base.fingerprint import fingerprint
from ..base.parallel import in_threads
from ..base.tables import Sheet
from ..data.corpus import Markers, Recording
from ..data.findings import read_all

#: The paper shows its 108 pairs only in a figure, so these are lubench's own.
PAIRS = Path(__file__).with_name("marker_pairs.csv")
Pairs = list[tuple[str, str]]


def read_pairs(path: Path) -> Pairs:
    """The columns `first` and `second`, in upper case."""
    names = ["first", "second"]
    sheet = Sheet.read(path, names, names, ())
    for name in names:
        sheet.refuse_empty(name)
    return [(a.upper(), b.upper()) for a, b in sheet.text[names].astype(str).to_numpy()]


def statistics(markers: Markers, pairs: Pairs) -> np.ndarray:
    """For each pair the mean, variance, 95th and 5th percentile and their range. NaN if it is never seen."""
    index = {name.upper(): at for at, name in enumerate(markers.names)}
    if missing := sorted({name for pair in pairs for name in pair} - index.keys()):
        raise UserError(f"has no marker {', '.join(missing)}. Give other pairs with `marker_pairs`.")
    first, second = ([index[name] for name in side] for side in zip(*pairs, strict=True))
    # NaN sorts last, so each pair's first `count` rows are those in which it was seen.
    distances = np.sort(np.linalg.norm(markers.positions[:, first] - markers.positions[:, second], axis=2), 0)
    count, columns = np.isfinite(distances).sum(0), np.arange(len(pairs))

    def percentile(share: float) -> np.ndarray:
        at = share * (count - 1).clip(min=0)
        below, above = (distances[side(at).astype(int), columns] for side in (np.floor, np.ceil))
        return below + (above - below) * (at % 1)

    with np.errstate(invalid="ignore"):
        mean = np.nansum(distances, 0) / count
        variance = np.nansum((distances - mean) ** 2, 0) / count
    high, low = percentile(0.95), percentile(0.05)
    return np.stack([mean, variance, high, low, high - low], axis=1).ravel()


def face_features(recordings: Sequence[Recording], pairs: Pairs, reader: str) -> CachedArray:
    """[recordings, 5 x pairs]. `reader` hashes whatever turns a marker file into markers."""

    def one(recording: Recording) -> np.ndarray:
        assert recording.markers
        markers = recording.markers()
        try:
            return statistics(markers, pairs)
        except UserError as error:
            raise UserError(f"{recording.marker_file or recording.id}: {error}") from error

    def content(recording: Recording) -> str:
        assert recording.markers
        file = recording.marker_file
        return file_key(file) if file else digest(*vars(recording.markers()).values())

    key = digest(list(in_threads(content, recordings)), pairs, reader, fingerprint(statistics, harness=False))
    array = CachedArray(f"features/face/{key}.f32", np.float32, (len(recordings), 5 * len(pairs)))
    if not array.is_ready():
        array.write(read_all(one, recordings))
    return array
