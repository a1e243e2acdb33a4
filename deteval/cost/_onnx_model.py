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
from numpy.typing import NDArray

from deteval._utils.errors import Finding, InputError, short_repr, suggest
from deteval._utils.parallel import thread_count
from deteval._utils.text import pluralize
from deteval.cost._inputs import (
    Feed,
    Input,
    Key,
    Shape,
    batch_size,
    describe_inputs,
    error_summary,
    synthetic_input,
)
from deteval.cost._onnx_ops import (
    FREE,
    Node,
    Tensor,
    constants_of,
    count_weights,
    macs_of,
    may_hide_macs,
    memory_access_of,
)
from deteval.cost._result import Inspection, Layer, Profile, incomplete_macs_findings
from deteval.cost._timing import Runner, processor_name

_CPU = "CPUExecutionProvider"
# The errors with which onnxruntime rejects a model that is unsupported, but not corrupt.
_UNSUPPORTED = re.compile(
    r"NOT_IMPLEMENTED|not a registered function/op|Unsupported model IR"
    r"|official released onnx opset|only \*guarantees\* support"
)
DeclaredShape = list[int | str] | None  # sizes, or names of dynamic dimensions; None for any rank


def inspect_file(path: Path, feed: Feed, threads: int | None, provider: str | None) -> Inspection:
    """Count the cost of each node, and prepare a runner if onnxruntime supports the model."""
    model = _load(path)
    arrays = _input_arrays(model.graph, feed, str(path))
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
    findings += incomplete_macs_findings(n.op_type for n in skipped if may_hide_macs(n))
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
            f"{path} is not an ONNX model, or is corrupt or truncated: {error_summary(error)}. "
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
    if proto.op_type not in FREE:
        layer.memory_access_bytes = memory_access_of(node)
        layer.macs = macs_of(node) or 0
        if not layer.macs:
            layer.not_counted[proto.op_type] += 1
    return layer


def _input_arrays(graph: Any, feed: Feed, source: str) -> dict[str, NDArray[Any]]:
    """Return an array for each input, in the graph's order."""
    stored = {weight.name for weight in graph.initializer}  # old files list these as inputs too
    types = {info.name: info.type.tensor_type for info in graph.input if info.name not in stored}
    declared = {name: _declared_shape(kind) for name, kind in types.items()}
    if feed.dtypes:
        advice = suggest("{} is for torch.", "input_dtype")
        raise InputError(f"{source} declares its inputs' types. " + advice)
    values = {name: np.asarray(v) for name, v in _by_name(feed.values, declared, source).items()}
    user_shapes = _by_name(feed.shapes, declared, source) | {n: v.shape for n, v in values.items()}
    arrays = {}
    for name, shape in _resolve_shapes(declared, user_shapes, source).items():
        if types[name].elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
            raise InputError(f"{source}: input {short_repr(name)} is not a tensor of numbers.")
        dtype = onnx.helper.tensor_dtype_to_np_dtype(types[name].elem_type)
        if name not in values:
            values[name] = synthetic_input(shape, floating="float" in dtype.name)
        arrays[name] = values[name].astype(dtype, copy=False)
    return arrays


def _declared_shape(tensor_type: Any) -> DeclaredShape:
    if not tensor_type.HasField("shape"):
        return None
    return [d.dim_value if d.dim_value > 0 else d.dim_param or "?" for d in tensor_type.shape.dim]


def _by_name(
    values: Mapping[Key, Any], declared: dict[str, DeclaredShape], source: str
) -> dict[str, Any]:
    """Key the given values by input name, whether they came by name or by position."""
    names: dict[Key, str] = {**dict(enumerate(declared)), **{name: name for name in declared}}
    for key in values:
        if key not in names:
            label = short_repr(key) if isinstance(key, str) else f"number {key + 1}"
            inputs = ", ".join(f"{name} {_format_shape(dims)}" for name, dims in declared.items())
            raise InputError(
                f"{source} has no input {label}. It has {pluralize(len(declared), 'input')}: "
                f"{inputs}.",
                "input-shape",
            )
    return {names[key]: value for key, value in values.items()}


def _resolve_shapes(
    declared: dict[str, DeclaredShape], user_shapes: dict[str, Shape], source: str
) -> dict[str, Shape]:
    """Fix all dynamic dimensions. A size given for a named dimension applies to every input."""
    known_sizes: dict[int | str, int] = {}
    for name, shape in user_shapes.items():
        if (dims := declared[name]) is None:
            continue
        pairs = list(zip(dims, shape, strict=False))
        if len(dims) != len(shape) or any(isinstance(d, int) and d != n for d, n in pairs):
            raise InputError(
                f"{source}: input {short_repr(name)} has the shape {_format_shape(dims)}, "
                f"which {list(shape)} does not fit. "
                + suggest("Correct {}, or export the model for that shape.", "input_shape"),
                "input-shape",
            )
        known_sizes |= {dim: size for dim, size in pairs if dim != "?"}
    shapes = {}
    for name, dims in declared.items():
        sizes = [dim if isinstance(dim, int) else known_sizes.get(dim, 0) for dim in dims or ()]
        if name not in user_shapes and (dims is None or 0 in sizes):
            example = [n or (224 if axis else 1) for axis, n in enumerate(sizes or [0, 3, 0, 0])]
            advice = suggest("Give the sizes, as in {}.", input_shape=example)
            if len(declared) > 1:
                advice = suggest("Name it in {}", "input_shape") + f", with sizes like {example}."
            raise InputError(
                f"{source}: input {short_repr(name)} has a dynamic shape, {_format_shape(dims)}, "
                "and the cost depends on it. " + advice,
                "input-shape",
            )
        shapes[name] = user_shapes.get(name, tuple(sizes))
    return shapes


def _format_shape(dims: DeclaredShape) -> str:
    return "[...]" if dims is None else f"[{', '.join(map(str, dims))}]"
