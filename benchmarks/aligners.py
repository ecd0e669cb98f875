"""The `hmm` aligner's scorer and search against PocketSphinx's own decoder, on the same model.

    python -m benchmarks.aligners DATA

DATA holds `mosi/`, in CMU's layout, and `alignment/`, where each NAME.wav has a NAME.words.csv.
"""

import argparse
import csv
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pocketsphinx import Decoder

from affectflow.features.api import run_here
from affectflow.features.extractor import Extractor
from affectflow.features.media.pcm import FULL_SCALE
from affectflow.features.timing.aligner import Alignment
from affectflow.features.timing.chain import TimingOptions, time_words
from affectflow.features.timing.ctc import CtcAligner
from affectflow.features.timing.hmm.aligner import FRAME_SECONDS, HmmAligner
from affectflow.features.timing.hmm.pronunciation import pronounce
from affectflow.pipeline.corpora.readers.mosi import Mosi
from affectflow.pipeline.stages.clips import as_clip, change_media
from affectflow.records import Clip, Frames, Media

SURE = 0.8  # a word's CTC score
STRAY_SECONDS = 0.3


class DecoderAligner(HmmAligner):
    """The same tokens and pronunciations. The beams are far wider than the decoder's defaults."""

    beam = 1e-80

    def __init__(self, options: Any) -> None:
        super().__init__(options)
        beams = {"beam": self.beam, "pbeam": self.beam, "wbeam": self.beam**0.75}
        self._decoder = Decoder(lm=None, loglevel="FATAL", bestpath=False, **beams)

    def align(self, samples: NDArray[np.float32], tokens: Sequence[str]) -> Alignment | None:
        decoder = self._decoder
        for token in tokens:
            if decoder.lookup_word(token) is None:
                decoder.add_word(token, pronounce(token, self._dictionary), False)
        decoder.set_align_text(" ".join(tokens))
        decoder.reinit_feat()  # Or the noise estimate of one clip carries over to the next.
        decoder.start_utt()
        steps = np.clip(samples * FULL_SCALE, -FULL_SCALE, FULL_SCALE - 1).astype("<i2")
        decoder.process_raw(steps.tobytes(), full_utt=True)
        decoder.end_utt()
        words = [word for word in decoder.seg() or () if word.word[0].isalpha()]
        if len(words) != len(tokens):
            return None
        start, end = np.array([(word.start_frame, word.end_frame + 1) for word in words]).T * FRAME_SECONDS
        return Alignment(start, end, np.ones(len(words)), 1.0, 0.0)


class WideDecoderAligner(DecoderAligner):
    beam = 1e-300


def mosi_clips(root: Path) -> dict[str, Clip]:
    rows = Mosi(Mosi.Options(root=root), root).read().utterances
    located = (change_media(row, lambda media: replace(media, path=str(root / media.path))) for row in rows)
    return {row.id: as_clip(row) for row in located if row.audio}


def strays(timings: Sequence[Frames], heard: Sequence[Frames]) -> NDArray[np.bool_]:
    """[3, words that CTC is sure of]: whether the start, the middle and the end are far from CTC's."""
    shifts = np.hstack(
        [
            np.array([ours.start - ctc.start, ours.end - ctc.end])[:, ctc.values[:, 0] > SURE]
            for ours, ctc in zip(timings, heard, strict=True)
            if len(ours.values) and len(ctc.values)
        ]
    )
    return np.abs([shifts[0], shifts.mean(axis=0), shifts[1]]) > STRAY_SECONDS


def boundary_ms(aligner: type[Extractor], tables: Sequence[Path]) -> float:
    errors = []
    for table in tables:
        rows = list(csv.DictReader(table.read_text().splitlines()))
        sound = Media(str(table).replace(".words.csv", ".wav"))
        (found,) = run_here(aligner, {}, [Clip(tuple(row["word"] for row in rows), sound)])
        errors += [*found.start - [float(row["start_s"]) for row in rows]]
        errors += [*found.end - [float(row["end_s"]) for row in rows]]
    return 1000 * float(np.abs(errors).mean())


def report(name: str, timings: Sequence[Frames], heard: Sequence[Frames], cpu: float) -> None:
    far, failed = strays(timings, heard), sum(not len(timing.values) for timing in timings)
    print(f"{name}: {cpu:.1f} CPU s; no path in {failed} of {len(timings)} clips")
    print(f"  strays by start, middle and end: {far.sum(axis=1).tolist()} of {far.shape[1]} words")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data.absolute()
    clips = list(mosi_clips(data / "mosi").values())
    heard = run_here(CtcAligner, {}, clips)
    for aligner in (DecoderAligner, WideDecoderAligner, HmmAligner):
        sets = [sorted((data / "alignment").glob(f"{name}_*.words.csv")) for name in ("emu", "grid")]
        errors = [f"{boundary_ms(aligner, tables):.1f}" for tables in sets]  # This loads the model, too.
        began = time.process_time()
        timings = run_here(aligner, {}, clips)
        report(aligner.__name__, timings, heard, time.process_time() - began)
        print(f"  boundary error on emuR and GRID: {' and '.join(errors)} ms")
    began = time.process_time()
    timings = time_words(clips, TimingOptions(), run_here)
    report("With CTC's second opinion", timings, heard, time.process_time() - began)


if __name__ == "__main__":
    main()
