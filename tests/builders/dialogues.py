"""Generated rows in dialogues."""

from dataclasses import replace

import numpy as np

from affectflow.store.aligned import Steps
from tests.builders.store import CLASSES, make_rows

DIALOGUE_METHODS = ("gcnet", "momke", "sdt")


def in_dialogues(rows, turns=4, speakers="abab"):
    return [
        replace(row, recording=f"talk_{n // turns}", position=n % turns, speaker=speakers[n % len(speakers)])
        for n, row in enumerate(rows)
    ]


def told_by_the_previous_turn(sizes, turns=4, clock=False):
    """Each turn shows a random class, and has that of the turn before it. A first turn's is random.

    With `clock`, a turn's values also show its place. The rows are in no order.
    """
    generator, found, before = np.random.default_rng(0), [], None
    for row in in_dialogues(make_rows(sizes, CLASSES, longest=1), turns):
        cue, steps = generator.integers(3), {}
        for key, old in row.steps.items():
            values = generator.normal(0, 0.1, old.values.shape).astype(np.float32)
            values[:, cue] += 1
            if clock and key[0] == "text":
                values[:, 3 + row.position] += 1
            steps[key] = Steps(values, np.ones(len(values), bool))
        label = CLASSES.classes[before if row.position else generator.integers(3)]
        found.append(replace(row, label=label, steps=steps))
        before = cue
    return [found[place] for place in generator.permutation(len(found))]
