"""What a reader of the results has to know to interpret them."""

import numpy as np

from affectflow.training.fitting.trainer import Trainer


def result_notes(experiment: Trainer) -> dict[str, str]:
    store, settings = experiment.store, experiment.settings
    modalities = list(experiment.coverage.trained)
    notes = {
        "models": "One model per seed and fold serves all conditions.",
        "precision": f"Trained on {experiment.device.type} "
        + (
            "with the large layers in bfloat16, and tested in float32."
            if experiment.reduced
            else "in float32."
        ),
        **experiment.prepared.get("notes", {}),
    }
    if settings.train_under:
        notes["train_under"] = (
            f"Training and validation rows were damaged by {settings.train_under}, a teacher's too."
        )
    if experiment.text_model:
        layer = experiment.text_model.layer
        notes["text"] = (
            f"{experiment.text_model.model} was fine-tuned{f' up to layer {layer}' * (layer != -1)}."
        )
    elif "text" in modalities and experiment.method.fine_tunes(experiment.options):
        notes["text"] = (
            "The text stream comes from no model, so its stored vectors were used in place of a text model."
        )
    if store.info.grid_step is None and modalities != ["text"]:
        notes["no_grid"] = (
            "The store has no text-free grid. Where its audio and vision are cut into words, "
            "conditions without text still show the number of words."
        )
    if "P4" in settings.protocols and "text" in modalities:
        notes["P4"] = (
            "Erased words became the unknown token before the text model."
            if experiment.text_model
            else "Stored-vector variant: erased words were zeroed after the text model, so their neighbours' "
            "vectors may still carry them."
        )
    present = experiment.present(np.arange(len(store)))
    if empty := int((~present.any(1)).sum()):
        notes["empty_rows"] = (
            f"{empty} of {len(store)} rows have no modality. They are left out of training and validation, "
            "and as test rows get the training rows' median score or commonest class."
        )
    same: dict[str, list[str]] = {}
    for (protocol, rate), (_, scored) in experiment.repeats.items():
        same.setdefault(protocol, []).append(f"{rate:g} is {scored:g}")
    for protocol, pairs in same.items():
        notes[protocol] = f"Rates that are one condition on these rows are scored once: {', '.join(pairs)}."
    return notes
