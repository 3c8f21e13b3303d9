"""What a table's headings and file names probably mean. Only advice rests on these guesses."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice
from pathlib import Path, PurePosixPath

from lubench.kit import Locator, folded

#: By lubench's name, the headings that people use, without their joints and a final `id` or `name`.
HEADINGS = {
    "file": "file|audio|audiofile|wav|wavfile|(file|audio|wav)?path|clip|stimulus|utterance|recording|song",
    "speaker": "speaker|spkr?|actor|talker|client|subject|participant|person|user|patient|child|voice",
    "rater": "rater|annotator|worker|evaluator|listener|judge|coder|subject|participant|person|user",
    "partition": "partition|split|set|subset|splitset",
    "start": "(seg|segment|t)?(start|begin)(time|s|secs?)?|onset|[tx]min|from",
    "end": "(seg|segment|t)?(end|stop)(time|s|secs?)?|offset|[tx]max|to",
    "time": "time(s|secs?|stamp)?|t|secs?|seconds",
}
TARGETS = {
    "arousal": "arousal|activation|aro|act|emoact|a",
    "valence": "valence|pleasure|val|emoval|v",
    "dominance": "dominance|dom|emodom|d",
}
AUDIO = r".*\.(wav|flac|mp3|ogg|opus|m4a|aiff?|sph)"
_EMOTIONS = (
    "anger|angry|ang|disgust(ed)?|dis|fear(ful)?|fea|happy|happiness|hap|joy|neutral(ity)?|neu|sad(ness)?|"
    "surprised?|contempt|frustrat(ed|ion)|excited|calm|bored(om)?|other"
)
_LIKE_A_SPEAKER = r"(s|sp|spk|spkr|speaker|actor|subject|p|f|m)[-_]?\d+"
#: Audio is looked for in this many folders, and for this many of the table's files.
_MOST_FOLDERS, _MOST_FILES = 2000, 200


def words_of(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", heading)


def target_called(word: str) -> str | None:
    """The standard target that `word` stands for."""
    return next((name for name, pattern in TARGETS.items() if re.fullmatch(pattern, word)), None)


def is_emotion(word: str) -> bool:
    return bool(re.fullmatch(_EMOTIONS, folded(word)))


def rater_patterns(headings: Sequence[str]) -> dict[str, str]:
    """Each pattern with a `*` for the rater that fits several headings, and its word for what is rated."""
    # There are more raters than targets, so the end with fewer different words names the target.
    firsts, lasts = (
        {word for each in headings for word in words_of(each)[end]} for end in (slice(1), slice(-1, None))
    )
    groups = defaultdict(list)
    for heading in headings:
        groups[_template(heading, len(lasts) < len(firsts))].append(heading)
    return {pattern: word for (pattern, word), members in groups.items() if len(members) > 1}


def _template(heading: str, target_is_last: bool) -> tuple[str, str]:
    parts = re.split(r"([\W_]+)", heading)
    if len(parts) > 1:
        first, last = (f"{parts[0]}{parts[1]}*", parts[0]), (f"*{parts[-2]}{parts[-1]}", parts[-1])
        for pattern, word in (last, first):
            if target_called(word):
                return pattern, word
        if not re.search(r"\d", heading):
            return last if target_is_last else first
    pattern = re.sub(r"\d+", "*", heading, count=1)
    rater = f"r|a|e|rating|vote|{HEADINGS['rater']}"
    return pattern, "_".join(word for word in words_of(pattern) if not re.fullmatch(rater, word))


def audio_folder(base: Path, names: Sequence[str]) -> str | None:
    """The folder under `base` that holds most of the named files, unless they are where the names say."""
    locate, sample = Locator(base), names[:: -(-len(names) // _MOST_FILES)]
    if any((base / locate(name)).is_file() for name in sample):
        return None
    wanted = {folded(PurePosixPath(name).name) for name in sample}
    folders, found = [], set[str]()
    for folder, inner, files in islice(os.walk(base), _MOST_FOLDERS):
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__")))
        audio = [folded(file) for file in files if re.fullmatch(AUDIO, file, re.IGNORECASE)]
        here = wanted & {*audio, *(file.rpartition(".")[0] for file in audio)}
        if here - found:
            folders.append(Path(folder).relative_to(base))
            found |= here
    if 2 * len(found) <= len(wanted):
        return None
    return Path(os.path.commonpath(folders)).as_posix()


def speaker_pattern(names: Sequence[str]) -> tuple[str, list[str]] | None:
    """The pattern for the part of the files' names that is most like a speaker's id, and the ids it finds."""
    paths = [PurePosixPath(name) for name in names]
    fields = zip(*(re.split(r"[-_.]", path.name) for path in paths), strict=False)
    parts = {"^" + "[^-_.]*[-_.]" * at + "([^-_.]+)": sorted(set(own)) for at, own in enumerate(fields)}
    parts["([^/]+)/[^/]*$"] = sorted({path.parent.name for path in paths})
    shared = [
        (pattern, ids)
        for pattern, ids in parts.items()
        if ids[0] and 3 <= len(ids) <= len(names) / 2 and 2 * sum(map(is_emotion, ids)) < len(ids)
    ]
    return max(shared, key=lambda each: _likeness(each[1]), default=None)


def _likeness(ids: list[str]) -> tuple[bool, bool, int]:
    """Higher for ids that are more like speakers'. Numbers from 0 or 1 on may only count utterances."""
    named = all(re.fullmatch(_LIKE_A_SPEAKER, each, re.IGNORECASE) for each in ids)
    counter = all(each.isdecimal() for each in ids) and min(map(int, ids)) <= 1
    return named, not counter, len(ids)
