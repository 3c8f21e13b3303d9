import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lubench
from lubench import UserError
from lubench.data.findings import Findings
from lubench.datasets._iemocap_files import WORDS, read_summary
from lubench.datasets.iemocap import Iemocap
from trees import edit, write_iemocap

SUMMARY = "Session1/dialog/EmoEvaluation/Ses01M_impro05a.txt"


def test_raters_speakers_self_reports_and_markers(tmp_path):
    write_iemocap(tmp_path / "IEMOCAP_full_release")
    corpus = Iemocap(targets=["arousal", "valence", "dominance"]).load(tmp_path)
    by_id = {recording.id: recording for recording in corpus.recordings}
    assert [len(corpus.partition(name)) for name in ("train", "dev", "test")] == [12, 4, 4]
    his, hers = by_id["Ses02M_impro05a_M012"], by_id["Ses02M_impro05a_F000"]
    assert (his.speaker, hers.speaker, his.ratings["arousal"].raters) == (
        "Ses02M",
        "Ses02F",
        ("E1", "E3", "E6"),
    )
    np.testing.assert_array_equal(
        [ratings.values[0] for ratings in his.ratings.values()],
        [[0.5, 1, 0.25], [-0.5, -0.5, np.nan], [0, np.nan, -1]],
    )
    assert his.categories.perceived == {"E2": ("anger", "frustration"), "E4": ("other",), "E1": ("anger",)}
    assert hers.attributes == {"session": "2", "gender": "female", "scenario": "improvised"}
    assert (his.categories.self_reported, hers.categories.self_reported) == (("sadness",), None)
    markers = his.markers()
    assert (markers.names, hers.markers, by_id["Ses03M_impro05a_M012"].markers) == (
        ("CH1", "TNOSE", "MOU1"),
        None,
        None,
    )
    np.testing.assert_array_equal(markers.positions[:, 1:, 2], [[np.nan, 9], [6, 9.5]])
    assert [found for found, _ in corpus.expected.values()] == [20, 9, 4, 4]
    assert corpus.left_out == {
        "values that are blank or outside 1 to 5": 40,
        "actors' own dimension ratings": 20,
        "categories given by the other actor": 10,
    }


def test_inspect_shows_each_outside_raters_votes(tmp_path):
    write_iemocap(tmp_path)
    found = lubench.inspect("iemocap", tmp_path, settings={"group": "session"})
    # Every utterance has Frustration with Anger from E2, Other from E4, and Anger from E1.
    shares = {name: share for name, share in found["votes"]["shares"].items() if share}
    assert shares == pytest.approx({"anger": 1.5 / 3, "other": 1 / 3, "frustration": 0.5 / 3})
    assert (found["votes"]["votes"], found["problems"]) == (60, [])
    assert found["ratings_per_rater"] == dict.fromkeys(["E1", "E2", "E3", "E4", "E6"], 20)


VALUES = st.sampled_from(["1", "2.5", "5", "", "0", "5.5"])


@given(
    st.lists(st.tuples(st.sets(st.sampled_from(WORDS), min_size=1), VALUES, VALUES), max_size=4),
    st.booleans(),
)
def test_any_block_is_read_back(tmp_path_factory, raters, crlf):
    lines = ["% title", "", "[1.0 - 2.0]\tSes05F_script01_2_M003\txxx\t[1, 1, 1]"]
    for n, (words, valence, arousal) in enumerate(raters):
        lines.append(f"C-E{n}:\t{' '.join(f'{word.title()};' for word in sorted(words))}\t(act 1; Anger)")
        lines.append(f"A-E{n}:\tval {valence}; act {arousal}; dom  3;\t()")
    file = tmp_path_factory.getbasetemp() / "summary.txt"
    file.write_bytes(("\r\n" if crlf else "\n").join(lines).encode())
    (utterance,) = read_summary(file, findings := Findings())
    assert (findings.problems, list(map(set, utterance.words.values()))) == (
        [],
        [words for words, *_ in raters],
    )
    for found, (_, *given_values) in zip(utterance.values.values(), raters, strict=True):
        valid = [float(v) if v in ("1", "2.5", "5") else None for v in given_values]
        assert [found.get("valence"), found.get("arousal")] == valid


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (
            lambda t: edit(t / SUMMARY, "A-E3", "A-E1"),
            r"impro05a.txt, line 9: conflicts with an earlier A-E1",
        ),
        (lambda t: edit(t / SUMMARY, "Other", "Bored"), "line 5: 'bored' is not one of"),
        (lambda t: edit(t / SUMMARY, "[21.5000 - ", "21.5"), "line 3: .* is neither"),
        (
            lambda t: next(t.glob("Session4/*/wav/*/S*.wav")).unlink(),
            r"no audio file Ses04.*, though it has ratings",
        ),
    ],
)
def test_a_fault_names_its_file_and_cause(tmp_path, damage, words):
    write_iemocap(tmp_path)
    damage(tmp_path)
    with pytest.raises(UserError, match=words):
        Iemocap().load(tmp_path)
