"""The states that a transcript's sound passes through: any pronunciation of each word, and any pauses."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from affectflow.features.timing.hmm.model import STATES, AcousticModel, PhoneState, Position

NO_WORD = -1
SILENCE = "SIL"
PAUSE_CHANCE = -10.0  # the log probability of a pause between two words
DWELL_COST = 0.75  # nats for each further frame in a word's state, so that words do not stretch over pauses

Exits = list[tuple[int, float]]
"""States, each with the log probability of leaving it."""
Junction = dict[tuple[int, int], Exits]
"""The ways out of a word, by its last phone and the next phone, for which that was shaped."""


class Graph:
    """States are numbered in the transcript's order. State 0 is the start, and lasts no frame."""

    def __init__(self, model: AcousticModel, words: Sequence[Sequence[str]]) -> None:
        """`words` holds each word's pronunciations, such as `DH AH` and `DH IY`."""
        self._model, self._silence = model, model.phones[SILENCE]
        self.sources: list[Exits] = [[]]
        """Per state, the ways into it."""
        self.words = [NO_WORD]
        self.sounds: list[PhoneState] = [(self._silence, self._silence * STATES)]

        spelt = [[[model.phones[name] for name in way.split()] for way in word] for word in words]
        exits: Junction = {(self._silence, self._silence): [(0, 0.0)]}
        for number, ways in enumerate(spelt):
            ends = self._add_pause(exits)
            # The first word may follow the start itself, as if after a pause.
            exits |= {(self._silence, way[0]): ends if number == 0 else ends[-1:] for way in ways}
            following = {self._silence, *(way[0] for word in spelt[number + 1 : number + 2] for way in word)}
            entries, exits = exits, defaultdict(list)
            for way in ways:
                self._add_word(number, way, entries, sorted(following), exits)
        self.ends = self._add_pause(exits)

    def _add_pause(self, exits: Junction) -> Exits:
        """Gives the ways into the pause, and last the way out of it."""
        silence = self._silence
        ends = [way for (_, after), ways in exits.items() if after == silence for way in ways]
        entries = [(state, chance + PAUSE_CHANCE) for state, chance in ends]
        return [*ends, self._add_phone(NO_WORD, Position.INSIDE, silence, silence, silence, entries)]

    def _add_word(
        self, number: int, phones: list[int], entries: Junction, following: list[int], exits: Junction
    ) -> None:
        """Its outer phones have a copy for each phone that may be their neighbour."""
        sources = {before: ways for (before, after), ways in entries.items() if after == phones[0]}
        for place, phone in enumerate(phones[:-1]):
            position = Position.INSIDE if place else Position.FIRST
            copies = [
                self._add_phone(number, position, phone, before, phones[place + 1], ways)
                for before, ways in sources.items()
            ]
            sources = {phone: copies}
        position = Position.LAST if len(phones) > 1 else Position.ALONE
        for (before, ways), after in product(sources.items(), following):
            exits[phones[-1], after].append(
                self._add_phone(number, position, phones[-1], before, after, ways)
            )

    def _add_phone(
        self, word: int, position: Position, phone: int, before: int, after: int, entries: Exits
    ) -> tuple[int, float]:
        model = self._model
        for place, senone in enumerate(model.senones[position, phone, before, after].tolist()):
            state = len(self.sources)
            stay = model.stay[phone][place] - DWELL_COST * (word != NO_WORD)
            self.sources.append([(state, stay), *entries])
            self.words.append(word)
            self.sounds.append((phone, senone))
            entries = [(state, model.leave[phone][place])]
        return entries[0]
