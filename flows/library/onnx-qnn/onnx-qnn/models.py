"""The models under test. This is the file to edit: `cases` lists them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

YOUR_MODELS = "models/**/*.onnx"


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    inputs: dict[str, np.ndarray]
    expected: dict[str, np.ndarray]
    tolerance: float = 0.01
    """The largest error allowed, as a fraction of the largest expected value."""


def cases() -> dict[str, Case]:
    found = {"conv_relu": conv_relu(), "mlp": mlp(), "dense_int8": dense_int8()}
    for file in sorted(Path().glob(YOUR_MODELS)):
        found[".".join(file.with_suffix("").parts)] = from_file(file)
    return found


def conv_relu() -> Case:
    x, weights = noise(1, 1, 16, 8, 8), noise(2, 32, 16, 3, 3) / 12
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
    y = np.maximum(np.einsum("nchwij,ocij->nohw", windows, weights), 0)
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["convolved"], pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["convolved"], ["y"]),
    ]
    return from_nodes(nodes, {"w": weights}, x, y)


def mlp() -> Case:
    x, first, second = noise(3, 8, 256), noise(4, 256, 256) / 16, noise(5, 256, 64) / 16
    y = np.tanh(x @ first) @ second
    nodes = [
        helper.make_node("MatMul", ["x", "first"], ["hidden"]),
        helper.make_node("Tanh", ["hidden"], ["active"]),
        helper.make_node("MatMul", ["active", "second"], ["y"]),
    ]
    return from_nodes(nodes, {"first": first, "second": second}, x, y)


def dense_int8() -> Case:
    """One layer with 8-bit weights and activations, held to the float result."""
    x, weights = noise(6, 8, 128), noise(7, 128, 256) / 11
    y = x @ weights
    constants = {"zero": np.array(128, np.uint8)}
    for name, values in {"x": x, "w": weights, "y": y}.items():
        constants[f"{name}_scale"] = scale(values)
    levels = np.round(weights / constants["w_scale"]) + 128
    constants["w_8"] = np.clip(levels, 0, 255).astype(np.uint8)
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "x_scale", "zero"], ["x_8"]),
        helper.make_node("DequantizeLinear", ["x_8", "x_scale", "zero"], ["x_real"]),
        helper.make_node("DequantizeLinear", ["w_8", "w_scale", "zero"], ["w_real"]),
        helper.make_node("MatMul", ["x_real", "w_real"], ["product"]),
        helper.make_node("QuantizeLinear", ["product", "y_scale", "zero"], ["y_8"]),
        helper.make_node("DequantizeLinear", ["y_8", "y_scale", "zero"], ["y"]),
    ]
    return from_nodes(nodes, constants, x, y, tolerance=0.03)


def scale(values: np.ndarray) -> np.ndarray:
    limit = np.abs(values).max()
    return np.array(limit / 127, np.float32)


def noise(seed: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def from_nodes(
    nodes: list[onnx.NodeProto],
    constants: dict[str, np.ndarray],
    x: np.ndarray,
    y: np.ndarray,
    tolerance: float = Case.tolerance,
) -> Case:
    graph = helper.make_graph(
        nodes,
        "sample",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, y.shape)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    return Case(model, {"x": x}, {"y": y}, tolerance)


def from_file(file: Path) -> Case:
    """Feeds a model seeded noise, and takes ONNX's own evaluator as the reference."""
    from onnx.reference import ReferenceEvaluator

    model = onnx.load(file)
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = {}
    for seed, entry in enumerate(model.graph.input):
        if entry.name not in weights:
            tensor = entry.type.tensor_type
            values = noise(seed, *(dimension.dim_value or 1 for dimension in tensor.shape.dim))
            dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            inputs[entry.name] = (values if dtype.kind == "f" else np.abs(values)).astype(dtype)
    outputs = ReferenceEvaluator(model).run(None, inputs)
    names = [output.name for output in model.graph.output]
    return Case(model, inputs, dict(zip(names, outputs, strict=True)))
