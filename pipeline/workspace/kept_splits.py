"""`splits/<corpus>/`: the draws that a workspace keeps, one for each way of splitting, so that no row moves.

A missing file is a request for a new draw. A missing folder is not: the workspace may be a clone or have
been cleaned by git, so the last run's split is taken over.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import get_args

from affectflow.errors import AffectflowError, first_few
from affectflow.pipeline.corpora import placing, splits
from affectflow.pipeline.corpora.copies import find_copies, parted
from affectflow.pipeline.corpora.draw import Draw, lines_of
from affectflow.pipeline.corpora.reader import Reader
from affectflow.pipeline.execution.console import say
from affectflow.pipeline.workspace.digests import Digests
from affectflow.pipeline.workspace.last_split import LastSplit
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.records import Utterance

FOLDER = "splits"
PAIRS_SHOWN = 10
NEW_METRICS = "Metrics on a new split cannot be compared with earlier ones."


class KeptSplits:
    """Only `adopt` and `save` write."""

    def __init__(self, workspace: Workspace, corpus: str) -> None:
        self._workspace, self._corpus = workspace, corpus
        self.digests = Digests(workspace.state / "digests" / f"{corpus}.json")
        self._folder = workspace.home / FOLDER / corpus
        self._last = None if _is_for_draws(self._folder) else LastSplit(workspace, corpus)
        self._unsaved: tuple[Draw, Sequence[Utterance], splits.Folds] | None = None
        self.account: list[str] = []
        """What `settle` did, for the user."""

    def adopt(self) -> None:
        """Keep the last run's split, if it was drawn and there is no folder."""
        if self._last and (draw := self._last.draw):
            draw.write(path := self._path(draw.way, draw.count))
            say(
                f"{self._corpus}: the last run's split is now kept in {self._shown(path)}. Commit that file. "
                "To draw anew, delete it and leave its folder."
            )

    def files(self, options: Reader.Options) -> list[Path]:
        """The draws that these options could use."""
        if options.split == "grouped":
            paths = [self._path("grouped", options.folds or splits.DEFAULT_FOLDS)]
        else:
            paths = [self._path("held-out", 1), *self._folder.glob("validation*.jsonl")]
        return [path for path in paths if path.is_file()]

    def settle(self, rows: Sequence[Utterance], split: splits.Folds) -> splits.Folds:
        """The folds to use, given those that the reader found or drew. No clip is in two of their parts."""
        used = [row for row in rows if any(row.id in fold for fold in split.folds)]
        copies = find_copies(used, self.digests.of_twins(used))
        if not split.drawn and not split.asked_for:
            self._refuse_replacing(used, split)
        final = self._keep(split.way, used, split, copies) if split.way else split
        if not (pairs := parted(copies, final.folds)):
            return final
        named = first_few(pairs, PAIRS_SHOWN, "; ")
        if split.official:
            return replace(final, description=f"{final.description}; the same clip in two parts: {named}")
        advice = "Remove one row of each pair, or correct its file or its times."
        if not split.drawn:
            advice += " Or give both the same part."
        if split.way and self._recall(split.way, len(split.folds), used):
            path = self._path(split.way, len(split.folds))
            advice += f" A new draw keeps copies together: {self._how_to_redraw(path)}."
        raise AffectflowError(
            f"{self._corpus}: the same clip is in two parts, which would flatter the metrics: "
            f"{named}.\n{advice}"
        )

    def save(self) -> None:
        """Write down what `settle` decided."""
        if self._unsaved:
            draw, rows, split = self._unsaved
            lines = [*draw.lines, *lines_of(self.digests.filled(rows), split.folds)]
            replace(draw, lines=lines).write(self._path(draw.way, draw.count))
            for line in self.account:
                say(f"{self._corpus}: {line}")

    def _keep(
        self, way: splits.Way, rows: Sequence[Utterance], split: splits.Folds, copies: splits.Copies
    ) -> splits.Folds:
        path = self._path(way, len(split.folds))
        draw = self._recall(way, len(split.folds), rows)
        found, departed = draw.match(rows, self.digests.filled) if draw else ({}, [])
        if draw and (found or placing.has_relatives(draw, rows)):
            added = f"; new rows: {len(rows) - len(found):,}" * (len(found) < len(rows))
            self.account = [f"split kept in {self._shown(path)}{added}"]
        else:
            confirmed = self._confirmed_by_lock(rows, split)
            # Given folds rotate their validation speakers, which a second draw would undo.
            at_risk = parted(copies, split.folds) if way == "validation" else copies
            if at_risk and not confirmed:
                split = splits.with_copies_together(rows, split, copies)
            draw = Draw.of(way, rows, split.folds)
            found = {line.id: line for line in draw.lines}
            what = "the split that dvc.lock records" if confirmed else "a new split"
            self.account = [f"{what}, which a run keeps in {self._shown(path)}. Commit that file."]
        final = placing.lay(draw, rows, split, found, departed, copies)
        redraw = f"To draw anew, {self._how_to_redraw(path)}. {NEW_METRICS}"
        if broken := placing.broken_promise(draw, rows, final.folds):
            unit, sentence = broken
            raise AffectflowError(
                f"{self._corpus}: {sentence}, and no row moves unless you ask.\n"
                f"If the {unit} is right, delete from {self._shown(path)} the lines of the rows that are to "
                f"join the others. {redraw}"
            )
        if faults := splits.faults(rows, final.folds, ()):
            raise AffectflowError(
                f"{self._corpus}: with the rows that are left, {faults[0]} Put rows back. {redraw}"
            )
        self._unsaved = replace(draw, lines=departed), rows, final
        return final

    def _recall(self, way: splits.Way, count: int, rows: Sequence[Utterance]) -> Draw | None:
        if (path := self._path(way, count)).is_file():
            return Draw.read(path, way, count)
        if not self._last:
            return None
        if (last := self._last.draw) and (last.way, last.count) == (way, count):
            return last
        # A corpus that was renamed in params.yaml has left its folder behind.
        ids, best, most = {row.id for row in rows}, None, len(rows) / 2
        others = self._folder.parent.glob(f"*/{path.name}")
        for other in sorted(others, key=lambda file: -file.stat().st_mtime_ns):
            if other.parent.name not in self._workspace.params.corpora:
                draw = Draw.read(other, way, count)
                if (known := len(ids.intersection(line.id for line in draw.lines))) > most:
                    best, most = draw, known
        return best

    def _confirmed_by_lock(self, rows: Sequence[Utterance], split: splits.Folds) -> bool:
        """Whether `dvc.lock` shows that the last run used this split. Raises if it used some other."""
        if not (self._last and self._last.only_in_lock):
            return False
        in_order = [{row.id: fold[row.id] for row in rows if row.id in fold} for fold in split.folds]
        if self._last.was(split.folds) or self._last.was(in_order):
            return True
        raise AffectflowError(
            f"{self._corpus}: dvc.lock records a split that is not here, and drawing it again gives another "
            f"file, so rows may have moved. Fetch it with `dvc pull manifest@{self._corpus}`, or copy "
            f"{self._shown(self._folder)}/ from where it was drawn. To draw anew, make that folder, empty. "
            f"{NEW_METRICS}"
        )

    def _refuse_replacing(self, rows: Sequence[Utterance], given: splits.Folds) -> None:
        """The corpus gives a split of its own. One that was drawn for it before may not just lapse."""
        if not (draw := self._recall("held-out", 1, rows) or self._held_out_in_lock(rows)):
            return
        found, _ = draw.match(rows, self.digests.filled)
        if any(line.parts != tuple(fold.get(id_) for fold in given.folds) for id_, line in found.items()):
            path = self._path("held-out", 1)
            raise AffectflowError(
                f"{self._corpus}: a split was drawn for this corpus, which now gives another of its own "
                f"({given.description}).\nTo use its own, {self._how_to_redraw(path)}. {NEW_METRICS}\n"
                f"To keep the drawn one, remove the table's column, or name it in "
                f"corpora.{self._corpus}.ignore_columns."
            )

    def _held_out_in_lock(self, rows: Sequence[Utterance]) -> Draw | None:
        if self._last and self._last.only_in_lock:
            with suppress(AffectflowError):  # With too few rows, nothing was drawn.
                if self._last.was(folds := splits.held_out(rows).folds):
                    return Draw.of("held-out", self.digests.filled(rows), folds)
        return None

    def _how_to_redraw(self, path: Path) -> str:
        if path.exists():
            return f"delete {self._shown(path)} and leave its folder"
        return f"make the folder {self._shown(self._folder)}, empty"

    def _path(self, way: splits.Way, count: int) -> Path:
        return self._folder / f"{way}{f'-{count}' * (count > 1)}.jsonl"

    def _shown(self, path: Path) -> str:
        return path.relative_to(self._workspace.home).as_posix()


def _is_for_draws(folder: Path) -> bool:
    """A folder of that name with only the user's own files in it asks for nothing."""
    names = [path.name for path in folder.glob("[!.]*")]
    return any(name.startswith(get_args(splits.Way)) for name in names) if names else folder.is_dir()
