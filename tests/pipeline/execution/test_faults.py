"""The runner, with real workers and a real Prefect server."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.errors import AffectflowError
from affectflow.features.api import run_here
from affectflow.features.extractor import Extractor
from affectflow.features.registry import EXTRACTORS
from affectflow.pipeline.execution.chunks import make_chunks
from affectflow.pipeline.execution.job import Job
from affectflow.records import Clip, Media
from tests.builders.toy import visits


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("crash", "the extractor crashed: status -11"),
        ("killed", "the extractor crashed: status -9"),
        ("hang", "the extractor hung: over 4 s"),
        ("memory", "the extractor ran out of memory"),
        ("bug", "the extractor raised ZeroDivisionError: division by zero"),
    ],
)
def test_a_fault_costs_only_its_clip_and_is_not_cached(run, levels, tmp_path, monkeypatch, fault, reason):
    monkeypatch.setenv("AFFECTFLOW_TIME_LIMIT", "4")
    (tmp_path / "faults/c03").write_text(fault)
    assert run() == [*levels[:3], reason, *levels[4:]]
    (tmp_path / "faults/c03").unlink()
    (tmp_path / "visits").unlink()
    assert run() == levels
    assert visits(tmp_path) == ["c03"]


def test_a_worker_loads_once_and_may_print(run, levels, tmp_path):
    (tmp_path / "faults/c01").write_text("chatty")
    assert run() == levels
    assert len({line.split()[1] for line in (tmp_path / "visits").read_text().splitlines()}) == 1


def test_a_lost_mount_stops_the_run_and_keeps_the_finished_chunks(run, levels, tmp_path):
    (tmp_path / "faults/c04").write_text("mount")
    with pytest.raises(AffectflowError, match="Input/output error"):
        run()
    (tmp_path / "faults/c04").unlink()
    (tmp_path / "visits").unlink()
    assert run() == levels
    assert visits(tmp_path) == ["c04", "c05"]


def test_a_full_disk_stops_the_run_and_is_not_taken_for_a_result(run, levels, tmp_path):
    (tmp_path / "faults/c00").write_text("full")
    with pytest.raises(AffectflowError, match="File too large"):
        run()
    assert not list((tmp_path / "rows").rglob("*.partial"))
    (tmp_path / "faults/c00").unlink()
    assert run() == levels


def test_a_failed_download_stops_the_run_before_any_clip(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(AffectflowError, match="Cannot download the model 'nobody/no-model'"):
        Job.create("bert", "hf_text", {"model": "nobody/no-model"})


def test_an_extractor_that_cannot_load_is_no_clip_s_fault(run, tmp_path):
    with (tmp_path / "toy.py").open("a") as source:
        source.write("\n    def __init__(self, options):\n        os._exit(3)\n")
    with pytest.raises(AffectflowError, match="could not be loaded: it crashed: status 3"):
        run()


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data[:-20] + b"\x7f" + data[-19:]])
def test_a_damaged_cache_file_is_recomputed(run, levels, tmp_path, damage):
    run()
    file = next((tmp_path / "rows").rglob("*.rows"))
    file.write_bytes(damage(file.read_bytes()))
    assert run() == levels
    assert len(visits(tmp_path)) == len(levels) + 2


def test_an_unreadable_clip_is_marked_and_the_others_are_kept(run, levels, tmp_path):
    (tmp_path / "corpus/c00.wav").write_text("no sound")
    first, *others = run()
    assert first.startswith("media file is unreadable")
    assert others == levels[1:]


def test_a_full_gpu_stops_the_run_and_counts_against_no_clip():
    import torch

    class Crowded(Extractor):
        modality = "audio"

        def extract(self, clip):
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB.\nSee the manual.")

    with pytest.raises(AffectflowError, match=r"The GPU failed: CUDA out of memory.*\n.*AFFECTFLOW_WORKERS"):
        run_here(Crowded, {}, [Clip()])


def test_a_key_follows_what_the_extractor_reads_and_nothing_else():
    media = Media("/a/clip.mp4", digest="1")
    clip = Clip(("word",), media, media)
    changes = {
        "moved": replace(clip, audio=replace(media, path="/b/other.mp4")),
        "reworded": replace(clip, words=("other",)),
        "edited": replace(clip, audio=replace(media, digest="2")),
        "recut": replace(clip, audio=replace(media, start=1.0)),
        "cropped": replace(clip, video=replace(media, crop=(0, 0, 0.5, 1))),
    }
    for kind, expected in [
        ("opensmile", {"edited", "recut"}),
        ("hf_text", {"reworded"}),
        ("facemesh", {"cropped"}),
    ]:
        job = Job("x", kind, {}, {})
        assert {
            name for name, changed in changes.items() if job.keys([changed]) != job.keys([clip])
        } == expected


def test_cached_rows_are_not_shared_between_options_or_versions():
    job = Job.create("egemaps", "opensmile", {})
    others = [Job.create("egemaps", "opensmile", {"set": "ComParE_2016"})]
    others += [replace(job, backend={**job.backend, key: "newer"}) for key in ("version", "opensmile", "av")]
    assert len({job.digest, *(other.digest for other in others)}) == 5
    assert Job.create("renamed", "opensmile", {"set": "eGeMAPSv02"}).digest == job.digest


def test_the_segments_of_one_recording_go_to_one_worker_in_order():
    clips = {
        f"{file}{start}": Clip(audio=Media(file, start)) for start in reversed(range(20)) for file in "ab"
    }
    chunks = make_chunks(Job("x", "opensmile", {}, {}), clips)
    assert [list(chunk) for chunk in chunks] == [[f"{file}{start}" for start in range(20)] for file in "ab"]


@given(st.integers(1, 400), st.integers(1, 8))
def test_chunks_hold_every_clip_once_and_keep_all_workers_busy_to_the_end(count, workers):
    clips = {f"{number:03}": Clip(audio=Media(f"{number:03}")) for number in range(count)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AFFECTFLOW_WORKERS", str(workers))
        chunks = make_chunks(Job("x", "opensmile", {}, {}), clips)
    assert [key for chunk in chunks for key in chunk] == list(clips)
    loads = [0] * workers
    for chunk in chunks:
        loads[loads.index(min(loads))] += len(chunk)
    assert max(loads) <= count / workers + 3


@pytest.mark.parametrize("kind", ["opensmile", "facemesh"])
def test_a_file_that_vanishes_after_it_was_hashed_stops_the_run(tmp_path, kind):
    media = Media(str(tmp_path / "unmounted/a.mp4"), digest="1")
    with pytest.raises(FileNotFoundError):
        run_here(EXTRACTORS.load(kind), {}, [Clip(audio=media, video=media)])
