"""Parallel text: reading it from files, cleaning it, and holding part of it out."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, zip_longest
from pathlib import Path

import numpy as np

from training.data.columns import pairs_in
from training.data.tables import delimited_rows, json_rows
from zoo.errors import ZooError
from zoo.files import PathLike, read_lines

Pair = tuple[str, str]

_BLANK = "blank on a side, or with stray cells"
_INVISIBLE = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], " ") | {0xFEFF: ""}


@dataclass(frozen=True)
class FileFormat:
    """What a user can say about their files where these do not speak for themselves."""

    encoding: str = "utf-8"
    columns: Sequence[str] | None = None
    delimiter: str | None = None
    directions: list[tuple[str, str]] = field(default_factory=list)  # of the tables that have been read in this form


@dataclass
class Corpus:
    """Pairs of source and target that are few enough for memory, and how many were dropped for each reason."""

    pairs: list[Pair]
    dropped: Counter[str] = field(default_factory=Counter)

    @classmethod
    def cleaned(cls, pairs: Iterable[Pair]) -> "Corpus":
        """Keep what `clean_pairs` yields."""
        dropped: Counter[str] = Counter()
        return cls(list(clean_pairs(pairs, dropped)), dropped)

    def hold_out(self, count: int, side: int = 0) -> tuple["Corpus", "Corpus"]:
        """Return the rest, and every pair of `count` distinct sentences of that `side`, chosen by their hash."""
        held = held_out(hashes(pair[side] for pair in self.pairs), count)
        return Corpus(list(compress(self.pairs, ~held)), self.dropped), Corpus(list(compress(self.pairs, held)))


@dataclass(frozen=True)
class TestSet:
    """Sources, each with one or more right answers."""

    sources: list[str]
    references: list[list[str]]
    dropped: Counter[str] = field(default_factory=Counter)

    @classmethod
    def by_line(cls, corpus: Corpus) -> "TestSet":
        """One item for each pair."""
        return cls([source for source, _ in corpus.pairs], [[target] for _, target in corpus.pairs], corpus.dropped)

    @classmethod
    def by_source(cls, corpus: Corpus) -> "TestSet":
        """One item for each distinct source, with all its targets."""
        targets: dict[str, list[str]] = {}
        for source, target in corpus.pairs:
            targets.setdefault(source, []).append(target)
        return cls(list(targets), list(targets.values()))

    def digest(self) -> str:
        """Return a fingerprint of the items."""
        return digest([source, *targets] for source, targets in zip(self.sources, self.references, strict=True))


def digest(rows: Iterable[Sequence[str]]) -> str:
    """Return a fingerprint of rows of text."""
    fingerprint = hashlib.sha256()
    for row in rows:
        fingerprint.update(("\t".join(row) + "\n").encode(errors="replace"))
    return fingerprint.hexdigest()[:16]


def clean(text: str) -> str:
    """NFC, with single spaces between words."""
    return " ".join(unicodedata.normalize("NFC", text if text.isprintable() else text.translate(_INVISIBLE)).split())


def clean_pairs(pairs: Iterable[Pair], dropped: Counter[str]) -> Iterator[Pair]:
    """Normalise each side. Drop whole any pair with a blank side, and count it in `dropped`."""
    for source, target in pairs:
        pair = clean(source), clean(target)
        if all(pair):
            yield pair
        else:
            dropped[_BLANK] += 1


def reasons(dropped: Counter[str]) -> str:
    """Return the counts as a remark that can follow a word, or nothing."""
    counts = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)
    return f" (dropped: {counts})" if counts else ""


def hashes(texts: Iterable[str]) -> np.ndarray:
    """Return a 64-bit number for each text, the same in every run."""
    digests = (hashlib.sha256(text.encode(errors="replace")).digest() for text in texts)
    return np.fromiter((int.from_bytes(each[:8]) for each in digests), "uint64")


def held_out(keys: np.ndarray, count: int) -> np.ndarray:
    """Mark every place of the `count` smallest distinct `keys`."""
    return np.isin(keys, np.unique(keys)[:count])


def read_pairs(path: PathLike, target_path: PathLike | None = None, form: FileFormat | None = None) -> Iterator[Pair]:
    """Yield the pairs of two line-aligned files, or of one table, as they are written."""
    form = form or FileFormat()
    if target_path is None:
        return parse_table(read_lines(path, form.encoding), str(path), form)
    return ((source, target) for source, target in aligned_lines([path, target_path], form.encoding))


def read_corpus(path: PathLike, target_path: PathLike | None = None, form: FileFormat | None = None) -> Corpus:
    """Return the cleaned pairs of two line-aligned files, or of one table."""
    return Corpus.cleaned(read_pairs(path, target_path, form))


def read_test_set(path: PathLike, target_paths: Sequence[PathLike] = (), form: FileFormat | None = None) -> TestSet:
    """Read one table, or a file of sources with a line-aligned file for each reference."""
    form = form or FileFormat()
    if not target_paths:
        return TestSet.by_line(read_corpus(path, form=form))
    lines = aligned_lines([path, *target_paths], form.encoding)
    items = [(clean(source), list(filter(None, map(clean, targets)))) for source, *targets in lines]
    kept = [item for item in items if all(item)]
    dropped = Counter({_BLANK: len(items) - len(kept)})
    return TestSet([source for source, _ in kept], [references for _, references in kept], dropped)


def parse_table(lines: Iterable[str], name: str, form: FileFormat) -> Iterator[Pair]:
    """Yield the pairs in the lines of a TSV, CSV or JSON Lines file called `name`."""
    is_json = bool({".jsonl", ".ndjson", ".json"} & set(Path(name.lower()).suffixes[-2:]))
    rows = json_rows(lines, name) if is_json else delimited_rows(lines, name, form.delimiter)
    return pairs_in(rows, name, form.columns, is_json, form.directions)


def aligned_lines(paths: Sequence[PathLike], encoding: str = "utf-8") -> Iterator[tuple[str, ...]]:
    """Yield line N of every file together. They must have equally many, but blank lines at the end do not count."""
    whole_rows, more, unequal = 0, np.zeros(len(paths), int), False
    for row in zip_longest(*(read_lines(path, encoding) for path in paths)):
        if None not in row:
            whole_rows += 1
            yield row
        else:
            more += [line is not None for line in row]
            unequal = unequal or any(line and line.strip() for line in row)
    if unequal:
        counts = " and ".join(f"{path} has {n:,} lines" for path, n in zip(paths, whole_rows + more, strict=True))
        raise ZooError(f"{counts}. Line N of each file must belong with line N of the others.")
