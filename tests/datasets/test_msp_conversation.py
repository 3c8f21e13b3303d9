import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import lubench
from lubench import UserError
from lubench.data.findings import Findings
from lubench.datasets._msp_traces import median_frames, read_trace
from lubench.datasets.msp_conversation import MspConversation
from trees import burst_frame, edit, step_frame, write_audio, write_msp

FILE = "Annotations/Arousal/MSP-Conversation_0120_1_045.csv"


def medians(times, values, frames):
    found = [np.nan]
    for end in np.arange(1, frames + 1) / 25:
        inside = values[np.abs(times - end) <= 0.25 + 1e-9]
        found.append(np.median(inside) if len(inside) else found[-1])
    return np.array(found[1:])


@pytest.mark.parametrize(
    ("version", "normalise"), [("1.0", "centre"), ("2.0", "none"), ("2.0", "standardise")]
)
def test_traces_are_prepared_as_in_the_paper_and_in_step_with_every_part(tmp_path, version, normalise):
    raw = write_msp(tmp_path / "MSP/MSP", version)
    corpus = MspConversation(normalise=normalise, targets=["arousal", "valence", "dominance"]).load(tmp_path)
    assert [(r.id[-6:].strip("_"), r.partition) for r in corpus.recordings if r.speaker.endswith("0120")] == [
        ("0120_1", "train"),
        ("120_10", "train"),
        ("0120_2", "train"),
    ]
    assert [len(corpus.partition(name)) for name in ("dev", "test")] == [2, 2]
    found = {}
    for recording in corpus.recordings:
        assert (recording.speech.frames, burst_frame(recording)) == (300, 50)
        for target, ratings in recording.ratings.items():
            found |= {
                (recording.id, target, r): t for r, t in zip(ratings.raters, ratings.values.T, strict=True)
            }
    assert found.keys() == raw.keys()
    for key, trace in found.items():
        expected = medians(*raw[key], 300)
        present = ~np.isnan(expected)
        if key[2] == "007":
            expected[present] = signal.filtfilt(*signal.butter(3, 0.25 / 12.5), expected[present])
        centred = expected - np.nanmean(expected)
        expected = {
            "none": expected / 100,
            "centre": centred / 100,
            "standardise": centred / np.nanstd(expected),
        }
        np.testing.assert_allclose(trace, expected[normalise], atol=1e-5)
        # Frame 49 ends at the step, so its window lies half on either side.
        assert key[2] != "045" or step_frame(trace) in (49, 50)
    assert corpus.left_out.get("parts of Test2, which has no labels", 0) == 2 * (version == "2.0")
    assert corpus.left_out["fields after the rating"] > 0


@given(
    st.dictionaries(st.integers(0, 400), st.integers(-100, 100), min_size=1).map(lambda d: sorted(d.items())),
    st.booleans(),
)
def test_any_rating_file_gives_the_plain_median(tmp_path_factory, rows, crlf):
    file = tmp_path_factory.getbasetemp() / "trace.csv"
    lines = ["a,b", "%%%%%%,%%%%%%", *(f"{time / 100}, {value}" for time, value in rows), "", ",", "4.5,"]
    file.write_bytes(("\r\n" if crlf else "\n").join(lines).encode())
    times, values = np.array(rows, float).T
    found = median_frames(*read_trace(file, findings := Findings()), 100)
    np.testing.assert_allclose(found, medians(times / 100, values, 100))
    assert findings.left_out == {"empty ratings": 1}


def test_repeated_rows_count_once_and_the_later_of_two_at_one_time_holds(tmp_path):
    (file := tmp_path / "a.csv").write_text("%%%%%%,%%%%%%\n" + "0,1\n1,2\n1,3\n2,4\n" * 2)
    np.testing.assert_array_equal(read_trace(file, findings := Findings()), [[0, 1, 2], [1, 3, 4]])
    assert list(findings.left_out.values()) == [4, 1]


@given(st.text('0123456789.,-e% \n"xn\0', max_size=40))
def test_a_damaged_rating_file_is_read_or_refused(tmp_path_factory, text):
    file = tmp_path_factory.getbasetemp() / "damaged.csv"
    file.write_text(f"%%%%%%,%%%%%%\n{text}")
    try:
        times, values = read_trace(file, Findings())
    except UserError:
        return
    assert np.isfinite(times).all()
    assert (np.abs(values) <= 100).all()


def test_a_rater_who_stops_early_is_not_repeated_to_the_end():
    assert np.isnan(median_frames(np.array([0.0, 1.0]), np.ones(2), 1000)).sum() == 1000 - 11 * 25


def test_the_second_load_reads_no_trace_unless_a_file_changed(tmp_path, monkeypatch):
    write_msp(tmp_path)
    first = MspConversation().load(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("lubench.datasets.msp_conversation.read_trace", None)
        second = MspConversation().load(tmp_path)
    assert (first.left_out, first.notes) == (second.left_out, second.notes)
    np.testing.assert_equal(
        *([r.ratings["valence"].values for r in each.recordings] for each in (first, second))
    )
    (tmp_path / FILE).unlink()
    assert MspConversation().load(tmp_path).recordings[0].ratings["arousal"].raters == ("046", "102")
    edit(tmp_path / "partitions.txt", "Validation", "Train")
    assert not MspConversation().load(tmp_path).partition("dev")


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (
            lambda t: edit(t / FILE, "%\n", "%\n0.001,101\n"),
            "045.csv, line 10: '0.001,101.0' is off the scale",
        ),
        (lambda t: edit(t / FILE, "%\n", "%\n0.001;5\n"), "045.csv, line 10: .* is not seconds,rating"),
        (lambda t: edit(t / FILE, "%\n", "%\n4,1\n"), "045.csv, line 11: goes back to .* conflicts"),
        (lambda t: (t / FILE).write_text("%%%%%%\n40,1\n"), "045.csv: the ratings run to 40 s"),
        (lambda t: write_audio(t / "Audio/MSP-Conversation_0121.wav", 54), r"0121.wav: lasts 54.00 s"),
        (
            lambda t: (a := t / "Audio/MSP-Conversation_0121.wav").unlink() or a.symlink_to("gone"),
            "no such audio",
        ),
        (lambda t: (t / FILE).write_text(""), "045.csv: the file is empty"),
        (lambda t: (t / FILE.replace("045", "45")).write_text(""), "is by the same rater as"),
        (
            lambda t: (t / "Audio/MSP-Conversation_0121.wav").unlink(),
            "Audio: no audio file MSP-Conversation_0121",
        ),
        (lambda t: write_audio(t / "Audio/MSP-Conversation_0121.wav", 15), r"0121.wav: ends at 15.00 s"),
        (lambda t: edit(t / "partitions.txt", "\n", "\nMSP-Conversation_0120;Test\n"), "line 2: conflicts"),
        (lambda t: edit(t / "partitions.txt", "Validation", "Spare"), "'Spare', which is no partition"),
        (
            lambda t: edit(t / "Time Labels/conversation_parts.txt", "0120_1;", "0120_3;"),
            "no line for .*0120_1,",
        ),
        (lambda t: (t / "Time Labels/conversations.txt").unlink(), "conversations.txt: No such file"),
    ],
)
def test_a_fault_names_its_file_and_cause(tmp_path, damage, words):
    write_msp(tmp_path)
    damage(tmp_path)
    with pytest.raises(UserError, match=words):
        lubench.run(
            "leaderboard", data={"msp-conversation": tmp_path}, methods="constant", out=tmp_path / "out"
        )
    assert not (tmp_path / "out").exists()


def loaded(folder):
    corpus = MspConversation(normalise="none").load(folder)
    return {each.id[-6:]: each for each in corpus.recordings}, lubench.inspect("msp-conversation", folder)


@pytest.mark.parametrize("listed", ["as the parts", "as the audio"])
def test_the_irregular_audio_of_version_1_1_is_trimmed_and_counted(tmp_path, listed):
    write_msp(tmp_path)
    regular, _ = loaded(tmp_path)
    for number, seconds in ((120, 36 + 14.4), (121, 24 - 3.03), (122, 24 + 14)):
        name, start = f"MSP-Conversation_{number:04d}", 812.5 + 100.013 * (number - 120)
        write_audio(tmp_path / f"Audio/{name}.wav", seconds, bursts=(2, 14))
        if listed == "as the audio":
            end = start + (36 if number == 120 else 24)
            edit(tmp_path / "Time Labels/conversations.txt", f"{end:.4f}", f"{start + seconds:.4f}")
    recordings, found = loaded(tmp_path)
    assert found["problems"] == []
    assert found["left_out"]["ends of audio files that outlast their parts"] == 2
    assert found["examples"]["ends of parts that outlast their audio"] == ["MSP-Conversation_0121_2"]
    for name, frames in (("0120_2", 300), ("0121_2", 225), ("0122_2", 300)):
        assert (recordings[name].speech.frames, burst_frame(recordings[name])) == (frames, 50)
        np.testing.assert_array_equal(
            recordings[name].ratings["arousal"].values[:, -1],
            regular[name].ratings["arousal"].values[:frames, -1],
        )


def test_a_copy_in_which_all_audio_is_longer_is_refused(tmp_path):
    write_msp(tmp_path, "2.0")
    edit(tmp_path / "partitions.txt", "Test2", "Test1")
    (tmp_path / FILE.replace("0120", "0123")).write_bytes((tmp_path / FILE).read_bytes())
    for number, seconds in ((120, 36), (121, 24), (122, 24), (123, 24)):
        write_audio(tmp_path / f"Audio/MSP-Conversation_{number:04d}.wav", seconds + 10)
    (problem,) = lubench.inspect("msp-conversation", tmp_path)["problems"]
    assert "4 of 4 files" in problem


@pytest.mark.parametrize("step", [0.1, 0.5, 2.5])
def test_after_a_short_backward_step_of_the_clock_the_later_ratings_hold(tmp_path, step):
    write_msp(tmp_path)
    rows = [f"{time:.3f},{-50 if time < 5 else 90}" for time in np.arange(0, 5 + step, 0.02)]
    rows += [f"{time:.3f},20" for time in np.arange(4.999, 12, 0.05)]
    (tmp_path / FILE).write_text("\n".join(["%%%%%%,%%%%%%", *rows]))
    recordings, found = loaded(tmp_path)
    assert found["left_out"]["short backward steps of the clock"] == 1
    trace = recordings["0120_1"].ratings["arousal"].values[:, 0]
    np.testing.assert_allclose(trace[:118], -0.5)
    np.testing.assert_allclose(trace[132:], 0.2)
