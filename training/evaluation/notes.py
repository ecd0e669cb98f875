"""What a reader of the results has to know to interpret them."""

from collections.abc import Sequence

import numpy as np

from affectflow.training.data.normalisers import LEAST_SPEAKER_ROWS
from affectflow.training.data.store_data import StoreData
from affectflow.training.evaluation.testing import Conditions
from affectflow.training.fitting.trainer import Trainer


def result_notes(
    trainer: Trainer, conditions: Conditions, devices: Sequence[str], bfloat16: bool
) -> dict[str, str]:
    store, coverage, train = trainer.data.store, trainer.data.coverage, trainer.train
    modalities, task = list(coverage.trained), trainer.task
    precision = "with the large layers in bfloat16, and scored in float32" if bfloat16 else "in float32"
    notes = {
        "models": "One model per seed and fold serves all conditions.",
        "precision": f"Trained on {' and '.join(devices)} {precision}.",
        **task.notes(),
        **trainer.prepared.get("notes", {}),
    }
    for name, value in train.task.model_dump(exclude_defaults=True).items():
        fate = "was in effect" if name in task.uses else f"has no meaning for {task.noun}, and was not used"
        notes[name] = f"{notes.get(name, '')} `{name}: {str(value).lower()}` {fate}.".strip()
    if train.train_under:
        notes["train_under"] = (
            f"Training and validation rows were damaged by {train.train_under}, a teacher's too."
        )
    if train.refit:
        notes["refit"] = (
            "Test rows were scored by models that were trained anew on the training and validation rows, "
            "for the chosen epochs. Validation metrics and curves are those of the first models."
        )
    if train.by_speaker:
        notes["standardise"] = (
            "Audio and vision were standardised by each speaker's own rows in each part. That uses a test "
            "speaker's unlabelled rows, before any condition takes input away. A speaker with under "
            f"{LEAST_SPEAKER_ROWS} rows in a part gets the training rows' normaliser."
        )
    if trainer.method.reads_context(trainer.options):
        notes["context"] = _context(trainer.data)
    if trainer.text_model:
        layer = trainer.text_model.layer
        notes["text"] = f"{trainer.text_model.model} was fine-tuned{f' up to layer {layer}' * (layer != -1)}."
    elif "text" in modalities and trainer.method.fine_tunes(trainer.options):
        notes["text"] = (
            "The text stream comes from no model, so its stored vectors were used in place of a text model."
        )
    if store.info.grid_step is None and modalities != ["text"]:
        notes["no_grid"] = (
            "The store has no text-free grid. Where its audio and vision are cut into words, "
            "conditions without text still show the number of words."
        )
    if "P4" in train.protocols and "text" in modalities:
        notes["P4"] = (
            "Erased words became the unknown token before the text model."
            if trainer.text_model
            else "Stored-vector variant: erased words were zeroed after the text model, so their neighbours' "
            "vectors may still carry them."
        )
    if empty := int((~np.any([coverage.present[modality] for modality in modalities], 0)).sum()):
        notes["empty_rows"] = (
            f"{empty} of {len(store)} rows have no modality. They are left out of fitting, "
            f"and are scored with the training rows' {task.prior_words}."
        )
    same: dict[str, list[str]] = {}
    for condition, scored in conditions.repeats.items():
        same.setdefault(condition.protocol, []).append(f"{condition.rate:g} is {scored.rate:g}")
    for protocol, pairs in same.items():
        notes[protocol] = f"Rates that are one condition on these rows are scored once: {', '.join(pairs)}."
    return notes


def _context(data: StoreData) -> str:
    """Of the first fold's test rows."""
    rows, every = data.store.rows("test"), np.arange(len(data.store))
    sizes = np.bincount(data.dialogues.turns(every).dialogue)
    tested = np.bincount(data.dialogues.turns(rows).dialogue, minlength=len(sizes))
    note = (
        "Each row was predicted from its whole dialogue, later turns included. "
        f"A test dialogue has {tested[tested > 0].mean():.1f} rows on average."
    )
    if cut := int(((tested > 0) & (tested < sizes)).sum()):
        note += (
            f" Context never crosses parts, so {cut:,} of them lack the turns that are in another part. "
            "A split by recording, such as IEMOCAP's `folds: 5`, keeps dialogues whole."
        )
    return note
