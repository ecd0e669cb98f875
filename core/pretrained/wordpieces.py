"""Words as a text model's pieces. Extraction and fine-tuning both read text through this."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from affectflow.pretrained.hub import Pretrained
from affectflow.words import Attached, join_words, word_spans

NO_WORD = -1
OVERLAP_SHARE = 0.25  # of a window, shared with its neighbour so that no piece lacks context


@dataclass(frozen=True)
class Window:
    """One input of the model, with its special tokens."""

    ids: tuple[int, ...]
    words: tuple[int, ...]
    """Per piece, the word that it is pooled into. `NO_WORD` for special tokens and for pieces that are
    only context here; every piece of the text is owned by exactly one window."""
    shared: tuple[tuple[int, int], ...] = ()
    """A piece's place and a further word in it, where an owned piece spans words that no space divides."""


class WordPieces:
    """A model's tokenizer. A text longer than the model's input becomes several windows; none is cut."""

    def __init__(self, model: Pretrained) -> None:
        from transformers import AutoConfig

        self._tokenizer = model.load_tokenizer()
        # RoBERTa-style models reserve two positions.
        positions = getattr(model.load(AutoConfig), "max_position_embeddings", 512)
        stated = self._tokenizer.model_max_length
        self._limit: int = stated if stated <= positions else positions - 2
        self.unknown_id: int = self._tokenizer.unk_token_id
        self.padding_id: int = self._tokenizer.pad_token_id or 0

    def windows(self, words: Sequence[str]) -> list[Window]:
        """Every word owns or shares a piece: the unknown token, if the tokenizer drops all of it."""
        # The text is tokenised whole, since byte-pair models mark a word by the space before it.
        encoded = self._tokenizer(
            join_words(words), return_offsets_mapping=True, split_special_tokens=True, verbose=False
        )
        starts = [start for start, _ in word_spans(words)]
        pieces: list[list[tuple[int, range]]] = [[] for _ in words]
        head: list[int] = []
        tail: list[int] = []
        edge = head
        for id_, (start, end), part in zip(
            encoded["input_ids"], encoded["offset_mapping"], encoded.sequence_ids(), strict=True
        ):
            if part is None:
                edge.append(id_)
            else:
                first = owner = bisect_right(starts, max(start, end - 1)) - 1
                while first and start < starts[first] and isinstance(words[first], Attached):
                    first -= 1
                pieces[owner].append((id_, range(first, owner)))
                edge = tail
        if edge is head:
            head, tail = head[:1], head[1:]
        covered = {other for word in pieces for _, others in word for other in others}
        for index, word in enumerate(pieces):
            if not word and index not in covered:
                word.append((self.unknown_id, range(0)))
        ids = [id_ for word in pieces for id_, _ in word]
        sharers = [others for word in pieces for _, others in word]
        owners = [index for index, word in enumerate(pieces) for _ in word]

        size = self._limit - len(head) - len(tail)
        context = int(size * OVERLAP_SHARE / 2)
        windows: list[Window] = []
        owned = 0
        while not windows or owned < len(ids):
            first = max(0, owned - context)
            last = min(len(ids), first + size)
            stop = last if last == len(ids) else last - context
            before, after = len(head) + owned - first, last - stop + len(tail)
            windows.append(
                Window(
                    (*head, *ids[first:last], *tail),
                    (*[NO_WORD] * before, *owners[owned:stop], *[NO_WORD] * after),
                    tuple((at, k) for at, others in enumerate(sharers[owned:stop], before) for k in others),
                )
            )
            owned = stop
        return windows
