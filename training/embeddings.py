"""A reader's first embeddings. Its data is too small to learn them from, so they start out meaningful."""

import zlib

import numpy as np

from zoo.errors import ZooError
from zoo.tokens import WORD_MARK

_SLOTS = 2**14


def from_spelling(pieces: list[str], width: int) -> np.ndarray:
    """[V, width]: the sum of random vectors for a piece's runs of letters, whatever their case, and for its shape.

    So "Norman" is near "normans", and all capitalised words, or all digits, share a direction.
    """
    vectors = np.random.default_rng(0).standard_normal((_SLOTS, width), "float32")

    def total(features: list[str]) -> np.ndarray:
        return vectors[[zlib.crc32(each.encode()) % _SLOTS for each in features]].sum(axis=0) / len(features) ** 0.5

    rows = []
    for piece in pieces:
        text = piece.lstrip(WORD_MARK)
        word = f"<{text.lower()}>"
        runs = [word[start : start + 3] for start in range(max(1, len(word) - 2))]
        shape = [f"capital {text[:1].isupper()}", f"digit {text[:1].isdigit()}", f"first {text != piece}"]
        rows.append(total([word]) + 1.5 * total(runs) + total(shape))
    return _unit_rows(np.array(rows) - np.mean(rows, axis=0))


def from_table(table: np.ndarray, width: int) -> np.ndarray:
    """[V, D] -> [V, width]: the principal components of a pretrained table."""
    if width > table.shape[1]:
        raise ZooError(f"embedding_width={width} is wider than those embeddings. Set it to {table.shape[1]} or less.")
    centred = _unit_rows(table) - _unit_rows(table).mean(axis=0)
    _, directions = np.linalg.eigh(centred.T @ centred)
    return _unit_rows(centred @ directions[:, -width:])


def _unit_rows(table: np.ndarray) -> np.ndarray:
    return (table / np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-9)).astype("float32")
