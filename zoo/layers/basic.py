"""The small layers: linear maps, normalisation, embeddings and the feed-forward network."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
from keras import ops

from zoo.backend import Tensor
from zoo.layers.precision import Rows
from zoo.settings import TransformerSettings


def gelu(x: Tensor) -> Tensor:
    """y = x P(N(0, 1) < x)  (Hendrycks and Gimpel 2016). On a CPU, `ops.gelu` takes two to three times as long."""
    return x * ops.cast(0.5 + 0.5 * ops.erf(ops.cast(x, "float32") * math.sqrt(0.5)), x.dtype)


_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": ops.relu,
    "gelu": gelu,
    "gelu_tanh": partial(ops.gelu, approximate=True),
    "swish": ops.silu,
}


class Layer(keras.layers.Layer):
    """A Keras layer that is told its sizes, and so makes its weights in `__init__`."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.built = True


def reshape(x: Tensor, shape: tuple) -> Tensor:
    """`ops.reshape`. A lone size that is not known until run time becomes -1, which saves three operations."""
    if sum(not isinstance(size, int) for size in shape) == 1:
        shape = tuple(size if isinstance(size, int) else -1 for size in shape)
    return ops.reshape(x, shape)


def multiply(x: Tensor, matrix: Tensor | Rows) -> Tensor:
    """[..., inputs] times [inputs, outputs], as one two-dimensional product."""
    flat = ops.reshape(x, (-1, x.shape[-1]))
    y = matrix.times(flat) if isinstance(matrix, Rows) else flat @ matrix
    return reshape(y, (*ops.shape(x)[:-1], y.shape[-1]))


class Linear(Layer):
    """y = x W + b"""

    def __init__(self, inputs: int, outputs: int, bias: bool = False) -> None:
        super().__init__()
        self.kernel = self.add_weight((inputs, outputs), initializer="glorot_uniform")
        self.bias = self.add_weight((outputs,), initializer="zeros") if bias else None
        self.reduced: Rows | None = None  # the fast engine's copy of W

    def call(self, x: Tensor) -> Tensor:
        y = multiply(x, self.reduced or self.kernel)
        return y if self.bias is None else y + self.bias


class RMSNorm(Layer):
    """y = gain * x / sqrt(mean(x^2))  (Zhang and Sennrich 2019)"""

    def __init__(self, width: int, epsilon: float = 1e-6) -> None:
        super().__init__()
        self.epsilon = epsilon
        self.gain = self.add_weight((width,), initializer="ones")

    def call(self, x: Tensor) -> Tensor:
        return x * ops.rsqrt(ops.mean(ops.square(x), axis=-1, keepdims=True) + self.epsilon) * self.gain


class TransformerNorm(RMSNorm):
    """RMS or layer normalisation, y = RMSNorm(x - mean(x)) + bias, on one side of a sublayer f:

    before:  x + f(norm(x))        after:  norm(x + f(x))
    """

    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__(settings.width, settings.norm_epsilon)
        self.placement = settings.norm_placement
        self.bias = self.add_weight((settings.width,), initializer="zeros") if settings.norm == "layer" else None

    def call(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return super().call(x)
        return super().call(x - ops.mean(x, axis=-1, keepdims=True)) + self.bias

    def before(self, x: Tensor) -> Tensor:
        """Return the sublayer's input."""
        return self(x) if self.placement == "before" else x

    def after(self, x: Tensor) -> Tensor:
        """Return what goes on from the sum."""
        return self(x) if self.placement == "after" else x


class Embedding(Layer):
    """One table [V, D] that reads source tokens, reads target tokens and scores the output (Press and Wolf 2017)."""

    def __init__(self, vocabulary_size: int, width: int, tied: bool = True, bias: bool = False) -> None:
        super().__init__()
        self.width = width
        normal = partial(keras.initializers.RandomNormal, stddev=width**-0.5)
        self.table = self.add_weight((vocabulary_size, width), initializer=normal())
        self.output_table = self.table if tied else self.add_weight((vocabulary_size, width), initializer=normal())
        self.output_bias = self.add_weight((vocabulary_size,), initializer="zeros") if bias else None
        self.reduced: Rows | None = None  # the fast engine's copy of the output table

    def call(self, tokens: Tensor) -> Tensor:
        """[...] -> [..., D], with entries of about unit size."""
        return ops.take(self.table, tokens, axis=0) * math.sqrt(self.width)

    def logits(self, hidden: Tensor) -> Tensor:
        """[..., D] -> [..., V]"""
        logits = multiply(hidden, self.reduced or ops.transpose(self.output_table))
        return logits if self.output_bias is None else logits + self.output_bias


class FeedForward(Layer):
    """y = activation(x W1) W2, at each position alone. Gated, y = (activation(x W1) * x V) W2 (Shazeer 2020)."""

    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        width, inner_width = settings.width, settings.feed_forward_width
        self.activation = _ACTIVATIONS[settings.activation]
        self.expand = Linear(width, inner_width, settings.bias)
        self.gate = Linear(width, inner_width, settings.bias) if settings.gated else None
        self.contract = Linear(inner_width, width, settings.bias)

    def call(self, x: Tensor) -> Tensor:
        inner = self.activation(self.expand(x))
        return self.contract(inner if self.gate is None else inner * self.gate(x))


class Dropout(Layer):
    """In training, zero a random share of the entries and scale the rest up to keep the mean.

    Each call draws a pool of masks and deals one to each position. A random number for every entry would be a sixth
    of a training step on a CPU.
    """

    POOL = 128

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.seeds = keras.random.SeedGenerator()

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if not training or not self.rate:
            return x
        kept = keras.random.uniform((self.POOL, x.shape[-1]), dtype="float32", seed=self.seeds) >= self.rate
        masks = ops.cast(ops.where(kept, 1 / (1 - self.rate), 0.0), x.dtype)
        return x * ops.take(masks, keras.random.randint(ops.shape(x)[:-1], 0, self.POOL, seed=self.seeds), axis=0)
