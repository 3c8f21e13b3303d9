"""Simulated leaderboards of methods that are equal over all speakers, but suit different ones.

Run as a program, this prints the figures of docs/scoring.md, which takes some minutes.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest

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
    unequal: bool = False
    gain: float = 0.0
    metric: str = "ccc_mean"


def columns(study, trials, overs=("auto",)):
    """Each trial draws new speakers and is one target. If `unequal`, speaker k has a share of 1/k."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, study.speakers + 1) if study.unequal else np.ones(study.speakers)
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
        Study(5, 2, (STEADY, STEADY), unequal=True),
        Study(18, 2, (STEADY, NOISY)),
        Study(9, 3, (CALM,) * 6, unequal=True),
        Study(9, 3, (CALM, CALM), unequal=True, metric="nll"),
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


if __name__ == "__main__":
    SPEAKERS = 5, 9, 18, 100
    CASES = {
        "2 deterministic": (2, (STEADY, STEADY)),
        "1 deterministic and 1 noisy, 2 seeds": (2, (STEADY, NOISY)),
        "2 noisy, 3 seeds": (3, (NOISY, NOISY)),
        "2 calm, 10 seeds": (10, (CALM, CALM)),
        "6 deterministic": (2, (STEADY,) * 6),
        "6 of all three kinds, 5 seeds": (5, (STEADY, CALM, NOISY) * 2),
    }
    print(f"Percent of columns with a mark, for {SPEAKERS} speakers of equal and of unequal size")
    for name, case in CASES.items():
        studies = (Study(n, *case, unequal) for unequal, n in product([False, True], SPEAKERS))
        print(name, [f"{100 * marked_shares(each, 2000)[0]:.1f}" for each in studies], flush=True)
    for metric in ("nll", "coverage_90"):
        studies = (Study(n, 3, (CALM, CALM), u, metric=metric) for u, n in product([False, True], SPEAKERS))
        print(metric, [f"{100 * marked_shares(each, 2000)[0]:.1f}" for each in studies], flush=True)
    print("Either side of 0.9:", either_side_share("both", 4000))
    print("Percent of columns in which the first of two methods gets a mark, over both and over seeds")
    for gain in (0, 0.1, 0.2, 0.3):
        studies = (Study(n, 5, (CALM, CALM), gain=gain) for n in SPEAKERS)
        print(gain, [(100 * power(each, 500, ["auto", "seeds"])).round().tolist() for each in studies])
