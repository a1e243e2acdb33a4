"""Count an ONNX file by shape inference, with one run for the shapes that depend on values."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime

from deteval._utils.parallel import thread_count
from deteval.cost import onnx_ops
from deteval.cost.inputs import Feed, batch_size, listed, reason
from deteval.cost.layers import Input, Inspection, Layer, Runner, hidden_work
from deteval.cost.onnx_inputs import arrays_for
from deteval.cost.onnx_ops import Node, Tensor
from deteval.cost.onnx_weights import constants_of, count_weights
from deteval.cost.timing import processor
from deteval.errors import InputError, pluralize, short_repr
from deteval.findings import Finding

_CPU = "CPUExecutionProvider"
# How onnxruntime says that a model is beyond it, as against broken.
_UNSUPPORTED = re.compile(
    r"NOT_IMPLEMENTED|not a registered function/op|Unsupported model IR"
    r"|official released onnx opset|only \*guarantees\* support"
)


@contextmanager
def inspecting_file(
    path: Path, feed: Feed, threads: int | None, provider: str | None
) -> Iterator[Inspection]:
    model = _load(path)
    arrays = arrays_for(model.graph, feed, str(path))
    inputs = [Input(name, array.shape, array.dtype.name) for name, array in arrays.items()]
    findings, runner = [], None
    try:
        runner = _runner(path, arrays, threads or thread_count(), provider or _CPU)
    except _UnsupportedError as error:
        message = f"{path} is counted but not timed, as onnxruntime cannot run it: {error}."
        findings.append(Finding("not-timed", message))
    try:
        if runner:
            runner.call()
        tensors = _tensors(model, arrays, path.parent if runner else None)
    except Exception as error:  # onnxruntime's errors have no common class
        raise InputError(
            f"{path} does not run on {listed(inputs)}: {reason(error)}. Check --input-shape.",
            "input-shape",
        ) from error
    nodes = [Node(proto, tensors) for proto in model.graph.node]
    layers = list(map(_layer, nodes))
    buffer_bytes = count_weights(model.graph, layers)
    skipped = [node.proto for node, layer in zip(nodes, layers, strict=True) if layer.not_counted]
    findings += hidden_work(node.op_type for node in filter(onnx_ops.may_hide_macs, skipped))
    if unknown := sum(any(name and name not in tensors for name in n.output) for n in skipped):
        message = (
            f"The results of {pluralize(unknown, 'node')} have no known size. "
            "The memory access cost is a lower bound."
        )
        findings.append(Finding("shapes-unknown", message, unknown))
    yield Inspection(inputs, batch_size(inputs), layers, buffer_bytes, findings, runner)


class _UnsupportedError(Exception):
    """The model may be sound, but this onnxruntime lacks something that it needs."""


def _load(path: Path) -> Any:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if not (model.graph.node and model.graph.output):
            raise ValueError("it holds no graph")
        return onnx.inliner.inline_local_functions(model) if model.functions else model
    except Exception as error:  # protobuf and onnx each have their own classes
        raise InputError(
            f"{path} is not an ONNX model, or is corrupt or cut short: {reason(error)}. "
            "Export or download it again."
        ) from error


def _options() -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # what it would log, it also raises
    return options


def _runner(path: Path, arrays: Mapping[str, Any], threads: int, provider: str) -> Runner:
    if provider not in (available := onnxruntime.get_available_providers()):
        raise InputError(
            f"This onnxruntime has no provider {short_repr(provider)}. It has {', '.join(available)}."
        )
    options = _options()
    options.intra_op_num_threads = threads
    try:
        session = onnxruntime.InferenceSession(path, options, [provider], enable_fallback=False)
    except Exception as error:
        if _UNSUPPORTED.search(str(error)):
            raise _UnsupportedError(reason(error)) from error
        raise InputError(
            f"{path} is corrupt, or lacks its file of external weights: {reason(error)}."
        ) from error
    used = session.get_providers()[0]  # a provider that fails to start gives way to the CPU
    hardware = processor() if used == _CPU else f"{processor()}, {used}"
    runtime = f"onnxruntime {onnxruntime.__version__}"
    # run() returns arrays in host memory, so the device has finished.
    return Runner(partial(session.run, None, arrays), hardware, runtime, threads)


def _tensors(model: Any, arrays: Mapping[str, Any], folder: Path | None) -> dict[str, Tensor]:
    """Shape and type by name. With the model's folder, a run finds what inference cannot."""
    graph = model.graph
    # Shapes noted at export may be for another batch size.
    del graph.value_info[:]
    for output in graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    for one in graph.input:
        if one.name in arrays:
            kind, shape = one.type.tensor_type.elem_type, arrays[one.name].shape
            one.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind, shape))
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    types = {
        one.name: one.type for one in [*inferred.input, *inferred.value_info, *inferred.output]
    }
    tensors = dict(constants_of(graph))
    for name, kind in types.items():
        dims = kind.tensor_type.shape.dim
        if kind.tensor_type.HasField("shape") and all(d.HasField("dim_value") for d in dims):
            tensors[name] = Tensor(tuple(d.dim_value for d in dims), kind.tensor_type.elem_type)
    unknown = [name for node in graph.node for name in node.output if name and name not in tensors]
    if unknown and folder is not None:
        tensors |= _observed(model, unknown, arrays, folder)
    return tensors


def _observed(
    model: Any, names: list[str], arrays: Mapping[str, Any], folder: Path
) -> dict[str, Tensor]:
    """Run the graph as it is written, with these tensors as further outputs."""
    outputs = {one.name for one in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in outputs)
    options = _options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(folder.resolve())
    )
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, [_CPU])
    tensors = {}
    for name, value in zip(names, session.run(names, arrays), strict=True):
        if isinstance(value, np.ndarray):
            tensors[name] = Tensor(value.shape, onnx.helper.np_dtype_to_tensor_dtype(value.dtype))
        else:  # a sequence, whose members are counted where they are made and used
            tensors[name] = Tensor((0,), onnx.TensorProto.UNDEFINED)
    return tensors


def _layer(node: Node) -> Layer:
    proto = node.proto
    result = next(filter(None, proto.output), "")
    layer = Layer(proto.name or result, proto.op_type, calls=1)
    if result in node.tensors:
        layer.output_shape = node.tensors[result].shape
    if proto.op_type not in onnx_ops.FREE:
        layer.memory_access_bytes = onnx_ops.traffic_of(node)
        layer.macs = onnx_ops.macs_of(node) or 0
        if not layer.macs:
            layer.not_counted[proto.op_type] += 1
    return layer
