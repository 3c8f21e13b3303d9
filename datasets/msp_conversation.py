import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from lubench import Caution, Corpus, Ratings, Recording, Speech, UserError
from lubench.kit import (
    CorpusCache,
    Exclusions,
    Findings,
    Release,
    Targets,
    Tree,
    audio_files,
    audio_of,
    check_span,
    count_unrated,
    files,
    folded,
    probe,
    read_part,
    read_text,
)

from ._msp_traces import HOLD, low_pass, median_frames, normalised, read_trace

PARTITIONS = {"train": "train", "validation": "dev", "development": "dev", "test": "test", "test1": "test"}
#: The conversations of each release.
RELEASES = {"1.0": 74, "1.1": 244, "2.0": 310}
#: The raters whose traces have a periodic distortion.
NOISY = (1, 7, 9)
# A joystick's log ends a little after the audio, and a part's end is rounded.
_OVERRUN = 2.0
# Most audio files match their parts within this many seconds.
_MATCH = 0.5
# In 1.1, one audio file ends 3 s before its last part, and two end 14 s after it.
_SHORTFALL, _SURPLUS = 5.0, 20.0
# So a surplus is rare. If more than a few files have 5 s of it, the copy was cut to other times.
_RARE_SURPLUS, _RARE_SHARE, _RARE_COUNT = 5.0, 0.05, 3
_MISCUT = "be cut to the times in conversations.txt, or the ratings would be out of step."
#: By target, each rater's file.
RatingFiles = dict[str, dict[int, Path]]


@dataclass(frozen=True)
class Part:
    """A rated stretch of a conversation. `start` and `stop` are seconds in its audio file."""

    id: str
    partition: str
    audio: Path
    start: float
    stop: float
    #: The seconds that the whole conversation lasts.
    whole: float
    #: Where the conversation's last part stops, even if that is not rated.
    last_stop: float
    ratings: RatingFiles


class MspConversation(Release):
    """MSP-Conversation 1.0 to 2.0: joystick traces of podcasts, prepared as in the paper."""

    name = "msp-conversation"
    licence = "An academic licence that an institution signs; no redistribution"
    source = "https://lab-msp.com/MSP/MSP-Conversation.html"
    citation = "Martinez-Lucas, Abdelwahab, Busso: The MSP-Conversation Corpus. Interspeech, 2020"
    published = "The paper's averages, on 1.0: a mean of -0.01 and 0.00, and a spread of 0.18 and 0.21."

    targets: Targets = ["arousal", "valence"]
    normalise: Literal["none", "centre", "standardise"] = "centre"

    def read(self, path: Path, excluded: Exclusions) -> Corpus:
        findings = Findings()
        parts, listed = self._parts(Tree(path, "MSP-Conversation"), excluded, findings)
        how = {
            "none": "divided by 100",
            "centre": "divided by 100, less their own mean",
            "standardise": "brought to mean 0 and deviation 1",
        }
        findings.notes += [
            "There are no speaker ids, so each conversation counts as a speaker. A podcast's host may recur.",
            "Traces pass a 500 ms median, for raters 001, 007 and 009 a 0.25 Hz low-pass filter, and are "
            f"{how[self.normalise]}, by rater and part.",
        ]
        scale = None if self.normalise == "standardise" else (-1.0, 1.0)

        def read() -> Corpus:
            _check_lengths(parts, findings)
            recordings = list(filter(None, findings.each(self._recording, parts)))
            found = len({each.speaker.lower() for each in recordings})
            whole = sum(len(each.ratings) == len(set(self.targets)) for each in recordings)
            rated = sum(partition.lower() != "test2" for partition in listed)
            gaps = len(parts) - whole + findings.left_out["parts without ratings"]
            if len(listed) not in RELEASES.values() or found < rated or gaps:
                findings.cautions[Caution.INCOMPLETE] = (
                    f"{whole:,} parts with all targets, of {found} conversations."
                )
            known = ", ".join(f"{count} in {version}" for version, count in RELEASES.items())
            expected = {
                "listed conversations": (len(listed), known),
                "rated conversations": (found, "all but Test2"),
                "rated parts": (len(recordings), "695 in 1.1"),
            }
            return findings.corpus(recordings, False, scale, expected)

        inputs = [part.audio for part in parts] + [
            f for p in parts for t in p.ratings.values() for f in t.values()
        ]
        about = (
            [(p.id, p.partition, p.start, p.stop, p.whole, p.last_stop) for p in parts],
            listed,
            [f.parts[-2:] for f in inputs],
            vars(findings),
        )
        return read() if findings.problems else CorpusCache(self, Path(), inputs, about).get(read)

    def _parts(self, tree: Tree, excluded: Exclusions, findings: Findings) -> tuple[list[Part], list[str]]:
        """The rated parts, and the partition of each conversation that the release lists."""
        labels = tree.need("Time_Labels")
        audio_folder = Tree(labels.parent, tree.title).find("Audio") or tree.need("Audio")
        lists = files(labels, ".txt", Findings())
        for folder in (labels.parent, labels.parent.parent)[: 1 + (labels.name == labels.parent.name)]:
            lists |= files(folder, ".txt", Findings())
        lists.setdefault("conversations", lists.get("conversation", labels / "conversations.txt"))
        for name, home in (("partitions", labels.parent), ("conversation_parts", labels)):
            lists.setdefault(name, home / f"{name}.txt")
        partitions = _read_list(lists["partitions"], 1, findings)
        starts, spans = (
            _read_list(lists[name], 2, findings) for name in ("conversations", "conversation_parts")
        )
        rated, audio, parts = self._rating_files(tree, excluded, findings), audio_files(audio_folder), []

        last_stops: dict[str, float] = defaultdict(float)
        for key, (*_, time) in spans.items():
            conversation = key.rpartition("_")[0]
            last_stops[conversation] = max(last_stops[conversation], float(time))

        for key in sorted(spans.keys() - rated.keys()):
            # Test2 is a hidden test set.
            hidden = partitions.get(key.rpartition("_")[0], ["", ""])[1].lower() == "test2"
            findings.leave_out(
                "parts of Test2, which has no labels" if hidden else "parts without ratings", spans[key][0]
            )
        for key, ratings in sorted(rated.items()):
            conversation, first = key.rpartition("_")[0], next(iter(next(iter(ratings.values())).values()))
            with findings.catching():
                for name, table, wanted in (
                    ("conversation_parts", spans, key),
                    ("conversations", starts, conversation),
                    ("partitions", partitions, conversation),
                ):
                    if wanted not in table:
                        raise UserError(f"{lists[name]}: has no line for {wanted}, which {first} rates")
                (name, *span), partition = spans[key], partitions[conversation][1]
                if partition.lower() == "test2":
                    findings.leave_out("parts of Test2, which has no labels", name)
                    continue
                if partition.lower() not in PARTITIONS:
                    raise UserError(
                        f"{lists['partitions']}: {conversation} is in {partition!r}, which is no partition"
                    )
                # The times are on the podcast's clock, and the audio file starts with the conversation.
                start, stop = (float(time) - float(starts[conversation][1]) for time in span)
                if not -0.01 <= start < stop:
                    raise UserError(
                        f"{lists['conversation_parts']}: {name} starts before its conversation, or never"
                    )
                findings.leave_out(
                    "targets without a rating file", name, len(set(self.targets)) - len(ratings)
                )
                title, *ends = starts[conversation]
                file, whole = audio_of(title, audio, audio_folder), float(ends[1]) - float(ends[0])
                partition, last_stop = (
                    PARTITIONS[partition.lower()],
                    last_stops[conversation] - float(ends[0]),
                )
                parts.append(Part(name, partition, file, max(start, 0), stop, whole, last_stop, ratings))
        count_unrated(audio, {key.rpartition("_")[0] for key in rated}, excluded, findings)
        return parts, [partition for _, partition in partitions.values()]

    def _rating_files(self, tree: Tree, excluded: Exclusions, findings: Findings) -> dict[str, RatingFiles]:
        """By the part's folded id."""
        found: dict[str, RatingFiles] = defaultdict(lambda: defaultdict(dict))
        for target in dict.fromkeys(self.targets):
            folder = tree.need(f"Annotations/{target.capitalize()}")
            for stem, file in files(folder, ".csv", findings, excluded).items():
                if not (match := re.fullmatch(r"(.+_[0-9]+_[0-9]+)_([0-9]+)", stem)):
                    findings.leave_out("files that are not named conversation_part_rater", file.name)
                elif (other := found[match[1]][target].setdefault(int(match[2]), file)) != file:
                    findings.problems.append(f"{file}: is by the same rater as {other.name}. Keep one.")
        return found

    def _recording(self, part: Part, findings: Findings) -> Recording | None:
        speech, ratings = None, {}
        with findings.catching():
            speech = _audio(part, findings)
        for target, by_rater in part.ratings.items():
            traces = {}
            for rater, file in sorted(by_rater.items()):
                with findings.catching():
                    times, values = read_trace(file, findings)
                    if not (len(times) and speech):
                        continue
                    early = times[-1] + HOLD < part.stop - part.start
                    findings.leave_out(f"the rest of traces that end over {HOLD:g} s early", file.name, early)
                    shortfall = max(part.stop - part.start - speech.seconds, 0)
                    check_span(file, times, speech, findings, _OVERRUN + shortfall)
                    trace = median_frames(times, values, speech.frames)
                    if (present := ~np.isnan(trace)).any():
                        smooth = low_pass(trace[present]) if rater in NOISY else trace[present]
                        trace[present] = normalised(smooth, self.normalise)
                        traces[f"{rater:03d}"] = trace
            if traces:
                ratings[target] = Ratings(np.stack(list(traces.values()), axis=1), raters=list(traces))
        return (
            Recording(part.id, part.id.rpartition("_")[0], part.partition, speech, ratings)
            if ratings and speech
            else None
        )


def _check_lengths(parts: list[Part], findings: Findings) -> None:
    """Count the audio files that outlast their parts, and refuse those that may start elsewhere."""

    def surplus(part: Part, findings: Findings) -> float:
        seconds = probe(part.audio).duration
        if seconds > part.whole + _SURPLUS:
            raise UserError(
                f"{part.audio}: lasts {seconds:.2f} s, and its conversation {part.whole:.2f} s. "
                f"It must {_MISCUT}"
            )
        if seconds > part.last_stop + _MATCH:
            findings.leave_out("ends of audio files that outlast their parts", part.audio.name)
        return float(seconds - part.whole)

    by_audio = {part.audio: part for part in parts}
    surpluses = zip(by_audio, findings.each(surplus, by_audio.values()), strict=True)
    longer = [audio for audio, seconds in surpluses if seconds and seconds > _RARE_SURPLUS]
    if len(longer) > max(_RARE_COUNT, _RARE_SHARE * len(by_audio)):
        findings.problems.append(
            f"{longer[0].parent}: {len(longer)} of {len(by_audio)} files, such as {longer[0].name}, are over "
            f"{_RARE_SURPLUS:g} s longer than their conversations. They must {_MISCUT}"
        )


def _audio(part: Part, findings: Findings) -> Speech:
    if (seconds := probe(part.audio).duration) < max(part.stop - _SHORTFALL, part.start):
        raise UserError(
            f"{part.audio}: ends at {seconds:.2f} s, but {part.id} runs to {part.stop:.2f} s in it"
        )
    if seconds < part.stop - _MATCH:
        findings.leave_out("ends of parts that outlast their audio", part.id)
    return read_part(part.audio, part.start, part.stop)


def _read_list(file: Path, fields: int, findings: Findings) -> dict[str, list[str]]:
    """The lines `id;partition` or `id;start;end`, by their folded ids."""
    found: dict[str, list[str]] = {}
    for line, text in enumerate(read_text(file).splitlines(), 1):
        cells = [cell.strip() for cell in text.strip().rstrip(";").split(";")]
        if cells == [""]:
            continue
        if len(cells) != fields + 1 or (fields == 2 and not all(map(_is_time, cells[1:]))):
            findings.problems.append(
                f"{file}, line {line}: {text[:80]!r} is not id;{'partition' if fields == 1 else 'start;end'}"
            )
        elif found.setdefault(folded(cells[0]), cells)[1:] != cells[1:]:
            findings.problems.append(f"{file}, line {line}: conflicts with an earlier line for {cells[0]}")
    return found


def _is_time(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
