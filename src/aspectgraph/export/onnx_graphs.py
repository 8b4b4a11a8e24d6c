"""Trace a network into three ONNX graphs: the encoder, the heads and the opinion classifier."""

import warnings
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from aspectgraph.models.base import HeadInputs
from aspectgraph.models.network import Network

type _GraphFunction = Callable[..., dict[str, Tensor]]

_OPSET_VERSION = 20  # the first with Gelu
_TOKEN_AXES = {0: "batch", 1: "tokens"}
_ASPECT_AXES = {0: "batch", 1: "aspects"}
_DYNAMIC_AXES = {
    **dict.fromkeys(("states", "mask", "ids", "tags", "context", "spans", "links"), _TOKEN_AXES),
    **dict.fromkeys(("mention", "polarity", "verdicts"), _ASPECT_AXES),
    **dict.fromkeys(("distances", "attention"), _ASPECT_AXES | {2: "tokens"}),
    "edges": _ASPECT_AXES | {2: "aspects"},
}


def export_encoder(network: Network, path: Path) -> None:
    def run_encoder(ids: Tensor, mask: Tensor) -> dict[str, Tensor]:
        return {"states": network.encoder.encode_ids(ids, mask)}

    ids = torch.full((2, 8), 3)
    _trace_graph(network, run_encoder, {"ids": ids, "mask": ids > 0}, path)


def export_head(network: Network, path: Path) -> None:
    def run_heads(*tensors: Tensor) -> dict[str, Tensor]:
        return network.average_heads(HeadInputs(*tensors))

    _trace_graph(network, run_heads, _build_dummy_inputs(network)._asdict(), path)


def export_opinion_classifier(network: Network, path: Path) -> None:
    def run_classifier(*tensors: Tensor) -> dict[str, Tensor]:
        return {"verdicts": network.classify_opinions(*tensors)}

    head_inputs = _build_dummy_inputs(network)
    inputs = {
        "context": network.average_heads(head_inputs)["context"].detach(),
        "mask": head_inputs.mask,
        "distances": head_inputs.distances,
        "edges": head_inputs.edges,
    }
    _trace_graph(network, run_classifier, inputs, path)


def _build_dummy_inputs(network: Network) -> HeadInputs:
    batch_size, token_count, aspect_count = 2, 7, len(network.task.categories) or 3
    return HeadInputs(
        states=torch.zeros(batch_size, token_count, network.encoder.width),
        mask=torch.ones(batch_size, token_count, dtype=torch.bool),
        ids=torch.zeros(batch_size, token_count, dtype=torch.long),
        tags=torch.zeros(batch_size, token_count, dtype=torch.long),
        distances=torch.zeros(batch_size, aspect_count, token_count),
        edges=torch.zeros(batch_size, aspect_count, aspect_count, dtype=torch.bool),
    )


class _GraphModule(nn.Module):
    def __init__(self, network: Network, function: _GraphFunction) -> None:
        super().__init__()
        self.network = network  # registered so that the tracer finds the weights
        self.function = function

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.function(*inputs).values())


@torch.no_grad()
def _trace_graph(
    network: Network, function: _GraphFunction, inputs: dict[str, Tensor], path: Path
) -> None:
    module = _GraphModule(network, function).eval()
    output_names = list(function(*inputs.values()))
    # The tracer warns about possible differences from PyTorch, which the parity check measures.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=output_names,
            dynamic_axes={name: _DYNAMIC_AXES[name] for name in (*inputs, *output_names)},
            opset_version=_OPSET_VERSION,
            dynamo=False,  # the newer exporter fails on a GRU with dynamic shapes
        )
