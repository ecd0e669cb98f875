"""`max_missing`: stopping a run in which too many rows have lost their media."""

from collections import Counter
from collections.abc import Mapping, Sequence

from affectflow.errors import MEDIA_ABSENT, AffectflowError
from affectflow.features.attempt import is_missing
from affectflow.pipeline.params import Params
from affectflow.records import Problem, Utterance
from affectflow.store.tables import Fold


class MissingRows:
    """Counts rows whose media is absent or unreadable, and raises as soon as they are too many."""

    def __init__(
        self, params: Params, corpus: str, utterances: Sequence[Utterance], folds: Sequence[Fold]
    ) -> None:
        self._corpus, self._utterances, self._folds = corpus, utterances, folds
        self._share = params.corpora[corpus].max_missing
        self._reasons: dict[int, str] = {}
        # Media that no stream reads is not missed.
        needed = [
            field for modality, field in (("audio", "audio"), ("vision", "video")) if modality in params.used
        ]
        absent = [Problem("media", "absent", MEDIA_ABSENT)]
        self.add(
            {
                position: absent
                for position, utterance in enumerate(utterances)
                if any(getattr(utterance, field) is None for field in needed)
            }
        )

    def add(self, problems: Mapping[int, Sequence[Problem]]) -> None:
        for position, found in problems.items():
            for problem in filter(is_missing, found):
                self._reasons.setdefault(position, problem.reason)
        if len(self._reasons) / len(self._utterances) <= self._share:
            return
        causes = {position: reason.partition(":")[0] for position, reason in sorted(self._reasons.items())}
        cause, count = Counter(causes.values()).most_common(1)[0]
        example = next(position for position in causes if causes[position] == cause)
        raise AffectflowError(
            f"{self._corpus}: at least {len(causes)} of {len(self._utterances)} rows have no usable media, "
            f"and max_missing is {self._share:g}. The commonest reason, in {count} rows such as "
            f"{self._utterances[example].id}: {self._reasons[example]}.\n"
            f"Mend the files, raise corpora.{self._corpus}.max_missing, or set the streams to none."
        )
