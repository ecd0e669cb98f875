"""Cached rows and fits are trusted while a version stands, so under one version nothing may change."""

import json

import numpy as np
import pytest

from affectflow.features.registry import EXTRACTORS
from affectflow.features.speech.recogniser import Whisper
from affectflow.features.timing.chain import TimingOptions
from affectflow.identity import departures
from affectflow.training.methods.registry import METHODS
from tests.stored_outputs.cases import CASES, REQUIRED, ROUNDING
from tests.stored_outputs.record import (
    BUILT_INS,
    DEFAULTS,
    FOLDER,
    defaults,
    outputs,
    record,
    record_file,
)
from tests.stored_outputs.summaries import differences, summary

RECORD = "run `python -m tests.stored_outputs.record`"
RAISE = f"Users' caches hold the old values. Undo the change, or raise the `version` and {RECORD}."


@pytest.mark.parametrize("name", CASES)
def test_the_values_are_those_recorded_for_the_version(name):
    assert record_file(name).exists(), f"This version has no record: {RECORD}."
    stored = json.loads(record_file(name).read_text())
    assert not list(differences(stored, outputs(name), CASES[name].tolerance)), RAISE


@pytest.mark.parametrize("kind", BUILT_INS)
def test_the_defaults_are_those_recorded_for_the_version(kind):
    name, present = defaults(kind)
    stored = json.loads((FOLDER / DEFAULTS).read_text()).get(name)
    assert stored is not None and present.keys() <= stored.keys(), f"A default has no record: {RECORD}."
    assert present == {option: stored[option] for option in present}, RAISE


@pytest.mark.parametrize("kind", BUILT_INS)
def test_defaults_that_are_written_out_are_no_departure(kind):
    required = REQUIRED.get(kind.__name__, {})
    assert departures(kind.Options(**required, **defaults(kind)[1])).keys() == required.keys()


def test_every_built_in_has_a_version_of_its_own_and_a_case():
    aligners = [kind for name in ("hmm", "ctc") for kind, _ in TimingOptions(aligner=name).chain()]
    assert set(BUILT_INS) == {*map(EXTRACTORS.load, EXTRACTORS), *aligners, Whisper}
    assert [kind for kind in BUILT_INS if "version" not in vars(kind)] == []


def test_recording_adds_what_is_new_and_replaces_nothing(tmp_path):
    kept, (name, present) = record_file("stage.align", tmp_path), defaults(Whisper)
    kept.write_text("earlier")
    (tmp_path / DEFAULTS).write_text(json.dumps({name: {"language": "earlier"}}))
    record(tmp_path, ["stage.align", "stage.timing"])
    assert kept.read_text() == "earlier"
    assert json.loads(record_file("stage.timing", tmp_path).read_text()) == outputs("stage.timing")
    assert json.loads((tmp_path / DEFAULTS).read_text())[name] == present | {"language": "earlier"}


VALUES = np.random.default_rng(0).normal(size=(90, 5))


@pytest.mark.parametrize(
    ("found", "differs"),
    [
        (VALUES.astype(np.float32), False),
        (VALUES * [1, 1, 1.01, 1, 1], True),
        (np.roll(VALUES, 1, axis=0), True),
        (VALUES[:, ::-1], True),
        (VALUES[:-1], True),
        (VALUES * np.nan, True),
    ],
    ids=["rounded", "scaled", "delayed", "reordered", "shorter", "undefined"],
)
def test_a_summary_shows_changes_and_not_rounding(found, differs):
    assert any(differences(summary(VALUES), summary(found), ROUNDING)) == differs


def test_every_method_has_a_version_of_its_own():
    assert [kind for kind in METHODS if "version" not in vars(METHODS.load(kind))] == []
