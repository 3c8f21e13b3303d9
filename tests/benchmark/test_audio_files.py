import numpy as np
import pytest
import soundfile

from helpers import tone
from lubench import UserError
from lubench.audio_files import read_part, read_whole

KINDS = [
    ("wav", "PCM_U8", 8_000, 1),
    ("wav", "PCM_24", 96_000, 6),
    ("wav", "DOUBLE", 11_025, 2),
    ("wav", "ULAW", 8_000, 1),
    ("rf64", None, 44_100, 2),
    ("w64", None, 32_000, 1),
    ("aiff", None, 22_050, 2),
    ("nist", None, 16_000, 2),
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
        with pytest.raises(UserError, match=f"é a.{suffix}: .*(truncated|lost sync|malformed)"):
            read(path)


def test_an_ogg_file_that_is_cut_within_its_last_page_is_refused(tmp_path):
    soundfile.write(path := tmp_path / "a.ogg", tone(4), 16_000, "OPUS")
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(UserError, match="truncated"):
        read_whole(path)


def test_a_wav_file_that_was_written_to_a_pipe_is_whole(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tone(1), 16_000)
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 4 + content[8:40] + b"\xff" * 4 + content[44:])
    assert read_whole(path).length == 16_000
