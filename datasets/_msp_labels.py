"""The raters' lines that the MSP corpora share, and the ratings and votes that follow from them."""

import math
import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from lubench import Categories, Ratings, UserError
from lubench.kit import Findings, folded

DIMENSIONS = ("arousal", "valence", "dominance")
OTHER = "other"
#: Free text may hold anything, so the rater is taken from the left and the ratings from the right.
_LINE = re.compile(
    r"\s*([^;\s][^;]*);([^;]*);(?:.*;)?\s*A:([^;]*);\s*V:([^;]*);\s*D:([^;]*)(?:;\s*N:[^;]*)?[;\s]*",
    re.DOTALL,
)


class Response(NamedTuple):
    """One rater's primary emotion for a clip, and their ratings of `DIMENSIONS`, which are NaN if absent."""

    rater: str
    emotion: str
    values: tuple[float, ...]


def parse_response(line: str, classes: tuple[str, ...], top: int) -> Response:
    """Read `rater; primary; secondary; A:3.0; V:4.0; D:3.0;`, with ratings from 1 to `top`."""
    match = _LINE.fullmatch(line)
    if match is None:
        raise UserError(f"{line[:100]!r} is not of the form 'rater; emotion; emotions; A:3; V:4; D:3;'")
    rater, emotion, *values = match.groups()
    return Response(sys.intern(rater.strip()), _emotion(emotion, classes), _values(tuple(values), top))


# The caches also let a million responses share a few hundred objects.
@cache
def _emotion(text: str, classes: tuple[str, ...]) -> str:
    word = folded(text)
    if word.startswith(OTHER):
        return OTHER
    if word and word not in classes:
        raise UserError(f"the emotion {text.strip()!r} is none of {', '.join(classes)} and {OTHER}")
    return word


@cache
def _values(texts: tuple[str, ...], top: int) -> tuple[float, ...]:
    values = []
    for text in map(str.strip, texts):
        try:
            value = float(text or "nan")
        except ValueError:
            raise UserError(f"the rating {text!r} is not a number") from None
        if value < 1 or value > top:
            raise UserError(f"the rating {value:g} is off the scale of 1 to {top}")
        values.append(value)
    return tuple(values)


def means(responses: Sequence[Response]) -> tuple[float, ...]:
    """For each of `DIMENSIONS`, the mean of the ratings that are present, or NaN."""
    columns = zip(*(each.values for each in responses), strict=True)
    present = ([value for value in column if not math.isnan(value)] for column in columns)
    return tuple(sum(values) / len(values) if values else math.nan for values in present)


def clip_labels(
    clip: str, responses: Sequence[Response], scales: Mapping[str, tuple[int, int]], findings: Findings
) -> tuple[dict[str, Ratings], Categories]:
    """A clip's ratings and votes. `scales` has, by target, the ratings that become -1 and 1.

    A rater with several responses counts once, with their mean ratings and a split vote.
    """
    by_rater: dict[str, list[Response]] = {}
    for response in responses:
        by_rater.setdefault(response.rater, []).append(response)
    findings.leave_out(
        "repeated ratings, averaged with the rater's first", clip, len(responses) - len(by_rater)
    )
    raters = tuple(sorted(by_rater))
    own = [by_rater[rater] for rater in raters]
    values = np.array([each[0].values if len(each) == 1 else means(each) for each in own])
    ratings = {}
    for target, (low, high) in scales.items():
        column = values[:, DIMENSIONS.index(target)]
        findings.leave_out("empty ratings", clip, np.isnan(column).sum())
        ratings[target] = Ratings((2 * column - low - high) / (high - low), raters=raters)
    votes = {rater: _vote(*(each.emotion for each in by_rater[rater])) for rater in raters}
    return ratings, Categories({rater: vote for rater, vote in votes.items() if vote})


@cache
def _vote(*emotions: str) -> tuple[str, ...]:
    return tuple(sorted(set(emotions) - {""}))
