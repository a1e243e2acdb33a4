"""Count the cost of a torch module by running it once and intercepting every operator."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from deteval._utils.errors import Finding, InputError, short_repr, suggest
from deteval.cost import _torch_ops as torch_ops
from deteval.cost._inputs import (
    Feed,
    Input,
    Key,
    batch_size,
    describe_inputs,
    error_summary,
    synthetic_input,
)
from deteval.cost._result import Inspection, Layer, Profile, incomplete_macs_findings
from deteval.cost._timing import Runner, processor_name
from deteval.cost._torch_ops import tensors_in


@contextmanager
def inspecting_module(model: Any, feed: Feed, threads: int | None) -> Iterator[Inspection]:
    """Yield the counts and a runner. The module stays in eval mode until the block ends."""
    title = type(model).__name__
    stored = list(chain(model.parameters(), model.buffers()))
    if any(map(torch.nn.parameter.is_lazy, stored)):
        raise InputError(f"{title} has lazy layers without a size yet. Run it once, then profile.")
    device = stored[0].device if stored else torch.device("cpu")
    values = _copied_inputs(feed.values) or _synthetic_inputs(model, feed, device)
    inputs = tuple(
        Input(key if isinstance(key, str) else f"input {key}", tuple(x.shape), _dtype(x))
        for key, value in values.items()
        for x in tensors_in(value)
    )
    args = [value for key, value in values.items() if isinstance(key, int)]
    keywords = {key: value for key, value in values.items() if isinstance(key, str)}
    # The wrapper of torch.compile warns about global hooks, so the module inside it is counted.
    call = partial(getattr(model, "_orig_mod", model), *args, **keywords)
    layers = _empty_layers(model)
    buffer_bytes = _count_weights(layers)
    with _eval_mode(model, threads):
        try:
            if _count_operations(call, layers):  # the first call also built modules
                layers = _empty_layers(model)
                _count_weights(layers)
                _count_operations(call, layers)
        except Exception as error:  # the user's code can raise anything
            option = "input_dtype" if "type" in str(error).lower() else "input_shape"
            raise InputError(
                f"{title} does not run on {describe_inputs(inputs)}: {type(error).__name__}: "
                f"{error_summary(error)}. "
                + suggest("Check {}, which is given once for each input.", option),
                "input-shape",
            ) from error
        findings = _lower_bound_findings([model], layers)
        first = next(iter(values.values()))
        frames = len(first) if isinstance(first, list) else batch_size(inputs)
        counted = tuple(layers.values())
        result = Profile(title, inputs, frames, counted, buffer_bytes, None, findings)
        timed = partial(model, *args, **keywords)
        yield result, None if device.type == "meta" else _runner(timed, device)


def count_call(call: Callable[[], object]) -> Profile:
    """Count all operations of a call on one picture, and the weights of the modules it runs."""
    ran: dict[Any, None] = {}
    with register_module_forward_pre_hook(lambda module, _: ran.setdefault(module)):
        call()
    inner = {part for module in ran for part in module.modules() if part is not module}
    layers = _empty_layers(torch.nn.ModuleList(module for module in ran if module not in inner))
    buffer_bytes = _count_weights(layers)
    _count_operations(call, layers)
    findings = _lower_bound_findings(ran, layers)
    return Profile("", (), 1, tuple(layers.values()), buffer_bytes, None, findings)


def _lower_bound_findings(
    modules: Iterable[Any], layers: Mapping[Any, Layer]
) -> tuple[Finding, ...]:
    """Report operations and parameters that could not be counted."""
    names = (name for layer in layers.values() for name in layer.not_counted)
    findings = incomplete_macs_findings(filter(torch_ops.may_hide_macs, names))
    if any(isinstance(m, torch.jit.ScriptModule) and not hasattr(m, "training") for m in modules):
        message = "Frozen TorchScript hides its parameters. Count them before freezing."
        findings.append(Finding("parameters-hidden", message))
    return tuple(findings)


def _empty_layers(model: Any) -> dict[Any, Layer]:
    return {
        module: Layer(name or "(model)", getattr(module, "original_name", type(module).__name__))
        for name, module in model.named_modules()
    }


def _copied_inputs(values: dict[Key, Any]) -> dict[Key, Any]:
    """Copy the inputs, so that an in-place first layer cannot change the caller's tensors."""
    values = tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), values)
    return tree_map_only(np.ndarray, torch.tensor, values)


def _synthetic_inputs(model: Any, feed: Feed, device: Any) -> dict[Key, Any]:
    if not feed.shapes:
        raise InputError(
            "A torch module does not say what it takes. "
            + suggest("Give its input's shape, as in {}.", input_shape=[1, 3, 224, 224]),
            "input-shape",
        )
    default = next((p.dtype for p in model.parameters() if p.is_floating_point()), torch.float32)
    values = {}
    for key, shape in feed.shapes.items():
        name = str(feed.dtypes.get(key, default)).removeprefix("torch.")
        dtype = getattr(torch, name, None)
        if not isinstance(dtype, torch.dtype):
            raise InputError(f"torch has no data type {short_repr(name)}. Try float32 or int64.")
        array = synthetic_input(shape, floating=dtype.is_floating_point)
        values[key] = torch.from_numpy(array).to(device, dtype)
    return values


def _dtype(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _count_weights(layers: Mapping[Any, Layer]) -> int:
    """Add each weight to the first layer that has it, and return the bytes of the buffers."""
    seen: dict[object, Any] = {}  # keeps the tensors alive, so that no address is reused

    def is_new(tensor: Any) -> bool:
        address = tensor.data_ptr() if tensor.layout == torch.strided else 0
        key = (tensor.device, address, tensor.numel()) if address else id(tensor)
        known = key in seen
        seen.setdefault(key, tensor)
        return not known

    for module, layer in layers.items():
        weights = [*module.parameters(recurse=False), *_quantized_weights(module)]
        for weight in filter(is_new, weights):
            layer.parameters += weight.numel()
            layer.parameter_bytes_by_dtype[_dtype(weight)] += weight.numel() * weight.element_size()
    buffers = (buffer for module in layers for buffer in module.buffers(recurse=False))
    return sum(buffer.numel() * buffer.element_size() for buffer in filter(is_new, buffers))


def _quantized_weights(module: Any) -> list[Any]:
    """Return the packed weights of a quantised layer, which are not among its parameters."""
    if type(module).__name__.endswith("PackedParams"):  # its parent reports the same weights
        return []
    if hasattr(module, "_weight_bias"):
        weights = tensors_in(module._weight_bias())
        if getattr(getattr(module, "_packed_params", None), "dtype", None) == torch.float16:
            weights[0] = weights[0].half()  # unpacking converted it to float32
        return weights
    is_embedding = hasattr(module, "_packed_params") and hasattr(module, "embedding_dim")
    return [module.weight()] if is_embedding else []


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Set the number of PyTorch's threads for a while, if one is given."""
    with ExitStack() as undo:
        if threads:
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        yield


@contextmanager
def _eval_mode(model: Any, threads: int | None) -> Iterator[None]:
    """Enter eval mode without gradients, then restore modes, buffers, threads and random state."""
    with torch.no_grad(), torch.random.fork_rng(devices=[]), ExitStack() as undo:
        undo.enter_context(using_threads(threads))
        for module in model.modules():
            # Restoring with train() would give every submodule its parent's mode.
            if hasattr(module, "training"):  # frozen TorchScript has no mode
                undo.callback(setattr, module, "training", module.training)
                module.training = False
            for name, buffer in module.named_buffers(recurse=False):
                undo.callback(setattr, module, name, buffer)
                setattr(module, name, buffer.clone())
        yield


def _count_operations(call: Callable[[], object], layers: Mapping[Any, Layer]) -> bool:
    """Run the model once, and add the cost of each operator to the layer that called it.

    Return whether modules ran that are not its own, as when a wrapper runs a copy of its network.
    """
    root = next(iter(layers.values()))
    running, ran_other_modules = [root], False

    def enter(module: Any, _: Any) -> None:
        nonlocal ran_other_modules
        if module in layers:
            running.append(layers[module])
            layers[module].calls += 1
        ran_other_modules |= module not in layers

    def leave(module: Any, _: Any, result: Any) -> None:
        if module in layers:
            outputs = [tensor for tensor in tensors_in(result) if not tensor.is_nested]
            running.pop().output_shape = tuple(outputs[0].shape) if outputs else None

    with ExitStack() as undo:
        # The fast path runs a whole transformer layer as one operator, and drops padded tokens.
        mha = torch.backends.mha
        undo.callback(mha.set_fastpath_enabled, mha.get_fastpath_enabled())
        mha.set_fastpath_enabled(False)
        # Compiled code bypasses the counter. torch 2.6 added the means to turn it off.
        if hasattr(torch.compiler, "set_stance"):
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        # Hooks on the modules themselves would live on in any copy that the model makes.
        undo.enter_context(register_module_forward_pre_hook(enter))
        undo.enter_context(register_module_forward_hook(leave, always_call=True))
        with _OperatorCounter(running):
            call()
    root.calls = root.calls or 1
    return ran_other_modules


class _OperatorCounter(TorchDispatchMode):  # type: ignore[misc]
    """Add the cost of each operator to the innermost module that is running."""

    supports_higher_order_operators = True

    def __init__(self, running: list[Layer]) -> None:
        super().__init__()
        self._running = running

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(operator, torch._ops.HigherOrderOperator):  # such as torch.cond
            self._running[-1].not_counted[f"higher_order::{operator.name()}"] += 1
            return operator(*args, **kwargs)
        if torch_ops.is_bookkeeping(operator):
            return operator(*args, **kwargs)
        # In inference mode, composite operators such as `linear` arrive undecomposed.
        with self:
            result = operator.decompose(*args, **kwargs)
        if result is not NotImplemented:
            return result
        result = operator(*args, **kwargs)
        if not operator.is_view:
            layer, name = self._running[-1], torch_ops.name_of(operator)
            layer.memory_access_bytes += torch_ops.memory_access_of(name, args, kwargs, result)
            macs = torch_ops.macs_of(operator, args, kwargs, result)
            if macs is None:
                layer.not_counted[name] += 1
            else:
                layer.macs += macs
        return result


def call_runner(call: Callable[[], object]) -> Runner:
    """Prepare to time a call whose device is not known: CUDA if that is in use, or the CPU."""
    return _runner(call, torch.device("cuda" if torch.cuda.is_initialized() else "cpu"))


def _runner(call: Callable[[], object], device: Any) -> Runner:
    runtime, threads = f"torch {torch.__version__}", torch.get_num_threads()
    if device.type == "cpu":
        return Runner(call, processor_name(), runtime, threads)
    backend = getattr(torch, device.type)
    if device.type == "mps":  # MPS has a single device, without a name
        return Runner(call, f"{processor_name()}, mps", runtime, threads, backend.synchronize)
    name = backend.get_device_name(device)
    return Runner(call, name, runtime, threads, partial(backend.synchronize, device))
