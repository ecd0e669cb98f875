"""A feature table goes by id, and serves every corpus of a workspace."""

from affectflow.errors import AffectflowError, first_few
from affectflow.pipeline.corpora.reader import Reader
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.records import media_of
from affectflow.store.recipe import FEATURE_TABLE


def refuse_shared_ids(workspace: Workspace, corpus: str, extractor: str) -> None:
    """Two entries may list the same rows, as with two targets. Other rows must not get these features."""
    params = workspace.params
    if len(params.corpora) == 1 or FEATURE_TABLE not in params.parts(extractor).values():
        return
    contents = {name: _contents(workspace.reader(name)) for name in params.corpora}
    for other, theirs in contents.items():
        if shared := [id_ for id_, own in contents[corpus].items() if theirs.get(id_, own) != own]:
            raise AffectflowError(
                f"{corpus} and {other} have other rows under the same ids, so '{extractor}' would give one "
                f"the other's features: {first_few(shared, 3)}. Rename those ids, or use two workspaces."
            )


def _contents(reader: Reader) -> dict[str, object]:
    """By id, what tells a row from another corpus's. With no media, only its folder can."""
    folder = reader.tree.root
    return {row.id: (media_of(row) or folder, row.text, row.speaker) for row in reader.read().utterances}
