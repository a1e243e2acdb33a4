"""Small ONNX files for the tests."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def node(op_type, inputs, outputs="y", **attributes):
    """Names are separated by spaces; - is an input left out."""
    names = [name.strip("-") for name in inputs.split()]
    return helper.make_node(op_type, names, outputs.split(), **attributes)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def graph(nodes, inputs, weights=None, types=None, output="y"):
    def declared(name, shape):
        kind = (types or {}).get(name, TensorProto.FLOAT)
        return helper.make_tensor_value_info(name, kind, shape)

    stored = [numpy_helper.from_array(np.asarray(v), name) for name, v in (weights or {}).items()]
    return helper.make_graph(
        nodes, "test", [declared(*one) for one in inputs.items()], [declared(output, None)], stored
    )


def save(folder, *parts, functions=(), external=False, **options):
    domains = {"": 23, "com.microsoft": 1, "ours": 1}
    model = helper.make_model(
        graph(*parts, **options),
        ir_version=10,
        opset_imports=[helper.make_opsetid(*one) for one in domains.items()],
        functions=functions,
    )
    path = folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=external, location="weights.bin")
    return path
