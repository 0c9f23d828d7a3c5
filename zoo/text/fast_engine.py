"""The fast engine: the same search, compiled by XLA for a few shapes, with fewer bits and fewer candidates."""

from collections.abc import Iterator
from contextlib import contextmanager

import keras
import numpy as np
import tensorflow as tf

from zoo import backend
from zoo.folder import TextModel
from zoo.layers.basic import Embedding, Linear
from zoo.layers.precision import Rows
from zoo.search import LENGTH_ALLOWANCE, Hypotheses, Search
from zoo.settings import NEAR_HORIZON, Fast
from zoo.shortlist import Shortlist
from zoo.text.batching import fill_in, longest_first, with_end
from zoo.text.engines import Engine

_ROWS = 1, 4, 16
_SIZES = 12, 16, 20, 24, 32, 64, 128, 256
_BATCH_TOKENS = 512
_USUAL_EXCESS = 4  # tokens by which an output is longer than its source


def this_machine() -> str:
    """Return the `target` that suits this process."""
    return tf.__version__ if backend.device()[0] == "CPU" else "gpu"


def precision_for(fast: Fast) -> str:
    """XLA multiplies int8 quickly on a CPU only from TensorFlow 2.21 on. Before that, bfloat16 gains nothing either."""
    if fast.weights != "auto":
        return fast.weights
    target = fast.target or this_machine()
    return "bfloat16" if target == "gpu" else "int8" if target >= "2.21" else "float32"


class FastEngine(Engine):
    """Sentences are searched longest first, in batches whose shapes are few enough to compile each one."""

    def __init__(self, model: TextModel, fast: Fast) -> None:
        self.decoding, longest = model.decoding, model.decoding.max_source_length
        self.sizes = [size for size in _SIZES if size < longest] + [longest]
        if fast.pruning and self.decoding.horizon is None:
            self.decoding = self.decoding.updated(horizon=NEAR_HORIZON)
        lexicon = model.lexicon if fast.shortlist else None
        with _reduced(model.network, precision_for(fast)):
            banned = model.tokenizer.banned
            shortlist = Shortlist(model.network.embedding, ~np.isin(np.arange(len(model.tokenizer)), banned), lexicon)
            self.search = Search(model.network, self.decoding, banned, shortlist)
            function = tf.function(self._search_batch, jit_compile=True, autograph=False)
            self._compiled = function.get_concrete_function(
                *(tf.TensorSpec([None] * rank, tf.int32) for rank in (2, 1))
            )

    def shapes(self) -> Iterator[tuple[int, int]]:
        return ((rows, size) for size in self.sizes for rows in _ROWS if rows == 1 or rows * size <= _BATCH_TOKENS)

    def search_all(self, sentences: tf.RaggedTensor) -> Hypotheses:
        lengths = sentences.row_lengths()
        order = longest_first(lengths)
        sizes = tf.gather(
            self.sizes, tf.searchsorted(self.sizes, tf.minimum(tf.gather(lengths, order) + 1, self.sizes[-1]))
        )

        def next_batch(start: tf.Tensor, results: Hypotheses) -> tuple[tf.Tensor, Hypotheses]:
            size, choices = sizes[start], tf.constant(_ROWS)
            waiting = tf.size(order) - start
            fits = (choices * size <= _BATCH_TOKENS) & (choices < 2 * waiting)  # and is more than half full
            rows = tf.reduce_max(tf.where(fits, choices, 1))
            numbers = order[start : start + tf.minimum(rows, waiting)]
            source = with_end(tf.gather(sentences, numbers))
            source = tf.pad(source, ((0, rows - tf.size(numbers)), (0, tf.maximum(0, size - tf.shape(source)[1]))))
            found = tf.nest.map_structure(lambda x: x[: tf.size(numbers)], self._compiled(source, self.seeds(source)))
            return start + tf.size(numbers), fill_in(results, numbers, found)

        begin = 0, self.nothing(sentences.nrows())
        return tf.while_loop(lambda start, _: start < tf.size(order), next_batch, begin, parallel_iterations=1)[1]

    def _search_batch(self, source: tf.Tensor, seeds: tf.Tensor) -> Hypotheses:
        """Each step costs as much for a finished row, and for an empty place in the cache, as for any other.

        So a batch has only the room that most outputs need, and its last few rows go on in smaller batches with more.
        """
        search, (rows, size) = self.search, tf.unstack(tf.shape(source))
        most = tf.cast(tf.cast(size, tf.float32) * self.decoding.length_ratio, tf.int32) + LENGTH_ALLOWANCE
        most = tf.minimum(most, self.decoding.max_length)
        usual = tf.minimum(size + _USUAL_EXCESS, most)
        state = search.advance(search.start(source, seeds, usual), usual, stragglers=rows // 4)

        def finish_some(done: tf.Tensor, results: Hypotheses) -> tuple[tf.Tensor, Hypotheses]:
            _, some = tf.math.top_k(tf.cast(~done, tf.float32), tf.maximum(1, rows // 4))
            part = tf.nest.map_structure(lambda x: tf.gather(x, some), state)
            again = tf.gather(done, some)  # rows that only fill the batch keep their results
            part = search.advance(search.with_room(part._replace(done=again), most - usual), most)
            kept = tf.nest.map_structure(
                lambda old, new: _where_rows(again, tf.gather(old, some), new), results, search.finish(part)
            )
            return fill_in((done, results), some, (tf.ones_like(again), kept))

        return tf.while_loop(lambda done, _: ~tf.reduce_all(done), finish_some, (state.done, search.finish(state)))[1]


def _where_rows(condition: tf.Tensor, x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.reshape(condition, [-1] + [1] * (x.shape.rank - 1)), x, y)


@contextmanager
def _reduced(network: keras.Model, dtype: str) -> Iterator[None]:
    """What is traced inside multiplies by copies of the matrices in `dtype`. Embeddings and maps stay exact."""
    layers = [layer for layer in network._flatten_layers() if isinstance(layer, Linear | Embedding)]
    for layer in layers:
        layer.reduced = Rows.of(
            layer.kernel.numpy().T if isinstance(layer, Linear) else layer.output_table.numpy(), dtype
        )
    try:
        yield
    finally:
        for layer in layers:
            layer.reduced = None
