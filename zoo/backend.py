"""The few things that `keras.ops` leaves to each back end: compiling, gradients, loops over time, the device."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import keras
import numpy as np

from zoo.cores import FEW_CORES, cores
from zoo.errors import ZooError

Tensor = Any

DYNAMIC_SHAPES = keras.backend.backend() == "tensorflow"
"""A TensorFlow graph takes any shape. JAX compiles once for each, so callers keep their shapes few."""

if keras.backend.backend() == "tensorflow":
    import tensorflow as tf

    def compiled(function: Callable[..., Any], variables: Sequence[keras.Variable]) -> Callable[..., Any]:
        """Compile a function of NumPy arrays that reads, and may assign, `variables`."""
        graphs: dict[tuple[tf.TensorSpec, ...], Any] = {}

        def run(*arrays: np.ndarray) -> Any:
            specs = tuple(tf.TensorSpec([None] * array.ndim, array.dtype) for array in arrays)
            if specs not in graphs:
                graphs[specs] = tf.function(function, autograph=False).get_concrete_function(*specs)
            return keras.tree.map_structure(np.asarray, graphs[specs](*map(tf.constant, arrays)))

        return run

    def value_and_gradients(
        loss: Callable[[], Tensor], weights: Sequence[keras.Variable], state: Sequence[keras.Variable]
    ) -> tuple[Tensor, list[Tensor]]:
        """Return `loss()` and its gradient for each of `weights`. `state` is what else it may read or assign."""
        with tf.GradientTape() as tape:
            value = loss()
        gradients = tape.gradient(value, [weight.value for weight in weights], unconnected_gradients="zero")
        return value, [tf.convert_to_tensor(gradient) for gradient in gradients]

    def gradient(function: Callable[[Tensor], Tensor], point: Tensor) -> Tensor:
        """Return the gradient of a scalar `function` at `point`."""
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(point)
            value = function(point)
        return tf.convert_to_tensor(tape.gradient(value, point))

    def scan(step: Callable[[Any, Any], Any], state: Any, inputs: Any, backwards: bool = False) -> Any:
        """Run state = step(state, input) along axis 0 of `inputs`, and return every state, stacked."""
        return tf.scan(step, inputs, state, reverse=backwards)  # `keras.ops.scan` needs a static length

    def integer_product(x: Tensor, rows: Tensor) -> Tensor:
        """int8 [..., Q, D] times int8 [..., M, D] transposed, summed in int32."""
        return tf.matmul(x, rows, transpose_b=True, output_type=tf.int32)  # XLA widens first if given a transpose

    def _first_gpu() -> tuple[str, float] | None:
        for gpu in tf.config.get_visible_devices("GPU"):
            details = tf.config.experimental.get_device_details(gpu)
            return details.get("device_name", "GPU"), details.get("compute_capability", (0, 0))[0]
        return None

elif keras.backend.backend() == "jax":
    import jax

    def _current(scope: keras.StatelessScope, variables: Sequence[keras.Variable]) -> list[Tensor]:
        return [scope.get_current_value(variable) for variable in variables]

    def compiled(function: Callable[..., Any], variables: Sequence[keras.Variable]) -> Callable[..., Any]:
        """Compile a function of NumPy arrays that reads, and may assign, `variables`."""

        def pure(values: list[Tensor], *arrays: Tensor) -> tuple[Any, list[Tensor]]:
            with keras.StatelessScope(list(zip(variables, values, strict=True))) as scope:
                result = function(*arrays)
            return result, _current(scope, variables)

        program = jax.jit(pure)

        def run(*arrays: np.ndarray) -> Any:
            result, values = program([variable.value for variable in variables], *arrays)
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)
            return keras.tree.map_structure(np.asarray, result)

        return run

    def value_and_gradients(
        loss: Callable[[], Tensor], weights: Sequence[keras.Variable], state: Sequence[keras.Variable]
    ) -> tuple[Tensor, list[Tensor]]:
        """Return `loss()` and its gradient for each of `weights`. `state` is what else it may read or assign."""
        state_values = [variable.value for variable in state]

        def pure(values: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
            with keras.StatelessScope(list(zip([*weights, *state], values + state_values, strict=True))) as scope:
                value = loss()
            return value, _current(scope, state)

        (value, new_state), gradients = jax.value_and_grad(pure, has_aux=True)([weight.value for weight in weights])
        for variable, new_value in zip(state, new_state, strict=True):
            variable.assign(new_value)
        return value, gradients

    def gradient(function: Callable[[Tensor], Tensor], point: Tensor) -> Tensor:
        """Return the gradient of a scalar `function` at `point`."""
        return jax.grad(function)(point)

    def scan(step: Callable[[Any, Any], Any], state: Any, inputs: Any, backwards: bool = False) -> Any:
        """Run state = step(state, input) along axis 0 of `inputs`, and return every state, stacked."""
        return jax.lax.scan(lambda state, x: (step(state, x),) * 2, state, inputs, reverse=backwards)[1]

    def integer_product(x: Tensor, rows: Tensor) -> Tensor:
        """int8 [..., Q, D] times int8 [..., M, D] transposed, summed in int32."""
        return jax.numpy.matmul(x, jax.numpy.swapaxes(rows, -1, -2), preferred_element_type="int32")

    def _first_gpu() -> tuple[str, float] | None:
        first = jax.devices()[0]
        return None if first.platform == "cpu" else (first.device_kind, float(getattr(first, "compute_capability", 0)))

else:
    raise ZooError(f"Keras is set to {keras.backend.backend()}. Set KERAS_BACKEND to tensorflow or jax.")


def shards() -> int:
    """Return into how many parts, computed side by side, a training batch is cut.

    A small model's operations keep a few cores busier that way than when each one is shared among them.
    """
    operations_are_shared = os.environ.get("TF_NUM_INTRAOP_THREADS") != "1"
    return 1 if operations_are_shared or not DYNAMIC_SHAPES or _first_gpu() else min(cores(), FEW_CORES)


def side_by_side(function: Callable[..., Any], batches: Sequence[Sequence[np.ndarray]]) -> list[Any]:
    """Call a `compiled` function, which assigns nothing, on each batch. As in training, each core takes its own."""
    first = [function(*batch) for batch in batches[:1]]  # which traces it
    with ThreadPoolExecutor(shards()) as pool:
        return first + list(pool.map(lambda batch: function(*batch), batches[1:]))


def device() -> tuple[str, bool]:
    """Return the name of the device that computes, and whether it multiplies in bfloat16 natively."""
    if gpu := _first_gpu():
        name, compute_capability = gpu
        return name, compute_capability >= 8
    processor = Path("/proc/cpuinfo")
    flags = processor.read_text().split() if processor.exists() else []
    return "CPU", DYNAMIC_SHAPES and ("avx512_bf16" in flags or "amx_bf16" in flags)
