"""Narrow models whose weights come from NumPy's frozen generator, so that no library's upgrade moves them."""

import zlib

import numpy as np
import torch
import transformers

SIZES = {"hidden_size": 8, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2}
PIECES = "[PAD] [UNK] [CLS] [SEP] [MASK] some of the scene ##s are slow . , a good book ##ish un ##book"


def text(folder):
    """With so few positions, a sentence takes several windows."""
    vocabulary = {piece: number for number, piece in enumerate(PIECES.split())}
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=12).save_pretrained(folder)
    config = transformers.BertConfig(vocab_size=len(vocabulary), max_position_embeddings=12, **SIZES)
    return _saved(config, folder)


def audio(folder):
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    config = transformers.Wav2Vec2Config(conv_dim=[8] * 7, num_conv_pos_embedding_groups=2, **SIZES)
    return _saved(config, folder)


def vision(folder):
    (folder / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor", "size": 32}'
    )
    return _saved(transformers.Dinov2Config(image_size=32, patch_size=16, **SIZES), folder)


def _saved(config, folder):
    model = transformers.AutoModel.from_config(config)
    for name, weights in model.named_parameters():
        drawn = np.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.5, weights.shape)
        weights.data = torch.from_numpy(drawn).float()
    model.save_pretrained(folder)
    return folder
