"""What a corpus's categorical votes say: their shares, the raters' agreement and the entropy."""

import math
from collections import defaultdict
from functools import cache
from statistics import fmean
from typing import Any

from .corpus import Corpus


def vote_statistics(corpus: Corpus) -> dict[str, Any] | None:
    """The `votes` of `lubench inspect`, or None if there are none.

    A rater who names several classes splits the vote evenly. A word that the corpus's scheme does not model
    is a class of its own, so that two different ones do not count as agreement.
    """
    classes = corpus.scheme.classes if corpus.scheme else {}

    @cache
    def classes_of(words: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(classes.get(word, word) for word in words))

    totals = defaultdict(float, dict.fromkeys(classes.values(), 0.0))
    agreement = _NominalAlpha()
    sizes, entropies, majorities = [], [], []
    for recording in corpus.recordings:
        perceived = recording.categories.perceived if recording.categories else {}
        votes = [classes_of(tuple(words)) for words in perceived.values() if words]
        if not votes:
            continue
        counts: dict[str, float] = defaultdict(float)
        for vote in votes:
            for name in vote:
                counts[name] += 1 / len(vote)
                totals[name] += 1 / len(vote)
        sizes.append(len(votes))
        if len(votes) > 1:
            agreement.add(votes, counts)
            shares = [count / len(votes) for count in counts.values()]
            entropies.append(sum(share * math.log2(1 / share) for share in shares))
            majorities.append(max(shares) > 0.5 + 1e-9)
    if not sizes:
        return None
    given = sum(sizes)
    return {
        "recordings": len(sizes),
        "votes": given,
        "shares": {name: totals[name] / given for name in sorted(totals, key=lambda n: (-totals[n], n))},
        "agreement": agreement.value(),
        "entropy": fmean(entropies) if entropies else None,
        "majority": fmean(majorities) if majorities else None,
    }


class _NominalAlpha:
    """Krippendorff's alpha for nominal data. Two split votes agree as often as a draw from each would."""

    def __init__(self) -> None:
        self._totals: dict[str, float] = defaultdict(float)
        self._votes = 0
        self._matches = self._self_matches = 0.0

    def add(self, votes: list[tuple[str, ...]], counts: dict[str, float]) -> None:
        """Take one recording's votes, which are two or more, with their sum for each class."""
        self_matches = sum(1 / len(vote) for vote in votes)
        self._matches += (sum(count**2 for count in counts.values()) - self_matches) / (len(votes) - 1)
        self._self_matches += self_matches
        self._votes += len(votes)
        for name, count in counts.items():
            self._totals[name] += count

    def value(self) -> float | None:
        if len(self._totals) < 2:
            return None
        chance_matches = sum(total**2 for total in self._totals.values()) - self._self_matches
        expected = 1 - chance_matches / (self._votes * (self._votes - 1))
        return 1 - (1 - self._matches / self._votes) / expected
