"""A store's streams as tables of steps, which are read by offsets and never padded."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import torch

from affectflow.pretrained.hub import fetch
from affectflow.records import Modality
from affectflow.store.store import Ragged, Resolution, Store
from affectflow.training.batch import Flags, Rows
from affectflow.training.data.coverage import has_valid_step
from affectflow.training.data.dialogues import Dialogues
from affectflow.training.data.tokens import TokenTable, written_words
from affectflow.training.spec import TextSource

ON_DEVICE_SHARE = 0.1  # of a GPU's free memory, that one stream may take


class StepTable:
    """One stream of all rows."""

    def __init__(self, ragged: Ragged, device: torch.device) -> None:
        self._valid, self._offsets = ragged.valid, ragged.offsets
        self.lengths = np.diff(ragged.offsets)
        self.has_steps = has_valid_step(ragged.valid, ragged.offsets)
        self._values = torch.from_numpy(ragged.values)
        free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
        if ragged.values.nbytes < ON_DEVICE_SHARE * free:
            self._values = self._values.to(device)

    def steps(self, rows: Rows) -> tuple[Rows, Rows]:
        """For each valid step of these rows: its row's place in `rows`, and its place in that row."""
        lengths = self.lengths[rows]
        owners = np.repeat(np.arange(len(rows)), lengths)
        steps = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
        valid = self._valid[self._offsets[rows][owners] + steps]
        return owners[valid], steps[valid]

    def read(self, rows: Rows, steps: Rows) -> torch.Tensor:
        places = torch.as_tensor(self._offsets[rows] + steps, device=self._values.device)
        return self._values.index_select(0, places)


class Streams:
    """A store's streams, read once for all seeds and folds."""

    def __init__(
        self,
        store: Store,
        resolution: Resolution,
        text_model: TextSource | None,
        device: torch.device,
        widths: Mapping[Modality, int | None] | None = None,
    ) -> None:
        """`widths` names the streams to read, each with its number of leading columns, or None for all."""
        widths = widths or dict.fromkeys(store.info.streams)
        self.modalities, self.device, self.speakers = tuple(widths), device, store.column("speaker")
        self.dialogues = Dialogues.of(store)

        def read(modality: Modality, served: Resolution) -> Ragged:
            whole = store.stream(modality, served)
            return replace(whole, values=whole.values[:, : widths[modality]])

        self.widths: dict[Modality, int] = {}
        self.tokens: TokenTable | None = None
        self._with_text: dict[Modality, StepTable] = {}
        self._without_text: dict[Modality, StepTable] = {}
        for modality in self.modalities:
            own, textless = (store.served(modality, resolution, with_text) for with_text in (True, False))
            if modality == "text" and text_model:
                texts = written_words(store)
                self.tokens = TokenTable(fetch(text_model.model, text_model.revision), texts, device)
                offsets = np.cumsum([0, *map(len, texts)])
                ragged = Ragged(np.zeros((offsets[-1], 0), np.float32), np.ones(offsets[-1], bool), offsets)
            else:
                ragged = read(modality, own if "text" in self.modalities else textless)
            self.widths[modality] = ragged.values.shape[1]
            self._with_text[modality] = self._without_text[modality] = StepTable(ragged, device)
            if own != textless and "text" in self.modalities:
                self._without_text[modality] = StepTable(read(modality, textless), device)

    def tables(self, rows: Rows, keep: Flags) -> Iterator[tuple[int, StepTable, Rows]]:
        """Who serves whom: a modality's number, a table, and the places in `rows` that it has steps for."""
        reads = np.zeros(len(rows), bool)
        if "text" in self.modalities:
            reads = keep[:, self.modalities.index("text")] & self._with_text["text"].has_steps[rows]
        for number, modality in enumerate(self.modalities):
            for table, served in ((self._with_text[modality], reads), (self._without_text[modality], ~reads)):
                places = np.flatnonzero(served & keep[:, number] & table.has_steps[rows])
                if len(places):
                    yield number, table, places

    def lengths(self, rows: Rows, keep: Flags) -> Rows:
        """[rows, M]: steps per stream; zero for one that is not kept or has no valid step."""
        lengths = np.zeros(keep.shape, np.int64)
        for number, table, places in self.tables(rows, keep):
            lengths[places, number] = table.lengths[rows[places]]
        return lengths
