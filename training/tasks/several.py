"""What the tasks with several labels a row share. N counts rows, and K the target's outputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError
from affectflow.training.tasks.base import Floats, LabelCoding, Task, of_output

if TYPE_CHECKING:
    import pandas as pd

    from affectflow.store.parquet import ParquetFile
    from affectflow.store.store import Store

OUTPUT = "output"


class SeveralCoding(LabelCoding):
    outputs: tuple[str, ...] = ()

    outputs_are_class_logits = False


class Several(Task):
    def table(self, columns: Mapping[str, Any]) -> pd.DataFrame:
        """A row for each label, named in `output`."""
        outputs = self.target.outputs
        long: dict[str, Any] = {}
        for name, value in columns.items():
            cells = np.asarray(value, object if name == "id" else None)
            if name == "truth":
                long[OUTPUT] = np.tile(np.array(outputs, object), len(cells))
                cells = self.target.as_numbers(cells)
            if cells.ndim > 1:
                cells = cells.reshape(-1, *cells.shape[2:])
                long[name] = cells if cells.ndim == 1 else list(cells)
            else:
                long[name] = cells.repeat(len(outputs)) if cells.ndim else value
        return super().table(long)

    def read_table(
        self, file: ParquetFile, columns: Sequence[str]
    ) -> tuple[pd.DataFrame, NDArray[Any], NDArray[Any]]:
        outputs = self.target.outputs
        frame = file.table([*columns, *{OUTPUT} & set(file.schema.names)]).to_pandas()
        if OUTPUT not in frame or frame[OUTPUT].tolist() != [*outputs] * (len(frame) // len(outputs)):
            raise AffectflowError(
                f"A result does not have the labels {', '.join(outputs)}. Rebuild with `affectflow run`."
            )
        truth, prediction = (
            self.target.as_numbers(frame[key].to_numpy().reshape(-1, len(outputs)))
            for key in ("truth", "prediction")
        )
        return frame.iloc[:: len(outputs)].reset_index(drop=True), truth, prediction

    def by_output(self, metrics: Mapping[str, Floats]) -> dict[str, Floats]:
        """From each metric as [K, ...] to each output's own."""
        return {
            of_output(metric, output): own
            for metric, values in metrics.items()
            for output, own in zip(self.target.outputs, values, strict=True)
        }

    def to_mmsa(self, store: Store) -> NoReturn:
        raise self._not_for_mmsa()

    def from_mmsa(self, column: Callable[[str], list[float]]) -> NoReturn:
        raise self._not_for_mmsa()

    def _not_for_mmsa(self) -> AffectflowError:
        return AffectflowError(
            f"MMSA's files hold one label a row, and this corpus has {self.noun}. Choose another `target`."
        )
