"""Made-up pairs that teach a model to copy numbers, names and emoji."""

import random
import re
import unicodedata
from collections.abc import Iterator, Sequence

from training.data.corpus import Pair

_NUMBER = re.compile(r"\d+")
_NAME = re.compile(r"\b[A-Z][a-z]{2,}\b")
_WORD = re.compile(r"\b[^\W\d]{3,}\b")
_ENDING = re.compile(r"\s*[.!?]*$")
_EMOJI = [
    chr(point)
    for point in (*range(0x2600, 0x27C0), *range(0x1F300, 0x1F650), *range(0x1F680, 0x1F700), *range(0x1F900, 0x1FB00))
    if unicodedata.category(chr(point)) == "So"
]
_EMOJI_MODIFIERS = ["\ufe0f", *map(chr, range(0x1F3FB, 0x1F400))]


def copying_pairs(pairs: Sequence[Pair], count: int, seed: int) -> Iterator[Pair]:
    """Yield `count` of the `pairs`, each with the same random number, name or emoji written into both of its sides.

    What is random cannot be remembered, so a model can only learn to copy it.
    """
    chance = random.Random(seed)

    def number() -> str:
        """A digit often repeats, since that is where a model loses count."""
        digits = str(chance.randrange(10))
        for _ in range(chance.choice((0, 1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 9))):
            digits += chance.choice((digits[-1], digits[-1], "0", *"0123456789"))
        return digits

    def name() -> str:
        first, second = (chance.choice(_WORD.findall(" ".join(chance.choice(pairs))) or ["ana"]) for _ in range(2))
        return (first[: chance.randint(2, 4)] + second[-chance.randint(2, 4) :]).capitalize()

    def emoji() -> str:
        symbols = chance.choices(_EMOJI, k=chance.choice((1, 1, 1, 2, 3)))
        return "".join(each + chance.choice(_EMOJI_MODIFIERS) * (chance.random() < 0.1) for each in symbols)

    def replaced(pair: Pair, pattern: re.Pattern[str], new: dict[str, str]) -> Pair:
        source, target = (pattern.sub(lambda match: new.get(match[0], match[0]), side) for side in pair)
        return source, target

    def with_emoji(pair: Pair) -> Pair:
        form, symbols = chance.choice(("{2} {0}{1}", "{0} {2}{1}", "{0}{1} {2}", "{0} {2}", "{0}{2}")), emoji()
        source, target = (form.format(body := _ENDING.sub("", side), side[len(body) :], symbols) for side in pair)
        return source, target

    # Each kind: where it goes, what goes there, and the pairs that have such a place on both sides.
    places_for = {
        pattern: [(pair, shared) for pair in pairs if (shared := _shared(pattern, pair))]
        for pattern in (_NUMBER, _WORD, _NAME)
    }
    kinds = [
        (pattern, make, places_for[pattern])
        for pattern, make in (
            (_NUMBER, lambda old: number()),
            (_WORD, lambda old: f"{old} {number()}"),
            (_NAME, lambda old: name()),
            (_WORD, lambda old: emoji()),
        )
        if places_for[pattern]
    ]
    for _ in range(count):
        if not kinds or chance.random() < 0.15:
            yield with_emoji(chance.choice(pairs))
        else:
            pattern, make, places = chance.choice(kinds)
            pair, shared = chance.choice(places)
            yield replaced(pair, pattern, {old: make(old) for old in shared})


def _shared(pattern: re.Pattern[str], pair: Pair) -> list[str]:
    return sorted(set(pattern.findall(pair[0])) & set(pattern.findall(pair[1])))
