"""A corpus as tokens. It is tokenised once, into files that are mapped into memory and not read."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zoo.batches import Sequences
from zoo.text.tokenizer import Tokenizer
from zoo.weights import read_arrays, write_arrays

CACHE_FILES = _INDEX, _SOURCES, _TARGETS = "index.safetensors", "sources", "targets"
_PAIRS_AT_ONCE = 20_000


class Example(NamedTuple):
    """One pair as the model will read it, with any prefix."""

    source: str
    target: str
    weight: float  # how often an epoch has it
    backward: bool  # it goes from the corpus's target to its source


@dataclass(frozen=True)
class Examples:
    """The columns of many an `Example`."""

    sources: Sequences
    targets: Sequences
    weights: np.ndarray
    backward: np.ndarray

    @classmethod
    def cached(cls, folder: Path, examples: Iterable[Example], tokenizer: Tokenizer) -> "Examples":
        """Tokenise the `examples` into `folder`, unless an interrupted run has left them there."""
        dtype = np.min_scalar_type(len(tokenizer))
        if not (folder / _INDEX).exists():
            _write(folder, examples, tokenizer, dtype)
        index, _ = read_arrays(folder / _INDEX)
        sides = (Sequences(np.memmap(folder / side, dtype, "r"), index[side]) for side in (_SOURCES, _TARGETS))
        return cls(next(sides), next(sides), index["weights"], index["backward"])

    @property
    def forward(self) -> np.ndarray:
        """The numbers of the examples that are trained on from source to target."""
        return np.flatnonzero((self.weights > 0) & ~self.backward)

    def drawn(self, random: np.random.Generator, backward_too: bool) -> np.ndarray:
        """Return an epoch's example numbers. One of weight 2.3 comes twice, and a third time in 30% of epochs."""
        times = np.floor(self.weights + random.random(len(self.weights))).astype("int32")
        drawn = np.repeat(np.arange(len(times)), times * (backward_too | ~self.backward))
        return drawn if len(drawn) else self.forward


def _write(folder: Path, examples: Iterable[Example], tokenizer: Tokenizer, dtype: np.dtype) -> None:
    """The index goes last: a cache that has one is whole."""
    folder.mkdir(exist_ok=True)
    rest, parts = iter(examples), []
    with (folder / _SOURCES).open("wb") as source_file, (folder / _TARGETS).open("wb") as target_file:
        while some := list(islice(rest, _PAIRS_AT_ONCE)):
            source_texts, target_texts, weights, backward = zip(*some, strict=True)
            sources = Sequences.of(tokenizer.encode(source_texts))
            targets = Sequences.of(tokenizer.target.encode(target_texts))
            source_file.write(sources.tokens.astype(dtype).tobytes())
            target_file.write(targets.tokens.astype(dtype).tobytes())
            parts.append((sources.lengths, targets.lengths, np.array(weights, "float32"), np.array(backward)))
    columns = map(np.concatenate, zip(*parts, strict=True))
    write_arrays(folder / _INDEX, dict(zip((_SOURCES, _TARGETS, "weights", "backward"), columns, strict=True)))
