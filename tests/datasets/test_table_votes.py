"""Categorical votes in a user's table, and the speakers' own labels."""

from collections import Counter

import pandas as pd
import pytest

from helpers import edit_table, study
from lubench import UserError
from lubench.datasets.table import Table

#: The votes of the four raters, for the even and the odd clips.
VOTES = ["anger", "anger", "anger", "sad", "sad", "sad", "joy", "sad"]


@pytest.fixture
def votes(clips):
    edit_table(clips, lambda t: t.drop(columns=["arousal", "valence"]).assign(emotion=VOTES * 6))
    return clips


def categories(path, **settings):
    return {each.id: each.categories for each in Table(**settings).load(path).recordings}


def tallies(path, **settings):
    return {id_: Counter(each.perceived.values()) for id_, each in categories(path, **settings).items()}


def test_votes_are_the_same_long_wide_and_counted(votes):
    long, expected, counted = pd.read_csv(votes), categories(votes), tallies(votes)
    assert expected["audio/1.wav"].perceived == {
        "r0": ("sad",),
        "r1": ("sad",),
        "r2": ("joy",),
        "r3": ("sad",),
    }
    assert categories(votes) == expected, "from the cache"
    keys = ["file", "speaker", "partition"]
    long.pivot(index=keys, columns="rater", values="emotion").add_suffix(" says").to_csv(votes)
    assert categories(votes, columns={"emotion": "* says"}) == expected
    long.drop(columns="rater").to_csv(votes, index=False)
    assert tallies(votes) == counted
    pd.crosstab([long[key] for key in keys], long["emotion"]).rename(columns={"sad": "S"}).to_csv(votes)
    counts = {"anger": "anger", "joy": "joy", "sad": "S"}
    assert tallies(votes, counts=counts) == counted
    assert all(each.anonymous for each in categories(votes, counts=counts).values())


def test_a_rater_may_name_several_emotions(votes):
    cells = ["Sad + anger", "['anger', 'sad']", "NA", "joy", *VOTES[4:], *VOTES * 5]
    edit_table(votes, lambda t: pd.concat([t.assign(emotion=cells), t.iloc[[3]]]).fillna("NA"))
    corpus = Table().load(votes)
    both = "anger", "sad"
    assert corpus.recordings[0].categories.perceived == {"r0": both, "r1": both, "r3": ("joy", "sad")}
    assert corpus.left_out == {"empty votes": 1, "repeated votes, which are merged": 1}
    assert corpus.scheme.emotions == ("anger", "joy", "sad")


def test_one_emotion_for_each_clip_beside_ratings_is_an_attribute(clips):
    edit_table(clips, lambda t: t.assign(emotion=["anger"] * 24 + ["joy"] * 24))
    first = Table().load(clips).recordings[0]
    assert (first.categories, first.attributes) == (None, {"emotion": "anger"})
    edit_table(clips, lambda t: t.assign(emotion=VOTES * 6))
    first = Table().load(clips).recordings[0]
    assert (len(first.categories.perceived), list(first.ratings)) == (4, ["arousal", "valence"])


def test_the_speakers_own_label_runs_the_categorical_task(tmp_path, votes):
    edit_table(votes, lambda t: t.assign(felt=(["ANG"] * 4 + ["HAP"] * 4) * 6))
    with pytest.raises(UserError, match="no emotion in common"):
        Table(columns={"self_report": "felt"}).load(votes)
    settings = {"columns": {"self_report": "felt"}, "classes": {"ANG": "anger", "HAP": "joy", "sad": "sad"}}
    corpus = Table(**settings).load(votes)
    assert corpus.scheme.labels(corpus.recordings[1].categories).tolist() == [[0, 1, 0], [0, 0, 1]]
    config = tmp_path / "joint.yaml"
    config.write_text("corpora: [table]\nmethods: [always]\n")
    scores = study(tmp_path / "out", votes, ["always"], config, seeds=1, **settings)
    assert set(scores["method"]) == {"always"}


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"self_report": VOTES * 6}, {}, "line 5: self_report 'sad' differs"),
        ({}, {"classes": ["anger", "sadd"]}, "unknown emotion 'sadd'. Did you mean 'sad'"),
        ({"joy": 0.5}, {"counts": ["joy"]}, "line 2: joy '0.5' is not a count"),
        ({"joy": range(48)}, {"counts": ["joy"]}, "line 3: joy '1' differs"),
        ({}, {"counts": ["joy"]}, "counts: unknown column 'joy'"),
        ({"emotion": "", "arousal": 1, "self_report": "joy"}, {}, "need the raters' votes"),
        ({"emotion": [1, 2, -99] * 16}, {}, "line 4: emotion '-99' looks like a code"),
        (
            {"rater": ["a", "b", "c", "Majority vote"] * 12},
            {},
            "line 5: rater 'Majority vote' looks like a summary",
        ),
        ({"time": 0.5}, {}, "are for clips or segments"),
    ],
)
def test_a_mistake_in_the_votes_is_named(votes, change, settings, message):
    edit_table(votes, lambda t: t.assign(**change))
    with pytest.raises(UserError, match=message):
        Table(**settings).load(votes)
