"""CREMA-D's single responses, on a miniature copy. All values are invented."""

import shutil
import statistics

import numpy as np
import pandas as pd
import pytest

import lubench
from helpers import command, study
from lubench import Method, Prediction
from lubench.datasets.crema_d import CremaD
from trees import edit, write_audio, write_text

AROUSAL = {"A": 0.59, "D": 0.35, "F": 0.60, "H": 0.51, "N": 0.0, "S": -0.27}
#: By clip, the voice-only responses that the makers keep: rater, emotion and level.
KEPT = {
    "1001_IEO_ANG_HI": [("r1", "N", 1), ("r2", "A", 100), ("r3", "A", 80), ("007", "D", 45)],
    "1001_TIE_SAD_XX": [("r1", "S", 30), ("r2", "S", "S"), ("r3", "N", 60), ("7", "F", 12)],
    "1002_IEO_HAP_LO": [("r1", "H", 70), ("r2", "N", 20), ("r1", "N", 90), ("r3", "H", 55)],
    "1056_IEO_NEU_XX": [("r1", "N", 66), ("r2", "N", 33), ("r3", "S", 10)],
    "1074_IEO_FEA_MD": [("r3", "F", 95), ("r2", "F", 75), ("r1", "A", 40)],
    "1075_IEO_DIS_MD": [("r3", "D", 25), ("r2", "S", 5), ("r4", "D", 50)],
    "1076_MTI_SAD_XX": [("r9", "S", 50)],
}
AUDIBLE = list(KEPT)[:-1]
RESPONSES, TIMINGS = "finishedResponses.csv", "finishedEmoResponses.csv"


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "copy/CREMA-D-master/CREMA-D-master"
    responses = ['"","localid","ttr","queryType","questNum","clipName","sessionNums","respEmo","respLevel"']
    timings = ['"","localid","sessionNums","queryType","questNum","ttr","clipName"']
    votes = ['"","A","D","F","H","N","S","fileName","meanEmoResp"']

    def respond(clip, rater, emotion, level, session, kind, question, *times):
        # The filter does not read this table's own ttr.
        responses.append(f'"1","{rater}","25000",{kind},{question},"{clip}",{session},"{emotion}","{level}"')
        timings.extend(f'"1","{rater}",{session},{kind},{question},"{time}","{clip}"' for time in times)

    for question, (clip, given) in enumerate(KEPT.items(), 1):
        write_audio(root / f"AudioWAV/{clip}.wav", 0.3, bursts=())
        for session, response in enumerate(given):
            respond(clip, *response, session, 1, question, *[[10_000], ["A_50"], [], [900, 950]][session])
        respond(clip, "slow", "H", 99, 8, 1, question, 500, 10_001)
        respond(clip, "face", "H", 99, 0, 2, question, 20_000)
        respond(clip, "both", "H", 99, 0, 3, question, 500)
        counts = ",".join(str([each[1] for each in given].count(letter)) for letter in "ADFHNS")
        levels = [each[2] for each in given]
        mean = "NA" if "S" in levels else statistics.mean(levels)
        votes += [f'"{100_000 + question}",{counts},"{clip}",{mean}']
        votes += [f'"{300_000 + question}",0,0,0,1,0,0,"{clip}",99']
    write_text(root / RESPONSES, responses, "\r\n")
    write_text(root / TIMINGS, timings)
    write_text(root / "processedResults/tabulatedVotes.csv", votes)
    write_text(
        root / "VideoDemographics.csv", ["ActorID,Age,Sex,Race,Ethnicity", "1001,51,Male,Asian,Hispanic"]
    )
    return root


def intensities(clip):
    return [2 * (level - 1) / 99 - 1 for *_, level in KEPT[clip] if level != "S"]


def inspect(tree, *targets):
    return lubench.inspect("crema-d", tree.parents[1], settings={"targets": list(targets)} if targets else {})


def training_labels(tree, out, **settings):
    """The labels that a method is given in a run."""

    class Spy(Method):
        name = "spy"

        def fit(self, train):
            np.savez(out.with_suffix(".npz"), ratings=train.labels.ratings, raters=train.labels.raters)
            self.mean = train.labels.mean.mean(axis=0, keepdims=True)

        def predict(self, speech):
            return Prediction(self.mean)

    study(out, {"crema-d": tree}, [Spy], seeds=1, **settings)
    return dict(np.load(out.with_suffix(".npz")))


def test_inspect_counts_the_raters_and_what_the_makers_drop(tree):
    found = inspect(tree)
    assert (found["problems"], list(found["targets"]), found["raters"]) == ([], ["arousal", "valence"], 6)
    assert found["left_out"] == {"responses that took over 10 s": 7, "silent clips": 1}
    arousal = [[AROUSAL[emotion] for _, emotion, _ in KEPT[clip]] for clip in AUDIBLE]
    assert found["targets"]["arousal"]["mean"] == pytest.approx(np.mean(list(map(np.mean, arousal))))
    assert found["ratings_per_rater"] == {"r2": 6, "r3": 6, "r1": 5, "007": 1, "7": 1, "r4": 1}
    assert (found["votes"]["votes"], found["votes"]["shares"]["neutral"]) == (21, pytest.approx(6 / 21))
    assert any("repeated response" in note and "(1 in all)" in note for note in found["notes"])


def test_each_vote_and_rating_keeps_its_rater(tree):
    first, _, repeated, *_ = CremaD(targets=["arousal", "intensity"]).load(tree).recordings
    votes = {"r1": ("neutral",), "r2": ("anger",), "r3": ("anger",), "007": ("disgust",)}
    assert (first.categories.perceived, first.categories.anonymous) == (votes, False)
    assert (first.attributes["gender"], first.attributes["age"]) == ("Male", "51")
    for target, expected in {"arousal": (0, 0.59), "intensity": (-1, 1)}.items():
        given = dict(zip(first.ratings[target].raters, first.ratings[target].values[0], strict=True))
        assert (given["r1"], given["r2"]) == pytest.approx(expected)
    assert sorted(repeated.categories.perceived.values()) == [("happy",)] * 2 + [("neutral",)] * 2


def test_intensity_is_the_raters_own_level(tree, tmp_path):
    found = inspect(tree, "intensity")
    given = list(map(intensities, AUDIBLE))
    assert found["targets"]["intensity"]["mean"] == pytest.approx(np.mean(list(map(np.mean, given))))
    assert found["left_out"]["intensities that are no number from 1 to 100"] == 1
    assert not any("mean intensity" in note for note in found["notes"])
    ratings = training_labels(tree, tmp_path / "out", **{"crema-d.targets": ["intensity"]})["ratings"]
    assert ratings.shape == (3, 1, 4)
    assert sorted(ratings[2, 0]) == pytest.approx(sorted(given[2]))


@pytest.mark.parametrize(
    ("targets", "derived"), [("[intensity]", False), ("[intensity,valence]", True), ("[arousal]", True)]
)
def test_only_derived_targets_carry_the_caution(tree, tmp_path, capsys, targets, derived):
    options = ["--methods=constant", "--seeds=1", "--set=figures=false", f"--set=crema-d.targets={targets}"]
    status, out, _ = command(
        capsys, "run", "crema-d-cpu", f"--data=crema-d={tree}", "--out", tmp_path / "o", *options
    )
    assert (status, "Derived labels" in out) == (0, derived)
    assert ("Intensity is not derived" in " ".join(out.split())) == (targets == "[intensity,valence]")


@pytest.mark.parametrize("settings", [{}, {"raters": 2}])
def test_the_responses_change_no_label_of_the_counts(tree, tmp_path, settings):
    named = training_labels(tree, tmp_path / "named", **settings)
    (tree / RESPONSES).unlink()
    counted = training_labels(tree, tmp_path / "counted", **settings)
    np.testing.assert_array_equal(named["ratings"], counted["ratings"])
    assert named["raters"].min() >= 0 > counted["raters"].max()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda t: edit(t / RESPONSES, '"A","100"', '"D","100"'),
            "for 1 of the clips. The votes for anger in 1001_IEO_ANG_HI are 1 here and 2 there",
        ),
        (lambda t: (t / TIMINGS).unlink(), f"filter needs {TIMINGS}"),
        (lambda t: edit(t / RESPONSES, '"A","100"', '"Q","100"'), "line 3: respemo 'Q' is not A, D"),
        (lambda t: edit(t / RESPONSES, '"r2"', '""'), "line 3: localid '' is empty"),
        (lambda t: (t / TIMINGS).write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"),
    ],
)
def test_faulty_responses_stop_intensity_and_leave_the_counts(tree, damage, cause):
    before = inspect(tree)["targets"]["valence"]
    damage(tree)
    (problem,) = inspect(tree, "intensity")["problems"]
    assert cause in problem
    found = inspect(tree)
    (note,) = (note for note in found["notes"] if "without rater ids" in note)
    assert cause in note
    assert str(tree) not in note
    assert (found["problems"], found["raters"]) == ([], None)
    assert [found["targets"]["valence"][key] for key in ("mean", "spread")] == [
        before["mean"],
        before["spread"],
    ]


def test_intensity_needs_the_responses(tree):
    (tree / RESPONSES).unlink()
    (problem,) = inspect(tree, "intensity")["problems"]
    assert f"intensity needs {RESPONSES}" in problem


def test_levels_are_checked_against_the_makers_means(tree):
    edit(tree / RESPONSES, '"A","100"', '"A","10"')
    assert any(
        "for 1 of the clips, such as 1001_IEO_ANG_HI" in n for n in inspect(tree, "intensity")["notes"]
    )


def test_tables_that_were_saved_again_read_the_same(tree):
    before = inspect(tree, "intensity", "arousal")["targets"]
    table = pd.read_csv(tree / RESPONSES, dtype=str).iloc[::-1, :0:-1]
    table.to_csv(tree / RESPONSES, sep=";", index=False, encoding="utf-8-sig")
    shutil.move(tree / TIMINGS, tree.parent)
    assert inspect(tree, "intensity", "arousal")["targets"] == before


def test_thinning_by_agreement_is_a_setting(tree, tmp_path):
    settings = {"raters": 2, "crema-d.targets": ["intensity"]}
    drawn = training_labels(tree, tmp_path / "drawn", **settings)
    chosen = training_labels(tree, tmp_path / "chosen", **settings, **{"crema-d.thin_by_agreement": True})
    assert drawn["ratings"].shape == chosen["ratings"].shape == (3, 1, 2)
    assert not np.array_equal(drawn["ratings"], chosen["ratings"])
