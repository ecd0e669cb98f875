import numpy as np
import pytest
import torch
import transformers

from affectflow.errors import AffectflowError
from affectflow.features.vision.hf_vision import HfVision
from affectflow.features.vision.image_model import ImageModel
from affectflow.pipeline.demo.face import draw_face
from affectflow.pretrained.hub import fetch
from tests.builders.video import clip_of

TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
TINY_IMAGE = {**TINY, "image_size": 32, "patch_size": 16}


@pytest.fixture(scope="module")
def dinov2():
    return HfVision(HfVision.Options())


def test_prepare_names_the_model_and_its_revision():
    found = HfVision.prepare(HfVision.Options())
    assert (found["model"], len(found["revision"])) == ("facebook/dinov2-small", 40)


def test_a_face_appears_at_its_video_frame(dinov2, late_face):
    frames = dinov2.extract(clip_of(late_face, start=0.8, end=1.4))
    assert frames.start == pytest.approx([0, 0.2, 0.28, 0.4])
    assert frames.end == pytest.approx([0.2, 0.28, 0.4, 0.6])
    assert frames.valid.tolist() == [False, False, True, True]


def test_values_are_the_models_embedding_of_the_levelled_crop(dinov2, tracker, dialog):
    clip = clip_of(dialog, end=0.2, crop=(0.5, 0, 1, 1))
    crop = list(tracker.crops(clip, 224))[2].image
    pixels = (crop / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.no_grad():
        model = fetch("facebook/dinov2-small").load(transformers.AutoModel)
        expected = model(torch.tensor(pixels).float().permute(2, 0, 1)[None]).pooler_output.numpy()
    assert dinov2.extract(clip).values == pytest.approx(expected, abs=1e-3)


def test_a_faceless_clip_is_invalid(dinov2, late_face):
    frames = dinov2.extract(clip_of(late_face, end=0.08))
    assert (frames.values.shape, frames.valid.tolist()) == ((1, 384), [False])
    assert frames.problems[0].reason == "no face found"


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("ViTForImageClassification", TINY_IMAGE),
        ("ViTMAEModel", TINY_IMAGE),
        ("CLIPModel", {"vision_config": TINY_IMAGE, "text_config": TINY}),
        ("ResNetModel", {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}),
    ],
)
@pytest.mark.parametrize("pooling", ["model", "mean"])
def test_other_families_give_one_vector_that_nothing_random_touches(tmp_path, name, config, pooling):
    family = getattr(transformers, name)
    family(family.config_class(**config)).save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor", "size": 32}'
    )
    images = [draw_face((32, 32)), draw_face((32, 32), jaw=1)]
    first, second = (ImageModel(fetch(str(tmp_path)), pooling).embed(images) for _ in range(2))
    assert first.shape == (2, 16)
    assert first == pytest.approx(second, abs=1e-5)
    assert np.abs(first[0] - first[1]).max() > 1e-4


def test_a_text_model_is_refused(tmp_path):
    transformers.BertModel(transformers.BertConfig(**TINY, vocab_size=10)).save_pretrained(tmp_path)
    with pytest.raises(AffectflowError, match="not an image model"):
        HfVision.prepare(HfVision.Options(model=str(tmp_path)))
