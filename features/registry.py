"""The extractors, by their `kind`."""

from affectflow.features.extractor import Extractor
from affectflow.registry import Registry

EXTRACTORS: Registry[Extractor] = Registry(
    "extractor",
    "affectflow.features.extractor:Extractor",
    {
        "hf_text": "affectflow.features.text.hf_text:HfText",
        "opensmile": "affectflow.features.audio.opensmile:OpenSmile",
        "covarep": "affectflow.features.audio.covarep.extractor:Covarep",
        "librosa": "affectflow.features.audio.librosa:Librosa",
        "hf_audio": "affectflow.features.audio.hf_audio:HfAudio",
        "facemesh": "affectflow.features.vision.facemesh:FaceMesh",
        "openface": "affectflow.features.vision.openface:OpenFace",
        "hf_vision": "affectflow.features.vision.hf_vision:HfVision",
        "feature_table": "affectflow.features.tables.feature_table:FeatureTable",
        "joined": "affectflow.features.joined:Joined",
        "published_text": "affectflow.features.published.extractors:PublishedText",
        "published_audio": "affectflow.features.published.extractors:PublishedAudio",
        "published_vision": "affectflow.features.published.extractors:PublishedVision",
    },
)
