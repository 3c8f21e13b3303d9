import numpy as np
import opensmile
import pytest
import soundfile
import soxr

from helpers import tone
from lubench import Egemaps, Speech, UserError

LEVEL = 87  # the column of equivalentSoundLevel_dBp


def test_a_stereo_file_at_another_rate_keeps_its_timing(tmp_path):
    samples = np.zeros((44_100 * 2, 2))
    samples[44_100:45_864, 1] = tone(0.04, 0.5, rate=44_100)
    soundfile.write(tmp_path / "a.flac", samples, 44_100)
    speech = Speech.from_file(tmp_path / "a.flac")
    assert speech.frames == 50
    assert np.abs(speech.samples()).reshape(50, 640).sum(1).argmax() == 25


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no such"), (b"", "is empty"), (b"version https://git-lfs.github", "LFS")],
)
def test_a_bad_file_is_named(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.wav").write_bytes(content)
    with pytest.raises(UserError, match=rf"a\.wav: .*{cause}"):
        Speech.from_file(tmp_path / "a.wav")


@pytest.mark.parametrize("window", [1.0, 4.0])
def test_egemaps_windows_are_centred_on_their_frames(window):
    samples = np.random.default_rng(0).normal(0, 1e-4, 300 * 640)
    samples[150 * 640 : 151 * 640] *= 2000
    values = Egemaps(window=window)(Speech.from_samples(samples))
    loud = np.flatnonzero(values[:, LEVEL] > -60)
    assert values.shape == (300, 88)
    assert loud.mean() == pytest.approx(150, abs=0.5)
    assert len(loud) == pytest.approx(window * 25, abs=2)


def test_an_egemaps_window_agrees_with_opensmile_on_that_excerpt():
    samples = np.concatenate([tone(2, 0.02, 120), tone(2, 0.3, 240), tone(2, 0.02, 120)]).astype(np.float32)
    whole = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02)(samples[24_000:56_000], 16_000)[0, :, 0]
    ours = Egemaps(window=2.0)(Speech.from_samples(samples))[62]
    np.testing.assert_allclose(ours[[0, 10, LEVEL]], whole[[0, 10, LEVEL]], rtol=0.03)


@pytest.mark.parametrize("samples", [tone(0.01), np.zeros(8000), tone(0.73)])
def test_egemaps_is_finite_for_short_and_silent_audio(samples):
    speech = Speech.from_samples(samples)
    values = Egemaps()(speech)
    assert values.shape == (speech.frames, 88)
    assert np.isfinite(values).all()


def test_a_click_weighs_about_the_same_at_a_clips_edge_as_in_its_middle():
    loudness = []
    for start in (0, 20_000):
        samples = np.random.default_rng(0).normal(0, 0.002, 40_000)
        samples[start : start + 320] *= 100
        loudness.append(Egemaps()(Speech.from_samples(samples))[:, 10].mean())
    assert loudness[0] == pytest.approx(loudness[1], rel=0.1)


def test_loud_samples_clip_and_do_not_wrap():
    loud = tone(1, 1.5)
    clipped = loud.clip(-1, 32767 / 32768)
    np.testing.assert_array_equal(*(Egemaps()(Speech.from_samples(x)) for x in (loud, clipped)))


def test_features_are_cached_by_content(tmp_path, monkeypatch):
    samples = (tone(0.5, pitch=333) * 32767).astype(np.int16)
    for name in ("a.wav", "b.flac"):
        soundfile.write(tmp_path / name, samples, 16_000)
    first = Egemaps()(Speech.from_file(tmp_path / "a.wav"))
    assert not Egemaps(window=1.0).is_ready(Speech.from_file(tmp_path / "a.wav"))
    monkeypatch.setattr(Egemaps, "compute", None)
    np.testing.assert_array_equal(Egemaps()(Speech.from_file(tmp_path / "b.flac"), 3, 7), first[3:7])
    soundfile.write(tmp_path / "a.wav", samples // 2, 16_000)
    assert not Egemaps().is_ready(Speech.from_file(tmp_path / "a.wav"))


def test_a_truncated_cache_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setenv("LUBENCH_CACHE", str(tmp_path / "cache"))
    soundfile.write(tmp_path / "a.wav", tone(0.5), 16_000)
    first = Egemaps()(Speech.from_file(tmp_path / "a.wav"))
    files = list((tmp_path / "cache").rglob("*.data"))
    assert len(files) == 2
    for file in files:
        file.write_bytes(file.read_bytes()[:100])
    np.testing.assert_array_equal(Egemaps()(Speech.from_file(tmp_path / "a.wav")), first)


@pytest.mark.parametrize(("rate", "channels"), [(16_000, 1), (44_100, 2), (8_000, 3), (48_000, 8)])
@pytest.mark.parametrize(
    "kind",
    [
        *(
            f"wav {subtype}"
            for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")
        ),
        *("flac PCM_S8", "flac PCM_16", "flac PCM_24", "aiff PCM_24", "nist PCM_16"),
    ],
)
def test_lossless_audio_has_exactly_the_samples_that_libsndfile_reads(tmp_path, kind, rate, channels):
    """Stored runs seed their predictions with a hash of the samples. The longer files take several blocks."""
    suffix, subtype = kind.split()
    path = tmp_path / f"a.{suffix}"
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, (3 * rate + 7, channels)), rate, subtype)
    whole = soundfile.read(path, dtype="float32", always_2d=True)[0].mean(axis=1)
    expected = whole if rate == 16_000 else soxr.resample(whole, rate, 16_000)
    np.testing.assert_array_equal(Speech.from_file(path).samples(), expected)


@pytest.mark.parametrize("suffix", ["ogg", "mp3"])
def test_lossy_audio_has_the_samples_that_libsndfile_reads_up_to_rounding(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, (48_007, 2)), 48_000)
    expected = soxr.resample(soundfile.read(path, dtype="float32")[0].mean(axis=1), 48_000, 16_000)
    np.testing.assert_allclose(Speech.from_file(path).samples(), expected, atol=1e-5)


def test_egemaps_in_stretches_agrees_with_one_pass(monkeypatch):
    noise = np.random.default_rng(0).normal(0, 0.003, 128_100)
    speech = Speech.from_samples(noise + np.resize(np.r_[tone(0.3), np.zeros(3000)], len(noise)))
    whole = Egemaps(window=1.0).compute(speech)
    monkeypatch.setattr("lubench.features.smile._STRETCH_FRAMES", 90)
    np.testing.assert_allclose(Egemaps(window=1.0).compute(speech), whole, rtol=1e-4, atol=1e-4)
