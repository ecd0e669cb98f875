"""Hidden states of Whisper's encoder, or of a wav2vec2-, HuBERT- or WavLM-style model."""

from typing import Any, Literal

from pydantic import Field

from affectflow.errors import AffectflowError
from affectflow.features.media.audio import read_audio
from affectflow.features.model_extractor import ModelExtractor, ModelOptions
from affectflow.records import Clip, Column, Frames


class HfAudio(ModelExtractor):
    modality = "audio"
    version = 1
    libraries = ("transformers", "av")
    memory_gb = 2.5
    batch_size = 8

    class Options(ModelOptions):
        model: str = "facebook/wav2vec2-base-960h"
        layers: tuple[int, ...] | Literal["all"] = Field("all", min_length=1)
        """0 is the transformer's input, 1 its first layer's output, and -1 its last's."""
        combine: Literal["mean", "concatenate"] = "mean"

    @classmethod
    def check(cls, options: Options) -> None:
        _layers(options)

    def __init__(self, options: Options) -> None:
        from transformers import AutoModel

        from affectflow.features.audio.waveform_model import WaveformModel
        from affectflow.features.audio.whisper_encoder import WhisperEncoder

        super().__init__(options)
        self._model: WhisperEncoder | WaveformModel
        if _is_whisper(options):
            self._model = WhisperEncoder(options.pretrained)
            encoder = self._model.encoder
        else:
            self._model = WaveformModel(options.pretrained, AutoModel)
            encoder = self._model.model.encoder
        self._layers = _layers(options)
        # Later layers are not run. One more is kept, since some models normalise their last output.
        encoder.layers = encoder.layers[: max(self._layers) + 1]
        prefixes = ["hidden"] if options.combine == "mean" else [f"layer{layer}" for layer in self._layers]
        width = self._model.config.hidden_size
        self.columns = tuple(Column(f"{prefix}_{index}") for prefix in prefixes for index in range(width))

    def extract(self, clip: Clip) -> Frames:
        sound = read_audio(clip.audio)
        timed = self._model.run(sound.samples, self._combined, output_hidden_states=True)
        return self.frames(*timed, problems=sound.problems)

    def _combined(self, output: Any) -> Any:
        import torch

        states = [output.hidden_states[layer][0] for layer in self._layers]
        return torch.stack(states).mean(dim=0) if self.options.combine == "mean" else torch.cat(states, dim=1)


def _is_whisper(options: HfAudio.Options) -> bool:
    return options.pretrained.config("config").get("model_type") == "whisper"


def _layers(options: HfAudio.Options) -> list[int]:
    """The chosen layers, counted from 0."""
    config = options.pretrained.config("config")
    # SEW's transformer runs at a lower rate than its convolutions, so its layers have other times.
    if not _is_whisper(options) and ("conv_stride" not in config or config.get("squeeze_factor", 1) != 1):
        raise AffectflowError(
            f"The model '{options.model}' is not in the style of wav2vec2, HuBERT or WavLM, nor a Whisper."
        )
    known = range(config["encoder_layers" if _is_whisper(options) else "num_hidden_layers"] + 1)
    if options.layers == "all":
        return list(known)
    for layer in options.layers:
        if not -len(known) <= layer < len(known):
            raise AffectflowError(f"The model '{options.model}' has layers 0 to {known[-1]}, and no {layer}.")
    chosen = [known[layer] for layer in options.layers]
    if len(set(chosen)) < len(chosen):
        raise AffectflowError(f"The layers {list(options.layers)} of '{options.model}' name one layer twice.")
    return chosen
