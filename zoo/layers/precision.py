"""Weight matrices in fewer bits, for the fast engine. What goes in and comes out stays float32."""

from typing import NamedTuple, Self

import keras
import numpy as np
from keras import ops

from zoo.backend import Tensor, integer_product
from zoo.weights import rounded_rows


class Rows(NamedTuple):
    """A matrix with one row for each output. Each type lies the way in which XLA multiplies it quickly."""

    values: Tensor  # int8 [..., outputs, inputs], or floats [..., inputs, outputs]
    scales: Tensor  # [..., outputs]: what 1 in an int8 row stands for

    @classmethod
    def of(cls, matrix: np.ndarray, dtype: str) -> Self:
        """Store a matrix [outputs, inputs] as "int8", "bfloat16" or "float32"."""
        rounded, scales = rounded_rows(matrix)
        values = rounded if dtype == "int8" else matrix.T.astype(dtype)
        return cls(*(keras.Variable(x, dtype=str(x.dtype), trainable=False).value for x in (values, scales[:, 0])))

    @property
    def dtype(self) -> str:
        """The type that was given to `of`."""
        return ops.dtype(self.values)

    def chosen(self, outputs: Tensor) -> "Rows":
        """Return each sentence's own matrix, of the rows `outputs` [B, C]."""
        if self.dtype == "int8":
            return Rows(ops.take(self.values, outputs, axis=0), ops.take(self.scales, outputs))
        return Rows(ops.swapaxes(ops.take(self.values, outputs, axis=1), 0, 1), ops.take(self.scales, outputs))

    def times(self, x: Tensor) -> Tensor:
        """[..., Q, inputs] -> [..., Q, outputs]. For int8, each row of x gets its own scale too."""
        if self.dtype != "int8":
            return ops.cast(ops.cast(x, self.dtype) @ self.values, "float32")
        scale = ops.maximum(ops.max(ops.abs(x), axis=-1, keepdims=True), 1e-20) / 127
        product = integer_product(ops.cast(ops.round(x * (1 / scale)), "int8"), self.values)
        return ops.cast(product, "float32") * scale * self.scales[..., None, :]
