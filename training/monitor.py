"""Looks at an encoder-decoder while it trains: its loss, outputs, attention and gradient flow on given tokens."""

from collections.abc import Iterator

import numpy as np
from keras import ops

from training.objective import mean_loss
from zoo import backend
from zoo.backend import Tensor
from zoo.batches import Sequences, Tokens, in_order
from zoo.folder import TextModel
from zoo.maps import AttentionMaps
from zoo.search import Search
from zoo.tokens import PAD


class Monitor:
    """Each method takes token sequences of any lengths. They need no TensorFlow, and see the current weights."""

    def __init__(self, model: TextModel) -> None:
        self.network, self.tokenizer = network, tokenizer = model.network, model.tokenizer
        search = Search(network, model.decoding.updated(beam=1, n_best=1, temperature=0), tokenizer.banned)
        self._greedy = backend.compiled(lambda source: search(source).tokens[:, 0], network.weights)
        self._loss = backend.compiled(
            lambda source, target: mean_loss(network, network.encode(source), target), network.weights
        )
        self._maps = backend.compiled(network.attention_maps, network.weights)
        self._gradient_norms = backend.compiled(self._source_gradient_norms, network.weights)

    def loss(self, sources: Tokens, targets: Tokens) -> float:
        """Return the cross-entropy per target token."""
        batches = [batch for _, batch in in_order(sources, targets)]
        losses = backend.side_by_side(self._loss, batches)
        return float(np.average(losses, weights=[np.count_nonzero(target != PAD) for _, target in batches]))

    def greedy(self, sources: Tokens) -> list[list[int]]:
        """Return the greedy output for each source."""
        numbers, batches = zip(*in_order(sources), strict=True)
        outputs = {
            row: tokens[tokens != PAD].tolist()
            for rows, found in zip(numbers, backend.side_by_side(self._greedy, batches), strict=True)
            for row, tokens in zip(rows, found, strict=False)
        }
        return [outputs[row] for row in range(len(sources))]

    def attention(self, sources: Tokens, targets: Tokens) -> Iterator[AttentionMaps]:
        """Yield the weights with which each target is produced."""
        for source, target in zip(sources, targets, strict=True):
            length = -(-max(len(source), len(target)) // 64) * 64  # few shapes, so few compilations
            maps = self._maps(*(Sequences.of([side]).padded(np.array([0]), length) for side in (source, target)))
            yield AttentionMaps(
                self.tokenizer.decode(source),
                self.tokenizer.decode(target),
                self.tokenizer.pieces(source),
                self.tokenizer.pieces(target),
                {kind: weights[0] for kind, weights in maps.items()},
            )

    def gradient_flow(self, sources: Tokens, targets: Tokens) -> np.ndarray:
        """Return the norm of the gradient of a sentence's loss for the embedding at each source position.

        It is the mean over the sentences, for the positions that all of them have.
        """
        shortest = min(map(len, sources))
        norms = [self._gradient_norms(*batch)[: len(rows), :shortest] for rows, batch in in_order(sources, targets)]
        return np.concatenate(norms).mean(axis=0)

    def _source_gradient_norms(self, source: Tensor, target: Tensor) -> Tensor:
        def total_loss(vectors: Tensor) -> Tensor:
            encoded = self.network.read(vectors, ops.not_equal(source, PAD))
            return mean_loss(self.network, encoded, target) * ops.sum(ops.cast(ops.not_equal(target, PAD), "float32"))

        gradient = ops.cast(backend.gradient(total_loss, self.network.embedding(source)), "float32")
        return ops.sqrt(ops.sum(ops.square(gradient), axis=-1))
