"""`hf_text`: a Hugging Face text encoder's hidden states, with word pieces averaged into words."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import UNKNOWN_TEXT, AffectflowError
from affectflow.features.model_extractor import ModelExtractor, ModelOptions
from affectflow.pretrained.wordpieces import NO_WORD, Window, WordPieces
from affectflow.records import Clip, Column, Frames
from affectflow.words import TYPICAL_WORD_SECONDS

CPU_PIECES_PER_PASS = 256  # more would be no quicker for each piece, and would hold more padding
GPU_PIECES_PER_PASS = 16_384
LEAST_UNKNOWN, UNKNOWN_SHARE = 3, 1 / 3  # of a row's words; fewer may be names or emoji


class HfText(ModelExtractor):
    modality = "text"
    version = 2
    libraries = ("transformers", "tokenizers")
    memory_gb = 2.0
    batch_size = 128

    class Options(ModelOptions):
        model: str = "google-bert/bert-base-uncased"
        layer: int = -1
        """Which hidden state: 0 is the embeddings and -1 the last layer."""

    def __init__(self, options: Options) -> None:
        from transformers import AutoModel

        from affectflow.device import pick_device

        super().__init__(options)
        self._pieces = WordPieces(options.pretrained)
        self._device = pick_device()
        self._model = options.pretrained.load_model(AutoModel).to(self._device).eval()
        layers = self._model.config.num_hidden_layers
        if not -layers - 1 <= options.layer <= layers:
            raise AffectflowError(
                f"layer is {options.layer}, but '{options.model}' has layers 0 to {layers}."
            )
        self.columns = tuple(Column(f"hidden_{index}") for index in range(self._model.config.hidden_size))

    def extract(self, clip: Clip) -> Frames:
        return self.extract_batch([clip])[0]

    def extract_batch(self, clips: Sequence[Clip]) -> list[Frames]:
        sums = [np.zeros((len(clip.words), len(self.columns)), np.float32) for clip in clips]
        counts = [np.zeros((len(clip.words), 1), np.float32) for clip in clips]
        windows = [
            (row, window)
            for row, clip in enumerate(clips)
            if clip.words
            for window in self._pieces.windows(clip.words)
        ]
        for group in self._passes(windows):
            for (row, window), states in zip(
                group, self._encode([window for _, window in group]), strict=True
            ):
                words = np.array(window.words)
                owned = np.flatnonzero(words != NO_WORD)
                present, first, pieces = np.unique(words[owned], return_index=True, return_counts=True)
                sums[row][present] += np.add.reduceat(states[owned], first)
                counts[row][present, 0] += pieces
                for place, word in window.shared:
                    sums[row][word] += states[place]
                    counts[row][word] += 1
        unknown: list[set[int]] = [set() for _ in clips]
        for row, window in windows:
            owners = zip(window.ids, window.words, strict=True)
            lost = {word for id_, word in owners if id_ == self._pieces.unknown_id} - {NO_WORD}
            # A small vocabulary lacks English words too, which says nothing of its script.
            unknown[row] |= {word for word in lost if not clips[row].words[word].isascii()}
        return [
            self._by_word(total / count, len(lost))
            for total, count, lost in zip(sums, counts, unknown, strict=True)
        ]

    def _passes(self, windows: list[tuple[int, Window]]) -> Iterator[list[tuple[int, Window]]]:
        """Groups of windows of like length, so that little of a pass is padding."""
        budget = CPU_PIECES_PER_PASS if self._device.type == "cpu" else GPU_PIECES_PER_PASS
        waiting = sorted(windows, key=lambda item: -len(item[1].ids))
        while waiting:
            size = max(1, budget // len(waiting[0][1].ids))
            yield waiting[:size]
            del waiting[:size]

    def _encode(self, windows: Sequence[Window]) -> NDArray[np.float32]:
        """[windows, pieces, D]. The first window is the longest."""
        import torch

        from affectflow.device import fast_float32

        lengths = torch.tensor([len(window.ids) for window in windows])
        mask = torch.arange(len(windows[0].ids)) < lengths[:, None]
        ids = torch.full(mask.shape, self._pieces.padding_id)
        ids[mask] = torch.tensor([id_ for window in windows for id_ in window.ids])
        with torch.inference_mode(), fast_float32(self._device):
            output: Any = self._model(
                input_ids=ids.to(self._device),
                attention_mask=mask.long().to(self._device),
                output_hidden_states=True,
            )
        return output.hidden_states[self.options.layer].cpu().numpy()

    def _by_word(self, values: NDArray[np.float32], unknown: int) -> Frames:
        if not len(values):
            return Frames.empty(self.names, self.problem("absent", "no transcript"))
        # Text has no clock of its own. Whoever knows the word times puts them in.
        edges = np.arange(len(values) + 1) * TYPICAL_WORD_SECONDS
        reason = f"{UNKNOWN_TEXT}: {unknown} of {len(values)} words. Choose a `model` of its language"
        is_foreign = unknown >= max(LEAST_UNKNOWN, UNKNOWN_SHARE * len(values))
        return self.frames(
            values, edges[:-1], edges[1:], problems=[self.problem("suspect", reason)] * is_foreign
        )
