"""Rewrite an encoder's ONNX graph so that its linear layers multiply in int8.

ONNX Runtime's quantizer uses one activation scale per batch. Outlier channels then dominate the
range, and a prediction depends on the other reviews in its batch. Here each token has a scale.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, numpy_helper
from onnx.helper import make_empty_tensor_value_info, make_node, make_opsetid
from scipy.linalg import hadamard

from aspectgraph.inference.onnx_engine import create_session

type _Initializers = dict[str, np.ndarray]

_MAX_QUANTIZED_WEIGHT = 63  # seven bits: with eight, AVX2's sums of two products overflow
_MAX_BLOCK_SIZE = 32  # channels; a larger rotation costs more and gains little
_SHARED_CONSTANTS = {
    "last_axis": np.array([-1]),
    "token_shape": np.array([0, 0, -1]),
    "activation_scale": np.float32(1 / 127),
    "zero_point": np.uint8(128),
}


class _ChannelStatistics(NamedTuple):
    mean: np.ndarray
    standard_deviation: np.ndarray


def quantize_encoder(path: Path, calibration_windows: Sequence[np.ndarray]) -> None:
    """Quantize the graph at `path` in place, using x W = (((x − μ) / s) H) (Hᵀ s W) + μ W.

    μ and s are estimated on `calibration_windows` of token ids. s moves half of each channel's
    range into the weights (SmoothQuant: Xiao et al. 2023). H is a Hadamard rotation of each
    block of channels, which spreads the remaining outliers.
    """
    model = onnx.load(path)
    graph = model.graph
    initializers = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}

    def is_linear_layer(node: NodeProto) -> bool:
        return node.op_type == "MatMul" and node.input[1] in initializers

    matmuls_by_input = defaultdict(list)  # queries, keys and values share their input
    for node in filter(is_linear_layer, graph.node):
        matmuls_by_input[node.input[0]].append(node)
    statistics = _measure_channels(model, list(matmuls_by_input), calibration_windows)

    nodes: list[NodeProto] = []
    for node in graph.node:
        if not is_linear_layer(node):
            nodes.append(node)
        elif matmuls := matmuls_by_input.pop(node.input[0], None):
            nodes += _build_int8_nodes(matmuls, initializers, statistics[node.input[0]])
    initializers |= {name: np.asarray(value) for name, value in _SHARED_CONSTANTS.items()}
    used_names = {name for node in nodes for name in node.input}
    del graph.node[:], graph.initializer[:]
    graph.node.extend(nodes)
    graph.initializer.extend(
        numpy_helper.from_array(array, name)
        for name, array in initializers.items()
        if name in used_names
    )
    model.opset_import.append(make_opsetid("com.microsoft", 1))
    onnx.save(model, path)


def _measure_channels(
    model: onnx.ModelProto, tensor_names: list[str], windows: Sequence[np.ndarray]
) -> dict[str, _ChannelStatistics]:
    """Run `model` on `windows`, and return the statistics of the activations `tensor_names`."""
    model.graph.output.extend(map(make_empty_tensor_value_info, tensor_names))
    session = create_session(model.SerializeToString())
    del model.graph.output[-len(tensor_names) :]
    token_count = sum(map(len, windows))
    moments = dict.fromkeys(tensor_names, np.zeros(()))
    for ids in windows:
        inputs = {"ids": ids[None].astype(np.int64), "mask": np.ones((1, len(ids)), bool)}
        for name, (values,) in zip(tensor_names, session.run(tensor_names, inputs), strict=True):
            moments[name] = (
                moments[name] + np.stack([values, values**2]).sum(1, float) / token_count
            )
    return {
        name: _ChannelStatistics(mean=mean, standard_deviation=np.sqrt(abs(mean_square - mean**2)))
        for name, (mean, mean_square) in moments.items()
    }


def _build_int8_nodes(
    matmuls: list[NodeProto], initializers: _Initializers, statistics: _ChannelStatistics
) -> Iterator[NodeProto]:
    """Yield the nodes that replace `matmuls`, which share an input, and add their constants."""

    def add_constant(name: str, value: np.ndarray, dtype: type = np.float32) -> str:
        initializers[name] = value.astype(dtype)
        return name

    x = matmuls[0].input[0]
    matrices = [initializers[node.input[1]] for node in matmuls]
    weight_rms = np.sqrt((np.hstack(matrices) ** 2).mean(1))
    smoothing = np.sqrt((statistics.standard_deviation + 1e-3) / (weight_rms + 1e-6))
    block_size = math.gcd(len(smoothing), _MAX_BLOCK_SIZE)
    rotation = hadamard(block_size) / np.sqrt(block_size)
    block_shape = add_constant(f"{x}.block_shape", np.array([0, 0, -1, block_size]), np.int64)

    yield make_node("Sub", [x, add_constant(f"{x}.mean", statistics.mean)], [f"{x}.centred"])
    yield make_node(
        "Mul", [f"{x}.centred", add_constant(f"{x}.scale", 1 / smoothing)], [f"{x}.smoothed"]
    )
    yield make_node("Reshape", [f"{x}.smoothed", block_shape], [f"{x}.blocks"])
    yield make_node(
        "MatMul", [f"{x}.blocks", add_constant(f"{x}.rotation", rotation)], [f"{x}.rotated_blocks"]
    )
    yield make_node("Reshape", [f"{x}.rotated_blocks", "token_shape"], [f"{x}.rotated"])
    yield make_node("Abs", [f"{x}.rotated"], [f"{x}.abs"])
    yield make_node("ReduceMax", [f"{x}.abs", "last_axis"], [f"{x}.abs_max"])
    yield make_node("Div", [f"{x}.rotated", f"{x}.abs_max"], [f"{x}.normalized"])
    yield make_node(
        "QuantizeLinear", [f"{x}.normalized", "activation_scale", "zero_point"], [f"{x}.quantized"]
    )
    for node, matrix in zip(matmuls, matrices, strict=True):
        y = node.output[0]
        smoothed_blocks = (matrix * smoothing[:, None]).reshape(-1, block_size, matrix.shape[1])
        rotated = (rotation.T @ smoothed_blocks).reshape(matrix.shape)
        column_scales = abs(rotated).max(0) / _MAX_QUANTIZED_WEIGHT + 1e-12
        operands = [
            f"{x}.quantized",
            add_constant(f"{y}.weights", (rotated / column_scales).round(), np.int8),
            "activation_scale",
            add_constant(f"{y}.column_scales", column_scales),
            "zero_point",
        ]
        yield make_node(
            "MatMulIntegerToFloat", operands, [f"{y}.normalized"], domain="com.microsoft"
        )
        yield make_node("Mul", [f"{y}.normalized", f"{x}.abs_max"], [f"{y}.centred"])
        yield make_node(
            "Add", [f"{y}.centred", add_constant(f"{y}.bias", statistics.mean @ matrix)], [y]
        )
