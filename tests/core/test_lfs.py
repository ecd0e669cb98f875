import pytest

from affectflow.errors import AffectflowError, MediaError
from affectflow.features.media.audio import read_audio
from affectflow.features.media.container import clip_length
from affectflow.records import Media
from tests.builders.corpora import LFS_POINTER, load, put


@pytest.mark.parametrize("name", ["clip.mp4", "clip.wav"])
@pytest.mark.parametrize("read", [read_audio, clip_length])
def test_a_pointer_in_place_of_a_clip_is_named(tmp_path, name, read):
    with pytest.raises(MediaError, match=r"^media file is a Git LFS pointer: .*git lfs pull"):
        read(Media(str(put(tmp_path / name, LFS_POINTER))))


def test_a_pointer_in_place_of_a_table_is_named(tmp_path):
    put(tmp_path / "labels.csv", LFS_POINTER)
    with pytest.raises(AffectflowError, match=r"labels\.csv is a Git LFS pointer.*git lfs pull"):
        load("table", tmp_path)


@pytest.mark.parametrize(
    ("reader", "name"), [("mmsa_pickle", "aligned_50.pkl"), ("csd", "CMU_MOSI_Opinion_Labels.csd")]
)
def test_a_pointer_in_place_of_a_feature_file_is_named(tmp_path, reader, name):
    put(tmp_path / name, LFS_POINTER)
    with pytest.raises(AffectflowError, match="is a Git LFS pointer"):
        load(reader, tmp_path)
