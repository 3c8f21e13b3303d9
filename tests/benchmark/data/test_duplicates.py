import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import lubench
from helpers import command, study, tone, write_table
from lubench import Adapter, Categories, Corpus, Ratings, Recording, Scheme, Speech, UserError
from lubench.datasets.synthetic_emotions import SyntheticEmotions
from sounds import encode, utterance

CHANGES = {
    "gain": lambda path, x: soundfile.write(path, 0.1 * x, 16_000),
    "polarity": lambda path, x: soundfile.write(path, -x, 16_000),
    "padding": lambda path, x: soundfile.write(path, np.pad(x, (170_003, 4_321)), 16_000),
    "trimming": lambda path, x: soundfile.write(path, x[701:-555], 16_000),
    "mp3": lambda path, x: encode(path, x, "mp3", "libmp3lame", 44_100, piped=True),
    "aac": lambda path, x: encode(path, x, "mp4", "aac", 22_050),
    "opus": lambda path, x: encode(path, x, "ogg", "libopus", 48_000, b="24000"),
    "telephone": lambda path, x: encode(path, x, "wav", "pcm_mulaw", 8_000),
    "all": lambda path, x: encode(path, np.pad(0.5 * x, (777, 0)), "mp3", "libmp3lame", 8_000, b="16000"),
}


def spoken_table(folder, seed=0):
    """Files 0 to 5 are in train, 6 and 7 in dev, and 8 to 11 in test."""
    table = write_table(folder, per_clip=True)
    for number in range(12):
        soundfile.write(folder / f"audio/{number}.wav", utterance([seed, number]), 16_000)
    return table


def corpus(sounds):
    """The sounds alternate between train and test."""
    recordings = [
        Recording(f"r{n}", f"s{n}", ["train", "test"][n % 2], Speech.from_samples(x), {"a": Ratings([0, 1])})
        for n, x in enumerate(sounds)
    ]
    return Corpus(recordings, per_clip=True)


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_in_another_partition_is_named(tmp_path, change):
    table = spoken_table(tmp_path)
    assert lubench.inspect("table", table)["problems"] == []
    CHANGES[change](tmp_path / "audio/9.wav", utterance([0, 2]))
    (problem,) = lubench.inspect("table", table)["problems"]
    assert "the same audio (at another gain, encoding or padding) is in two partitions" in problem
    assert "train (audio/2.wav)" in problem
    assert "test (audio/9.wav)" in problem


def test_a_run_refuses_a_copy_in_dev_and_accepts_one_in_train(tmp_path, capsys):
    table = spoken_table(tmp_path)
    CHANGES["gain"](tmp_path / "audio/5.wav", utterance([0, 2]))
    assert lubench.inspect("table", table)["problems"] == []
    CHANGES["gain"](tmp_path / "audio/6.wav", utterance([0, 3]))
    status, _, error = command(capsys, "run", "demo", "--data", f"table={table}", "--out", tmp_path / "out")
    assert status == 2
    assert "audio/6.wav" in error


def test_a_changed_copy_in_another_corpus_is_refused(tmp_path):
    data = {"table:a": spoken_table(tmp_path / "a"), "table:b": spoken_table(tmp_path / "b", seed=1)}
    CHANGES["all"](tmp_path / "b/audio/10.wav", utterance([0, 1]))
    with pytest.raises(UserError, match=r"trains on audio/1\.wav, which is the same audio .* audio/10\.wav"):
        study(tmp_path / "out", data, ["constant"], "cross-corpus", seeds=1)


class Echo(Adapter):
    """The last speaker's utterance is a quieter copy of the first speaker's."""

    name = "echo"
    needs_path = False

    def load(self, path):
        sounds = utterance(0), utterance(1), utterance(2), 0.5 * utterance(0)
        named = Categories({"rater": ("joy",)}, ("joy",))
        recordings = [
            Recording(f"r{n}", f"s{n}", "train", Speech.from_samples(x), {}, categories=named)
            for n, x in enumerate(sounds)
        ]
        return Corpus(recordings, per_clip=True, scheme=Scheme({"joy": "joy"}))


def test_a_changed_copy_under_two_speakers_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"r0 and r3 are the same audio .* under two speakers"):
        lubench.run("joint-demo", data={"echo": None}, plugins=[Echo], out=tmp_path, dry_run=True)


def test_a_long_recording_is_found():
    long = np.concatenate([utterance(seed) for seed in range(30)])
    with pytest.raises(UserError, match=r"train \(r0\) and test \(r1\)"):
        corpus([long, np.pad(0.3 * long, (200_001, 0))])


def test_sounds_that_are_only_alike_are_accepted():
    noises = np.random.default_rng(0).normal(0, 0.003, (2, 32_000))
    click = np.pad(tone(0.04, 0.8, 500), (8_000, 23_360))
    jingle = utterance(99, 0.5)
    sounds = [
        *(tone(2, 0.1), tone(2, 0.2), np.zeros(8_000), np.zeros(9_000), np.ones(1), -np.ones(1)),
        *(tone(2, 0.3, 440) + noises),
        *(click + noises[::-1, ::-1]),
        *(np.r_[jingle, utterance(seed)] for seed in (100, 101)),
        *(utterance(seed, 1) for seed in range(60)),
    ]
    assert len(corpus(sounds).recordings) == 72


def test_generated_voices_of_one_pitch_are_different_recordings():
    """These two speakers have nearly the same pulses, and other vowels."""
    recordings = [
        replace(each, partition=partition)
        for seed, speaker, partition in ((0, "s00", "train"), (9, "s02", "test"))
        for each in SyntheticEmotions(seed=seed).load(None).recordings
        if each.speaker == speaker
    ]
    assert len(Corpus(recordings, per_clip=True).recordings) == 160


def test_a_repeated_check_reads_no_audio(monkeypatch):
    first = corpus([utterance(seed) for seed in range(4)])
    monkeypatch.setattr(Speech, "samples", None)
    assert len(Corpus(first.recordings[::-1], per_clip=True).recordings) == 4


def test_the_check_survives_the_loss_of_cached_audio(tmp_path, monkeypatch):
    monkeypatch.setenv("LUBENCH_CACHE", str(tmp_path / "cache"))
    table = spoken_table(tmp_path)
    before = lubench.inspect("table", table)
    for folder in ("files", "duplicates"):
        shutil.rmtree(tmp_path / "cache/shards" / folder)
    assert lubench.inspect("table", table) == before
