import os
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import lubench
from helpers import tone
from lubench import Adapter, Corpus, Ratings, Recording, Speech, UserError
from lubench.base import files, stamps
from lubench.base.cache import DamagedCache
from lubench.base.shards import close_shards
from lubench.data.audio_files import probe, read_part
from lubench.data.wav import find_samples
from lubench.datasets.table import Table
from lubench.tasks.loading import load_corpus


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LUBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def wav(tmp_path):
    soundfile.write(tmp_path / "secret.wav", tone(1), 16_000, "PCM_16")
    return tmp_path / "secret.wav"


def edit_in_secret(path):
    """Change the last sample, and keep the size, the inode and the time of modification."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(-1, os.SEEK_END)
        byte = file.read(1)[0]
        file.seek(-1, os.SEEK_END)
        file.write(bytes([byte ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("container", ["WAV", "WAVEX"])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_32", "FLOAT"])
def test_a_wav_file_is_read_in_place_and_known_by_its_samples(tmp_path, cache, container, subtype):
    path = tmp_path / "secret.wav"
    soundfile.write(path, np.random.default_rng(0).uniform(-1, 1, 20_001), 16_000, subtype, format=container)
    expected = soundfile.read(path, dtype="float32")[0]
    speeches = Speech.from_file(path), read_part(path, 0.25, 9), Speech.from_file(path).part(1, 3)
    parts = expected, expected[4000:], expected[640:1920]
    close_shards(cache)
    for speech, part in zip(speeches, parts, strict=True):
        np.testing.assert_array_equal(speech.samples(), part)
        np.testing.assert_array_equal(speech.samples(5, -7), part[5:-7])
        assert b"secret" not in pickle.dumps(speech)
    assert probe(path).duration == 20_001 / 16_000
    assert sum(file.stat().st_size for file in cache.rglob("*.data")) < 2000
    assert list(speeches) == [Speech.from_samples(part) for part in parts]


def test_a_wav_file_that_is_cut_anywhere_is_left_to_the_decoder(wav):
    soundfile.write(wav, np.full(300, 0.5), 16_000, "PCM_16")
    whole = wav.read_bytes()
    for size in (*range(0, 48, 3), 300, len(whole) - 1):
        wav.write_bytes(whole[:size])
        assert find_samples(str(wav), wav.stat()) is None


@pytest.mark.parametrize(("value", "cause"), [(np.nan, "not finite"), (9000.0, "must lie within")])
def test_floats_that_are_read_in_place_are_checked(wav, value, cause):
    soundfile.write(wav, np.array([0, value]), 16_000, "FLOAT")
    with pytest.raises(UserError, match=f"secret.wav: .*{cause}"):
        Speech.from_file(wav)


@pytest.mark.parametrize("rate", [16_000, 8000])
def test_an_unchanged_file_is_not_opened_again(wav, cache, monkeypatch, rate):
    soundfile.write(wav, tone(1), rate)
    first = Speech.from_file(wav)
    close_shards(cache)
    monkeypatch.setattr("lubench.data.wav.find_samples", None)
    monkeypatch.setattr("lubench.data.audio.hash_file", None)
    assert Speech.from_file(wav) == first


@pytest.mark.parametrize("rate", [16_000, 8000])
def test_an_edit_that_keeps_the_size_and_time_is_noticed_at_once(wav, rate):
    soundfile.write(wav, tone(1), rate)
    keys = []
    for _ in range(4):
        keys.append(Speech.from_file(wav).key)
        edit_in_secret(wav)
    assert keys[0] == keys[2] != keys[1] == keys[3]


def test_such_an_edit_is_noticed_in_a_cached_table(clips):
    def keys():
        return [each.speech.key for each in load_corpus("table", Table(), clips).corpus.recordings]

    before = keys()
    assert keys() == before
    edit_in_secret(clips.parent / "audio/0.wav")
    assert len(set(keys()) - set(before)) == 1


def test_a_large_file_is_hashed_again_only_when_its_stamp_changes(tmp_path, monkeypatch):
    (path := tmp_path / "weights").write_bytes(bytes(100_000))
    stamps.settled_status(str(path))
    first = files.file_key(path)
    with monkeypatch.context() as patch:
        patch.setattr(files, "hash_file", None)
        assert files.file_key(path) == first
    edit_in_secret(path)
    assert files.file_key(path) == files.hash_file(path) != first


def test_a_hash_is_not_kept_while_an_edit_could_leave_the_stamp_unchanged(tmp_path, monkeypatch):
    (path := tmp_path / "weights").write_bytes(bytes(100_000))
    # The clock stands still, so the edit falls in the same tick.
    monkeypatch.setattr(stamps, "time", SimpleNamespace(time=lambda: path.stat().st_ctime))
    monkeypatch.setattr(files, "stamp", lambda status: (status.st_size, 0, 0, status.st_ino))
    first = files.file_key(path)
    edit_in_secret(path)
    assert files.file_key(path) != first


@pytest.mark.parametrize("change", [edit_in_secret, Path.unlink, lambda path: os.truncate(path, 99)])
def test_a_file_that_changes_in_mid_run_is_named_and_never_served(wav, change):
    speech = Speech.from_file(wav)
    change(wav)
    assert not speech.is_ready()
    with pytest.raises(DamagedCache, match=r"secret\.wav: this audio file .*Repeat the command"):
        speech.samples(0, 10)


def test_a_new_stamp_with_the_same_content_does_no_harm(wav):
    speech = Speech.from_file(wav)
    before = speech.samples()
    shutil.move(shutil.copy(wav, wav.with_suffix(".copy")), wav)
    np.testing.assert_array_equal(speech.samples(), before)


def test_a_moved_corpus_is_read_from_its_new_place(clips, tmp_path):
    before = load_corpus("table", Table(), clips).corpus.recordings[0].speech.samples()
    moved = clips.parent.rename(tmp_path / "moved") / clips.name
    after = load_corpus("table", Table(), moved).corpus.recordings[0].speech.samples()
    np.testing.assert_array_equal(after, before)


def test_an_adapter_may_unpack_its_audio_to_a_file_that_it_deletes(tmp_path):
    class Unpacking(Adapter):
        name = "unpacking"

        def load(self, path):
            recordings = []
            for name in ("0.25", "0.5"):
                soundfile.write(path / "scratch.wav", np.full(99, float(name)), 16_000)
                speech = lubench.Speech.from_file(path / "scratch.wav")
                recordings.append(Recording(name, name, None, speech, {"arousal": Ratings([0, 1])}))
            (path / "scratch.wav").unlink()
            return Corpus(recordings, per_clip=True)

    recordings = load_corpus("unpacking", Unpacking(), tmp_path).corpus.recordings
    assert [each.speech.samples()[0] for each in recordings] == [0.25, 0.5]
