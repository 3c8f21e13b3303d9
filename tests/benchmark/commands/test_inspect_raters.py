"""What `inspect` says of votes, raters and the spread, and what the tables repeat."""

import json
from itertools import permutations

import numpy as np
import pytest
from scipy.stats import entropy

import lubench
from helpers import command, edit_table, study, write_table
from lubench import Adapter, Categories, Corpus, Ratings, Recording, Scheme, Speech
from lubench.commands.inspect import as_text


def adapter_of(ratings=None, votes=None, scheme=None):
    """A corpus with a recording for each of `ratings` or `votes`."""
    ratings = ratings or [None] * len(votes)
    per_clip = ratings[0] is None or len(ratings[0].values) == 1

    class Given(Adapter):
        name = "given"
        needs_path = False

        def load(self, path):
            recordings = [
                Recording(
                    f"c{number:05}",
                    f"s{number % 6}",
                    ("train", "dev", "test")[number % 3],
                    Speech(f"c{number}", 640 * (len(given.values) if given else 1), has_audio=False),
                    {"arousal": given} if given else {},
                    categories=votes[number] if votes else None,
                )
                for number, given in enumerate(ratings)
            ]
            return Corpus(recordings, per_clip, scheme=scheme)

    return Given


def inspected(**given):
    return lubench.inspect("given", plugins=[adapter_of(**given)])


def simulated(clips, raters, each, share, frames=1):
    """Ratings, and the share of their variance within clips that the offsets really have.

    Over time, the noise is half an offset of its own in each trace, which is no constant bias.
    """
    rng = np.random.default_rng(0)
    offsets, ratings, variances = rng.normal(0, np.sqrt(share), raters), [], []
    for _ in range(clips):
        who = rng.choice(raters, each, replace=False)
        noise = (rng.normal(size=each) + rng.normal(size=(frames, each))) * np.sqrt((1 - share) / 2)
        values = rng.normal(0, 2, (frames, 1)) + offsets[who] + noise
        ratings.append(Ratings(values, raters=[f"r{rater}" for rater in who]))
        variances.append([offsets[who].var(), values.var(axis=1).mean()])
    return ratings, np.divide(*np.sum(variances, axis=0))


@pytest.mark.parametrize("share", [0, 0.4])
@pytest.mark.parametrize(
    ("clips", "raters", "each", "frames"),
    [(1500, 4, 4, 1), (1500, 30, 2, 1), (1500, 2500, 5, 1), (400, 600, 6, 10)],
    ids=["one panel", "pairs", "three ratings a rater", "traces"],
)
def test_the_share_of_bias_is_right_however_few_ratings_a_rater_gave(clips, raters, each, frames, share):
    ratings, truth = simulated(clips, raters, each, share, frames)
    assert inspected(ratings=ratings)["targets"]["arousal"]["rater_bias"] == pytest.approx(truth, abs=0.04)


@pytest.mark.parametrize("names", [lambda n: None, lambda n: [f"a{n}", f"b{n}"]], ids=["no ids", "once each"])
def test_bias_is_unknown_unless_raters_recur(names):
    found = inspected(ratings=[Ratings([0, n / 30], raters=names(n)) for n in range(30)])
    assert found["targets"]["arousal"]["rater_bias"] is None


def test_a_rater_is_counted_once_for_each_recording_that_they_rated_or_voted_on():
    ratings = [Ratings([0.1, 0.2 if n < 2 else np.nan, np.nan], raters="abc") for n in range(6)]
    votes = [Categories({"a": ("sad",), "d": ("sad",) if n == 0 else ()}) for n in range(6)]
    found = inspected(ratings=ratings, votes=votes)
    assert (found["ratings_per_rater"], found["raters"]) == ({"a": 6, "b": 2, "d": 1}, 3)
    assert "1 to 6, with a median of 2. The busiest 1 of 3 raters gave 67 %" in as_text(found)


@pytest.mark.parametrize("anonymous", [False, True])
def test_votes_alone_are_described_as_their_definitions_say(anonymous):
    rng, words = np.random.default_rng(0), ["joy", "excited", "sad", "fear"]
    given = [
        [
            tuple(map(str, rng.choice(words, rng.integers(1, 3), False, [0.5, 0.2, 0.2, 0.1])))
            for _ in range(n)
        ]
        for n in rng.integers(1, 6, 30)
    ]
    scheme = Scheme({"joy": "joy", "excited": "joy", "sad": "sad", "bored": "bored"})
    votes = [Categories({f"r{n}": each for n, each in enumerate(own)}, None, anonymous) for own in given]
    found = inspected(votes=votes, scheme=scheme)

    def vector(vote):
        named = np.array(["joy" in vote or "excited" in vote, "sad" in vote, "fear" in vote, False])
        return named / named.sum()

    def mismatch(vectors):
        return np.mean([1 - a @ b for a, b in permutations(vectors, 2)])

    clips = [np.array([vector(vote) for vote in own]) for own in given]
    paired = [clip for clip in clips if len(clip) > 1]
    observed = np.average([mismatch(clip) for clip in paired], weights=[len(clip) for clip in paired])
    shares = dict(zip(["joy", "sad", "fear", "bored"], np.concatenate(clips).mean(0), strict=True))
    assert found["votes"].pop("shares") == pytest.approx(shares)
    assert found["votes"] == pytest.approx(
        {
            "recordings": 30,
            "votes": sum(map(len, clips)),
            "agreement": 1 - observed / mismatch(np.concatenate(paired)),
            "entropy": np.mean([entropy(clip.sum(0), base=2) for clip in paired]),
            "majority": np.mean([clip.mean(0).max() > 0.5 for clip in paired]),
        }
    )
    assert (found["raters"], found["raters_per_recording"]) == (None if anonymous else 5, [1, 5])
    assert (found["targets"], found["problems"]) == ({}, [])


def test_the_command_prints_votes_as_text_and_as_json(capsys):
    votes = json.loads(command(capsys, "inspect", "synthetic-emotions", "--json")[1])["votes"]
    text = command(capsys, "inspect", "synthetic-emotions")[1]
    assert all(f"{value:.3f}" in text for value in [*votes["shares"].values(), votes["entropy"]])


@pytest.mark.parametrize(
    ("raters", "widest", "flags"),
    [
        (8, 0.8, []),
        (8, 0.1, ["unreliable-spread"]),
        (3, 0.8, ["unchecked-spread", "three-raters"]),
        (2, 0.8, ["unchecked-spread"]),
        (1, 0.8, []),
    ],
)
def test_a_spread_that_is_mostly_noise_is_flagged(raters, widest, flags):
    rng = np.random.default_rng(0)
    found = inspected(ratings=[Ratings(rng.normal(0, rng.uniform(0.1, widest), raters)) for _ in range(300)])
    assert found["targets"]["arousal"]["flags"] == flags
    assert ("too unreliable to compare methods on" in as_text(found)) == bool(flags)


def test_the_tables_repeat_the_warnings_beside_their_metrics(tmp_path):
    table = write_table(tmp_path / "three", per_clip=False, raters=3)
    study(out := tmp_path / "out", table, ["constant"])
    warnings, text = lubench.inspect("table", table)["warnings"], (out / "leaderboard.md").read_text()
    assert len(warnings) == 2
    assert all(f"† {warning}" in text.replace("\\", "") for warning in warnings)
    header = next(line for line in text.replace("\\", "").splitlines() if "ccc_mean ↑" in line)
    assert [cell.split()[0] for cell in header.split("|") if "†" in cell] == ["ccc_std", "kl_t"]
    assert any(r"$\uparrow$ $\dagger$" in file.read_text() for file in out.rglob("*.tex"))


def test_only_the_conditions_with_thinned_truth_are_flagged(tmp_path):
    table = write_table(tmp_path / "six", per_clip=False, raters=6)
    study(out := tmp_path / "out", table, ["constant"], grid={"raters": [3, 6]}, thin_reported=True)
    flags = [
        each["target_flags"]["arousal"] for each in json.loads((out / "plan.json").read_text())["sections"]
    ]
    assert ["three-raters" in each for each in flags] == [True, False]
    assert "most ratings of arousal (table, raters=3) and" in (out / "leaderboard.md").read_text()


def test_dimensional_methods_refuse_a_corpus_of_votes_alone(tmp_path, clips):
    edit_table(clips, lambda t: t.drop(columns=["arousal", "valence"]).assign(emotion=["sad", "joy"] * 24))
    with pytest.raises(lubench.UserError, match="has votes for categories, and no dimensional ratings"):
        study(tmp_path / "out", clips, ["constant"])
