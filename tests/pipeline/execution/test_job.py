"""The keys of cached rows outlast every change that leaves the values alone, and no other."""

import json
import shutil
import sys
from dataclasses import replace

import pytest

from affectflow.features.timing.chain import TimingOptions
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.workspace import sources
from tests.builders.workspace import command
from tests.conftest import REPOSITORY

OWN = """
from affectflow.features.extractor import Extractor
from affectflow.features.media.audio import read_audio

class Own(Extractor):
    modality = "audio"

    def extract(self, clip):
        return read_audio(clip.audio)
"""
PRINT_KEYS = """
import json, affectflow
from affectflow.features.timing.chain import TimingOptions
from affectflow.pipeline.execution.job import Job
from affectflow.records import Clip, Media

jobs = [Job.create(kind, kind, {}) for kind in ("opensmile", "covarep", "own:Own")]
jobs += [Job.create("mfcc", "librosa", {"n_mfcc": 13}), Job.of(*TimingOptions().chain()[0])]
clip = Clip(("So", "good."), Media("a.mp4", 1.0, 2.0, digest="1"))
print(json.dumps([affectflow.__path__[0], {job.name: [job.digest, *job.keys([clip])] for job in jobs}]))
"""


class Release:
    """A copy of the package to edit, beside a user's extractor."""

    def __init__(self, folder):
        self.folder, self.package = folder, folder / "affectflow"
        shutil.copytree(REPOSITORY / "core", self.package)
        for part in ("features", "pipeline", "training"):
            shutil.copytree(REPOSITORY / part, self.package / part, ignore=shutil.ignore_patterns("*.mp4"))
        (folder / "own.py").write_text(OWN)

    def edit(self, pattern, old, new):
        files = [file for file in self.package.glob(pattern) if old in file.read_text()]
        assert files, f"{pattern} does not hold {old}"
        for file in files:
            file.write_text(file.read_text().replace(old, new))

    def move(self, old, new):
        source, target = (self.package / f"{name.replace('.', '/')}.py" for name in (old, new))
        source.rename(target)
        self.edit("**/*.py", f"affectflow.{old}", f"affectflow.{new}")

    def keys(self):
        output = command(self.folder, sys.executable, "-c", PRINT_KEYS)
        imported, keys = json.loads(output.splitlines()[-1])
        assert imported == str(self.package)
        return keys


@pytest.fixture
def release(tmp_path):
    return Release(tmp_path)


def test_a_release_that_changes_no_value_changes_no_key(release):
    before = release.keys()
    release.move("features.audio.opensmile", "features.smile")
    release.move("features.timing.hmm.aligner", "features.timing.markov")
    release.edit("**/*.py", "HmmAligner", "MarkovAligner")
    release.edit("features/extractor.py", "frame times are not in order", "frames must be in order")
    release.edit("features/audio/covarep/extractor.py", "at true times", "on time")
    release.edit("features/extractor.py", "(base.Options):\n", "(base.Options):\n        new: int = 3\n")
    release.edit(
        "features/audio/librosa.py", "        n_mels: int", "        more: bool = False\n        n_mels: int"
    )
    release.edit("records.py", '    digest: str = ""\n', '    digest: str = ""\n    channel: int = 0\n')
    release.edit("features/registry.py", '"hf_text":', '"other": "affectflow.other:Other", "hf_text":')
    assert release.keys() == before


@pytest.mark.parametrize(
    ("file", "rerun"),
    [
        ("features/audio/opensmile.py", {"opensmile"}),
        ("features/timing/aligner.py", {"hmm"}),
        ("features/extractor.py", {"opensmile", "covarep", "own:Own", "mfcc", "hmm"}),
    ],
)
def test_a_new_version_reruns_the_class_and_those_that_extend_it(release, file, rerun):
    before = release.keys()
    declared = "version: ClassVar[int] = " if file == "features/extractor.py" else "version = "
    release.edit(file, declared, f"{declared}1 + ")
    assert {name for name, keys in release.keys().items() if keys != before[name]} == rerun


def test_an_edit_to_a_user_s_class_reruns_only_that(release):
    before = release.keys()
    (release.folder / "own.py").write_text(OWN.replace("clip.audio", "clip.video"))
    assert {name for name, keys in release.keys().items() if keys != before[name]} == {"own:Own"}


def test_an_option_counts_by_its_value_and_not_by_being_written():
    def digest(**options):
        return Job.create("mfcc", "librosa", options).digest

    assert digest() == digest(features=["mfcc", "pitch", "energy"], min_pitch=65.0, n_mfcc="20")
    assert len({digest(), digest(features=["pitch", "mfcc", "energy"]), digest(min_pitch=66)}) == 3


@pytest.mark.parametrize(("library", "counts"), [("librosa", True), ("av", True), ("scipy", False)])
def test_only_a_library_that_decides_the_values_counts(monkeypatch, library, counts):
    before, installed = Job.create("mfcc", "librosa", {}), sources.version
    monkeypatch.setattr(sources, "version", lambda name: "99" if name == library else installed(name))
    assert (Job.create("mfcc", "librosa", {}).digest != before.digest) == counts


def test_another_revision_of_a_model_has_other_rows():
    job = Job("bert", "hf_text", {}, {"revision": "one"})
    assert job.digest != replace(job, backend={"revision": "two"}).digest


def test_ctc_as_the_first_aligner_shares_no_rows_with_ctc_as_the_second():
    jobs = [Job.of(*TimingOptions(aligner=name).chain()[-1]) for name in ("hmm", "ctc")]
    assert jobs[0].digest != jobs[1].digest


def test_the_recipe_has_the_version_the_remarks_and_every_option():
    job = Job.create("voice", "covarep", {})
    recipe = job.stream_recipe(())
    assert recipe.options == {"quirks": False}
    assert recipe.backend.keys() == {"version", "av", "Rd", "MCEP"}
