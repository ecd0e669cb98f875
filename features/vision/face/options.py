"""The options that every extractor of faces has."""

from pydantic import Field

from affectflow.options import Options

FACE_LIBRARIES = "ai-edge-litert", "av", "opencv-python-headless"


class FaceOptions(Options):
    fps: float = Field(25, gt=0, le=240)
    """The most frames a second that are measured."""
    model_dir: str | None = None
    """A folder with Face Mesh's two files. By default they are downloaded once."""
