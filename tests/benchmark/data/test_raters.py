from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import edit_table, entries, study, tone, trained
from lubench import Ratings, Recording, Speech
from lubench.data.raters import thinned


def recording(values, raters=None):
    ratings = {
        "arousal": Ratings(values, raters=raters),
        "valence": Ratings(-np.asarray(values), raters=raters),
    }
    return Recording("a", "s", "train", Speech.from_samples(tone(0.1)), ratings)


@given(st.integers(0, 10_000), st.integers(1, 6))
def test_the_least_correlated_raters_of_a_trace_go_first(seed, keep):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(50, 1)) + rng.normal(size=(50, 6)) * rng.uniform(0.2, 3, 6)
    merit = [np.corrcoef(values[:, k], np.delete(values, k, 1).mean(1))[0, 1] for k in range(6)]
    with_absent = np.c_[values, np.full(50, np.nan)]
    (kept,) = thinned([recording(with_absent, list("0123456"))], keep, False, 0)
    assert kept.ratings["arousal"].raters == tuple(map(str, sorted(np.argsort(merit)[-keep:])))


def test_named_raters_of_clips_are_judged_over_all_their_clips():
    rng = np.random.default_rng(0)
    clips = [
        recording([x, -x / 2, x + 0.1, x - 0.1], ["a", "contrary", "b", "c"]) for x in rng.normal(size=20)
    ]
    assert {each.ratings["valence"].raters for each in thinned(clips, 3, True, 0)} == {("a", "b", "c")}


def test_votes_without_ids_are_drawn_whole_evenly_nested_and_by_the_seed():
    clips = [recording(np.arange(6.0))] * 600

    def votes(keep, seed, target="arousal"):
        return np.abs([each.ratings[target].values[0] for each in thinned(clips, keep, True, seed)])

    np.testing.assert_array_equal(votes(3, 0), votes(3, 0, "valence"))
    assert (votes(3, 0) != votes(3, 1)).any()
    np.testing.assert_allclose(np.bincount(votes(3, 0).astype(int).ravel()), 300, atol=45)
    for fewer, more in pairwise(votes(keep, 0) for keep in (3, 4, 5)):
        assert all(set(a) < set(b) for a, b in zip(fewer, more, strict=True))


@pytest.mark.parametrize("both", [False, True])
def test_the_scored_raters_stay_unless_the_variant_is_chosen(tmp_path, clips, both):
    edit_table(clips, lambda t: t.drop(columns="rater"))
    out = tmp_path / "out"
    scores = study(out, clips, ["constant"], "annotators", thin_reported=both)
    assert len({entry["labels"] for entry in entries(out)}) == 1 + both
    assert ("Variant: the scored raters are thinned" in (out / "leaderboard.md").read_text()) == both
    # The table has four raters, so 6, 5 and 4 are one run. With 3, the seed chooses the votes.
    assert len(trained(out)) == 4
    by_count = scores.query("metric == 'nll' and target == 'arousal'").groupby("raters")["value"].nunique()
    assert by_count.to_dict() == {3: 2, 4: 1, 5: 1, 6: 1}
