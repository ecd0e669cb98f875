"""An entry under `methods`."""

from affectflow.options import Entry


class MethodEntry(Entry):
    kind: str
