import math
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from lubench.audio_files import probe, read_part
from lubench.data import Corpus, Ratings, Recording
from lubench.datasets._licensed import Release, Targets, audio_of, check_span
from lubench.datasets._msp_traces import low_pass, median_frames, normalised, read_trace
from lubench.datasets._stored import cached
from lubench.datasets._tree import Tree, audio_files, files
from lubench.errors import UserError
from lubench.files import read_text
from lubench.findings import Findings
from lubench.spelling import folded

PARTITIONS = {"train": "train", "validation": "dev", "development": "dev", "test": "test", "test1": "test"}
#: The conversations of each release.
RELEASES = {"1.0": 74, "1.1": 244, "2.0": 310}
#: The raters whose traces have a periodic distortion.
NOISY = (1, 7, 9)
# A joystick's log ends a little after the audio, and a part's end is rounded.
_OVERRUN = 2.0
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
    ratings: RatingFiles


class MspConversation(Release):
    """MSP-Conversation 1.0 to 2.0: joystick traces of podcasts, prepared as in the paper."""

    name = "msp-conversation"
    licence = "An academic licence that an institution signs; no redistribution"
    source = "https://lab-msp.com/MSP/MSP-Conversation.html"
    citation = "Martinez-Lucas, Abdelwahab, Busso: The MSP-Conversation Corpus. Interspeech, 2020"
    published = "The paper's averages, on 1.0: a mean of -0.01 and 0.00, and a spread of 0.18 and 0.21."

    targets: Targets = ["arousal", "valence"]  # noqa: RUF012
    normalise: Literal["none", "centre", "standardise"] = "centre"

    def load(self, path: Path) -> Corpus:
        findings = Findings()
        parts, conversations = self._parts(Tree(path, "MSP-Conversation"), findings)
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
        known = ", ".join(f"{count} in {version}" for version, count in RELEASES.items())
        if conversations not in RELEASES.values() or findings.left_out["parts without ratings"]:
            findings.notes.append(
                f"Incomplete copy: {len(parts):,} rated parts of {conversations} conversations."
            )
        expected = {"conversations": (conversations, known), "rated parts": (len(parts), "695 in 1.1")}
        scale = None if self.normalise == "standardise" else (-1.0, 1.0)

        def read() -> Corpus:
            return findings.corpus(findings.each(self._recording, parts), False, scale, expected)

        inputs = [part.audio for part in parts] + [
            f for p in parts for t in p.ratings.values() for f in t.values()
        ]
        about = (
            [(p.id, p.partition, p.start, p.stop) for p in parts],
            [f.parts[-2:] for f in inputs],
            vars(findings),
        )
        return read() if findings.problems else cached(self, inputs, about, read)

    def _parts(self, tree: Tree, findings: Findings) -> tuple[list[Part], int]:
        """The rated parts, and the number of conversations that the release lists."""
        labels, audio_folder = tree.need("Time_Labels"), tree.need("Audio")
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
        rated, audio, parts = self._rating_files(tree, findings), audio_files(audio_folder), []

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
                file = audio_of(conversation, audio, audio_folder, first)
                parts.append(Part(name, PARTITIONS[partition.lower()], file, max(start, 0), stop, ratings))
        return parts, len(partitions)

    def _rating_files(self, tree: Tree, findings: Findings) -> dict[str, RatingFiles]:
        """By the part's folded id."""
        found: dict[str, RatingFiles] = defaultdict(lambda: defaultdict(dict))
        for target in dict.fromkeys(self.targets):
            folder = tree.need(f"Annotations/{target.capitalize()}")
            for stem, file in files(folder, ".csv", findings, self.exclude).items():
                if not (match := re.fullmatch(r"(.+_[0-9]+_[0-9]+)_([0-9]+)", stem)):
                    findings.leave_out("files that are not named conversation_part_rater", file.name)
                elif (other := found[match[1]][target].setdefault(int(match[2]), file)) != file:
                    findings.problems.append(f"{file}: is by the same rater as {other.name}. Keep one.")
        return found

    def _recording(self, part: Part, findings: Findings) -> Recording | None:
        if (seconds := probe(part.audio).duration) < max(part.stop - _OVERRUN, part.start):
            raise UserError(
                f"{part.audio}: ends at {seconds:.2f} s, but {part.id} runs to {part.stop:.2f} s in it"
            )
        speech, ratings = read_part(part.audio, part.start, part.stop), {}
        for target, by_rater in part.ratings.items():
            traces = {}
            for rater, file in sorted(by_rater.items()):
                with findings.catching():
                    times, values = read_trace(file, findings)
                    if not len(times):
                        continue
                    check_span(file, times, speech, findings, _OVERRUN)
                    trace = median_frames(times, values, speech.frames)
                    if (present := ~np.isnan(trace)).any():
                        smooth = low_pass(trace[present]) if rater in NOISY else trace[present]
                        trace[present] = normalised(smooth, self.normalise)
                        traces[f"{rater:03d}"] = trace
            if traces:
                ratings[target] = Ratings(np.stack(list(traces.values()), axis=1), raters=list(traces))
        return (
            Recording(part.id, part.id.rpartition("_")[0], part.partition, speech, ratings)
            if ratings
            else None
        )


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
