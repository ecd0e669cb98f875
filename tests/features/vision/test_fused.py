import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from hypothesis import given, settings
from hypothesis import strategies as st

from affectflow.features.media.video import Video
from affectflow.features.vision.face.fused import FusedLayers
from affectflow.features.vision.face.networks import Mesh, Square
from affectflow.features.vision.face.weights import MESH, find_weights
from affectflow.records import Media


@pytest.fixture(scope="module")
def layers():
    content = (find_weights() / MESH).read_bytes()
    plain = OpResolverType.BUILTIN_REF
    reference = Interpreter(
        model_content=content, experimental_op_resolver_type=plain, experimental_preserve_all_tensors=True
    )
    reference.allocate_tensors()
    return FusedLayers(content), reference


@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_fused_layers_compute_what_litert_does(layers, seed):
    fused, reference = layers
    image = np.random.default_rng(seed).integers(256, size=(192, 192, 3), dtype=np.uint8)
    reference.set_tensor(0, np.float32(image[None] / 255))
    reference.invoke()
    expected = reference.get_tensor(Interpreter(model_content=fused.rest).get_input_details()[0]["index"])
    found = np.zeros_like(expected)
    fused.run(image, found)
    assert expected.std() > 0.1
    assert np.abs(found - expected).max() < 1e-4


def test_points_are_the_same_with_and_without_fusing(late_face):
    (picture,) = Video(Media(str(late_face), start=1.96), 25)
    fused, plain = (Mesh(find_weights(), fused)(picture, Square(160, 130, 190)) for fused in (True, False))
    assert np.abs(fused.points - plain.points).max() < 1e-3
