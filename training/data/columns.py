"""Find the source and target columns of a table, under any title and header."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from training.data.tables import Row
from zoo.errors import ZooError, unknown

_SOURCE_NAMES = "source|src|input|prompt|question|q|original|원문|질문|입력"
_TARGET_NAMES = "target|tgt|trg|output|response|reply|answer|a|translation|reference|번역문|번역|답변|대답|출력"
_LANGUAGE_NAMES = (
    "en|ko|kr|de|fr|es|it|pt|ru|ja|jp|zh|vi|nl|ar|tr|eng|kor|deu|ger|fra|spa|jpn|english|korean|german|deutsch|french"
    "|français|spanish|español|italian|portuguese|russian|japanese|chinese|vietnamese|dutch|arabic|turkish"
    "|영어|한국어|한글|독일어|프랑스어|일본어|중국어|영문|국문"
)
_AFFIX = r"(?:[\s_-]?(?:text|sentence|\(.*\)))?"
_SOURCE, _TARGET, _LANGUAGE = (
    re.compile(rf"(?:(?:text|sentence)[\s_-])?(?:{names}){_AFFIX}")
    for names in (_SOURCE_NAMES, _TARGET_NAMES, _LANGUAGE_NAMES)
)
_ROWS_ABOVE_DATA = 20
_ROWS_THAT_DECIDE = 20_000


def pairs_in(
    table: Iterable[Row], name: str, columns: Sequence[str] | None, headed: bool, directions: list[tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    """Yield each row's source and target. A row with more cells than the table is wide gives a blank pair.

    `columns` chooses them by header or by number from 1. `headed` says that the first row is known to be a header.
    `directions` collects the languages that headers name, so that a later table may have them the other way round.
    """
    rest = (row for row in table if any(map(str.strip, row)))
    rows = list(islice(rest, _ROWS_THAT_DECIDE))
    header_at = 0 if headed else _find_header(rows, columns)
    header = [] if header_at is None or not rows else [_folded(cell) for cell in rows[header_at]]
    rows = rows if header_at is None else rows[header_at + 1 :]
    if not rows:
        return
    width = len(header) or Counter(map(len, rows)).most_common(1)[0][0]
    source, target = _chosen(columns, header, width, name) if columns else _guessed(rows, header, width, name)
    if header and not columns and all(_LANGUAGE.fullmatch(header[column]) for column in (source, target)):
        if (header[target], header[source]) in directions:
            source, target = target, source
        directions.append((header[source], header[target]))
    for row in chain(rows, rest):
        if len(row) != width:
            row = [""] * width if any(map(str.strip, row[width:])) else row + [""] * (width - len(row))
        yield row[source], row[target]


def _folded(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).strip().casefold()


def _find_header(rows: list[Row], columns: Sequence[str] | None) -> int | None:
    """A header holds the names asked for, or two usual column names, or a word at the top of a column of numbers."""
    asked = {_folded(column) for column in columns or () if not column.isdecimal()}
    top = [[_folded(cell) for cell in row] for row in rows[:_ROWS_ABOVE_DATA]]
    for index, cells in enumerate(top):
        usual = sum(any(names.fullmatch(cell) for names in (_SOURCE, _TARGET, _LANGUAGE)) for cell in set(cells))
        tops_numbers = len(top) > index + 2 and any(
            not cell.isdecimal() and all(column < len(row) and row[column].isdecimal() for row in top[index + 1 :])
            for column, cell in enumerate(cells)
        )
        if (asked and asked <= set(cells)) or usual >= 2 or (tops_numbers and sum(map(bool, cells)) >= 2 < len(cells)):
            return index
        if index and len(cells) == len(top[index - 1]) == len(top[-1]) and all(cells) and all(top[index - 1]):
            break  # two full rows in a row: the data has begun
    return None


def _chosen(columns: Sequence[str], header: list[str], width: int, name: str) -> list[int]:
    if len(columns) != 2:
        raise ZooError("--columns takes the source and the target, by header or by number, as in --columns 1,2.")
    numbers = {str(index + 1): index for index in range(width)}
    known = numbers | {cell: index for index, cell in enumerate(header) if cell}
    for column in columns:
        if _folded(column) not in known:
            raise unknown(f"column of {name}", column, known)
    return [known[_folded(column)] for column in columns]


def _guessed(rows: list[Row], header: list[str], width: int, name: str) -> list[int]:
    sources, targets, languages = (
        [index for index, cell in enumerate(header) if names.fullmatch(cell)] for names in (_SOURCE, _TARGET, _LANGUAGE)
    )
    if len(sources) == len(targets) == 1:
        return sources + targets
    if len(languages) == 2:
        return languages
    if width == 2:
        return [0, 1]
    with_text = [index for index in range(width) if _holds_text([row[index] for row in rows if index < len(row)])]
    if len(with_text) == 2:
        return with_text
    first = " | ".join(cell[:30] for cell in header or rows[0])
    raise ZooError(
        f"Cannot tell the source and target among the columns of {name} ({first}). "
        "Choose them with --columns, by header or by number, as in --columns 1,2."
    )


def _holds_text(cells: list[str]) -> bool:
    """False for a column that is empty, or of numbers and dates, or Tatoeba's attribution."""
    return sum(any(map(str.isalpha, cell)) and not cell.startswith("CC-BY") for cell in cells) > len(cells) / 2
