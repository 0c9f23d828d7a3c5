"""The few output tokens that a source sentence is likely to need, by a lexicon that is learnt from the corpus."""

from typing import Any, NamedTuple

import numpy as np
from keras import ops

from zoo.backend import Tensor
from zoo.batches import Sequences
from zoo.layers.basic import Embedding, multiply
from zoo.layers.precision import Rows
from zoo.selection import BLOCK, largest, pick
from zoo.tokens import END, PAD

COMMON = 1024
"""The commonest target tokens, which every shortlist has."""

_ENTRIES = 64  # for each source token
_FEWEST_OWN, _OWN_FOR_A_TOKEN = 128, 8  # the places that a shortlist has beyond the common ones
_MOST_LINKS = 16_000_000


class Lexicon(NamedTuple):
    """A target token's claim to a place is its prior plus its weights in the entries of the source's tokens."""

    tokens: np.ndarray  # [V, entries]
    weights: np.ndarray  # [V, entries]
    prior: np.ndarray  # [V]

    @classmethod
    def learn(cls, sources: Sequences, targets: Sequences, pairs: np.ndarray, size: int) -> "Lexicon":
        """Count which tokens occur together in a sample of the `pairs`. A token also suggests itself, as in a name."""
        rows = np.random.default_rng(0).permutation(pairs)
        rows = rows[np.cumsum(sources.lengths[rows].astype("int64") * targets.lengths[rows]) <= _MOST_LINKS]
        rows = rows[np.argsort(sources.lengths[rows])]
        links, in_source, in_target = [], np.zeros(size), np.zeros(size)
        for part in np.array_split(rows, -(-len(rows) // 512)):
            source, target = (_distinct(side.padded(part, side.lengths[part].max())) for side in (sources, targets))
            in_source += np.bincount(source.ravel(), minlength=size)
            in_target += np.bincount(target[target != PAD], minlength=size)
            both = (source > END)[:, :, None] & (target > END)[:, None, :]
            links.append((source[:, :, None].astype("int64") * size + target[:, None, :])[both])
        keys, together = np.unique(np.concatenate(links), return_counts=True)
        source, target = np.divmod(keys, size)

        prior = in_target / len(rows)
        rarer = ~np.isin(target, np.argsort(-prior)[:COMMON])
        source, target, together = source[rarer], target[rarer], together[rarer]
        weight = together / (in_source[source] + 2) - prior[target]  # how much likelier the source token makes it
        order = np.lexsort((-weight, source))
        source, target, weight = source[order], target[order], weight[order]
        place = 1 + np.arange(len(source)) - np.searchsorted(source, source)
        kept = (place < _ENTRIES) & (weight > 0)
        tokens, weights = np.zeros((size, _ENTRIES), "int32"), np.zeros((size, _ENTRIES), "float16")
        tokens[:, 0], weights[END + 1 :, 0] = np.arange(size), 1
        tokens[source[kept], place[kept]], weights[source[kept], place[kept]] = target[kept], weight[kept]
        return cls(tokens, weights, prior.astype("float32"))

    def shrunk(self) -> "Lexicon":
        """Return the stronger half of each token's entries, in as few bits as they need."""
        half = _ENTRIES // 2
        return Lexicon(
            self.tokens[:, :half].astype(np.min_scalar_type(len(self.prior))), self.weights[:, :half], self.prior
        )


class Shortlist:
    """The fast engine's output layer: the commonest tokens, which all sentences share, and a few more for each one.

    Without a lexicon, or with a small vocabulary, every `allowed` token is shared. Both parts are whole blocks.
    """

    def __init__(self, embedding: Embedding, allowed: np.ndarray, lexicon: Lexicon | None) -> None:
        assert embedding.reduced is not None
        self.rows, self.lexicon = embedding.reduced, lexicon if allowed.sum() > 2 * COMMON + BLOCK else None
        self.entries = self.lexicon.tokens.astype("int32") if self.lexicon else None
        bias = 0 if embedding.output_bias is None else embedding.output_bias.numpy()
        self.bias = np.where(allowed, bias, -np.inf).astype("float32")  # which rules out PAD in an unused place
        self.prior = np.where(allowed, self.lexicon.prior if self.lexicon else 0, -np.inf).astype("float32")
        shared = np.argsort(-self.prior, kind="stable")[: COMMON if self.lexicon else int(allowed.sum())]
        self.prior[shared] = -np.inf
        self.common = np.pad(shared, (0, -len(shared) % BLOCK), constant_values=PAD).astype("int32")
        self.common_rows = Rows.of(embedding.output_table.numpy()[self.common], self.rows.dtype)

    def start(self, source: Tensor) -> tuple[Tensor, Rows] | tuple[()]:
        """source [B, S] -> each sentence's own tokens [B, C], more for a larger S, and their rows."""
        if self.lexicon is None:
            return ()
        batch, size = ops.shape(source)[0], len(self.prior)
        places = ops.arange(batch)[:, None, None] * size + ops.take(self.entries, source, axis=0)
        weights = ops.cast(ops.take(self.lexicon.weights, source, axis=0), "float32")
        claims = ops.reshape(ops.segment_sum(ops.ravel(weights), ops.ravel(places), batch * size), (-1, size))
        count = ops.minimum(_FEWEST_OWN + _OWN_FOR_A_TOKEN * ops.shape(source)[1], int(np.isfinite(self.prior).sum()))
        _, tokens = ops.top_k(claims + self.prior, count // BLOCK * BLOCK)
        # Padding must change no result, so a sentence keeps only as many as its own length earns.
        earned = _FEWEST_OWN + _OWN_FOR_A_TOKEN * (ops.count_nonzero(source, axis=1) + 3) // BLOCK * BLOCK
        tokens = ops.where(ops.arange(ops.shape(tokens)[1]) < earned[:, None], tokens, PAD)
        return tokens, self.rows.chosen(tokens)

    def likeliest(self, hidden: Tensor, own: Any, count: int) -> tuple[Tensor, Tensor]:
        """[B, K, D] -> the likeliest candidates' probabilities and token ids, both [B, K, count]."""
        logits = multiply(hidden, self.common_rows) + self.bias[self.common]
        if own:
            logits = ops.concatenate([logits, own[1].times(hidden) + ops.take(self.bias, own[0][:, None])], axis=-1)
        best, places = largest(logits, count, at_least=len(self.common))
        # A softmax that never stores all the probabilities.
        probabilities = ops.exp(best - best[..., :1]) / ops.sum(ops.exp(logits - best[..., :1]), axis=-1, keepdims=True)
        tokens = ops.take(self.common, ops.minimum(places, len(self.common) - 1))
        if own:
            in_own = places - len(self.common)
            tokens = ops.where(in_own < 0, tokens, pick(own[0], ops.maximum(in_own, 0)))
        return probabilities, tokens


def _distinct(tokens: np.ndarray) -> np.ndarray:
    """Replace the repeats in each row with PAD."""
    tokens = np.sort(tokens, axis=1)
    return np.where(np.diff(tokens, axis=1, prepend=-1) == 0, PAD, tokens)
