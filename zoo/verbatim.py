"""What a translation should keep as it is written: numbers and symbols. A network can drop, change or invent them."""

import re
import unicodedata

_NUMBER = re.compile(r"\d{1,3}(?:[,.'’\s]\d{3})+(?!\d)|\d+")  # languages differ in what they put between thousands
_DIGITS = re.compile(r"\d+")
_SYMBOLS = "So", "Cn"  # an emoji that is newer than this Python has no category
_RARE = re.compile(r"[^\w\x00-\xff]")  # Latin-1's symbols, such as the degree sign, stand in for words


def missing(source: str, output: str) -> list[str]:
    """Return the source's numbers and symbols, such as emoji, that the output lacks.

    A lone digit does not count, since it is often rightly spelt out.
    """
    lost = symbols_only_in(source, output)
    if numbers := [each for each in _NUMBER.findall(source) if len(each.lstrip("0")) > 1]:
        runs = set(_DIGITS.findall(output))
        whole = runs | set(map(_joined, _NUMBER.findall(output)))
        lost += [each for each in numbers if _joined(each) not in whole and not runs >= set(_DIGITS.findall(each))]
    return list(dict.fromkeys(lost))


def symbols_only_in(text: str, other: str) -> list[str]:
    """Return the symbols of `text` that the `other` lacks. U+FFFD, which broken bytes turn into, is one too."""
    rare = dict.fromkeys(_RARE.findall(text))
    return [each for each in rare if unicodedata.category(each) in _SYMBOLS and each not in other]


def _joined(number: str) -> str:
    return "".join(_DIGITS.findall(number))
