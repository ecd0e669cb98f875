"""Word vectors for the names of classes, from a GloVe file or from a text model's embedding table."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from affectflow.errors import AffectflowError
from affectflow.pretrained.hub import Pretrained
from affectflow.pretrained.wordpieces import NO_WORD, WordPieces

Vectors = NDArray[np.float64]


def from_glove(path: Path, names: Sequence[str]) -> Vectors:
    """[names, D], of unit length. The file has a word and its numbers on each line."""
    wanted = {word.encode() for name in names for word in _words(name)}
    found: dict[str, Vectors] = {}
    with path.open("rb") as file:
        for line in file:
            word, _, numbers = line.partition(b" ")
            if word in wanted:
                try:
                    found[word.decode()] = np.array(numbers.split(), float)
                except ValueError:
                    continue  # Some releases have entries such as "at name@domain.com".
                wanted.remove(word)
                if not wanted:
                    break
    if wanted:
        raise AffectflowError(
            f"{path} has no vector for '{min(wanted).decode()}', which is in a class's name."
        )
    if len({len(vector) for vector in found.values()}) > 1:
        raise AffectflowError(f"The vectors in {path} differ in length.")
    return _unit([[found[word] for word in _words(name)] for name in names], names, path.name)


def from_model(model: Pretrained, names: Sequence[str]) -> Vectors:
    """[names, D], of unit length: the mean input embedding of each name's pieces."""
    from transformers import AutoModel

    pieces, table = (
        WordPieces(model),
        model.load_model(AutoModel).get_input_embeddings().weight.detach().numpy(),
    )
    parts = []
    for name in names:
        # After another word, since byte-pair models keep a word whole only if a space precedes it.
        windows = pieces.windows(["a", *_words(name)])
        ids = [i for w in windows for i, word in zip(w.ids, w.words, strict=True) if word not in (NO_WORD, 0)]
        if pieces.unknown_id in ids:
            raise AffectflowError(f"The model '{model.name}' does not know the class name '{name}'.")
        parts.append(list(table[ids].astype(float)))
    return _unit(parts, names, model.name)


def _words(name: str) -> list[str]:
    """A name with no letter or digit, such as an emoji, is one word."""
    return re.findall(r"[^\W_]+", name.lower()) or [name]


def _unit(parts: Sequence[Sequence[Vectors]], names: Sequence[str], source: str) -> Vectors:
    vectors = np.array([np.mean(part, 0) for part in parts])
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not (np.isfinite(lengths).all() and lengths.all()) or len(np.unique(vectors, axis=0)) < len(names):
        raise AffectflowError(
            f"{source} does not give each of the classes {', '.join(names)} its own vector."
        )
    return vectors / lengths
