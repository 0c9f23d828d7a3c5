"""What the gRPC and REST fronts share: checking a request against the limits, running it, and describing a model."""

import time
from pathlib import Path

from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataResponse, SignatureDefMap
from tensorflow_serving.apis.model_pb2 import ModelSpec

from serving.embedded.batcher import Batcher, Job
from serving.embedded.metrics import Metrics, microseconds_since
from serving.embedded.status import invalid
from serving.embedded.versions import Versions
from serving.limits import MAX_ROWS
from serving.saved_model import Arrays, SavedModel
from zoo.cores import cores
from zoo.interface import MAX_ATTENTION_ROWS, MAX_BYTES

DEFAULT_SIGNATURE = "serving_default"

_SMALL_REQUEST_BYTES = 2048
_SMALL_REQUEST_ROWS = 16


def check_rows(rows: int, most: int = MAX_ROWS) -> None:
    """Refuse a request of too many rows."""
    if rows > most:
        raise invalid(f"Task size {rows} is larger than maximum input batch size {most}")


class Core:
    """Small requests are merged. Large ones have threads of their own, so that none holds up a small one."""

    def __init__(self, repository: Path, queue_length: int) -> None:
        self.metrics = Metrics()
        self.versions = Versions(repository, self.metrics)
        self._small = Batcher(cores(), 64, queue_length, self.metrics)
        self._large = Batcher(cores(), 1, max(1, queue_length // 8), self.metrics)

    async def predict(self, name: str, export: SavedModel, signature: str, inputs: Arrays) -> Arrays:
        """Run a signature on string inputs."""
        shapes = {array.shape for array in inputs.values()}
        if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
            raise invalid("Batching Run() input tensors must have one dimension, of equal size: a list of texts.")
        rows, size = shape[0], 0
        check_rows(rows, MAX_ATTENTION_ROWS if signature == "attention" else MAX_ROWS)
        for key, texts in inputs.items():
            sizes, limit = list(map(len, texts)), MAX_BYTES.get(key, MAX_BYTES["text"])
            if max(sizes, default=0) > limit:
                raise invalid(f"A {key} has {max(sizes):,} bytes, and the limit is {limit:,}. Split it up.")
            size += sum(sizes)

        began = time.perf_counter()
        small = rows <= _SMALL_REQUEST_ROWS and size <= _SMALL_REQUEST_BYTES and signature != "attention"
        outputs = await (self._small if small else self._large).run(Job(export, signature, inputs, rows))
        self.metrics.runtime.labels(name, "Predict", "TF1").observe(microseconds_since(began))
        return outputs

    def metadata(self, spec: ModelSpec) -> GetModelMetadataResponse:
        """Return a model's signatures."""
        version, export = self.versions.find(spec)
        reply = GetModelMetadataResponse(model_spec={"name": spec.name, "version": {"value": version}})
        reply.metadata["signature_def"].Pack(SignatureDefMap(signature_def=export.signatures))
        return reply

    def close(self) -> None:
        """End the threads."""
        self._small.close()
        self._large.close()
