"""What IEMOCAP and MSP-IMPROV share: actors recorded in pairs, and no split of their own."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

from affectflow.errors import AffectflowError
from affectflow.pipeline.corpora import splits
from affectflow.pipeline.corpora.reader import Reader
from affectflow.records import Utterance

FOUR_EMOTIONS = ("angry", "happy", "neutral", "sad")


class PairedReader(Reader):
    """The standard split has a fold per actor, or a fold per session if `folds` says so."""

    sessions: ClassVar[int]

    @staticmethod
    @abstractmethod
    def session(speaker: str) -> str: ...

    def standard_folds(self, rows: Sequence[Utterance]) -> splits.Folds | None:
        if self.options.split != "standard" or not rows:
            return None
        if self.options.folds not in (None, self.sessions, 2 * self.sessions):
            raise AffectflowError(
                f"The standard split has {self.sessions} folds, by session, or {2 * self.sessions}, "
                f"by actor. For {self.options.folds}, set `split: grouped`."
            )
        return splits.by_pair(rows, self.session, whole_sessions=self.options.folds == self.sessions)


def left_out(codes: Counter[str]) -> str:
    return ", ".join(f"{count:,} {code}" for code, count in codes.most_common()) or "none"
