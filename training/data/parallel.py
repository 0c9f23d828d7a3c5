"""A run's parallel text, of any size: read once, kept on disk, and split for validation."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress

import numpy as np

from training.data.corpus import Pair, clean_pairs, hashes
from training.data.spool import Spool


class ParallelText:
    """The cleaned pairs of several `parts`, such as files. Memory holds a few numbers for each pair, and no text."""

    def __init__(self, parts: Sequence[Iterable[Pair]], dropped: Counter[str]) -> None:
        self.dropped = dropped
        self._spool = Spool(
            f"{number}\t{source}\t{target}"
            for number, part in enumerate(parts)
            for source, target in clean_pairs(part, dropped)
        )
        self.source_keys = hashes(line.split("\t")[1] for line in self._spool)
        self.kept = np.ones(len(self.source_keys), bool)

    def __len__(self) -> int:
        return int(self.kept.sum())

    def rows(self, chosen: np.ndarray | None = None) -> Iterator[tuple[int, str, str]]:
        """Yield the part's number, the source and the target of each kept pair, or of each `chosen` one."""
        for line in compress(self._spool, self.kept if chosen is None else chosen):
            part, source, target = line.split("\t")
            yield int(part), source, target

    def pairs(self, chosen: np.ndarray | None = None) -> Iterator[Pair]:
        """Yield the same without the part."""
        return ((source, target) for _, source, target in self.rows(chosen))

    def sample(self, count: int) -> list[Pair]:
        """Return about `count` of the kept pairs, from all over the text, or all if they are fewer."""
        return list(self.pairs(self.kept & (np.random.default_rng(0).random(len(self.kept)) * len(self) < count)))
