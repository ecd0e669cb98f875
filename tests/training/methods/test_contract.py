"""What holds for every method."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from affectflow.errors import AffectflowError
from affectflow.records import MODALITIES
from affectflow.store.aligned import Steps
from affectflow.training.batch import Batch
from affectflow.training.evaluation.passes import run_subsets
from affectflow.training.method import Teacher
from affectflow.training.methods.registry import METHODS
from affectflow.training.predict import predict
from tests.builders.dialogues import DIALOGUE_METHODS
from tests.builders.methods import Untrained, small
from tests.builders.store import (
    CLASSES,
    DIMENSIONS,
    FLAGS,
    SCORE,
    make_rows,
    train_into,
    with_gaps,
    write_store,
)

CONDITIONS = ("avt", "av", "at", "vt", "a", "v", "t")
BY_WORD = ("ctfn", "mfn")
pytestmark = pytest.mark.parametrize("kind", list(METHODS))

_STUDENT = ("embeddings", "cascade.blocks")
_BACKBONE = ("trunk", "pool", "head")
_ENHANCED = ("project", "speakers", "pairs", "reduce")
REACHED = {
    "robust": {"task": ("model", "text", "head")},
    "mfn": {"task": ("lstms", "attention", "proposal", "retain", "update", "head")},
    "self_mm": {
        "task": ("encoders", "tasks.fusion"),
        "text": ("encoders.text", "tasks.text"),
        "audio": ("encoders.recurrent.audio", "encoders.statistics.audio", "tasks.audio"),
        "vision": ("encoders.recurrent.vision", "encoders.statistics.vision", "tasks.vision"),
    },
    "mmin": {
        "task": (*_STUDENT, "head"),
        "forward": (*_STUDENT, "cascade.output"),
        "cycle": (*_STUDENT, "cascade.output", "cycle"),
    },
    "if_mmin": {
        "task": (*_STUDENT, "invariance", "head"),
        "imagination": (*_STUDENT, "invariance", "cascade.output"),
        "invariance": ("embeddings", "invariance"),
    },
    "tate": {
        "task": _BACKBONE,
        "forward": ("trunk",),
        "backward": ("trunk", "decoder"),
        "tag": ("trunk", "decoder"),
    },
    "emmr": {
        "task": (*_BACKBONE, "decoder", "autoencoder", "cascade", "judges", "branch_score"),
        "forward": ("trunk",),
        "backward_transformer": ("trunk", "decoder"),
        "backward_autoencoder": ("trunk", "autoencoder"),
        "backward_cascade": ("trunk", "cascade"),
        "subsets": ("trunk", "decoder", "autoencoder", "cascade", "judges"),
    },
    "ctfn": {
        "direct": ("translators",),
        "round_trip": ("translators",),
        "task": ("translators", "convolutions", "head"),
    },
    "missmodal": {
        "task": ("encoders", "fusions.text_audio_vision", "head"),
        "semantic": (
            "encoders",
            "fusions.text.",
            "fusions.text_audio.",
            "fusions.text_vision",
            "fusions.audio",
            "fusions.vision",
            "head",
        ),
        "geometric": ("encoders", "fusions"),
        "distance": ("encoders", "fusions"),
    },
    "mran": {
        "task": ("embeddings", "from_others", "from_mask", "project", "score_head"),
        "polarity": ("embeddings", "from_others", "from_mask", "project", "votes"),
        "reconstruction": ("embeddings", "from_others", "from_mask"),
        "alignment": ("embeddings", "from_others", "from_mask", "project"),
    },
    "gcnet": {
        "task": ("over_turns", "by_time", "by_speaker", "head"),
        "reconstruction": ("over_turns", "by_time", "by_speaker", "restore"),
    },
    "momke": {"task": ("project", "experts", "routers", "fuse", "head")},
    "sdt": {
        "task": (*_ENHANCED, "fusion", "head."),
        "unimodal": (*_ENHANCED, "heads"),
        "distillation": (*_ENHANCED, "heads"),
    },
    "late_fusion": {"task": ("summaries", "head")},
    "tfn": {"task": ("summaries", "head")},
    "lmf": {"task": ("summaries", "factors", "head")},
    "mult": {"task": ("convolutions", "cross", "readers", "residual", "head")},
    "misa": {
        "task": ("text", "recurrent", "statistics", "project", "shared", "private", "attention", "head"),
        "similarity": ("text", "recurrent", "statistics", "project", "shared"),
        "difference": ("text", "recurrent", "statistics", "project", "shared", "private"),
        "reconstruction": ("text", "recurrent", "statistics", "project", "shared", "private", "decoders"),
    },
}


def assert_close(first, second):
    torch.testing.assert_close(first, second, atol=2e-5, rtol=1e-4)


def test_the_default_options_survive_params_yaml(kind):
    options = METHODS.load(kind).Options
    written = options().model_dump(mode="json")
    assert {"epochs", "batch_size", "modality_dropout"} <= written.keys()
    assert options.model_validate(written).for_corpus("mosei") == options().for_corpus("mosei")


def test_a_row_s_output_depends_on_neither_padding_nor_other_rows_nor_repetition(kind, score_store):
    untrained = Untrained(score_store, kind)
    conditions = (*CONDITIONS, "")
    batch = untrained.batch(*conditions)
    together = untrained.model(batch)
    assert together.shape == (8, 1)
    assert torch.equal(untrained.model(batch), together)
    padded = Batch({m: stream.resized(11) for m, stream in batch.streams.items()}, batch.tokens)
    assert_close(untrained.model(padded), together)
    alone = [untrained.model(untrained.lesson(name, places=[n]).batch) for n, name in enumerate(conditions)]
    assert_close(torch.cat(alone), together)


def test_conditions_that_share_their_work_give_what_each_gives_alone(kind, tmp_path, text_model):
    store = write_store(tmp_path, with_gaps(make_rows((16, 2, 2))), text_model=text_model)
    untrained = Untrained(store, kind)
    feed, keeps = untrained.train.feed, untrained.keep(*CONDITIONS)
    for keep, shared in zip(keeps, run_subsets(untrained.model, feed, keeps), strict=True):
        batch = feed.batch(np.arange(len(feed)), keep)
        prior = untrained.model.spec.labels.prior[0]
        assert_close(torch.tensor(shared), untrained.model(batch).where(batch.present.any(1, True), prior))


def test_one_row_of_one_word_trains_in_every_phase(kind, class_store):
    untrained = Untrained(class_store, kind)
    assert len(class_store.column("words")[0]) == 1
    for phase in untrained.model.train().phases():
        for update in phase.updates:
            for condition in ("avt", "a" if phase.name == "audio_vision" else "t"):
                assert untrained.reached_by(sum(update.losses(untrained.lesson(condition)).values()))
                assert all(
                    p.grad.isfinite().all() for p in untrained.model.parameters() if p.grad is not None
                )


def test_each_loss_reaches_just_its_own_modules_and_never_a_teacher(kind, score_store):
    untrained = Untrained(score_store, kind)
    phase = untrained.last_phase()
    untrained.model.train()
    repairs = kind in ("mmin", "if_mmin", "tate", "emmr", "mran", "gcnet")
    conditions = CONDITIONS * 3 if repairs else ["avt"] * 21
    for epoch in (1, 2, 3):  # Self-MM's generated labels first differ from the truth in its third epoch.
        lesson = untrained.lesson(*conditions, epoch=epoch)
        terms = {name: term for update in phase.updates for name, term in update.losses(lesson).items()}
    assert terms.keys() == REACHED[kind].keys()
    for name, modules in REACHED[kind].items():
        reached = untrained.reached_by(terms[name])
        assert {p for p in reached if not p.startswith(modules)} == set(), name
        assert [m for m in modules if not any(p.startswith(m) for p in reached)] == [], name
    teachers = [value for value in vars(untrained.model).values() if isinstance(value, Teacher)]
    assert bool(teachers) == (phase.name == "student")
    for teacher in teachers:
        assert not teacher.module.training
        assert all(p.grad is None and not p.requires_grad for p in teacher.module.parameters())


def test_every_parameter_that_a_loss_reaches_has_an_optimiser(kind, score_store):
    untrained = Untrained(score_store, kind)
    names = {parameter: name for name, parameter in untrained.model.named_parameters()}
    for phase in untrained.model.train().phases():
        for update in phase.updates:
            optimised = [names[parameter] for group in update.groups for parameter in group.parameters]
            assert len(set(optimised)) == len(optimised)
            loss = sum(update.losses(untrained.lesson(*CONDITIONS)).values())
            assert untrained.reached_by(loss) <= set(optimised)


def test_test_rows_change_no_weight_and_hidden_modalities_no_prediction(kind, tmp_path, text_model):
    rows = with_gaps(make_rows((16, 8, 8)))
    strangers = make_rows((16, 8, 8), seed=1, longest=9)

    def run(name, *changed):
        """The test rows get other labels, and other values and lengths in the `changed` modalities."""
        edited = list(rows)
        for n in range(24, 27):
            row, other = rows[n], strangers[n]
            # Other words also cut audio and vision differently.
            swapped = {
                k: s
                for k, s in other.steps.items()
                if k[0] in changed or (k[1] == "words" and "text" in changed)
            }
            if changed:
                words = other.words if "text" in changed else row.words
                edited[n] = replace(row, label=other.label, words=words, steps={**row.steps, **swapped})
        store = write_store(tmp_path / name / "store", edited, text_model=text_model)
        predictions = train_into(tmp_path / name, store, kind, small(kind, modality_dropout=0.2))
        weights = load_file(tmp_path / name / "models/seed0-fold0/model.safetensors")
        return store, weights, predictions.pivot(index="id", columns="condition", values="prediction")

    store, weights, predictions = run("original")
    assert np.isfinite(predictions.to_numpy()).all()
    served = {result.id: result.prediction for result in predict(tmp_path / "original/models", store)}
    np.testing.assert_allclose([served[id_] for id_ in predictions.index], predictions["avt"], atol=2e-5)

    _, other_weights, reworded = run("reworded", "text")
    assert all(torch.equal(weights[name], other_weights[name]) for name in weights)
    pd.testing.assert_frame_equal(reworded[["a", "v", "av"]], predictions[["a", "v", "av"]], check_exact=True)
    assert not reworded["t"].equals(predictions["t"])


def test_an_absent_modality_s_values_and_length_change_nothing(kind, tmp_path, text_model):
    rows, others = make_rows((4, 2, 2)), make_rows((4, 2, 2), seed=1, longest=9)
    settings = {"streams": "words" if kind in BY_WORD else "frames"}
    original = Untrained(write_store(tmp_path / "original", rows, text_model=text_model), kind, settings)
    for modality, shown in (("audio", "vt"), ("vision", "a")):
        edited = [
            replace(row, steps={k: (other if k[0] == modality else row).steps[k] for k in row.steps})
            for row, other in zip(rows, others, strict=True)
        ]
        changed = Untrained(write_store(tmp_path / modality, edited, text_model=text_model), kind, settings)
        assert torch.equal(
            original.model(changed.batch(*[shown] * 4)), original.model(original.batch(*[shown] * 4))
        )


@pytest.mark.parametrize("lacking", ["text", "vision"])
def test_a_modality_that_no_row_has_is_as_if_its_stream_were_none(kind, tmp_path, text_model, lacking):
    rows = [row.without(lacking) for row in make_rows((8, 4, 4))]
    results = []
    for name, modalities in (("empty", MODALITIES), ("none", [m for m in MODALITIES if m != lacking])):
        store = write_store(tmp_path / name / "store", rows, modalities=modalities, text_model=text_model)
        options = small(kind, epochs=1, modality_dropout=0.3)
        if kind == "mran":
            options["anchor_model"] = str(text_model)
        results.append(train_into(tmp_path / name, store, kind, options, protocols=["P2", "P3"]))
    pd.testing.assert_frame_equal(*results, check_exact=True)


@pytest.mark.parametrize(
    ("target", "modalities", "streams", "conditions"),
    [
        (CLASSES, ("audio", "vision"), "words", ["av", "a", "v"]),
        (CLASSES, ("text", "audio"), "frames", ["at", "a", "t"]),
        (SCORE, ("text",), "words", ["t"]),
    ],
    ids=["no text", "frames", "text alone"],
)
def test_any_store_trains_or_is_refused_at_once(
    kind, tmp_path, text_model, target, modalities, streams, conditions
):
    store = write_store(tmp_path / "store", with_gaps(make_rows((16, 8, 8), target)), target, modalities)
    options = small(
        kind, epochs=1, step_erasure=True, **({"anchor_model": str(text_model)} if kind == "mran" else {})
    )
    needs_two = kind not in (
        "robust",
        "self_mm",
        "late_fusion",
        "tfn",
        "lmf",
        "mfn",
        "misa",
        *DIALOGUE_METHODS,
    )
    if (needs_two and len(modalities) == 1) or (kind in BY_WORD and streams == "frames"):
        with pytest.raises(AffectflowError, match=f"'{kind}' needs"):
            train_into(tmp_path, store, kind, options, streams=streams)
        return
    predictions = train_into(tmp_path, store, kind, options, streams=streams)
    assert predictions.condition.unique().tolist() == conditions
    assert (
        predictions.prediction.isin(target.classes).all()
        if target.classes
        else predictions.prediction.std() > 0
    )


@pytest.mark.parametrize("target", [DIMENSIONS, FLAGS], ids=["scores", "flags"])
def test_several_labels_a_row_train_or_are_refused_at_once(kind, tmp_path, target):
    store = write_store(tmp_path / "store", with_gaps(make_rows((17, 8, 8), target)), target)
    train = {"protocols": ["P3", "P4"], "rates": [0.5], "task": {"loss": "ccc", "class_weights": True}}
    options = small(kind, epochs=1, batch_size=16)
    if kind in ("emmr", "mran"):
        with pytest.raises(AffectflowError, match=f"'{kind}' goes by each row's one class"):
            train_into(tmp_path, store, kind, options, **train)
        return
    found = train_into(tmp_path, store, kind, options, **train)
    assert found.groupby("output").size().to_dict() == dict.fromkeys(target.outputs, 8 * 9)
    assert found.prediction.isin([0, 1]).all() if target.flags else found.prediction.nunique() > 8 * 9


def test_streams_of_one_step_are_trained_on_and_tested_in_every_protocol(kind, tmp_path):
    rows = [
        replace(
            row,
            steps={
                key: Steps(each.values[:1], each.valid[:1])
                if key[0] != "text" and key[1] != "words"
                else each
                for key, each in row.steps.items()
            },
        )
        for row in make_rows((9, 4, 4))
    ]
    train = {
        "streams": "words" if kind in BY_WORD else "frames",
        "protocols": ["P2", "P3", "P4"],
        "rates": [0.5],
    }
    found = train_into(tmp_path, write_store(tmp_path / "store", rows), kind, small(kind), **train)
    assert set(found.protocol) == {"P1", "P2-single", "P2-multiple", "P3", "P4"}
    assert np.isfinite(found.prediction).all() and found.query("condition == 'a'").prediction.nunique() == 4
