"""Filling in the options that an entry of `params.yaml` leaves out."""

from collections.abc import Mapping
from typing import Any

from affectflow.features.registry import EXTRACTORS
from affectflow.options import Entry, parse_options
from affectflow.pipeline.corpora.registry import READERS
from affectflow.pipeline.workspace.params import ComponentEntry, CorpusEntry, Params
from affectflow.registry import Registry
from affectflow.training.fitting.entry import MethodEntry
from affectflow.training.methods.registry import METHODS

# By section: the type of an entry, its key that names a class, and the table of those classes.
ENTRIES: dict[str, tuple[type[Entry], str, Registry[Any]]] = {
    "corpora": (CorpusEntry, "reader", READERS),
    "extractors": (ComponentEntry, "kind", EXTRACTORS),
    "methods": (MethodEntry, "kind", METHODS),
}


def with_defaults(key: str, written: Mapping[str, Any] | None) -> dict[str, Any]:
    """`key` is an entry, such as `corpora.mosi`, or a section that has none, such as `timing`."""
    section = key.partition(".")[0]
    if section not in ENTRIES:
        model: Any = Params.model_fields[section].annotation
        return parse_options(model, written or {}, key).model_dump(mode="json")
    if not written:
        return {}
    model, naming, table = ENTRIES[section]
    entry = parse_options(model, written, key)
    options = parse_options(table.load(written[naming]).Options, entry.options, key)
    own = entry.model_dump(mode="json", exclude=set(entry.options))
    return {naming: own[naming]} | options.model_dump(mode="json") | own
