"""CH-SIMS (Yu and others, 2020) and CH-SIMS v2 (Liu and others, 2022): Chinese film and television clips.

Both come from the MMSA project, as a table and `Raw/<video_id>/<clip_id>.mp4`.
"""

from dataclasses import replace
from typing import Any, ClassVar

from affectflow.pipeline.corpora.reader import Listing, Reader
from affectflow.pipeline.corpora.readers import mmsa_layout, sims
from affectflow.pipeline.corpora.sentiment import SentimentTarget


class ChSims(Reader):
    expects = "CH-SIMS's folder, with Raw/ and label.csv"
    extractor_options: ClassVar[dict[str, dict[str, Any]]] = {
        "bert": {"model": "google-bert/bert-base-chinese"}
    }
    usual = sims.SIMS_COUNTS

    class Options(Reader.Options):
        target: SentimentTarget = "score"

    def read(self) -> Listing:
        if not (path := self.tree.named("label.csv", "meta.csv")):
            raise self.wrong_root("label.csv or meta.csv")
        listing = mmsa_layout.read_labels(
            self, path, sims.SIMS_SENTIMENT, self.usual, sims.SINGLE_MODALITY_LABELS
        )
        # The published split shuffles the clips, so most videos are in all three parts.
        split = listing.split and replace(listing.split, apart=(), description=f"from {path.name}")
        return sims.with_sims_target(replace(listing, split=split), self.options.target)


class ChSimsV2(ChSims):
    expects = "the labelled part of CH-SIMS v2, with Raw/ and meta.csv"
    usual = sims.SIMS_V2_COUNTS
