"""Count the cost of an ONNX file.

Shapes come from shape inference, and those that depend on values come from running the model.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime

from deteval._utils.errors import Finding, InputError, short_repr, suggest
from deteval._utils.parallel import thread_count
from deteval._utils.text import pluralize
from deteval.cost import _onnx_ops as onnx_ops
from deteval.cost._inputs import Feed, Input, batch_size, describe_inputs, error_summary
from deteval.cost._onnx_inputs import input_arrays
from deteval.cost._onnx_ops import Node, Tensor
from deteval.cost._onnx_weights import constants_of, count_weights
from deteval.cost._result import Inspection, Layer, Profile, incomplete_macs_findings
from deteval.cost._timing import Runner, processor_name

_CPU = "CPUExecutionProvider"
# The errors with which onnxruntime rejects a model that is unsupported, but not corrupt.
_UNSUPPORTED = re.compile(
    r"NOT_IMPLEMENTED|not a registered function/op|Unsupported model IR"
    r"|official released onnx opset|only \*guarantees\* support"
)


def inspect_file(path: Path, feed: Feed, threads: int | None, provider: str | None) -> Inspection:
    """Count the cost of each node, and prepare a runner if onnxruntime supports the model."""
    model = _load(path)
    arrays = input_arrays(model.graph, feed, str(path))
    inputs = tuple(Input(name, array.shape, array.dtype.name) for name, array in arrays.items())
    findings, runner = [], None
    try:
        runner = _runner(path, arrays, threads or thread_count(), provider or _CPU)
    except NotImplementedError as error:
        message = f"{path} is counted but not timed, as onnxruntime cannot run it: {error}."
        findings.append(Finding("not-timed", message))
    try:
        if runner:
            runner.call()
        tensors = _tensors(model, arrays, path.parent if runner else None)
    except Exception as error:  # onnxruntime's errors have no common class
        raise InputError(
            f"{path} does not run on {describe_inputs(inputs)}: {error_summary(error)}. "
            + suggest("Check {}.", "input_shape"),
            "input-shape",
        ) from error
    nodes = [Node(proto, tensors) for proto in model.graph.node]
    layers = tuple(map(_layer, nodes))
    buffer_bytes = count_weights(model.graph, layers)
    skipped = [node.proto for node, layer in zip(nodes, layers, strict=True) if layer.not_counted]
    findings += incomplete_macs_findings(n.op_type for n in skipped if onnx_ops.may_hide_macs(n))
    if unknown := sum(any(name and name not in tensors for name in n.output) for n in skipped):
        message = (
            f"The results of {pluralize(unknown, 'node')} have no known size. "
            "The memory access cost is a lower bound."
        )
        findings.append(Finding("shapes-unknown", message, unknown))
    frames = batch_size(inputs)
    return Profile(path.name, inputs, frames, layers, buffer_bytes, None, tuple(findings)), runner


def _load(path: Path) -> Any:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if not (model.graph.node and model.graph.output):
            raise ValueError("it holds no graph")
        return onnx.inliner.inline_local_functions(model) if model.functions else model
    except Exception as error:  # protobuf's and onnx's errors have no common class
        raise InputError(
            f"{path} is not an ONNX model, or is corrupt or cut short: {error_summary(error)}. "
            "Export or download it again."
        ) from error


def _session_options() -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # errors are raised, so they need not be logged too
    return options


def _runner(path: Path, arrays: Mapping[str, Any], threads: int, provider: str) -> Runner:
    """Open the model for timing. Raise NotImplementedError if onnxruntime cannot support it."""
    if provider not in (available := onnxruntime.get_available_providers()):
        raise InputError(
            f"This onnxruntime has no provider {short_repr(provider)}. "
            f"It has {', '.join(available)}."
        )
    options = _session_options()
    options.intra_op_num_threads = threads
    try:
        session = onnxruntime.InferenceSession(path, options, [provider], enable_fallback=False)
    except Exception as error:
        if _UNSUPPORTED.search(str(error)):
            raise NotImplementedError(error_summary(error)) from error
        raise InputError(
            f"{path} is corrupt, or lacks its file of external weights: {error_summary(error)}."
        ) from error
    used = session.get_providers()[0]  # this is the CPU if the provider failed to start
    hardware = processor_name() if used == _CPU else f"{processor_name()}, {used}"
    runtime = f"onnxruntime {onnxruntime.__version__}"
    # run() returns arrays in host memory, so the device has finished.
    return Runner(partial(session.run, None, arrays), hardware, runtime, threads)


def _tensors(model: Any, arrays: Mapping[str, Any], folder: Path | None) -> dict[str, Tensor]:
    """Return the shape and type of each tensor, by name.

    If the model's `folder` is given, the model is run to find the shapes that inference cannot.
    """
    graph = model.graph
    # Shapes recorded at export may be for another batch size.
    del graph.value_info[:]
    for output in graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    for info in graph.input:
        if info.name in arrays:
            element_type, shape = info.type.tensor_type.elem_type, arrays[info.name].shape
            info.type.CopyFrom(onnx.helper.make_tensor_type_proto(element_type, shape))
    inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    tensors = dict(constants_of(graph))
    for info in [*inferred.input, *inferred.value_info, *inferred.output]:
        tensor_type, dims = info.type.tensor_type, info.type.tensor_type.shape.dim
        if tensor_type.HasField("shape") and all(d.HasField("dim_value") for d in dims):
            tensors[info.name] = Tensor(tuple(d.dim_value for d in dims), tensor_type.elem_type)
    unknown = [name for node in graph.node for name in node.output if name and name not in tensors]
    if unknown and folder is not None:
        tensors |= _observed_tensors(model, unknown, arrays, folder)
    return tensors


def _observed_tensors(
    model: Any, names: list[str], arrays: Mapping[str, Any], folder: Path
) -> dict[str, Tensor]:
    """Run the graph without optimisation, with the named tensors as additional outputs."""
    outputs = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in names if n not in outputs)
    options = _session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(folder.resolve())
    )
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, [_CPU])
    tensors = {}
    for name, value in zip(names, session.run(names, arrays), strict=True):
        if isinstance(value, np.ndarray):
            tensors[name] = Tensor(value.shape, onnx.helper.np_dtype_to_tensor_dtype(value.dtype))
        else:  # a sequence: its members are counted where they are produced and consumed
            tensors[name] = Tensor((0,), onnx.TensorProto.UNDEFINED)
    return tensors


def _layer(node: Node) -> Layer:
    proto = node.proto
    output = next(filter(None, proto.output), "")
    layer = Layer(proto.name or output, proto.op_type, calls=1)
    if output in node.tensors:
        layer.output_shape = node.tensors[output].shape
    if proto.op_type not in onnx_ops.FREE:
        layer.memory_access_bytes = onnx_ops.memory_access_of(node)
        layer.macs = onnx_ops.macs_of(node) or 0
        if not layer.macs:
            layer.not_counted[proto.op_type] += 1
    return layer
