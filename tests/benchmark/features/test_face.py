import numpy as np
import pytest

from lubench import Markers, UserError
from lubench.features.face import PAIRS, read_pairs, statistics
from lubench.tasks.categorical.classifier import per_speaker


@pytest.mark.parametrize("seed", range(4))
def test_the_statistics_ignore_missing_frames(seed):
    rng = np.random.default_rng(seed)
    positions = rng.normal(size=(3 + 20 * seed, 4, 3))
    positions[1:][rng.random((len(positions) - 1, 4)) < 0.3] = np.nan
    positions[:, 3] = np.nan
    markers = Markers(("a", "B", "C", "D"), np.arange(len(positions)), positions)
    found = statistics(markers, [("A", "B"), ("C", "B"), ("A", "D")]).reshape(3, 5)
    for own, other in zip(found, (0, 2), strict=False):
        seen = [d for d in np.sqrt(((positions[:, other] - positions[:, 1]) ** 2).sum(1)) if not np.isnan(d)]
        high, low = np.percentile(seen, [95, 5])
        np.testing.assert_allclose(own, [np.mean(seen), np.var(seen), high, low, high - low], atol=1e-12)
    assert np.isnan(found[2]).all()
    with pytest.raises(UserError, match="has no marker E"):
        statistics(markers, [("A", "E")])


def test_the_shipped_pairs_are_symmetric():
    pairs, sides = set(map(frozenset, read_pairs(PAIRS))), {"MOU1": "MOU5", "MOU2": "MOU4", "MOU8": "MOU6"}
    sides |= {"CH1": "CH3", "FH1": "FH3"} | {n: f"R{n[1:]}" for pair in pairs for n in pair if n[0] == "L"}
    sides |= {right: left for left, right in sides.items()}
    assert {frozenset(sides.get(name, name) for name in pair) for pair in pairs} == pairs
    assert (len(pairs), {"TNOSE", "MOU1"} in pairs) == (108, True)


def test_each_speaker_is_normalised_alone():
    rng = np.random.default_rng(0)
    speakers, x = (
        rng.integers(3, size=40),
        np.c_[rng.normal(5, 1e-4, 40), np.full(40, 0.1), rng.normal(size=40)],
    )
    x[0, 2] = np.nan
    found = per_speaker(x, speakers)[0]
    for speaker in range(3):
        own = x[speakers == speaker][:, [0, 2]]
        expected = np.nan_to_num((own - np.nanmean(own, 0)) / np.nanstd(own, 0))
        np.testing.assert_allclose(found[speakers == speaker][:, [0, 2]], expected, atol=1e-5)
    assert not found[:, 1].any()
