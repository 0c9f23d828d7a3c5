"""Weights by name, and the safetensors files that hold them."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors
import safetensors.numpy

from zoo.errors import ZooError
from zoo.files import write_atomically

Arrays = dict[str, np.ndarray]

_SCALE = ":scale"


def named_weights(model: keras.layers.Layer) -> dict[str, keras.Variable]:
    """Name each weight by the attributes that lead to it, such as "encoder.0.attention.query_map.kernel"."""

    def walk(name: str, value: Any) -> Iterator[tuple[str, keras.Variable]]:
        if isinstance(value, keras.Variable):
            yield name, value
        elif isinstance(value, keras.layers.Layer | dict | list | tuple):
            attributes = vars(value) if isinstance(value, keras.layers.Layer) else value
            for key, child in attributes.items() if isinstance(attributes, dict) else enumerate(attributes):
                if not str(key).startswith("_"):
                    yield from walk(f"{name}.{key}" if name else str(key), child)

    names = {id(weight): name for name, weight in reversed(list(walk("", model)))}
    missing = [weight.path for weight in model.weights if id(weight) not in names]
    if missing:
        raise ZooError(f"The weight {missing[0]} cannot be saved. Keep it in an attribute that does not start with _.")
    return {names[id(weight)]: weight for weight in model.weights}


def values_of(model: keras.layers.Layer) -> Arrays:
    """Return each weight's values in float32."""
    return {name: weight.numpy().astype("float32", copy=False) for name, weight in named_weights(model).items()}


def assign(variables: Mapping[str, keras.Variable], arrays: Arrays, origin: Path | str) -> None:
    """Give each variable the array of its name. `origin` is the file that they came from."""
    wanted = {name: tuple(variable.shape) for name, variable in variables.items()}
    found = {name: array.shape for name, array in arrays.items()}
    if wanted != found:
        name, _ = min(wanted.items() ^ found.items())
        raise ZooError(f"{origin} does not fit the model: {name} has shape {found.get(name)}, not {wanted.get(name)}.")
    for name, variable in variables.items():
        variable.assign(keras.ops.cast(arrays[name], variable.dtype))


def rounded_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a matrix in int8, and what 1 stands for in each of its rows, [rows, 1]."""
    scales = np.maximum(np.abs(matrix).max(axis=1, keepdims=True), 1e-20) / 127
    return np.rint(matrix / scales).astype("int8"), scales


def to_eight_bits(weights: Arrays) -> Arrays:
    """Round each matrix to int8, and keep its scales beside it."""
    rounded = dict(weights)
    for name, matrix in weights.items():
        if matrix.ndim == 2 and min(matrix.shape) > 1:
            rounded[name], rounded[name + _SCALE] = rounded_rows(matrix)
    return rounded


def from_eight_bits(arrays: Arrays) -> Arrays:
    """Undo `to_eight_bits`, but for the rounding. Other arrays are left as they are."""
    return {
        name: array * arrays[name + _SCALE] if name + _SCALE in arrays else array
        for name, array in arrays.items()
        if not name.endswith(_SCALE)
    }


def write_arrays(path: Path, arrays: Arrays, notes: Any = None) -> None:
    """Save named arrays, and `notes` as JSON, in one atomic write."""
    contiguous = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    write_atomically(path, safetensors.numpy.save(contiguous, {"notes": json.dumps(notes)}))


def read_arrays(path: Path) -> tuple[Arrays, Any]:
    """Return what `write_arrays` saved."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in list(file.keys())}
            return arrays, json.loads((file.metadata() or {}).get("notes", "null"))
    except safetensors.SafetensorError as error:
        raise ZooError(f"{path} is damaged or cut short ({error}). Copy it again, or train again.") from None
