import numpy as np
import pytest
import torch
import transformers

from affectflow.errors import AffectflowError
from affectflow.features.audio.hf_audio import HfAudio
from affectflow.features.audio.waveform_model import WaveformModel
from affectflow.features.media.audio import read_audio
from affectflow.pipeline.demo import CORPUS
from affectflow.pretrained.hub import fetch
from affectflow.records import Clip, Media
from tests.builders.sound import RATE, noise, sound_clip

SPEECH = Clip(audio=Media(str(CORPUS / "speaker02_1.mp4")))


def small_model(folder, family="Wav2Vec2", normalise=True, **settings):
    """The real architecture, narrow and with random weights."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 3}
    config = getattr(transformers, f"{family}Config")(conv_dim=[8] * 7, **sizes, **settings)
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=normalise).save_pretrained(folder)
    return str(folder)


def hidden_states(name, clip):
    """[layers, T, D], straight from transformers."""
    path, samples = fetch(name).path, read_audio(clip.audio).samples
    inputs = transformers.AutoFeatureExtractor.from_pretrained(path)(
        samples, sampling_rate=RATE, return_tensors="pt"
    )
    with torch.inference_mode():
        output = transformers.AutoModel.from_pretrained(path)(inputs.input_values, output_hidden_states=True)
    return torch.cat(output.hidden_states).numpy()


def test_the_default_is_the_mean_of_all_of_wav2vec2s_layers():
    options = HfAudio.Options()
    frames, expected = HfAudio(options).extract(SPEECH), hidden_states(options.model, SPEECH)
    assert expected.shape[::2] == (13, 768)
    np.testing.assert_allclose(frames.values, expected.mean(axis=0), atol=1e-4)
    # Frame 10 hears the 25 ms from 200 ms on.
    assert (frames.start[10], frames.end[10]) == pytest.approx((0.2025, 0.2225))
    assert HfAudio.prepare(options) == {"model": options.model, "revision": fetch(options.model).revision}


@pytest.mark.parametrize("family", ["Wav2Vec2", "Hubert", "WavLM"])
@pytest.mark.parametrize("stable", [False, True])
@pytest.mark.parametrize("layers", [(1, 0), (-1, 2)])
def test_chosen_layers_are_the_whole_models(tmp_path, family, stable, layers):
    model = small_model(tmp_path, family, do_stable_layer_norm=stable)
    frames = HfAudio(HfAudio.Options(model=model, layers=layers, combine="concatenate")).extract(SPEECH)
    np.testing.assert_allclose(
        frames.values, np.hstack(hidden_states(model, SPEECH)[list(layers)]), atol=1e-5
    )
    assert frames.names[16] == f"layer{layers[1]}_0"


@pytest.mark.parametrize("seconds", [19.99, 20.03, 36.5, 75])
def test_windows_join_with_no_frame_lost_doubled_or_moved(tmp_path, seconds):
    """With nothing normalised over time, layer 0 hears only its neighbourhood, so windows change nothing."""
    model = small_model(tmp_path / "model", normalise=False, feat_extract_norm="layer")
    clip = sound_clip(tmp_path, noise(seconds))
    extractor = HfAudio(HfAudio.Options(model=model, layers=(0,)))
    lengths = []
    extractor._model.model.register_forward_pre_hook(lambda _, inputs: lengths.append(inputs[0].shape[1]))
    np.testing.assert_allclose(extractor.extract(clip).values, hidden_states(model, clip)[0], atol=1e-4)
    assert max(lengths) < 20.1 * RATE


def test_wrong_layers_and_models_are_refused_before_any_work(tmp_path):
    model = small_model(tmp_path)
    for options, message in [
        ({"model": model, "layers": [4]}, "layers 0 to 3, and no 4"),
        ({"model": model, "layers": [3, -1]}, "one layer twice"),
        ({"model": "openai/whisper-tiny", "layers": [5]}, "layers 0 to 4, and no 5"),
        ({"model": "google-bert/bert-base-uncased"}, "not in the style of wav2vec2"),
    ]:
        with pytest.raises(AffectflowError, match=message):
            HfAudio.prepare(HfAudio.Options(**options))


def test_a_model_without_a_ctc_head_is_not_given_a_random_one(tmp_path):
    with pytest.raises(AffectflowError, match="no weights for 'lm_head"):
        WaveformModel(fetch(small_model(tmp_path)), transformers.AutoModelForCTC)


WHISPER = "openai/whisper-tiny"


@pytest.mark.parametrize("layers", [(0, 2), (-1,), "all"])
def test_whisper_gives_the_librarys_states_where_it_needs_no_padding(tmp_path, monkeypatch, layers):
    monkeypatch.setattr("affectflow.features.audio.windowed.WINDOW_SECONDS", 30)
    clip = sound_clip(tmp_path, np.resize(read_audio(SPEECH.audio).samples, 30 * RATE))
    path = fetch(WHISPER).path
    inputs = transformers.AutoFeatureExtractor.from_pretrained(path)(
        read_audio(clip.audio).samples, sampling_rate=RATE, return_tensors="pt"
    )
    with torch.inference_mode():
        encoder = transformers.WhisperModel.from_pretrained(path).encoder
        states = torch.cat(encoder(inputs.input_features, output_hidden_states=True).hidden_states).numpy()
    frames = HfAudio(HfAudio.Options(model=WHISPER, layers=layers)).extract(clip)
    expected = states if layers == "all" else states[list(layers)]
    np.testing.assert_allclose(frames.values, expected.mean(axis=0), atol=2e-3, rtol=1e-3)
    assert (frames.start[10], frames.end[10]) == pytest.approx((0.19, 0.21))


@pytest.mark.parametrize("seconds", [0.01, 3, 20.03, 47])
def test_whisper_hears_no_padding_and_reaches_the_end_of_any_clip(tmp_path, seconds):
    extractor, heard = HfAudio(HfAudio.Options(model=WHISPER, layers=(0,))), []
    extractor._model.encoder.conv1.register_forward_pre_hook(lambda _, given: heard.append(given[0].shape[2]))
    frames = extractor.extract(sound_clip(tmp_path, noise(seconds)))
    assert len(frames.values) == max(1, int(seconds * 50)) and frames.end[-1] == pytest.approx(seconds)
    assert max(heard) <= 100 * min(seconds, 20) + 4
