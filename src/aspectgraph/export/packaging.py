"""Store a model as its head and any low-rank changes to its public encoder, and restore it.

A packed model has no encoder and no ONNX graphs, which makes it small enough to ship.
"""

import hashlib
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from aspectgraph.errors import UserError
from aspectgraph.export.api import load_sample_texts
from aspectgraph.export.model_writer import save_model
from aspectgraph.files import write_atomically
from aspectgraph.inference.metadata import (
    ADAPTERS_FILE,
    HEAD_FILE,
    ModelMetadata,
    verify_model_files,
)
from aspectgraph.inference.preprocessing import Preprocessor
from aspectgraph.inference.requests import build_synthetic_request
from aspectgraph.models.adapters import get_linear_layers
from aspectgraph.models.encoder import Encoder
from aspectgraph.models.network import Network
from aspectgraph.models.torch_engine import TorchEngine
from aspectgraph.models.weight_storage import load_head_weights, save_head_weights


@torch.no_grad()
def pack_model(model: TorchEngine, output_directory: Path) -> None:
    """Pack a `model` whose encoder was frozen or trained through adapters.

    Adapters were merged into the weights, so they are recovered from the differences by SVD.
    """
    encoder_settings = model.metadata.settings.encoder
    rank = encoder_settings.adapter_rank
    if encoder_settings.tune_layers and not rank:
        raise UserError("packing requires a frozen encoder, or encoder.adapter_rank above 0")
    pretrained_encoder = _load_pretrained_encoder(model.metadata)
    pretrained_layers = get_linear_layers(pretrained_encoder)
    factors = {}
    for name, layer in get_linear_layers(model.network.encoder).items():
        difference = layer.weight - pretrained_layers[name].weight
        if not difference.any():
            continue
        left, singular_values, right = torch.svd_lowrank(difference, q=2 * rank)
        scales = singular_values[:rank].sqrt()
        factors[f"{name}.up"] = (left[:, :rank] * scales).half().contiguous()
        factors[f"{name}.down"] = (right[:, :rank] * scales).T.half().contiguous()
    with write_atomically(output_directory) as temporary_path:
        temporary_path.mkdir()
        header = {"pretrained_digest": _hash_encoder(pretrained_encoder)}
        save_file(factors, temporary_path / ADAPTERS_FILE, header)
        save_head_weights(model.network.heads, temporary_path / HEAD_FILE)
        model.metadata.save(temporary_path)


@torch.no_grad()
def load_packed_model(packed_directory: Path) -> TorchEngine:
    """Download the public encoder if necessary, and add the packed differences to it."""
    metadata = ModelMetadata.load(packed_directory)
    verify_model_files(packed_directory, ADAPTERS_FILE, HEAD_FILE)
    encoder = _load_pretrained_encoder(metadata)
    with safe_open(packed_directory / ADAPTERS_FILE, "pt") as file:
        if file.metadata()["pretrained_digest"] != _hash_encoder(encoder):
            raise UserError(
                f"the weights of {metadata.settings.encoder.name} differ from those that "
                f"{packed_directory.name} was trained on"
            )
    factors = load_file(packed_directory / ADAPTERS_FILE, device=str(encoder.device))
    for name, layer in get_linear_layers(encoder).items():
        if f"{name}.up" in factors:
            layer.weight += factors[f"{name}.up"].float() @ factors[f"{name}.down"].float()
    network = Network(encoder, metadata.settings, metadata.task, len(metadata.tag_vocabulary))
    load_head_weights(network.heads, packed_directory / HEAD_FILE)
    return TorchEngine(metadata=metadata, network=network.eval())


def unpack_model(packed_directory: Path, output_directory: Path) -> None:
    """Write a packed model as a complete model directory."""
    model = load_packed_model(packed_directory)
    requests = [build_synthetic_request(text, model.metadata.task) for text in load_sample_texts()]
    examples = Preprocessor(model.metadata, model.tokenizer).build_examples(requests)
    save_model(model, output_directory, examples)


def _load_pretrained_encoder(metadata: ModelMetadata) -> Encoder:
    return Encoder(metadata.settings.encoder.model_copy(update={"adapter_rank": 0}))


def _hash_encoder(encoder: Encoder) -> str:
    """Hash the weights in float16, so that a half-precision copy of the encoder is accepted."""
    digest = hashlib.sha256()
    for parameter in encoder.parameters():
        digest.update(parameter.detach().half().cpu().numpy().data)
    return digest.hexdigest()
