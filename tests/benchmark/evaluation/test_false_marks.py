"""Simulated leaderboards of methods that are equal over all speakers, but suit different ones.

Run as a program, this prints the figures of docs/scoring.md, which takes three minutes.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from lubench import Prediction
from lubench.data.labels import Labels
from lubench.evaluation.jackknife import Jackknife
from lubench.evaluation.scoring import BETTER, summed
from lubench.evaluation.standings import Column, Rules
from lubench.evaluation.sums import Speakers, break_down

#: How much a method's errors grow or shrink from seed to seed. 0.1 moves its CCC by about 0.03.
STEADY, CALM, NOISY = 0.0, 0.02, 0.1


@dataclass(frozen=True)
class Study:
    """`methods` holds how much each varies between seeds. The first's errors are smaller by `gain`."""

    speakers: int
    seeds: int
    methods: tuple[float, ...]
    skew: int = 0
    gain: float = 0.0
    metric: str = "ccc_mean"


def columns(study, trials, overs=("auto",)):
    """Each trial is a target, with new speakers. The k-th speaker's share of the clips is as 1 / k^skew."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, study.speakers + 1) ** study.skew
    clips = np.ceil(12 * shares / shares.mean()).astype(int)
    speakers = Speakers.of([f"{number:04}" for number in range(study.speakers)], clips, [])
    targets = tuple(map(str, range(trials)))

    def by_speaker(deviation):
        return rng.normal(0, deviation, (trials, study.speakers))[:, speakers.of_rows].T

    def by_clip(deviation):
        return rng.normal(0, deviation, (trials, clips.sum())).T

    truth = by_speaker(0.15) + by_clip(0.25)
    labels = Labels.from_ratings((truth + by_clip(0.1))[..., None], 0.01)
    spread = None if study.metric == "ccc_mean" else np.full(truth.shape, 0.25)
    runs = {}
    for method, noise in enumerate(study.methods):
        errors = (
            (by_speaker(0.1) + by_clip(0.18)) * np.exp(by_speaker(0.2)) * (1 - study.gain * (method == 0))
        )
        for seed in range(study.seeds):
            prediction = Prediction(truth + errors * rng.normal(1, noise, trials), spread)
            metrics = (each for each in summed(labels, prediction, targets) if each[0][1] == study.metric)
            runs[str(method), seed] = (
                break_down(metrics, speakers) if noise or not seed else runs[str(method), 0]
            )
    for trial in range(trials):
        scores, jackknives = [], defaultdict(list)
        for (method, seed), run in runs.items():
            scores.append((method, seed, run.pooled[trial]))
            jackknives[method].append(run.jackknife(trial))
        alone = ((method, *each) for (method, _), run in runs.items() for each in enumerate(run.alone[trial]))
        rules, better = (Rules(over).given(study.speakers) for over in overs), BETTER[study.metric]
        yield [
            Column(
                alone if each.over == "speakers" else scores, better, each, (), (), study.metric, jackknives
            )
            for each in rules
        ]


def has_mark(column):
    return any(standing.mark for standing in column.standings.values())


def marked_shares(study, trials, overs=("auto",)):
    return np.mean([list(map(has_mark, each)) for each in columns(study, trials, overs)], axis=0)


def power(study, trials, overs=("auto",)):
    """How often the first method gets a mark."""
    marks = [[bool(c.standings["0"].mark) for c in each] for each in columns(study, trials, overs)]
    return np.mean(marks, axis=0)


@pytest.mark.parametrize(
    "study",
    [
        Study(5, 2, (STEADY, STEADY), skew=1),
        Study(18, 2, (STEADY, NOISY)),
        Study(9, 3, (CALM,) * 6, skew=1),
        Study(9, 3, (CALM, CALM), skew=1, metric="nll"),
    ],
)
def test_at_most_five_percent_of_columns_get_a_mark_by_default(study):
    assert marked_shares(study, 400) <= 0.05


def test_a_real_gain_is_found_nearly_as_often_as_by_a_paired_test_of_the_speakers_own_errors():
    both, paired = power(Study(18, 2, (STEADY, STEADY), gain=0.3, metric="crps"), 200, ["auto", "speakers"])
    assert both == pytest.approx(paired)
    assert power(Study(18, 2, (STEADY, STEADY), gain=0.3), 200) > 0.8 * paired > 0.5


def test_the_test_over_seeds_mostly_marks_methods_that_only_suit_different_speakers():
    assert marked_shares(Study(18, 5, (CALM, CALM)), 100, ["seeds"]) > 0.5


def independent_share(speakers, trials, gain=0.0):
    """`marked_shares` for two deterministic methods and equal speakers, without lubench and much faster."""
    rng, marked = np.random.default_rng(1), []

    def draw(deviation, clips):
        return rng.normal(0, deviation, (100, speakers, clips))

    def left_out_ccc(x, y):
        sums = np.array([x, y, x * x, y * y, x * y]).sum(axis=3)
        total = sums.sum(axis=2, keepdims=True)
        means = np.concatenate([total / speakers, (total - sums) / (speakers - 1)], axis=2) / 12
        mean_x, mean_y, xx, yy, xy = means
        return 2 * (xy - mean_x * mean_y) / (xx + yy - 2 * mean_x * mean_y)

    for _ in range(trials // 100):
        truth = draw(0.15, 1) + draw(0.25, 12)
        rated = truth + draw(0.1, 12)
        a, b = ((draw(0.1, 1) + draw(0.18, 12)) * np.exp(draw(0.2, 1)) * size for size in (1 - gain, 1))
        gaps = left_out_ccc(rated, truth + a) - left_out_ccc(rated, truth + b)
        error = np.sqrt((1 - 1 / speakers) * ((gaps[:, 1:] - gaps[:, :1]) ** 2).sum(axis=1))
        marked.append(np.abs(gaps[:, 0]) > stats.t.isf(0.025, speakers - 1) * error)
    return np.mean(marked)


def test_a_gain_is_marked_as_often_as_in_an_independent_simulation():
    # Three standard errors of the difference.
    expected = pytest.approx(independent_share(18, 4000, gain=0.25), abs=0.08)
    assert marked_shares(Study(18, 2, (STEADY, STEADY), gain=0.25), 400)[0] == expected


def either_side_share(over, trials):
    """Coverages of 0.88 and 0.92 on nine speakers, who move both alike by a deviation of 0.08."""
    rng, marked = np.random.default_rng(0), []
    for _ in range(trials):
        values = np.array([[0.88], [0.92]]) + rng.normal(0, 0.08, 9) + rng.normal(0, 0.01, (2, 9))
        jackknives = {m: [Jackknife.of_average(own, np.ones(9, bool))] * 2 for m, own in enumerate(values)}
        units = values if over == "speakers" else values.mean(axis=1, keepdims=True).repeat(2, axis=1)
        scores = [(method, unit, value) for (method, unit), value in np.ndenumerate(units)]
        marked.append(has_mark(Column(scores, 0.9, Rules(over), jackknives=jackknives)))
    return np.mean(marked)


@pytest.mark.parametrize("over", ["both", "speakers"])
def test_coverages_that_are_equally_far_on_either_side_of_the_aim_seldom_get_a_mark(over):
    # The test is exact here, so the bound allows for two standard errors of 400 trials.
    assert either_side_share(over, 400) <= 0.05 + 0.022


def print_figures(speakers=(5, 18, 100)):
    cases = {
        "2 deterministic": (2, (STEADY, STEADY), "ccc_mean", 2000),
        "1 deterministic and 1 noisy, 2 seeds": (2, (STEADY, NOISY), "ccc_mean", 1000),
        "2 calm, 5 seeds": (5, (CALM, CALM), "ccc_mean", 1000),
        "6 of all three kinds, 3 seeds": (3, (STEADY, CALM, NOISY) * 2, "ccc_mean", 1000),
        "2 deterministic, nll": (2, (STEADY, STEADY), "nll", 1000),
        "2 deterministic, coverage_90": (2, (STEADY, STEADY), "coverage_90", 1000),
    }
    print(f"Percent of columns with a mark, for {speakers} speakers")
    for name, (seeds, methods, metric, trials) in cases.items():
        for skew in (0, 1, 2) if name == "2 deterministic" else (0, 1):
            shares = [marked_shares(Study(n, seeds, methods, skew, 0, metric), trials)[0] for n in speakers]
            print(f"{name}, skew {skew}:", *(f"{100 * share:.2f}" for share in shares), flush=True)
    print("2 deterministic, independently:", *(100 * independent_share(n, 50_000) for n in speakers))
    print("Percent in which the first of two calm methods gets a mark, over both and over seeds")
    for gain, skew in ((0, 0), (0.1, 0), (0.2, 0), (0.3, 0), (0.3, 1), (0.3, 2)):
        shares = [power(Study(n, 5, (CALM, CALM), skew, gain), 400, ["auto", "seeds"]) for n in speakers]
        print(f"Gain {gain}, skew {skew}:", *(100 * np.array(shares)).round(1))


if __name__ == "__main__":
    print_figures()
