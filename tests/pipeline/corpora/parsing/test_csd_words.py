import numpy as np

from affectflow.features.published.sequences import Sequences, word_entry
from affectflow.pipeline.corpora.parsing.csd_words import TimedWords
from tests.builders.corpora_features import ticks, write_csd


def test_a_token_of_several_words_shares_its_span_and_its_vector(tmp_path):
    tokens = np.array([[b"well--it"], [b"sp"], ["很好".encode()]])
    write_csd(tmp_path / "words.csd", "words", {"video": (tokens, ticks(3, 1.0))})
    write_csd(tmp_path / "glove.csd", "glove", {"video": (np.eye(3), ticks(3, 1.0))})
    words = TimedWords(Sequences(tmp_path / "words.csd"), "stored")
    said = words.within("video", 0, 3, Sequences(tmp_path / "glove.csd"))
    assert (said.text, said.times) == ("well--it 很好", ((0, 0.5), (0.5, 1), (2, 2.5), (2.5, 3)))
    assert said.vectors.entry == word_entry("video", [0, 0, 2, 2])
