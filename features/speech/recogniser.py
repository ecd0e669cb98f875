"""A transcript for a clip that has none, by Whisper (Radford et al., 2023)."""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError
from affectflow.features.media.audio import SAMPLE_RATE, read_audio
from affectflow.features.model_extractor import ModelExtractor, ModelOptions
from affectflow.records import Clip, Column, Frames

WINDOW = 30 * SAMPLE_RATE  # samples: all that the model hears at once
MIN_PIECE = 10 * SAMPLE_RATE  # samples
PAUSE = SAMPLE_RATE // 4  # samples: a long clip is split in its quietest stretch of this length
HOP = SAMPLE_RATE // 100  # samples
VOICE_RANGE = (65, 600)  # Hz
MAX_TOKENS = 440  # of the decoder's 448 positions; the prompt takes the others
TOKENS_PER_SECOND, SPARE_TOKENS = 25, 20  # more than anyone says; it stops a decoder that loops

# The paper's tests for a piece without speech, and for a decoder that repeats itself.
NO_SPEECH_PROBABILITY = 0.6
MIN_LOG_PROBABILITY = -1.0
MAX_COMPRESSION_RATIO = 2.4
NO_REPEAT_TOKENS = 4


class _Decoding(NamedTuple):
    text: str
    tokens: int
    mean_log_probability: float
    no_speech_probability: float


class Whisper(ModelExtractor):
    """Gives no frames. The transcript is `info["text"]`, and is empty where nothing is said."""

    modality = "text"
    name = "whisper"
    version = 1
    libraries = ("transformers", "av")
    memory_gb = 2.5
    batch_size = 4
    columns = (Column("unused"),)

    class Options(ModelOptions):
        model: str = "openai/whisper-small"
        language: str | None = "en"
        """A code such as `en` or `de`. With null, the model detects it in each clip."""

    @classmethod
    def check(cls, options: Options) -> None:
        _prompt(options)

    @classmethod
    def inputs(cls, clip: Clip) -> Clip:
        return Clip(audio=clip.audio)

    def __init__(self, options: Options) -> None:
        from transformers import AutoFeatureExtractor, WhisperForConditionalGeneration

        from affectflow.device import pick_device

        super().__init__(options)
        pretrained = options.pretrained
        self._prompt = _prompt(options)
        self._spectrum = pretrained.load(AutoFeatureExtractor)
        self._tokenizer = pretrained.load_tokenizer()
        self._model = pretrained.load_model(WhisperForConditionalGeneration).to(pick_device()).eval()

    def extract(self, clip: Clip) -> Frames:
        sound = read_audio(clip.audio)
        parts = [part for piece in split_at_pauses(sound.samples) for part in self._transcribe(piece)]
        doubts = dict.fromkeys(self.problem("suspect", doubt) for _, doubt in parts if doubt)
        frames = Frames.empty(self.names, *sound.problems, *doubts)
        return replace(frames, info={"text": " ".join(word for text, _ in parts for word in text.split())})

    def _transcribe(self, samples: NDArray[np.float32]) -> list[tuple[str, str | None]]:
        """The text of up to 30 s, in parts, each with any reason to doubt it."""
        import torch

        from affectflow.device import fast_float32
        from affectflow.features.audio.pitch import track_pitch

        if not samples.any():
            return []
        spectrum = self._spectrum(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        budget = min(MAX_TOKENS, SPARE_TOKENS + TOKENS_PER_SECOND * len(samples) // SAMPLE_RATE)
        with torch.inference_mode(), fast_float32(self._model.device):
            heard = self._model.get_encoder()(spectrum.input_features.to(self._model.device))
            found = self._decode(heard, max_new_tokens=budget)
            doubtful = found.no_speech_probability > NO_SPEECH_PROBABILITY
            # In silence Whisper writes a word or two with confidence, which the paper's test lets through.
            if doubtful and not track_pitch(samples, HOP, *VOICE_RANGE).any():
                return []
            written = found.text.encode()
            if looped := len(written) > MAX_COMPRESSION_RATIO * len(zlib.compress(written)):
                found = self._decode(heard, max_new_tokens=budget, no_repeat_ngram_size=NO_REPEAT_TOKENS)
        if doubtful and found.mean_log_probability < MIN_LOG_PROBABILITY:
            return [("", "voiced sound was not recognised as speech")]
        if found.tokens == MAX_TOKENS and not looped:  # As in scripts that take several tokens a letter.
            cut = _pause(samples, len(samples) // 3, 2 * len(samples) // 3)
            return self._transcribe(samples[:cut]) + self._transcribe(samples[cut:])
        return [
            (found.text, "speech recognition repeated itself" if looped or found.tokens == budget else None)
        ]

    def _decode(self, heard: Any, **arguments: Any) -> _Decoding:
        output = self._model.generate(
            encoder_outputs=heard,
            return_dict_in_generate=True,
            output_scores=True,
            output_hidden_states=True,
            return_timestamps=False,
            force_unique_generate_call=True,
            **self._prompt,
            **arguments,
        )
        # "No speech" would follow the prompt's first token. Its own comes just before "no time stamps".
        after_start = self._model.proj_out(output.decoder_hidden_states[0][-1][0, 0]).softmax(dim=0)
        return _Decoding(
            self._tokenizer.decode(output.sequences[0], skip_special_tokens=True),
            len(output.scores),
            float(np.mean([float(step.log_softmax(dim=-1).max()) for step in output.scores])),
            float(after_start[self._model.generation_config.no_timestamps_token_id - 1]),
        )


def split_at_pauses(samples: NDArray[np.float32]) -> Iterator[NDArray[np.float32]]:
    """Pieces that fit the model's window and together are the whole clip."""
    while len(samples) > WINDOW:
        cut = _pause(samples, MIN_PIECE, min(WINDOW, len(samples) - MIN_PIECE))
        yield samples[:cut]
        samples = samples[cut:]
    yield samples


def _pause(samples: NDArray[np.float32], first: int, last: int) -> int:
    """The middle of the quietest stretch between two samples."""
    energy = np.cumsum(np.square(samples[first:last], dtype=np.float64))
    return first + int((energy[PAUSE:] - energy[:-PAUSE]).argmin()) + PAUSE // 2


def _prompt(options: Whisper.Options) -> dict[str, str | None]:
    """The language and task, as `generate` takes them. An English-only model takes neither."""
    config = options.pretrained.config("generation_config")
    if "no_timestamps_token_id" not in config:
        raise AffectflowError(f"The model '{options.model}' is not a Whisper model.")
    multilingual = config.get("is_multilingual", False)
    known = [token.strip("<|>") for token in config["lang_to_id"]] if multilingual else ["en"]
    if options.language not in (None, *known):
        raise AffectflowError(
            f"The model '{options.model}' has no language '{options.language}'. Give a code, such as 'en'."
        )
    return {"language": options.language, "task": "transcribe"} if multilingual else {}
