import shutil

import numpy as np
import pytest
import torch
import transformers

import lubench
from encoder_models import write_wavlm
from helpers import PAPER_METHODS, entries, predictions, run, tone
from lubench import Pretrained, Speech, UserError
from lubench.features.encoders import find
from trees import edit

WHISPER = "openai/whisper-tiny"


@pytest.fixture(scope="module")
def whisper():
    try:
        find(WHISPER)
    except UserError as error:
        pytest.skip(str(error))
    return WHISPER


def noise(seconds):
    return np.random.default_rng(0).normal(0, 0.05, round(seconds * 16_000)).astype(np.float32)


def test_on_30_seconds_whisper_gives_the_stock_encoders_states(whisper):
    samples = noise(30) + tone(30).astype(np.float32)
    mel = transformers.AutoFeatureExtractor.from_pretrained(whisper)(
        samples, sampling_rate=16_000, return_tensors="pt"
    )
    with torch.no_grad():
        stock = transformers.WhisperModel.from_pretrained(whisper).encoder(
            mel.input_features, output_hidden_states=True
        )
    expected = np.hstack([(each[0, ::2] + each[0, 1::2]) / 2 for each in stock.hidden_states])
    feature = Pretrained(pretrained=whisper, pretrained_layers=range(5))
    np.testing.assert_allclose(feature.compute(speech := Speech.from_samples(samples)), expected, atol=1e-3)
    feature.adapt(clips=True, device="cpu")
    layers = expected.reshape(750, 5, 384).astype(float)
    np.testing.assert_allclose(
        feature(speech)[0], np.stack([layers.mean(0), layers.std(0)], 1).ravel(), atol=1e-3
    )


@pytest.mark.parametrize("family", ["whisper", "wav2vec2"])
def test_a_burst_lands_on_its_frame_in_every_window(tmp_path, request, family):
    name = request.getfixturevalue("whisper") if family == "whisper" else write_wavlm(tmp_path)
    feature, frames, plain = (
        Pretrained(pretrained=name, pretrained_layers=[0]),
        [3, 599, 700, 790],
        noise(32.01),
    )
    samples = plain.copy()
    for frame in frames:
        samples[640 * frame :][:640] += tone(0.04, 0.3, 1000)
    change = np.linalg.norm(np.subtract(*(feature(Speech.from_samples(x)) for x in (samples, plain))), axis=1)
    assert (len(change), sorted(change.argsort()[-4:])) == (801, frames)


@pytest.mark.parametrize("kind", ["clips", "traces"])
def test_every_head_and_loss_trains_on_it(tmp_path, request, kind):
    names = [*PAPER_METHODS, "ridge", "mc-dropout", "evidential", "panel", "spread-from-mean"]
    scores = run(
        request.getfixturevalue(kind),
        tmp_path / "out",
        names,
        members=2,
        pretrained=write_wavlm(tmp_path / "m"),
    )
    # On one front end, e2e and stl are one method.
    assert (set(scores["method"]), scores["value"].notna().all()) == (set(names) - {"stl"}, True)
    assert "stl is the same method as e2e" in (tmp_path / "out/leaderboard.md").read_text()


def test_the_ablation_of_a_replaced_front_end_is_refused(tmp_path, clips):
    options = {"data": {"table": clips}, "out": tmp_path / "out", "dry_run": True, "quiet": True}
    with pytest.raises(UserError, match=r"ablation\.front_end: has no effect"):
        lubench.run("ablation", settings={"pretrained": write_wavlm(tmp_path / "m")}, **options)


def test_a_run_predicts_with_its_own_encoder_wherever_that_is_now(tmp_path, clips):
    run(clips, out := tmp_path / "out", ["mc-dropout"], pretrained=write_wavlm(tmp_path / "a"))
    folder, audio = out / entries(out)[0]["run"], clips.parent / "audio/10.wav"
    moved = str(shutil.move(tmp_path / "a", tmp_path / "b"))
    found = lubench.predict(folder, audio, settings={"pretrained": moved})
    assert found["valence_mean"][0] == pytest.approx(
        predictions(out)["mc-dropout", 0, "test"]["mean"][0, 1], abs=1e-6
    )
    with pytest.raises(UserError, match="has other weights"):
        lubench.predict(folder, audio, settings={"pretrained": write_wavlm(moved, seed=1)})


def test_a_model_that_cannot_serve_is_refused_before_training(tmp_path, clips):
    transformers.BertConfig().save_pretrained(tmp_path / "bert")
    transformers.Wav2Vec2Config().save_pretrained(tmp_path / "bare")
    for settings, words in (
        ({"pretrained": str(tmp_path / "bert")}, "is a bert model"),
        ({"pretrained": str(tmp_path / "bare")}, "needs its weights"),
        ({"pretrained": str(tmp_path / "no/such/folder")}, "no such folder"),
        ({"pretrained": write_wavlm(tmp_path / "m"), "pretrained_layers": [3]}, "only the layers 0 to 2"),
    ):
        with pytest.raises(UserError, match=words):
            run(clips, tmp_path / "out", ["stl"], **settings)
    assert not (tmp_path / "out").exists()


def write_stable(folder, family):
    """A model with its layer norms ahead of each layer, and one at the end."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16, "num_hidden_layers": 2}
    config = getattr(transformers, f"{family}Config")(conv_dim=[8] * 7, do_stable_layer_norm=True, **sizes)
    model = transformers.AutoModel.from_config(config).eval()
    model.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(folder)
    return model


@pytest.mark.parametrize("family", ["Wav2Vec2", "Hubert", "WavLM"])
def test_the_last_state_lacks_the_final_norm_unless_a_run_was_trained_with_it(tmp_path, family):
    model, speech = write_stable(tmp_path, family), Speech.from_samples(noise(1))
    # A config that makes any transformers give the normalised state as the last of its `hidden_states`.
    edit(tmp_path / "config.json", "{", '{"tie_last_hidden_states": true,')
    inputs = torch.from_numpy(np.pad(noise(1), 40))[None]
    with torch.no_grad():
        normalised = model(inputs).last_hidden_state
        model.encoder.layer_norm = torch.nn.Identity()
        plain = model(inputs).last_hidden_state
    feature = Pretrained(pretrained=str(tmp_path), pretrained_layers=[2])
    for version, expected in (
        (None, plain),
        ("5.15.1", normalised),
        ("5.16.0", plain),
        ("5.3.0", normalised),
    ):
        if version:
            feature.use_states_of(version)
        np.testing.assert_allclose(feature(speech), (expected[0, ::2] + expected[0, 1::2]) / 2, atol=1e-5)


def test_whisper_works_where_its_layers_return_tuples(tmp_path, monkeypatch):
    """They do in transformers 5.0 to 5.3."""
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    config = transformers.WhisperConfig(d_model=8, encoder_layers=2, decoder_layers=1, **heads)
    (model := transformers.WhisperModel(config)).save_pretrained(tmp_path)
    transformers.WhisperFeatureExtractor().save_pretrained(tmp_path)
    feature, speech = Pretrained(pretrained=str(tmp_path)), Speech.from_samples(noise(1))
    expected, layer = feature.compute(speech), type(model.encoder.layers[0])
    forward = layer.forward
    monkeypatch.setattr(layer, "forward", lambda *inputs: (forward(*inputs)[0].reshape(1, -1, 8),))
    np.testing.assert_array_equal(feature.compute(speech), expected)


def test_a_folder_that_a_processor_saved_is_read_and_its_settings_count(tmp_path):
    folder, speech = write_wavlm(tmp_path / "m"), Speech.from_samples(noise(1))
    first = Pretrained(pretrained=folder)
    plain, key = first(speech), first.encoder.key
    (tmp_path / "vocab.json").write_text('{"<pad>": 0, "<unk>": 1, "|": 2}')
    tokenizer = transformers.Wav2Vec2CTCTokenizer(tmp_path / "vocab.json")

    def save(normalise):
        extractor = transformers.Wav2Vec2FeatureExtractor(do_normalize=normalise)
        transformers.Wav2Vec2Processor(extractor, tokenizer).save_pretrained(folder)
        return Pretrained(pretrained=folder)

    both = save(normalise=True)
    assert (both.encoder.key, np.array_equal(both(speech), plain)) == (key, False)
    (tmp_path / "m/preprocessor_config.json").unlink()
    np.testing.assert_array_equal(save(normalise=False)(speech), plain)


def write_small(folder, family):
    """Three random layers. Wav2Vec2 has a group norm over time, and both normalise a clip by its level."""
    torch.manual_seed(0)
    if family == "Whisper":
        heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
        config = transformers.WhisperConfig(d_model=8, encoder_layers=3, decoder_layers=1, **heads)
        transformers.WhisperFeatureExtractor().save_pretrained(folder)
    else:
        sizes = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16, "num_hidden_layers": 3}
        config = getattr(transformers, f"{family}Config")(conv_dim=[8] * 7, **sizes)
        transformers.Wav2Vec2FeatureExtractor(do_normalize=True).save_pretrained(folder)
    (model := transformers.AutoModel.from_config(config)).save_pretrained(folder)
    return type(model.encoder.layers[0])


@pytest.fixture
def layer_inputs(monkeypatch):
    """Given a layer's class, a list that collects the shape of every input of such layers."""

    def watch(layer):
        shapes, forward = [], layer.forward

        def recording(self, states, *others, **named):
            shapes.append(tuple(states.shape))
            return forward(self, states, *others, **named)

        monkeypatch.setattr(layer, "forward", recording)
        return shapes

    return watch


@pytest.mark.parametrize("family", ["Whisper", "Wav2Vec2", "WavLM"])
@pytest.mark.parametrize("clips", [False, True])
def test_a_recordings_values_do_not_depend_on_its_batch(tmp_path, layer_inputs, family, clips):
    shapes = layer_inputs(write_small(tmp_path, family))
    feature = Pretrained(pretrained=str(tmp_path))
    feature.adapt(clips=clips, device="cpu")
    # The first three have 25 frames, at levels far apart. The last but one has two windows.
    sounds = [1e-4 * noise(0.97), tone(1, 0.9), noise(0.99) + 0.3, noise(1.3), noise(30.1), noise(0.01)]
    speeches = [Speech.from_samples(sound) for sound in sounds]
    together = [np.concatenate(list(blocks)) for blocks in feature.compute_batch(speeches)]
    assert shapes[0][:2] == (3, 50)
    for speech, found in zip(speeches, together, strict=True):
        np.testing.assert_allclose(found, feature.compute(speech), atol=1e-5)


@pytest.mark.parametrize("family", ["Whisper", "Wav2Vec2", "WavLM"])
def test_layers_above_the_highest_in_use_are_skipped(tmp_path, layer_inputs, family):
    shapes, speech = layer_inputs(write_small(tmp_path, family)), Speech.from_samples(noise(1))
    every = (
        Pretrained(pretrained=str(tmp_path), pretrained_layers=range(4)).compute(speech).reshape(25, 4, -1)
    )
    for layers, calls in (([0], 1), ([1], 1), ([0, 2], 2), ([3], 3)):
        shapes.clear()
        found = Pretrained(pretrained=str(tmp_path), pretrained_layers=layers).compute(speech)
        np.testing.assert_array_equal(found, every[:, layers].reshape(25, -1))
        assert len(shapes) == calls
