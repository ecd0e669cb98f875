from dataclasses import replace

import numpy as np
import torch
from transformers import AutoTokenizer

from affectflow.pretrained.hub import fetch
from affectflow.training.data.tokens import TokenTable, written_words
from affectflow.words import split_words
from tests.builders import store as stores

BERT = "google-bert/bert-base-uncased"
TEXT = "これはとても ดีมาก ok"


def test_a_fine_tuned_model_reads_a_store_s_sentence_as_it_was_written(tmp_path, monkeypatch):
    words, aligned = split_words(TEXT), stores._aligned

    def with_text(*arguments):
        row = aligned(*arguments)
        spoken = [replace(row.words[0], text=word) for word in words]
        return replace(row, annotated=replace(row.annotated, text=TEXT), words=spoken)

    monkeypatch.setattr(stores, "_aligned", with_text)
    store = stores.write_store(tmp_path, stores.make_rows((1, 1, 1)))
    table = TokenTable(fetch(BERT), written_words(store), torch.device("cpu"))
    ids = table.tokens(np.array([0]), np.zeros((1, len(words)), bool)).ids
    assert ids[0].tolist() == AutoTokenizer.from_pretrained(fetch(BERT).path)(TEXT)["input_ids"]


def test_erasing_a_word_erases_a_piece_that_it_shares():
    model = fetch("FacebookAI/roberta-base")
    tokenizer = AutoTokenizer.from_pretrained(model.path)
    words = split_words("の魔 ok")  # RoBERTa has one piece for the first two characters.
    assert len(tokenizer.tokenize("の魔")) == 1
    ids = (
        TokenTable(model, [words], torch.device("cpu"))
        .tokens(np.array([0]), np.array([[True, False, False]]))
        .ids
    )
    assert tokenizer.convert_ids_to_tokens(ids[0, 1:-1]) == ["<unk>", "Ġok"]
