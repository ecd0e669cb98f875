"""A feature table goes by id, and serves every corpus of a workspace."""

from affectflow.errors import AffectflowError, first_few
from affectflow.pipeline.workspace.paths import Workspace
from affectflow.store.recipe import FEATURE_TABLE


def refuse_shared_ids(workspace: Workspace, corpus: str, extractor: str) -> None:
    """Two entries may list the same rows, as with two targets. Other rows must not get these features."""
    params = workspace.params
    if len(params.corpora) == 1 or FEATURE_TABLE not in params.parts(extractor).values():
        return
    contents = {
        name: {row.id: (row.audio, row.video, row.text) for row in workspace.reader(name).read().utterances}
        for name in params.corpora
    }
    for other, theirs in contents.items():
        if shared := [id_ for id_, own in contents[corpus].items() if theirs.get(id_, own) != own]:
            raise AffectflowError(
                f"{corpus} and {other} have other rows under the same ids, so '{extractor}' would give one "
                f"the other's features: {first_few(shared, 3)}. Rename those ids, or use two workspaces."
            )
