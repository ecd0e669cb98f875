"""The errors for something that was changed while a run was at work."""

from affectflow.errors import AffectflowError


def changed_meanwhile(what: str) -> AffectflowError:
    return AffectflowError(f"{what} changed while this stage ran, so its result is not kept. Run again.")


def edited_during_run() -> AffectflowError:
    return AffectflowError(
        "params.yaml has changed since this run began, so the results may not be those of its values. "
        "Run again, which rebuilds only what changed."
    )
