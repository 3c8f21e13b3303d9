import numpy as np
import pytest
import soundfile

from helpers import tone
from lubench import Speech, UserError
from lubench.data.audio_files import read_part, read_whole
from sounds import encode, utterance

KINDS = [
    ("wav", "PCM_U8", 8_000, 1),
    ("wav", "PCM_24", 96_000, 6),
    ("wav", "DOUBLE", 11_025, 2),
    ("wav", "ULAW", 8_000, 1),
    ("rf64", None, 44_100, 2),
    ("w64", None, 32_000, 1),
    ("aiff", None, 22_050, 2),
    ("nist", None, 16_000, 2),
    ("caf", None, 16_000, 1),
    ("au", None, 16_000, 1),
    ("flac", "PCM_24", 44_100, 2),
    ("ogg", "VORBIS", 44_100, 1),
    ("ogg", "OPUS", 48_000, 2),
    ("mp3", None, 44_100, 2),
]


@pytest.mark.parametrize(("suffix", "subtype", "rate", "channels"), KINDS)
def test_any_rate_depth_and_channels_is_read_and_half_a_file_is_refused(
    tmp_path, suffix, subtype, rate, channels
):
    samples = tone(4, 0.3, rate=rate) + np.random.default_rng(0).normal(0, 0.01, 4 * rate)
    soundfile.write(path := tmp_path / f"é a.{suffix}", np.tile(samples[:, None], channels), rate, subtype)
    for speech, expected in ((read_whole(path), tone(4, 0.3)), (read_part(path, 1, 3), tone(2, 0.3))):
        assert np.abs(speech.samples() - expected).mean() < 0.03
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for read in (read_whole, lambda path: read_part(path, 1, 3)):
        with pytest.raises(UserError, match=f"é a.{suffix}: .*truncated"):
            read(path)


def test_an_ogg_file_that_is_cut_within_its_last_page_is_refused(tmp_path):
    soundfile.write(path := tmp_path / "a.ogg", tone(4), 16_000, "OPUS")
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(UserError, match="truncated"):
        read_whole(path)


@pytest.mark.parametrize("size", [b"\xff\xff\xff\xff", b"\x00\xf0\xff\x7f", b"\xff\xff\xff\x7f", bytes(4)])
def test_a_wav_file_that_was_written_to_a_pipe_is_whole(tmp_path, size):
    soundfile.write(path := tmp_path / "a.wav", tone(1), 16_000)
    content = path.read_bytes()
    path.write_bytes(content[:4] + size + content[8:40] + size + content[44:])
    assert read_whole(path).length == 16_000


ENCODINGS = [
    ("mp4", "aac", False),
    ("adts", "aac", True),
    ("webm", "libopus", False),
    ("webm", "libopus", True),
    ("flac", "flac", True),
    ("mp3", "libmp3lame", True),
    ("wav", "pcm_s24le", True),
    ("au", "pcm_s16be", True),
]


@pytest.mark.parametrize(("container", "codec", "piped"), ENCODINGS)
def test_files_from_phones_browsers_and_pipes_are_read_whole(tmp_path, container, codec, piped):
    samples = utterance(0)
    found = Speech.from_file(encode(tmp_path / "a", samples, container, codec, 48_000, piped)).samples()
    assert 0 <= len(found) - len(samples) < 1000
    assert np.correlate(found, samples).max() / (samples @ samples) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("order", [1, -1])
def test_a_variable_bit_rate_without_a_length_tag_does_not_mislead(tmp_path, order):
    samples = np.r_[np.random.default_rng(0).normal(0, 0.2, 16_000), np.zeros(48_000)][::order].copy()
    options = {"flags": "+qscale", "global_quality": "236"}
    path = encode(tmp_path / "a.mp3", samples, "mp3", "libmp3lame", 44_100, piped=True, **options)
    assert Speech.from_file(path).length / 16_000 == pytest.approx(4.05, abs=0.05)


@pytest.mark.parametrize(("container", "codec", "piped"), [ENCODINGS[n] for n in (0, 1, 2, 4)])
def test_half_a_file_from_a_phone_a_browser_or_a_pipe_is_refused(tmp_path, container, codec, piped):
    path = encode(tmp_path / "a", utterance(0), container, codec, 48_000, piped)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UserError, match="truncated"):
        Speech.from_file(path)


@pytest.mark.parametrize(
    ("container", "codec"), [("wav", "pcm_s16le"), ("flac", "flac"), ("mp3", "libmp3lame")]
)
def test_tags_in_any_encoding_and_after_the_audio_do_no_harm(tmp_path, container, codec):
    path = encode(tmp_path / "a", utterance(0), container, codec, tags={"title": "cafe"})
    clean = Speech.from_file(path)
    path.write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9") + b"TAG" + b"\xe9" * 125)
    assert Speech.from_file(path) == clean


def test_floats_on_an_integer_scale_are_refused_and_overshoot_is_kept(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tone(1, 20_000), 16_000, "FLOAT")
    with pytest.raises(UserError, match=r"a\.wav: the samples range from -20000 to 20000"):
        Speech.from_file(path)
    soundfile.write(path, tone(1, 1.4), 16_000, "FLOAT")
    assert Speech.from_file(path).samples().max() == pytest.approx(1.4)


def test_channels_that_cancel_are_refused_and_unrelated_ones_are_averaged(tmp_path):
    left = utterance(0)
    soundfile.write(path := tmp_path / "a.wav", np.c_[left, -0.9 * left], 16_000)
    with pytest.raises(UserError, match=r"a\.wav: the channels have opposite polarity"):
        Speech.from_file(path)
    for right in (utterance(1), 0 * left):
        soundfile.write(path, np.c_[left, right], 16_000)
        np.testing.assert_allclose(Speech.from_file(path).samples(), (left + right) / 2, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.wav", "ffconcat version 1.0\nfile other.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_is_refused(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    soundfile.write("other.mp3", tone(2), 16_000)
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=f"{name}: cannot be read as audio"):
        Speech.from_file(name)


def test_a_name_that_looks_like_a_protocol_is_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("other.wav", tone(2), 16_000)
    soundfile.write("concat:other.wav", tone(1), 16_000)
    assert Speech.from_file("concat:other.wav").length == 16_000


@pytest.mark.parametrize("suffix", ["wav", "flac"])
@pytest.mark.parametrize(("start", "stop"), [(0, 0.5), (0.7, 9.1), (5.4321, 7.77), (9.5, 10.2)])
def test_a_part_has_exactly_the_samples_between_its_times(tmp_path, suffix, start, stop):
    path = tmp_path / f"a.{suffix}"
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, (441_000, 2)), 44_100)
    samples = soundfile.read(path, dtype="float32")[0][round(start * 44_100) : round(stop * 44_100)]
    assert read_part(path, start, stop) == Speech.from_samples(samples, 44_100)
