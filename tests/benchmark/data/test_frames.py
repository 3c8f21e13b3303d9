"""Supplied features, and frame rates other than 25."""

import numpy as np
import pytest

from helpers import tone
from lubench import Corpus, Declined, Egemaps, Feature, Is09, Ratings, Recording, Samples, Speech
from lubench.data.resampling import at_frame_rate


class Clock(Feature):
    """The centre of each frame, in seconds."""

    width = 1

    def compute(self, speech):
        return (np.arange(speech.frames)[:, None] + 0.5) * 0.04


def centres(rows, rate, window):
    return np.arange(rows)[:, None] / rate + window / 2


@pytest.mark.parametrize(("rate", "window"), [(2, 1), (2, 0.5), (100, 0.025), (30, 4), (29.97, 0.1)])
@pytest.mark.parametrize("frame_rate", [2, 25, 30])
def test_a_frame_takes_the_rows_centred_on_it(rate, window, frame_rate):
    given = centres(round(10 * rate), rate, window)
    speech = Speech.from_features(given, rate, window).at_frame_rate(frame_rate)
    found, times = speech.features()[:, 0], given[:, 0] + 1e-9
    for frame, value in enumerate(found):
        inside = times[(frame / frame_rate <= times) & (times < (frame + 1) / frame_rate)]
        nearest = times[np.abs(times - (frame + 0.5) / frame_rate).argmin()]
        assert value == pytest.approx(inside.mean() if len(inside) else nearest, abs=1e-4)
    np.testing.assert_array_equal(speech.features(3, 9)[:, 0], found[3:9])
    part = speech.part(4, 11)
    assert (part.frames, speech.part(4, 10**6).frames) == (7, speech.frames - 4)
    np.testing.assert_array_equal(part.features()[:, 0], found[4:11])


@pytest.mark.parametrize("rate", [2, 10, 30, 50])
def test_a_computed_feature_follows_the_frame_rate(rate):
    speech = Speech.from_samples(tone(4)).at_frame_rate(rate)
    np.testing.assert_allclose(Clock()(speech), centres(4 * rate, rate, 1 / rate), atol=0.0201)
    assert Clock().is_ready(speech.audio)
    assert speech.part(1, 3).frames == 2


def test_the_key_covers_all_content():
    audio, ones = Speech.from_samples(tone(2)), np.ones((4, 2))
    speeches = [audio, audio.at_frame_rate(2), audio.with_features(ones, 2), audio.with_features(2 * ones, 2)]
    speeches += [Speech.from_features(ones, *timing) for timing in ((2,), (2, 1), (4,))]
    speeches += [Speech.from_features(ones.T, 1), audio.with_features(ones, 2).at_frame_rate(2)]
    assert len({speech.key for speech in speeches}) == len(speeches)
    assert audio.at_frame_rate(2).at_frame_rate(25) == audio
    assert audio.part(10, 20) == Speech.from_samples(audio.samples(6400, 12800))


def test_supplied_features_stand_in_for_opensmile_and_other_features_decline():
    values = np.arange(8.0).reshape(4, 2)
    speech, feature = Speech.from_features(values, 2), Egemaps()
    feature.adapt(False, "cpu", 2, 2)
    assert (feature.width, feature(speech).tolist(), Is09()(speech).tolist()) == (
        2,
        values.tolist(),
        [[3, 4]],
    )
    for needs_audio in (Speech.samples, Samples(), Clock()):
        with pytest.raises(Declined, match="needs audio"):
            needs_audio(speech)
    with pytest.raises(Declined, match="trained on 2 supplied features, and the recording has none"):
        feature(audio := Speech.from_samples(tone(2)))
    with pytest.raises(Declined, match="`frame_rate` of 25"):
        Samples()(audio.at_frame_rate(2))
    feature.adapt(False, "cpu", 25, 0)
    assert feature(audio.with_features(values, 2)).shape == (50, 88)


def test_a_resampled_corpus_has_the_rating_at_each_frames_end():
    ends = np.arange(1, 101) / 25
    ratings = Ratings(np.stack([ends, np.where(ends > 2.2, ends, np.nan)], axis=1), raters=["a", "b"])
    recording = Recording("a", "s", "train", Speech.from_samples(tone(4)), {"arousal": ratings})
    corpus = Corpus([recording], per_clip=False)
    assert at_frame_rate(corpus, 25) is corpus
    slow = at_frame_rate(corpus, 2)
    found = slow.recordings[0].ratings["arousal"]
    assert (slow.frame_rate, found.raters, found.mask[:, 1].sum()) == (2, ("a", "b"), 4)
    np.testing.assert_allclose(found.values[:, 0], np.arange(1, 9) / 2, atol=1e-6)
