"""IEMOCAP's summary files and marker files."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lubench import Markers, UserError
from lubench.kit import Findings, refuse_hollow

WORDS = (
    "neutral",
    "happiness",
    "excited",
    "sadness",
    "anger",
    "frustration",
    "surprise",
    "fear",
    "disgust",
    "other",
)
DIMENSIONS = {"act": "arousal", "val": "valence", "dom": "dominance"}
_HEAD = re.compile(r"\[\s*[\d.]+\s*-\s*[\d.]+\s*\]\s+(Ses0([1-5])([FM])_\w+_([FM])\w?\d+)(\s|$)")
_RATING = re.compile(r"([CA])-(E\d+|[FM]\d):([^(]*)")


@dataclass
class Utterance:
    """One block of a summary file. `words` and `values` are by rater; F1 and M1 are the actors."""

    id: str
    session: int
    #: The letters of the actor who wears the markers, and of the one who speaks.
    wearer: str
    voice: str
    words: dict[str, tuple[str, ...]] = field(default_factory=dict)
    values: dict[str, dict[str, float]] = field(default_factory=dict)


def read_summary(
    file: Path, findings: Findings, skip: Callable[[str], bool] = lambda _: False
) -> Iterator[Utterance]:
    """The utterances in order. A value that is blank or outside 1 to 5 is absent, and counted."""
    refuse_hollow(file)
    utterance = None
    # Only the remarks hold anything but ASCII, and they are not read.
    for line, text in enumerate(file.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        text, place = text.strip(), f"{file}, line {line}"
        if head := _HEAD.match(text):
            yield from filter(None, [utterance])
            utterance = Utterance(head[1], int(head[2]), head[3], head[4])
        elif (rating := _RATING.match(text)) and utterance:
            if skip(utterance.id):
                continue
            kind, rater, content = rating.groups()
            parts = [part.strip().lower() for part in content.split(";") if part.strip()]
            with findings.catching():
                given: Any = (
                    _words(parts, place) if kind == "C" else _values(parts, place, utterance.id, findings)
                )
                known: dict[str, Any] = utterance.words if kind == "C" else utterance.values
                if rater in known and known[rater] != given:
                    raise UserError(
                        f"{place}: conflicts with an earlier {kind}-{rater} line of {utterance.id}"
                    )
                findings.leave_out("repeated lines", utterance.id, rater in known)
                known[rater] = given
        elif text and not text.startswith("%"):
            findings.problems.append(
                f"{place}: {text[:60]!r} is neither an utterance's line nor a rating of one"
            )
            # The ratings that follow may belong to an utterance whose line this was.
            yield from filter(None, [utterance])
            utterance = Utterance("", 0, "", "")
    yield from filter(None, [utterance])


def _words(parts: list[str], place: str) -> tuple[str, ...]:
    words = {part.removesuffix(" state") for part in parts}
    if odd := sorted(words - set(WORDS)):
        raise UserError(f"{place}: {odd[0]!r} is not one of IEMOCAP's emotions")
    return tuple(word for word in WORDS if word in words)


def _values(parts: list[str], place: str, name: str, findings: Findings) -> dict[str, float]:
    values = {}
    for part in parts:
        if not (match := re.fullmatch(r"(act|val|dom)\s*(.*)", part)):
            raise UserError(f"{place}: {part!r} is not val, act or dom with a number")
        if re.fullmatch(r"[0-9]+\.?[0-9]*", match[2]) and 1 <= float(match[2]) <= 5:
            values[DIMENSIONS[match[1]]] = float(match[2])
    findings.leave_out("values that are blank or outside 1 to 5", name, len(DIMENSIONS) - len(values))
    return values


def read_markers(file: Path) -> Markers:
    """The markers under their upper-case names, with NaN where one was not seen."""
    refuse_hollow(file)
    lines = [line for line in file.read_text("utf-8-sig", errors="replace").splitlines() if line.strip()]
    names = tuple(name.upper() for name in lines[0].split()[2:]) if len(lines) > 2 else ()
    try:
        table = np.loadtxt(lines[2:], ndmin=2) if names else np.empty((0, 0))
    except ValueError as error:
        raise UserError(f"{file}: {error}") from error
    if table.shape[1] != 2 + 3 * len(names):
        raise UserError(
            f"{file}: needs two header lines, then a frame, a time and three numbers for each marker"
        )
    return Markers(names, table[:, 1], table[:, 2:].reshape(len(table), len(names), 3))
