"""TF Serving's gRPC calls Predict, GetModelMetadata and GetModelStatus, with its checks in its order."""

import functools
import math
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from grpc import StatusCode
from tensorflow_serving.apis import model_service_pb2_grpc, prediction_service_pb2_grpc
from tensorflow_serving.apis.predict_pb2 import PredictResponse

from serving import messages
from serving.embedded.core import DEFAULT_SIGNATURE, Core, check_rows
from serving.embedded.status import Refusal, invalid
from serving.saved_model import Arrays

_DTYPE_NUMBERS = {np.dtype(name): (number, field) for number, (name, field) in messages.DTYPES.items()}


def _unary(handler: Callable[[Any, Any], Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """Make a gRPC method of a handler that raises `Refusal`."""

    @functools.wraps(handler)
    async def method(self: Any, request: Any, context: grpc.aio.ServicerContext) -> Any:
        try:
            return await handler(self, request)
        except Refusal as refusal:
            await context.abort(refusal.code, str(refusal))

    return method


class Services(prediction_service_pb2_grpc.PredictionServiceServicer, model_service_pb2_grpc.ModelServiceServicer):
    """The other calls of these two services answer UNIMPLEMENTED."""

    def __init__(self, core: Core) -> None:
        self.core = core

    def add_to(self, server: grpc.aio.Server) -> None:
        """Register both services."""
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, server)
        model_service_pb2_grpc.add_ModelServiceServicer_to_server(self, server)

    @_unary
    async def Predict(self, request: Any) -> PredictResponse:
        name = request.model_spec.name
        with self.core.metrics.request(name, self.core.versions.__contains__, "Predict", "GRPC"):
            version, export = self.core.versions.find(_model_spec(request))
            signature = request.model_spec.signature_name or DEFAULT_SIGNATURE
            if signature not in export.signatures:
                raise Refusal(StatusCode.FAILED_PRECONDITION, f'Serving signature key "{signature}" not found.')
            inputs = _read_inputs(request, export.signatures[signature])
            wanted = _wanted_outputs(request, export.signatures[signature])
            outputs = await self.core.predict(name, export, signature, inputs)

            reply = PredictResponse(
                model_spec={"name": name, "signature_name": signature, "version": {"value": version}}
            )
            for output in wanted:
                _write_tensor(outputs[output], reply.outputs[output])
            return reply

    @_unary
    async def GetModelMetadata(self, request: Any) -> Any:
        if list(request.metadata_field) != ["signature_def"]:
            raise invalid('GetModelMetadataRequest must specify the metadata_field "signature_def", and no other')
        return self.core.metadata(_model_spec(request))

    @_unary
    async def GetModelStatus(self, request: Any) -> Any:
        return self.core.versions.status(_model_spec(request))


def _model_spec(request: Any) -> Any:
    if not request.HasField("model_spec"):
        raise invalid("Missing ModelSpec")
    return request.model_spec


def _read_inputs(request: Any, signature: Any) -> Arrays:
    if len(request.inputs) != len(signature.inputs):
        raise invalid(f"input size does not match signature: {len(request.inputs)}!={len(signature.inputs)}")
    for name in signature.inputs:
        if name not in request.inputs:
            raise invalid(f"Signature input alias: {name} not found in request. Sent: {sorted(request.inputs)}")
    return {name: _read_strings(name, tensor) for name, tensor in request.inputs.items()}


def _read_strings(name: str, tensor: Any) -> np.ndarray:
    shape = [dimension.size for dimension in tensor.tensor_shape.dim]
    size, given = math.prod(shape), len(tensor.string_val)
    if not tensor.dtype or min(shape, default=0) < 0:
        raise invalid(f"tensor parsing error: {name}")
    if tensor.dtype != tf.string.as_datatype_enum:
        sent = tensor.DESCRIPTOR.fields_by_name["dtype"].enum_type.values_by_number.get(tensor.dtype)
        raise invalid(f"Expects arg[0] to be string but {sent.name[3:].lower() if sent else tensor.dtype} is provided")
    check_rows(size)  # before anything of that size is made
    try:
        if tensor.tensor_content or given == size:
            return messages.to_array(tensor)
        values = tensor.string_val[:size] or [b""]  # a short list repeats its last value
        return np.array(values + values[-1:] * (size - len(values)), object).reshape(shape)
    except (IndexError, ValueError, OverflowError):
        raise invalid(f"tensor parsing error: {name}") from None


def _wanted_outputs(request: Any, signature: Any) -> list[str]:
    wanted: list[str] = []
    for name in request.output_filter:
        if name not in signature.outputs:
            raise invalid(f"output tensor alias not found in signature: {name}. Outputs: {sorted(signature.outputs)}")
        if name in wanted:
            raise invalid(f"duplicate output tensor alias: {name}")
        wanted.append(name)
    return wanted or list(signature.outputs)


def _write_tensor(array: np.ndarray, tensor: Any) -> None:
    """Use the typed fields, as TF Serving does."""
    tensor.dtype, field = _DTYPE_NUMBERS[array.dtype]
    for size in array.shape:
        tensor.tensor_shape.dim.add(size=size)
    getattr(tensor, field).extend(array.ravel().tolist())
