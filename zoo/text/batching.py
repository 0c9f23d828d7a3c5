"""Batches inside the graph, so that a call of any size needs bounded memory."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from zoo.tokens import END, PAD

Outputs = dict[str, tf.Tensor]

_LENGTH_STEP = 8  # batches are padded to a multiple of this, since oneDNN generates kernels for each new shape


def in_batches(function: Callable[[tf.Tensor], Any], lengths: tf.Tensor, results: Any, tokens: int) -> Any:
    """Fill in `results` by calling `function` on the numbers of items of like length, about `tokens` in all.

    Items of length 0 are skipped.
    """
    order = longest_first(lengths)

    def next_batch(start: tf.Tensor, results: Any) -> tuple[tf.Tensor, Any]:
        end = start + tf.maximum(1, tokens // (lengths[order[start]] + 1))
        rows = order[start:end]
        return end, fill_in(results, rows, function(rows))

    return tf.while_loop(lambda start, _: start < tf.size(order), next_batch, (0, results))[1]


def longest_first(lengths: tf.Tensor) -> tf.Tensor:
    """Return the numbers of the items that are not empty, in that order."""
    return tf.argsort(lengths, direction="DESCENDING", stable=True)[: tf.math.count_nonzero(lengths, dtype=tf.int32)]


def fill_in(results: Any, rows: tf.Tensor, outputs: Any) -> Any:
    """Return `results`, a structure of tensors, with `rows` replaced by `outputs`."""
    return tf.nest.map_structure(
        lambda old, new: tf.tensor_scatter_nd_update(old, rows[:, None], new), results, outputs
    )


def with_end(sentences: tf.RaggedTensor) -> tf.Tensor:
    """Pad into [B, S], with END after each sentence that is not empty."""
    padded = tf.pad(sentences.to_tensor(PAD), ((0, 0), (0, 1)))
    lengths = sentences.row_lengths()[:, None]
    return tf.where((tf.range(tf.shape(padded)[1]) == lengths) & (lengths > 0), END, padded)


def rounded_up(tokens: tf.Tensor) -> tf.Tensor:
    """Pad [B, S] to one of few lengths."""
    return tf.pad(tokens, ((0, 0), (0, -tf.shape(tokens)[1] % _LENGTH_STEP)))


def never_empty(function: Callable[..., Outputs], *batches: tf.Tensor) -> Outputs:
    """Call a network with one more row, since its reshapes cannot infer a size from no rows."""
    outputs = function(*(tf.pad(tokens, ((0, 1), (0, 0))) for tokens in batches))
    return {name: output[:-1] for name, output in outputs.items()}
