"""`max_missing`: stopping a run in which too many rows, of a corpus or of one part, lack their input."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from affectflow.errors import MEDIA_ABSENT, AffectflowError
from affectflow.features.attempt import is_missing
from affectflow.pipeline.workspace.params import Params
from affectflow.records import SPLITS, Frames, Modality, Problem, Utterance
from affectflow.store.tables import Fold

MOST = 0.5  # of a part's rows


@dataclass(frozen=True)
class _Part:
    name: str
    positions: frozenset[int]

    def exceeds(self, count: int, share: float) -> bool:
        """The share is rounded up to whole rows, so that one row does not tip a small part."""
        return count > 0 and (count - 1) / len(self.positions) >= share


class MissingRows:
    """Counts rows whose media is absent or unreadable, and raises as soon as they are too many."""

    def __init__(
        self,
        corpus: str,
        rows: Sequence[Utterance],
        folds: Sequence[Fold],
        share: float,
        modalities: Collection[Modality],
        transcribed: bool = False,
        from_tables: Collection[Modality] = (),
    ) -> None:
        self._corpus, self._rows, self._share = corpus, rows, share
        self._unmeasured: dict[Modality, dict[int, str]] = {modality: {} for modality in modalities}
        # Folds test every row in turn, so one lost recording is much of some fold but little of the mean.
        self._part_share = self._share if len(folds) == 1 else max(self._share, MOST)
        self._parts = [
            _Part(
                f"{split} rows{f' of fold {number}' * (len(folds) > 1)}",
                frozenset(position for position, row in enumerate(rows) if fold.get(row.id) == split),
            )
            for number, fold in enumerate(folds)
            for split in SPLITS
        ]
        self._reasons: dict[int, str] = {}
        self._lost: Counter[str] = Counter()  # by the name of a part
        # Media that no stream reads is not missed.
        needed = [
            field
            for modality, field in (("audio", "audio"), ("vision", "video"))
            if modality in modalities and modality not in from_tables
        ]
        absent = [Problem("media", "absent", MEDIA_ABSENT)]
        self.add(
            {
                position: absent
                for position, row in enumerate(rows)
                if any(getattr(row, field) is None for field in needed)
            }
        )
        if "text" in modalities and not transcribed:
            blank = (position for position, row in enumerate(rows) if not row.text.strip())
            self._check_coverage("text", dict.fromkeys(blank, "no transcript"))

    @classmethod
    def of(cls, params: Params, corpus: str, rows: Sequence[Utterance], folds: Sequence[Fold]) -> Self:
        entry = params.corpora[corpus]
        from_tables = params.used.keys() - params.from_media
        return cls(corpus, rows, folds, entry.max_missing, params.used, bool(entry.transcribe), from_tables)

    def add(self, problems: Mapping[int, Sequence[Problem]]) -> None:
        new = {
            position: problem.reason
            for position, found in problems.items()
            if position not in self._reasons and (problem := next(filter(is_missing, found), None))
        }
        if not new:
            return
        self._reasons |= new
        if len(self._reasons) / len(self._rows) > self._share:
            raise self._media_error(_Part("rows", frozenset(range(len(self._rows)))))
        for part in self._parts:
            self._lost[part.name] += len(part.positions.intersection(new))
            if part.exceeds(self._lost[part.name], self._part_share):
                raise self._media_error(part)

    def add_streams(self, position: int, streams: Mapping[Modality, Frames]) -> None:
        self.add({position: [problem for frames in streams.values() for problem in frames.problems]})
        for modality, frames in streams.items():
            if not frames.valid.any():
                reasons = (problem.reason for problem in frames.problems)
                self._unmeasured[modality][position] = next(reasons, "nothing was measured")

    def check_streams(self, problems: Sequence[Problem]) -> None:
        """After `add_streams` has had every row."""
        if all(len(lacking) == len(self._rows) for lacking in self._unmeasured.values()):
            reason = Counter(problem.reason for problem in problems).most_common(1)[0][0]
            raise AffectflowError(f"{self._corpus}: no row has any features. The commonest reason: {reason}.")
        for modality, lacking in self._unmeasured.items():
            self._check_coverage(modality, lacking)

    def _check_coverage(self, modality: Modality, lacking: Mapping[int, str]) -> None:
        """Refuse a part whose rows mostly lack a modality, for whatever reason is given by position.

        A modality that the whole corpus lacks is no fault: training leaves it out.
        """
        if len(lacking) == len(self._rows):
            return
        for part in self._parts:
            count = len(part.positions.intersection(lacking))
            if part.exceeds(count, max(self._share, MOST)):
                mend = "Add the transcripts" if modality == "text" else "Mend the files"
                raise AffectflowError(
                    f"{self._corpus}: {count} of {len(part.positions)} {part.name} have no {modality}, so "
                    f"metrics would not be those of a model that has it. {self._commonest(part, lacking)}\n"
                    f"{mend}, or set streams.{modality} to none. "
                    f"To go on as it is, set corpora.{self._corpus}.max_missing to 1."
                )

    def _media_error(self, part: _Part) -> AffectflowError:
        return AffectflowError(
            f"{self._corpus}: at least {len(part.positions.intersection(self._reasons))} of "
            f"{len(part.positions)} {part.name} have input that cannot be used, and max_missing is "
            f"{self._share:g}. {self._commonest(part, self._reasons)}\n"
            f"Mend the files, raise corpora.{self._corpus}.max_missing, or set the streams to none."
        )

    def _commonest(self, part: _Part, reasons: Mapping[int, str]) -> str:
        causes = {at: reasons[at].partition(":")[0] for at in sorted(part.positions.intersection(reasons))}
        cause, count = Counter(causes.values()).most_common(1)[0]
        example = next(position for position in causes if causes[position] == cause)
        id_ = self._rows[example].id
        return f"The commonest reason, in {count} rows such as {id_}: {reasons[example]}."
