"""PocketSphinx's acoustic model: triphones of three states, each a mixture of its phone's 128 Gaussians."""

import re
import struct
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

STATES = 3  # per phone, passed from left to right
STREAMS, CEPSTRA = 3, 13  # cepstra, their slopes and their curvatures are modelled apart
GAUSSIANS = 128  # per phone and stream
LEAST_VARIANCE = 1e-4
WEIGHT_STEP = 1024 * np.log(1.0001)  # nats; a mixture weight is stored as a byte that counts these
# Both in bits below the nearest Gaussian's density:
FAR = 40.0  # a smaller density adds nothing, and could give slow denormal numbers
WORST_MATCH = 19.0  # the floor of one stream's likelihood, so that a click or a slip cannot decide the path
PHONE_RECORD = np.dtype([("sequence", "<i4"), ("transitions", "<i4"), ("context", "u1", 4)])

Singles = NDArray[np.float32]
PhoneState = tuple[int, int]
"""A base phone, and one of its senones."""


class Position(IntEnum):
    """Of a phone in its word, as the model numbers them."""

    INSIDE, FIRST, LAST, ALONE = range(4)


class AcousticModel:
    """A senone is a state's mixture. Many triphones share one, but never those of two base phones.

    The base phones' own senones come first, in the phones' order.
    """

    def __init__(self, folder: Path) -> None:
        senone_count = self._read_triphones((folder / "mdef").read_bytes())
        count = len(self.phones)

        counts = _floats(folder / "transition_matrices", (count, STATES, STATES + 1))
        chances = counts / counts.sum(axis=2, keepdims=True)
        self.stay: list[list[float]] = np.log(chances.diagonal(0, 1, 2)).tolist()
        self.leave: list[list[float]] = np.log(chances.diagonal(1, 1, 2)).tolist()
        """[phone][state]: log probabilities."""

        shape = count, STREAMS, GAUSSIANS, CEPSTRA
        mean = _floats(folder / "means", shape).astype(np.float64)
        variance = np.maximum(_floats(folder / "variances", shape), LEAST_VARIANCE, dtype=np.float64)
        constant = -0.5 * (mean**2 / variance + np.log(2 * np.pi * variance)).sum(axis=3, keepdims=True)
        # A Gaussian's log density is linear in x², x and 1. It is in bits, since exp2 is quicker than exp.
        nats = np.concatenate([-0.5 / variance, mean / variance, constant], axis=3)
        self._quadratics = (nats / np.log(2)).astype(np.float32)

        steps = np.fromfile(folder / "sendump", np.uint8)[-STREAMS * GAUSSIANS * senone_count :]
        weights = np.exp(steps * np.float32(-WEIGHT_STEP)).reshape(STREAMS, GAUSSIANS, senone_count)
        self._weights = np.ascontiguousarray(weights.transpose(0, 2, 1))

    def _read_triphones(self, content: bytes) -> int:
        """The file opens with a description of its own layout. Gives the number of senones."""
        place = 12 + struct.unpack_from("<i", content, 8)[0]
        bases, phones, _, _, senones, _, sequences, _, tree_nodes, _ = struct.unpack_from(
            "<10i", content, place
        )
        place += 40
        names = content[place:].split(b"\0", bases)[:bases]
        self.phones = {name.decode(): number for number, name in enumerate(names)}
        place += -(-(sum(map(len, names)) + bases) // 4) * 4 + 8 * tree_nodes
        records = np.frombuffer(content, PHONE_RECORD, phones, place)
        states = np.frombuffer(content, "<i2", sequences * STATES, place + records.nbytes + 4)
        by_record = states.reshape(sequences, STATES)[records["sequence"]]

        # A triphone that was never seen borrows from another position in the word, or else is its base phone.
        position, *context = records["context"][bases:].T
        table = np.empty((len(Position), bases, bases, bases, STATES), np.int16)
        table[:] = by_record[:bases, None, None]
        for other in reversed(Position):
            table[:, *(part[position == other] for part in context)] = by_record[bases:][position == other]
        table[position, *context] = by_record[bases:]
        self.senones = table
        """[position, phone, phone before, phone after, state]"""
        return senones

    def costs(self, features: Singles, sounds: Sequence[PhoneState]) -> Singles:
        """[T, sounds] from `features` [streams, cepstra, T] and sorted `sounds`.

        A cost is a log likelihood ratio in nats: how much better the best state of any base phone matches
        the frame. Noise lowers all likelihoods alike, and so leaves this much as it is.
        """
        terms = np.concatenate([features**2, features, np.ones_like(features[:, :1])], axis=1)
        # NumPy's maximum of two arrays takes a fifth of the time that it takes with a number.
        densities, least = np.full((2, STREAMS, GAUSSIANS, terms.shape[2]), -FAR, np.float32)
        wanted = {phone: [senone for _, senone in group] for phone, group in groupby(sounds, itemgetter(0))}
        nearest, mixtures = [], []
        for phone, quadratics in enumerate(self._quadratics):
            np.matmul(quadratics, terms, out=densities)
            nearest.append(densities.max(axis=1, keepdims=True))
            densities -= nearest[-1]
            np.exp2(np.maximum(densities, least, out=densities), out=densities)
            senones = [*range(phone * STATES, (phone + 1) * STATES), *wanted.get(phone, ())]
            mixtures.append(np.log2(self._weights[:, senones] @ densities) + nearest[-1])
        ordered = [*(part[:, :STATES] for part in mixtures), *(part[:, STATES:] for part in mixtures)]
        bits = np.maximum(np.concatenate(ordered, axis=1), np.max(nearest, axis=0) - WORST_MATCH).sum(axis=0)
        plain, asked = np.split(bits * np.float32(np.log(2)), [len(self.phones) * STATES])
        return np.ascontiguousarray((plain.max(axis=0) - asked).T)


def _floats(path: Path, shape: tuple[int, ...]) -> Singles:
    """The values lie between a header and a checksum."""
    content, count = path.read_bytes(), int(np.prod(shape))
    return np.frombuffer(content, "<f4", count, len(content) - 4 * (count + 1)).reshape(shape)


def read_dictionary(path: Path) -> dict[str, list[str]]:
    """Each word's pronunciations. A second one is listed as `word(2)`."""
    words = defaultdict(list)
    for word, phones in re.findall(r"^([^ (]+)\S* (.+)", path.read_text(), re.MULTILINE):
        words[word].append(phones)
    return dict(words)
