import pytest

from affectflow.features.vision.face.tracking import FaceTracker
from affectflow.features.vision.facemesh import FaceMesh
from tests.builders.video import appearing_face, syllables, two_faces, voice, write_video


@pytest.fixture(scope="session")
def facemesh():
    return FaceMesh(FaceMesh.Options())


@pytest.fixture(scope="session")
def tracker():
    return FaceTracker()


@pytest.fixture(scope="session")
def late_face(tmp_path_factory):
    """Two seconds at 25 frames a second, with a face from frame 27 on."""
    return appearing_face(tmp_path_factory.mktemp("late") / "late.mp4", appears=1.07)


@pytest.fixture(scope="session")
def dialog(tmp_path_factory):
    """Three seconds. The small face on the right moves its lips during the speech, the large one after it."""
    images = (two_faces(right_jaw=syllables(n)) if n < 30 else two_faces(syllables(n)) for n in range(75))
    return write_video(tmp_path_factory.mktemp("dialog") / "dialog.mp4", images, sound=voice(3, until=1.1))
