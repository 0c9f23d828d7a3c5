"""Writes a SavedModel with warm-up records, and runs one the way TF Serving does: in a Session."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf
import tensorflow_text  # noqa: F401  (registers the operations that exports use)
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from zoo.cores import cores

if TYPE_CHECKING:
    from zoo.interface import Inputs
    from zoo.local_model import LocalModel

WARMUP = Path("assets.extra", "tf_serving_warmup_requests")

Arrays = dict[str, np.ndarray]

os.environ.setdefault("TF_OVERRIDE_GLOBAL_THREADPOOL", "1")  # lets a Session have fewer threads than its process
# TensorFlow advises against the Session loader, which is used here on purpose.
tf.get_logger().addFilter(lambda record: "saved_model.loader_impl" not in record.getMessage())


def write(model: "LocalModel", folder: Path, samples: "Inputs") -> None:
    """Save the signatures of the model's pipeline, with a warm-up request for each and for each compiled shape."""
    root, pipeline = tf.Module(), model.pipeline
    # Track TensorFlow's own variables. A tracked Keras variable is saved as a copy, which the graph never reads.
    graphs = [function.get_concrete_function() for function in pipeline.signatures.values()]
    root.weights = list({id(variable): variable for graph in graphs for variable in graph.variables}.values())
    root.resources = pipeline.resources
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, str(folder), pipeline.signatures, options)

    (folder / WARMUP).parent.mkdir()
    requests = [(signature, samples) for signature in pipeline.signatures]
    requests += [] if model.reads else [("serving_default", {"text": texts}) for texts in pipeline.warm_up_texts()]
    with tf.io.TFRecordWriter(str(folder / WARMUP)) as records:
        for signature, inputs in requests:
            log = PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name, texts in inputs.items():
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(texts, tf.string))
            records.write(log.SerializeToString())


class SavedModel:
    """A loaded and warmed export. `tf.saved_model.load` takes another path, which hides faults that servers meet."""

    def __init__(self, folder: Path, warm: bool = True) -> None:
        # A decoder step is too small to share among cores: each call stays on its own thread. But compiled code runs
        # on the threads of operations, where one alone would make calls wait for each other.
        shared = cores() if b"_XlaMustCompile" in (folder / "saved_model.pb").read_bytes() else 1
        threads = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1, intra_op_parallelism_threads=shared)
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=threads)
        try:
            with self._session.graph.as_default():
                meta_graph = tf.compat.v1.saved_model.load(self._session, ["serve"], str(folder))
            # Copies, since a reference to any part would keep the whole graph's description in memory.
            self.signatures = {
                name: type(signature).FromString(signature.SerializeToString())
                for name, signature in meta_graph.signature_def.items()
            }
            if warm:
                self._warm_up(folder / WARMUP)
        except BaseException:
            self._session.close()
            raise

    def run(self, signature: str, inputs: Mapping[str, np.ndarray]) -> Arrays:
        """Return all outputs of a signature. Each other choice of outputs would be optimised anew, for seconds."""
        definition = self.signatures[signature]
        feeds = {definition.inputs[name].name: value for name, value in inputs.items()}
        return self._session.run({name: tensor.name for name, tensor in sorted(definition.outputs.items())}, feeds)

    def _warm_up(self, path: Path) -> None:
        for record in tf.data.TFRecordDataset([str(path)]).as_numpy_iterator() if path.exists() else ():
            request = PredictionLog.FromString(record).predict_log.request
            inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
            self.run(request.model_spec.signature_name or "serving_default", inputs)
