"""From a store to batches. Streams are read by offsets, and only a batch is ever padded."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

import numpy as np
import torch

from affectflow.pretrained.hub import fetch
from affectflow.records import Modality
from affectflow.store.store import Ragged, Store
from affectflow.training.batch import Batch, Flags, Rows, Stream
from affectflow.training.data.lengths import within_budget
from affectflow.training.data.tokens import TokenTable, written_words
from affectflow.training.masks import Erasure
from affectflow.training.spec import Normaliser, TextSource

ON_DEVICE_SHARE = 0.1  # of a GPU's free memory, that one stream may take
WORDS_PER_PASS = 4096  # through a text model, which takes far more memory per step than any other layer
ROWS_PER_CHUNK = 32  # when statistics are summed
CONSTANT_BELOW = 1e-6  # a column's deviation relative to its mean; less than this is rounding
LINEAR_DEVIATIONS = 5.0


def tame(deviations: torch.Tensor) -> torch.Tensor:
    """Beyond a few deviations, grow by the logarithm. Nothing is clipped, and order is kept.

    A column that barely moves in the training rows, such as COVAREP's lowest phases, can lie thousands
    of deviations out for a new speaker, and would then decide the prediction alone.
    """
    within = deviations.clamp(-LINEAR_DEVIATIONS, LINEAR_DEVIATIONS)
    beyond = deviations - within
    return within.add_(beyond.abs().log1p_().copysign_(beyond))


class _Table:
    """One stream of all rows."""

    def __init__(self, ragged: Ragged, device: torch.device) -> None:
        self._valid, self._offsets = ragged.valid, ragged.offsets
        self.lengths = np.diff(ragged.offsets)
        self.has_steps = self.lengths > 0
        filled = np.flatnonzero(self.lengths)
        self.has_steps[filled] = np.logical_or.reduceat(ragged.valid, ragged.offsets[filled])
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
    """A store's streams, read once for all seeds and folds.

    Audio and vision cut into words would give away the number and times of the words. So a row that
    shows no text is served from the store's fixed grid, where it has one.
    """

    def __init__(
        self,
        store: Store,
        rate: Literal["words", "frames"],
        text_model: TextSource | None,
        device: torch.device,
        modalities: Sequence[Modality] | None = None,
    ) -> None:
        """`modalities` names the streams to read, where that is not all of them."""
        self.modalities, self.device = tuple(modalities or store.info.streams), device
        self.widths: dict[Modality, int] = {}
        self.tokens: TokenTable | None = None
        self._with_text: dict[Modality, _Table] = {}
        self._without_text: dict[Modality, _Table] = {}
        for modality in self.modalities:
            gridded = modality != "text" and rate == "words" and store.info.grid_step is not None
            if modality == "text" and text_model:
                texts = written_words(store)
                self.tokens = TokenTable(fetch(text_model.model, text_model.revision), texts, device)
                offsets = np.cumsum([0, *map(len, texts)])
                ragged = Ragged(np.zeros((offsets[-1], 0), np.float32), np.ones(offsets[-1], bool), offsets)
            else:
                ragged = store.stream(modality, "grid" if gridded and "text" not in self.modalities else rate)
            self.widths[modality] = ragged.values.shape[1]
            self._with_text[modality] = self._without_text[modality] = _Table(ragged, device)
            if gridded and "text" in self.modalities:
                self._without_text[modality] = _Table(store.stream(modality, "grid"), device)

    def tables(self, rows: Rows, keep: Flags) -> Iterator[tuple[int, _Table, Rows]]:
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

    def fit_normalisers(self, rows: Rows, keep: Flags) -> dict[Modality, Normaliser]:
        """Each column's mean and deviation over the valid steps of these rows."""
        sums: dict[int, torch.Tensor] = {}
        counts = [0] * len(self.modalities)
        for number, table, places in self.tables(rows, keep):
            for chunk in np.split(rows[places], range(ROWS_PER_CHUNK, len(places), ROWS_PER_CHUNK)):
                owners, steps = table.steps(chunk)
                values = table.read(chunk[owners], steps).double()
                # One of a modality's two tables may be on the GPU while the other was too large for it.
                moments = torch.stack([values.sum(0), values.square_().sum(0)]).cpu()
                sums[number] = moments + sums.get(number, 0)
                counts[number] += len(steps)
        normalisers = {}
        for number, total in sums.items():
            mean, square = total.numpy() / counts[number]
            deviation = np.sqrt(np.maximum(square - mean**2, 0))
            varies = deviation > CONSTANT_BELOW * np.maximum(np.abs(mean), CONSTANT_BELOW)
            normalisers[self.modalities[number]] = Normaliser(
                mean=mean.tolist(), scale=np.where(varies, deviation, 1).tolist()
            )
        return normalisers


class Feed:
    """Some rows of a source, normalised for one model. Its methods take `places`: positions in `rows`."""

    def __init__(
        self,
        source: Streams,
        rows: Rows,
        normalisers: Mapping[Modality, Normaliser],
        allowed: Flags | None = None,
    ) -> None:
        """`allowed` [rows, M] is false for what the rows are to lack although the store has it."""
        self.source, self.rows = source, rows
        known = np.tile([modality in normalisers for modality in source.modalities], (len(rows), 1))
        self._allowed = known if allowed is None else known & allowed
        self._scalings = {
            source.modalities.index(modality): torch.tensor(
                [normaliser.mean, normaliser.scale], device=source.device
            )
            for modality, normaliser in normalisers.items()
        }
        self.available: Flags = source.lengths(rows, self._allowed) > 0

    def __len__(self) -> int:
        return len(self.rows)

    def passes(self, places: Rows, keep: Flags, budget: int) -> list[Rows]:
        """`places` in parts that fit in memory. `keep` is [M] or [places, M]; `budget` is padded steps."""
        source = self.source
        lengths = source.lengths(self.rows[places], self._allowed[places] & keep)
        parts = []
        for part in within_budget(lengths.sum(1), budget):
            words = lengths[part, source.modalities.index("text")] if source.tokens else np.zeros_like(part)
            parts += np.split(places[part], np.flatnonzero(np.diff(words.cumsum() // WORDS_PER_PASS)) + 1)
        return parts

    def erased_share(self, erasure: Erasure) -> float:
        """Of all valid steps."""
        erased = total = 0
        for number, table, places in self.source.tables(self.rows, self._allowed):
            owners, steps = table.steps(self.rows[places])
            erased += int(erasure.erases(places[owners], number, steps).sum())
            total += len(steps)
        return erased / max(total, 1)

    def batch(self, places: Rows, keep: Flags, erasure: Erasure | None = None) -> Batch:
        """`keep` is [M] or [places, M]. `erasure` covers all rows of the feed."""
        source, rows, keep = self.source, self.rows[places], self._allowed[places] & keep
        longest = source.lengths(rows, keep).max(0).clip(min=1)
        masks = [np.zeros((len(rows), steps), bool) for steps in longest]
        values = [
            torch.zeros(mask.size, width, device=source.device)
            for mask, width in zip(masks, source.widths.values(), strict=True)
        ]
        tokens = None
        for number, table, served in source.tables(rows, keep):
            owners, steps = table.steps(rows[served])
            owners = served[owners]
            masks[number][owners, steps] = True
            if erasure is not None:
                spared = ~erasure.erases(places[owners], number, steps)
                owners, steps = owners[spared], steps[spared]
            if source.tokens and source.modalities[number] == "text":
                erased = masks[number].copy()
                erased[owners, steps] = False
                tokens = source.tokens.tokens(rows[served], erased[served])
                continue
            mean, scale = self._scalings[number]
            read = tame(table.read(rows[owners], steps).to(source.device).sub_(mean).div_(scale))
            targets = torch.as_tensor(owners * longest[number] + steps, device=source.device)
            values[number].index_copy_(0, targets, read)
        streams = {
            modality: Stream(flat.unflatten(0, mask.shape), torch.as_tensor(mask, device=source.device))
            for modality, flat, mask in zip(source.modalities, values, masks, strict=True)
        }
        return Batch(streams, tokens)
