"""A cached row comes from the clip, the code and the files that its key stands for."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from affectflow.errors import AffectflowError
from affectflow.files import file_digest
from affectflow.pipeline.execution.cache import RowCache, write_chunk
from affectflow.pipeline.execution.job import Job
from affectflow.pipeline.execution.rows import Extracted, extract_rows
from affectflow.records import Clip, Column, Frames, Media
from tests.builders.toy import add_clip, visits

READER = """
import subprocess, tempfile
from pathlib import Path

import h5py

from affectflow.features.extractor import Extractor
from affectflow.records import Column

HERE = Path(__file__).parent
AT_IMPORT = float((HERE / "import.txt").read_text())


class Reading(Extractor):
    modality = "audio"
    columns = tuple(map(Column, ["import", "lazy", "native", "declared", "optional", "sidecar"]))
    lazy = None

    class Options(Extractor.Options):
        weights: str

    @classmethod
    def files(cls, options):
        return [Path("declared.h5")]

    def extract(self, clip):
        sound = Path(clip.audio.path)
        with (HERE / "visits").open("a") as log:
            log.write(sound.stem + "\\n")
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run(["cp", sound, f"{scratch}/copy"])
            Path(scratch, "copy").read_bytes()
        self.lazy = self.lazy or float(Path("lazy.txt").read_text())
        try:
            optional = float(Path("optional.txt").read_text())
        except FileNotFoundError:
            optional = 0
        native = [h5py.File(name)["x"][()] for name in (self.options.weights, "declared.h5")]
        sidecar = float(sound.with_suffix(".txt").read_text())
        return self.frames([[AT_IMPORT, self.lazy, *native, optional, sidecar]], [0], [1])
"""


def listed(paths):
    return [Clip(audio=Media(str(path), digest=file_digest(path))) for path in paths]


def swap(one, other):
    held = one.rename(one.with_suffix(".held"))
    other.rename(one)
    held.rename(other)


def test_clips_swapped_after_the_manifest_are_not_cached_under_each_other_s_hash(run, levels, tmp_path):
    paths = sorted((tmp_path / "corpus").glob("*.wav"))
    clips = listed(paths)
    swap(paths[2], paths[5])
    with pytest.raises(AffectflowError, match=r"c02\.wav is not the file that the manifest lists"):
        extract_rows(Job.create("level", "toy:Level", {}), clips, tmp_path / "rows")
    assert run() == [levels[number] for number in (0, 1, 5, 3, 4, 2)]


@pytest.mark.parametrize(
    ("meddling", "message"),
    [
        ("Path(clip.audio.path).write_bytes(b'other')", "not the file that the manifest lists"),
        ("open(__file__, 'a').write('\\nGAIN = 2')", "The code of the extractor 'level' changed"),
    ],
)
def test_a_clip_or_code_that_changes_during_a_chunk_leaves_nothing_cached(run, tmp_path, meddling, message):
    source = tmp_path / "toy.py"
    source.write_text(source.read_text().replace("        name = ", f"        {meddling}\n        name = "))
    with pytest.raises(AffectflowError, match=message):
        run()
    assert not list((tmp_path / "rows").rglob("*.rows"))


def test_a_worker_with_another_model_than_the_stage_s_is_refused(run, tmp_path):
    with (tmp_path / "toy.py").open("a") as source:
        source.write("\n    prepare = classmethod(lambda cls, options: {'revision': 'new'})\n")
    job = Job.create("level", "toy:Level", {})
    job = replace(job, backend=job.backend | {"revision": "old"})
    with pytest.raises(AffectflowError, match="its revision is new in a worker, and was old"):
        extract_rows(job, listed((tmp_path / "corpus").glob("*.wav")), tmp_path / "rows")


def test_an_extractor_is_rerun_when_any_file_that_it_reads_changes(tmp_path, monkeypatch, request):
    import h5py

    def write(name, value):
        if name.endswith(".h5"):
            with h5py.File(tmp_path / name, "w") as file:
                file["x"] = value
        else:
            (tmp_path / name).write_text(str(value))

    def extract():
        (tmp_path / "visits").write_text("")
        job = Job.create("reading", "reading:Reading", {"weights": "named.h5"})
        return [row.values[0].tolist() for row in extract_rows(job, clips, tmp_path / "rows")]

    (tmp_path / "reading.py").write_text(READER)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AFFECTFLOW_WORKERS", "1")
    request.addfinalizer(lambda: sys.modules.pop("reading", None))
    clips = listed(add_clip(tmp_path / "corpus", number) for number in range(2))
    shared = {"import.txt": 1, "lazy.txt": 1, "named.h5": 1, "declared.h5": 1}
    for name, value in (shared | {"corpus/c00.txt": 5, "corpus/c01.txt": 6}).items():
        write(name, value)
    assert extract() == [[1, 1, 1, 1, 0, 5], [1, 1, 1, 1, 0, 6]]
    write("lazy.txt", 1)
    extract()
    assert visits(tmp_path) == []

    write("corpus/c01.txt", 7)
    assert extract() == [[1, 1, 1, 1, 0, 5], [1, 1, 1, 1, 0, 7]]
    assert visits(tmp_path) == ["c01"]
    shared["optional.txt"] = 0
    for name in shared:
        write(name, 2)
        shared[name] = 2
        assert extract() == [[*shared.values(), 5], [*shared.values(), 7]]


INHERITED = """
from pathlib import Path

from affectflow.features.extractor import Extractor
from affectflow.records import Column


class Base(Extractor):
    modality = "audio"
    columns = (Column("beside"), Column("note"))

    class Options(Extractor.Options):
        notes_dir: str

    def extract(self, clip):
        note = Path(self.options.notes_dir, "extra.txt")
        beside = Path(clip.audio.path).with_name("about.txt").read_text()
        return self.frames([[float(beside), float(note.read_text()) if note.exists() else 0]], [0], [1])
"""


def test_files_count_in_a_base_class_beside_a_moved_clip_and_when_newly_added(tmp_path, monkeypatch, request):
    def extract(root):
        job = Job.create("heir", "heir:Heir", {"notes_dir": "notes"})
        [row] = extract_rows(job, listed([tmp_path / root / "c00.wav"]), tmp_path / "rows")
        return row.values[0].tolist()

    (tmp_path / "ancestor.py").write_text(INHERITED)
    (tmp_path / "heir.py").write_text("from ancestor import Base\n\nclass Heir(Base): pass")
    (tmp_path / "notes").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: [sys.modules.pop(name, None) for name in ("ancestor", "heir")])
    for root, value in (("v1", "1"), ("v2", "7")):
        add_clip(tmp_path / root, 0).with_name("about.txt").write_text(value)
    assert extract("v1") == [1, 0]
    assert extract("v2") == [7, 0]
    (tmp_path / "notes/extra.txt").write_text("3")
    assert extract("v2") == [7, 3]


def test_two_feature_files_keep_their_own_columns_in_one_cache(tmp_path):
    def chunk(key, width):
        columns = tuple(Column(f"{key}{number}") for number in range(width))
        frames = Frames(np.ones((1, width), np.float32), np.zeros(1), np.ones(1), np.ones(1, bool), ())
        write_chunk(tmp_path, columns, {key: frames, "absent": Frames.empty(()), f"old {key}": frames})

    chunk("a", 2)
    chunk("b", 3)
    for _ in ("as written", "after pruning"):
        cache = RowCache(tmp_path)
        found = {key: [row.names for row in Extracted(cache, [key, "absent"], {})] for key in "ab"}
        assert found == {"a": [("a0", "a1")] * 2, "b": [("b0", "b1", "b2")] * 2}
        cache.keep_only({"a", "b", "absent"})
