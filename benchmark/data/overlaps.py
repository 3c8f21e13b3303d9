"""Finding segments of one file that share much of their audio."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..base.durations import split_segment_id
from .corpus import Recording


def find_overlaps(
    recordings: Sequence[Recording], parts: Sequence[str]
) -> Iterator[tuple[Recording, Recording]]:
    """Pairs of segments in different `parts` that share more than half of the shorter one."""
    by_file = defaultdict(list)
    for recording, part in zip(recordings, parts, strict=True):
        file, times = split_segment_id(recording.id)
        if times:
            by_file[file].append((float(times[1:].partition("-")[0]), part, recording))
    for segments in by_file.values():
        # By part, the segment so far that ends last.
        latest: dict[str, tuple[float, Recording]] = {}
        for start, part, recording in sorted(segments, key=lambda segment: segment[0]):
            end = start + recording.speech.seconds
            for other_part, (other_end, other) in latest.items():
                shorter = min(recording.speech.seconds, other.speech.seconds)
                if other_part != part and min(end, other_end) - start > shorter / 2:
                    yield other, recording
            if part not in latest or end > latest[part][0]:
                latest[part] = end, recording
