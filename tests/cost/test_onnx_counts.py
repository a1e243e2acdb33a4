import math

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.graphs import graph, node, ones, save

from deteval import InputWarning
from deteval.cost import profile

MICROSOFT = {"domain": "com.microsoft"}
# Each case has the operator, its attributes, the shapes of its inputs, and the expected MACs.
OPERATORS = [
    ("Conv", {"group": 2, "strides": [2, 2]}, [(2, 4, 9, 9), (6, 2, 3, 3)], 2 * 6 * 16 * 2 * 9),
    ("Conv", {"dilations": [2]}, [(1, 4, 20), (6, 4, 3)], 6 * 16 * 4 * 3),
    ("Conv", {}, [(1, 2, 4, 4, 4), (3, 2, 2, 2, 2), (3,)], 3 * 27 * 2 * 8),
    ("ConvTranspose", {"group": 2, "strides": [2, 2]}, [(1, 4, 5, 5), (4, 3, 2, 2)], 25 * 48),
    ("Gemm", {}, [(3, 4), (4, 5), (5,)], 60),
    ("Gemm", {"transA": 1, "transB": 1}, [(4, 3), (5, 4)], 60),
    ("MatMul", {}, [(2, 1, 3, 4), (5, 4, 6)], 10 * 3 * 4 * 6),
    ("MatMul", {}, [(4,), (2, 4, 6)], 2 * 4 * 6),
    ("FusedMatMul", {"transA": 1, **MICROSOFT}, [(2, 4, 3), (2, 4, 5)], 2 * 60),
    ("Einsum", {"equation": "bqd, bkd -> bqk"}, [(2, 3, 4), (2, 5, 4)], 2 * 60),
    ("Einsum", {"equation": "...ij,...jk->...ik"}, [(2, 1, 3, 4), (1, 7, 4, 5)], 14 * 60),
    ("Einsum", {"equation": "ij,jk"}, [(3, 4), (4, 5)], 60),
    ("Einsum", {"equation": "ij,jk,kl->il"}, [(3, 4), (4, 5), (5, 6)], 60 + 3 * 5 * 6),
    ("Attention", {}, [(2, 4, 3, 8), (2, 2, 5, 8), (2, 2, 5, 6)], 2 * 4 * 3 * 5 * (8 + 6)),
    (
        "Attention", {"q_num_heads": 4, "kv_num_heads": 4},
        [(2, 3, 32), (2, 5, 32), (2, 5, 32)], 2 * 3 * 5 * 64,
    ),
    (
        "MultiHeadAttention", {"num_heads": 4, **MICROSOFT},
        [(2, 3, 32), (2, 5, 32), (2, 5, 32)], 2 * 3 * 5 * 64,
    ),
    (
        "Attention", {"num_heads": 2, **MICROSOFT},
        [(2, 5, 8), (8, 24), (24,)], 10 * 8 * 24 + 2 * 2 * 25 * 8,
    ),
    ("GRU", {"hidden_size": 4}, [(7, 2, 3), (1, 12, 3), (1, 12, 4)], 14 * 12 * (3 + 4)),
    (
        "LSTM", {"hidden_size": 4, "direction": "bidirectional"},
        [(7, 2, 3), (2, 16, 3), (2, 16, 4)], 14 * 2 * 16 * (3 + 4),
    ),
]  # fmt: skip


def count(folder, *parts, **options):
    return profile(save(folder, *parts, **options), runs=0)


@pytest.mark.parametrize(("op_type", "attributes", "shapes", "macs"), OPERATORS)
def test_macs_equal_the_count_on_paper(tmp_path, op_type, attributes, shapes, macs):
    inputs = dict(zip("abc", shapes, strict=False))
    result = count(tmp_path, [node(op_type, " ".join(inputs), **attributes)], inputs)
    assert (result.macs, result.flops, result.not_counted) == (macs, 2 * macs, {})
    assert not result.warnings


def test_only_weights_are_parameters_and_shared_ones_count_once(tmp_path):
    nodes = [
        node("Resize", "x - scales", "large"),
        node("BatchNormalization", "large gain shift mean variance", "normed"),
        node("Reshape", "normed shape", "rows"),
        node("Constant", "", "w", value=numpy_helper.from_array(ones(4, 4))),
        node("MatMul", "rows w", "once"),
        node("Transpose", "w", "turned"),
        node("MatMul", "once turned", "twice"),
        node("Constant", "", "half", value_float=0.5),
        node("Mul", "twice half"),
    ]
    weights = dict.fromkeys(["gain", "shift", "mean", "variance", "unused"], ones(3))
    weights |= {"scales": np.float32([1, 1, 2, 2]), "shape": np.int64([-1, 4])}
    result = count(tmp_path, nodes, {"x": (1, 3, 2, 2)}, weights)
    held = {layer.name: layer.parameters for layer in result.layers if layer.parameters}
    assert held == {"normed": 6, "once": 16}
    assert result.buffer_bytes == 3 * 12 + 16 + 16 + 4
    assert result.macs == 2 * 12 * 16
    assert result.not_counted == {"Resize": 1, "BatchNormalization": 1, "Transpose": 1, "Mul": 1}


def test_half_precision_halves_the_bytes(tmp_path):
    half = dict.fromkeys("xy", TensorProto.FLOAT16)
    weights = {"w": ones(4, 5, dtype=np.float16)}
    result = count(tmp_path, [node("MatMul", "x w")], {"x": (3, 4)}, weights, half)
    assert result.parameter_bytes_by_dtype == {"float16": 40}
    assert result.memory_access_bytes == 2 * (12 + 20 + 15)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_quantising_changes_bytes_but_no_count(tmp_path, form):
    from onnxruntime import quantization

    nodes = [node("Conv", "x w b", "maps"), node("Flatten", "maps", "f"), node("MatMul", "f v")]
    weights = {"w": ones(4, 3, 3, 3), "b": ones(4), "v": ones(36, 2)}
    source, target = save(tmp_path, nodes, {"x": (1, 3, 5, 5)}, weights), tmp_path / "small.onnx"

    class Samples(quantization.CalibrationDataReader):
        left = iter([{"x": ones(1, 3, 5, 5)}])

        def get_next(self):
            return next(self.left, None)

    if form == "dynamic":
        kind = quantization.QuantType.QUInt8
        quantization.quantize_dynamic(source, target, per_channel=True, weight_type=kind)
    else:
        layout = quantization.QuantFormat[form]
        quantization.quantize_static(source, target, Samples(), layout, per_channel=True)
    result = profile(target, runs=0)
    assert (result.parameters, result.macs) == (108 + 4 + 72, 9 * 108 + 72)
    assert result.parameter_bytes == 108 + 4 * 4 + 72


def test_weights_packed_two_to_a_byte(tmp_path):
    product = node("MatMulNBits", "x w scales", K=32, N=4, bits=4, block_size=32, **MICROSOFT)
    weights = {"w": ones(4, 1, 16, dtype=np.uint8), "scales": ones(4)}
    result = count(tmp_path, [product], {"x": (3, 32)}, weights)
    assert (result.parameters, result.macs) == (128, 3 * 128)
    assert result.parameter_bytes_by_dtype == {"uint4": 64}


def test_shapes_that_depend_on_values_with_external_weights(tmp_path):
    nodes = [
        node("Greater", "score zero", "keep"),
        node("Compress", "x keep", "kept", axis=0),
        node("MatMul", "kept w"),
    ]
    weights = {"w": ones(40, 50), "zero": np.float32(0)}
    path = save(tmp_path, nodes, {"x": ("n", 40), "score": ("n",)}, weights, external=True)
    assert (tmp_path / "weights.bin").exists()
    result = profile(path, inputs={"x": ones(3, 40), "score": [1, -1, 1]}, runs=0)
    assert (result.parameters, result.macs) == (2000, 2 * 2000)


def test_integer_inputs_share_a_named_dimension(tmp_path):
    nodes = [node("Gather", "table ids", "rows"), node("Mul", "rows mask")]
    inputs = {"ids": ("batch", "length"), "mask": ("batch", "length", 1)}
    path = save(tmp_path, nodes, inputs, {"table": ones(100, 8)}, {"ids": TensorProto.INT64})
    result = profile(path, (2, 5), runs=0)
    assert [tensor.shape for tensor in result.inputs] == [(2, 5), (2, 5, 1)]
    assert result.layers[0].memory_access_bytes == 10 * 8 + 2 * 10 * 8 * 4
    assert result.parameters == 800


def test_local_functions_are_opened(tmp_path):
    body, opsets = [node("MatMul", "a a", "b")], [helper.make_opsetid("", 23)]
    square = helper.make_function("ours", "Square", ["a"], ["b"], body, opsets)
    nodes = [node("Square", "x", domain="ours")]
    assert count(tmp_path, nodes, {"x": (3, 3)}, functions=[square]).macs == 27


def test_work_inside_a_branch_is_a_warning(tmp_path):
    taken = graph([node("MatMul", "x w", "a")], {}, {"w": ones(4, 4)}, output="a")
    other = graph([node("Relu", "x", "b")], {}, output="b")
    nodes = [node("If", "flag", then_branch=taken, else_branch=other)]
    with pytest.warns(InputWarning, match="No count for If.*lower bound"):
        result = count(tmp_path, nodes, {"x": (3, 4), "flag": ()}, {}, {"flag": TensorProto.BOOL})
    assert (result.parameters, result.not_counted) == (16, {"If": 1})


def test_a_model_with_an_unknown_operator_is_counted_as_far_as_possible(tmp_path):
    nodes = [
        node("MatMul", "x w", "a"),
        node("Odd", "a", "b", domain="ours"),
        node("MatMul", "b w"),
    ]
    with pytest.warns(InputWarning):
        result = profile(save(tmp_path, nodes, {"x": (3, 4)}, {"w": ones(4, 4)}))
    assert (result.macs, result.not_counted) == (48, {"Odd": 1, "MatMul": 1})
    assert [w.code for w in result.warnings] == ["not-timed", "macs-incomplete", "shapes-unknown"]
    assert math.isnan(result.fps)
