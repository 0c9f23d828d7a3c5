"""A model that runs in this process."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from typing import Any

import keras
import numpy as np

from zoo import folder
from zoo.alignment import Aligner, Links
from zoo.cores import cores
from zoo.errors import ZooError
from zoo.interface import Inputs, TextInterface, chunks
from zoo.settings import Fast

_ROWS_PER_CALL = 16, 128  # fewest worth a thread of their own, and most
_BYTES_PER_CALL = 2**17


class LocalModel(TextInterface):
    """Runs the text pipeline of `model`, which also holds the Keras `network` and the `tokenizer`."""

    def __init__(self, model: folder.TextModel, fast: Fast | None = None) -> None:
        self.model, self.fast = model, fast
        self.reads = model.task == "answer"
        self._traced = cache(lambda signature: self.pipeline.signatures[signature].get_concrete_function())

    @cached_property
    def pipeline(self) -> Any:
        """The TensorFlow functions from strings to results."""
        if keras.backend.backend() != "tensorflow":
            raise ZooError("Using and exporting a model run on TensorFlow. Set KERAS_BACKEND=tensorflow for this step.")
        from zoo.text import engines, fast_engine, pipeline, reading

        if self.reads:
            return reading.ReadingPipeline(self.model)
        engine = fast_engine.FastEngine(self.model, self.fast) if self.fast else engines.Engine(self.model)
        return pipeline.Pipeline(self.model, engine)

    def run(self, signature: str, inputs: Inputs) -> Iterable[dict[str, np.ndarray]]:
        if self.reads != ("question" in inputs):
            reader = "This model is a reader. Ask it with `zoo answer`, giving a --context and a --question."
            raise ZooError(
                reader if self.reads else "This model is not a reader. Use `zoo translate`, or train a bidaf."
            )
        if signature not in self.pipeline.signatures:
            raise ZooError(f"{self.model.architecture} has no attention. Try bahdanau, luong-* or transformer-*.")
        function = self._traced(signature)

        def call(part: Inputs) -> dict[str, np.ndarray]:
            outputs = function(*(keras.ops.convert_to_tensor(texts, "string") for texts in part.values()))
            return {name: tensor.numpy() for name, tensor in outputs.items()}

        # A decoder step is too small to share among cores, so each core gets its own sentences.
        rows = len(next(iter(inputs.values())))
        parts = list(chunks(signature, inputs, int(np.clip(-(-rows // cores()), *_ROWS_PER_CALL)), _BYTES_PER_CALL))
        if len(parts) <= 1:
            return [call(part) for part in parts]
        with ThreadPoolExecutor(cores()) as pool:
            return list(pool.map(call, parts))

    def align(self, sources: Sequence[str], targets: Sequence[str]) -> list[Links]:
        """Link each word of each target to the source word that the model attends to. Words are split at spaces."""
        if self.reads:
            raise ZooError("This model is a reader, which aligns nothing. Ask it with `zoo answer`.")
        return self._aligner.align(sources, targets, self.model.alignment_heads)

    @cached_property
    def _aligner(self) -> Aligner:
        return Aligner(self.model.network, self.model.tokenizer, self.model.decoding.prefix)
