"""Several scores and several flags a row, from their metrics to the report."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from scipy.stats import pearsonr
from sklearn import metrics as sk

from affectflow.errors import AffectflowError
from affectflow.pipeline.commands.export.mmsa import export_pickle
from affectflow.store.tables import read_table
from affectflow.training.evaluation.summary import headline
from affectflow.training.metrics import score
from affectflow.training.nn.losses import task_loss
from affectflow.training.predict import predict
from affectflow.training.report import write_report
from affectflow.training.report.result import Result
from affectflow.training.tasks.flags import best_threshold
from affectflow.training.tasks.registry import task_of, training_with
from tests.builders.fits import Watched
from tests.builders.store import CLASSES, DIMENSIONS, FLAGS, make_rows, train_into, write_store

SEEDS = st.integers(0, 2**16)
BOTH = pytest.mark.parametrize("target", [DIMENSIONS, FLAGS], ids=["scores", "flags"])


def concordance(x, y):
    return 2 * np.cov(x, y, bias=True)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2)


def test_a_shift_costs_concordance_and_not_correlation_and_a_constant_has_none():
    truth = np.array([[1.0, 10], [2, 20], [3, 30]])
    found = score(truth, np.column_stack([truth[:, 0] + 1, [20, 20, 20]]), DIMENSIONS)
    assert found["ccc:valence"] == pytest.approx(4 / 7)
    assert (found["corr:valence"], found["mae:valence"]) == pytest.approx((1, 1))
    assert (found["ccc:arousal"], found["corr:arousal"], found["corr"]) == (0, None, None)
    assert (found["ccc"], found["mae"]) == pytest.approx((2 / 7, (1 + 20 / 3) / 2))


@given(SEEDS)
def test_the_metrics_of_scores_agree_with_independent_ones(seed):
    truth, noise = np.random.default_rng(seed).normal([3, 1e4], [1, 30], (2, 20, 2))
    found = score(truth, guess := (truth + noise) / 2 + 0.3, DIMENSIONS)
    for name, y, p in zip(DIMENSIONS.outputs, truth.T, guess.T, strict=True):
        expected = concordance(y, p), pearsonr(y, p)[0], sk.mean_absolute_error(y, p)
        assert [found[f"{metric}:{name}"] for metric in ("ccc", "corr", "mae")] == pytest.approx(expected)


@given(SEEDS)
def test_the_metrics_of_flags_agree_with_scikit_learn(seed):
    truth, guess = (np.random.default_rng(seed).random((2, 15, 3)) < 0.3).astype(int)
    truth[:2] = [[0], [1]]
    found = score(truth, guess, FLAGS)
    for average in ("micro", "macro"):
        assert found[f"{average}_f1"] == pytest.approx(sk.f1_score(truth, guess, average=average))
    assert found["jaccard"] == pytest.approx(
        sk.jaccard_score(truth, guess, average="samples", zero_division=1)
    )
    balanced = list(map(sk.balanced_accuracy_score, truth.T, guess.T, strict=True))
    assert [found[f"weighted_accuracy:{name}"] for name in FLAGS.outputs] == pytest.approx(balanced)
    assert found["weighted_accuracy"] == pytest.approx(np.mean(balanced))
    assert [found[f"f1:{name}"] for name in FLAGS.outputs] == pytest.approx(
        sk.f1_score(truth, guess, average=None)
    )


def test_probabilities_or_another_number_of_labels_are_not_scored():
    with pytest.raises(AffectflowError, match="threshold"):
        score([[0, 1, 1]], [[0.2, 0.9, 0.7]], FLAGS)
    with pytest.raises(AffectflowError, match="Cannot score"):
        score([1.0, 2.0], [1.0, 2.0], DIMENSIONS)


@pytest.mark.parametrize(
    ("metric", "measure"), [("f1", sk.f1_score), ("weighted_accuracy", sk.balanced_accuracy_score)]
)
@given(seed=SEEDS)
def test_no_threshold_beats_the_chosen_one(metric, measure, seed):
    generator = np.random.default_rng(seed)
    true, chances = np.append([0, 1], generator.integers(2, size=8)), generator.integers(1, 5, 10) / 5
    best = max(measure(true, chances >= cut) for cut in set(chances))
    assert measure(true, chances > best_threshold(chances, true, metric)) == pytest.approx(best)


def test_each_score_is_coded_on_its_own_scale():
    coding = task_of(DIMENSIONS).coding([(1.0, 10.0), (4.0, 100.0), (5.0, 40.0)])
    np.testing.assert_allclose(coding.encode([(1.0, 100.0), (3.0, 50.0)]), [[-3, 3], [0, 0]])
    np.testing.assert_allclose(coding.decode(np.array([coding.prior])), [[4, 40]])


def test_the_concordance_loss_is_one_less_the_mean_concordance_and_finite_for_one_row():
    outputs, labels = torch.randn(2, 9, 2, generator=torch.manual_seed(0))
    expected = 1 - np.mean(list(map(concordance, outputs.T.numpy(), labels.T.numpy(), strict=True)))
    with training_with(task_of(DIMENSIONS).coding([(1.0, 0.0)]).with_options(loss="ccc")):
        assert task_loss(outputs, labels) == pytest.approx(expected, abs=1e-5)
        assert task_loss(labels[:1], labels[:1]) == 0
    assert task_loss(outputs, labels) == pytest.approx(sk.mean_absolute_error(labels, outputs))


def test_class_weights_are_scikit_learn_s_balanced_ones_and_spare_a_side_task():
    names = ["negative"] * 6 + ["neutral"] + ["positive"] * 3
    coding = task_of(CLASSES).coding(names).with_options(class_weights=True)
    labels, outputs = torch.tensor(coding.encode(names)), torch.randn(10, 4, generator=torch.manual_seed(0))
    weights = [10 / 18] * 6 + [10 / 3] + [10 / 9] * 3
    with training_with(coding):
        expected = sk.log_loss(labels, outputs[:, :3].double().softmax(1).numpy(), sample_weight=weights)
        assert task_loss(outputs[:, :3], labels) == pytest.approx(expected, abs=1e-5)
        assert task_loss(outputs, labels) == pytest.approx(torch.nn.functional.cross_entropy(outputs, labels))


def test_class_weights_give_a_flag_s_present_and_absent_rows_half_each():
    labels = torch.tensor([[1, 1, 0], [0, 1, 1], [0, 1, 0], [0, 0, 1]])
    coding, outputs = (
        task_of(FLAGS).coding(labels.tolist()),
        torch.randn(4, 3, generator=torch.manual_seed(0)),
    )
    each = torch.nn.functional.binary_cross_entropy_with_logits(outputs, labels.float(), reduction="none")
    halves = [each[labels[:, k] == state, k].mean() for k in range(3) for state in (0, 1)]
    assert coding.with_options(class_weights=True).loss(outputs, labels) == pytest.approx(
        np.mean(halves), abs=1e-6
    )


@pytest.fixture(scope="module", params=[DIMENSIONS, FLAGS], ids=["scores", "flags"])
def trained(request, tmp_path_factory):
    folder, target = tmp_path_factory.mktemp("several"), request.param
    store = write_store(folder / "store", make_rows((160, 48, 48), target, noise=0.3), target)
    for kind, epochs in (("lmf", 15), ("self_mm", 3)):
        train_into(
            folder / kind,
            store,
            kind,
            {"epochs": epochs, "weight_averaging": 0.0},
            protocols=["P3"],
            rates=[0.3],
        )
    return folder, store


def complete(folder, name="predictions"):
    table = read_table(folder / f"results/{name}.parquet").query("condition == 'avt'")
    return table.pivot(index="id", columns="output")


def test_they_are_learnt_and_the_files_have_a_row_for_each_label(trained):
    folder, store = trained
    target, table = store.info.corpus.target, complete(folder / "lmf")
    truth, guess = (table[key][list(target.outputs)] for key in ("truth", "prediction"))
    np.testing.assert_array_equal(truth, [store.labels[store.ids.index(id_)] for id_ in table.index])
    stored = json.loads((folder / "lmf/results/metrics.json").read_text())["complete"]
    assert {name: entry["mean"] for name, entry in stored.items()} == pytest.approx(
        score(truth, guess, target)
    )
    assert stored["micro_f1" if target.flags else "ccc"]["mean"] > 0.8
    assert next(iter(headline(folder / "lmf/results"))) == ("Micro-F1" if target.flags else "CCC")
    assert store.dataset("test")[0]["label"].shape == (len(target.outputs),)


def test_predict_gives_each_label_by_name_as_it_was_tested(trained):
    folder, store = trained
    answers = {each.id: each for each in predict(folder / "lmf/models", store)}
    for id_, row in complete(folder / "lmf").iterrows():
        assert dict(row.prediction.astype(float)) == pytest.approx(
            {k: float(v) for k, v in answers[id_].prediction.items()}, abs=1e-3
        )
        if answers[id_].probabilities:
            present = {name: pair[1] for name, pair in row.probabilities.items()}
            assert answers[id_].probabilities == pytest.approx(present, abs=1e-5)


def test_the_report_has_each_label_s_metrics_intervals_and_generated_labels(trained):
    folder, store = trained
    results = [
        Result("c", kind, store.layout.folder, folder / kind / "results") for kind in ("lmf", "self_mm")
    ]
    page = write_report(results, folder / "report").read_text()
    target, tables = store.info.corpus.target, folder / "report/tables"
    own = (tables / f"c-complete-{'f1' if target.flags else 'ccc'}.csv").read_text()
    for name in target.outputs:
        assert name in own and f"confusion matrices for {name}" in page.lower() and f"audio, {name}" in page
    assert (tables / "c-differences.csv").exists()


def test_mmsa_s_files_cannot_hold_them(trained):
    with pytest.raises(AffectflowError, match="one label a row"):
        export_pickle(trained[1], trained[0] / "out.pkl")


@BOTH
@pytest.mark.parametrize("refit", [False, True])
def test_test_labels_change_no_weight_and_no_threshold(target, refit, tmp_path):
    rows, found = make_rows((24, 16, 8), target), []
    others = make_rows((24, 16, 8), target, seed=1)
    changed = [
        replace(a, label=b.label) if a.split == "test" else a for a, b in zip(rows, others, strict=True)
    ]
    for name, listed in (("one", rows), ("other", changed)):
        store, task = (
            write_store(tmp_path / name / "store", listed, target),
            {"class_weights": True, "loss": "ccc"},
        )
        table = train_into(tmp_path / name, store, "late_fusion", {"epochs": 2}, refit=refit, task=task)
        model = tmp_path / name / "models/seed0-fold0"
        found.append(
            (
                json.loads((model / "model.json").read_text())["spec"],
                load_file(model / "model.safetensors"),
                table,
            )
        )
    (spec, weights, table), (other_spec, other_weights, other_table) = found
    assert spec == other_spec and table.prediction.equals(other_table.prediction)
    assert not table.truth.equals(other_table.truth)
    torch.testing.assert_close(weights, other_weights, rtol=0, atol=0)
    if target.flags:
        valid = complete(tmp_path / "one", "validation")
        chances = valid.probabilities.map(lambda pair: pair[1])
        expected = [
            best_threshold(chances[n].to_numpy(), valid.truth[n].to_numpy(), "f1") for n in target.outputs
        ]
        assert spec["labels"]["thresholds"] == pytest.approx(expected, abs=1e-3)


def test_a_task_option_retrains_only_where_it_has_a_meaning(class_store, tmp_path):
    train = Watched(tmp_path, class_store)
    plain = train()
    train(task={"loss": "ccc"})
    assert not train.trained
    assert not np.allclose(
        np.stack(train(task={"class_weights": True}).probabilities), np.stack(plain.probabilities), atol=1e-7
    )
    assert train.trained


def test_a_score_that_never_varies_in_training_is_refused(tmp_path):
    rows = [replace(row, label=(row.label[0], 50.0)) for row in make_rows(target=DIMENSIONS)]
    with pytest.raises(AffectflowError, match="50 for arousal"):
        train_into(tmp_path, write_store(tmp_path / "store", rows, DIMENSIONS), "lmf")
