"""Low-rank adapters, and packing a model as its differences from the pretrained encoder."""

import shutil
from dataclasses import asdict, replace

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from aspectgraph import Analyzer, UserError
from aspectgraph.analysis import model_lookup
from aspectgraph.export.packaging import pack_model, unpack_model
from aspectgraph.files import read_json, write_json
from aspectgraph.inference.onnx_engine import OnnxEngine
from aspectgraph.models.adapters import get_linear_layers, merge_adapters
from aspectgraph.models.encoder import Encoder
from aspectgraph.models.torch_engine import TorchEngine
from aspectgraph.training.pipeline import train_on_dataset
from helpers import find_updated_parameters

ADAPTER_RANK = 2
# The learning rate is high, so that the adapters change the outputs by more than any tolerance.
ADAPTER_OVERRIDES = {
    "encoder.adapter_rank": ADAPTER_RANK,
    "encoder.tune_layers": 1,
    "train.encoder_learning_rate": 0.05,
}
PACKING_TOLERANCE = 5e-3  # the packed factors are float16


@pytest.fixture(scope="module")
def adapter_settings(settings):
    return settings.apply_overrides(ADAPTER_OVERRIDES)


@pytest.fixture(scope="module")
def adapted_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("adapted") / "model"


@pytest.fixture(scope="module")
def adapted_model(adapted_directory, small_corpus, build_dataset, adapter_settings):
    """The trained model in memory. It is also saved in `adapted_directory`."""
    dataset, encoder = build_dataset(small_corpus, adapter_settings)
    return train_on_dataset(
        dataset, encoder, adapter_settings, adapted_directory.parent, adapted_directory
    ).model


@pytest.fixture(scope="module")
def packed_directory(tmp_path_factory, adapted_model, adapted_directory):
    directory = tmp_path_factory.mktemp("ready_models") / "general-large"
    pack_model(TorchEngine.load(adapted_directory), directory)
    return directory


def encode_text(encoder):
    (review,) = encoder.tokenizer.tokenize(["果子很甜，就是快递太慢"])
    ids = torch.tensor(review.ids, device=encoder.device).long()[None]
    return encoder.encode_ids(ids, torch.ones_like(ids, dtype=torch.bool))


def assert_same_results(analyzer, expected_model, texts, tolerance):
    expected_analyzer = Analyzer(expected_model.metadata, expected_model)
    results = analyzer.predict(texts, analyzer.aspects, assume_mentioned=True)
    expected_results = expected_analyzer.predict(texts, analyzer.aspects, assume_mentioned=True)
    for result, expected_result in zip(results, expected_results, strict=True):
        assert list(map(asdict, result.opinions)) == [
            pytest.approx(asdict(opinion), abs=tolerance) for opinion in expected_result.opinions
        ]


def test_new_adapters_leave_outputs_unchanged(settings, adapter_settings):
    assert_close(
        encode_text(Encoder(adapter_settings.encoder)), encode_text(Encoder(settings.encoder))
    )


@pytest.mark.parametrize(("tune_layers", "adapted_layer_indices"), [(1, [1]), ("all", [0, 1])])
def test_trainer_updates_exactly_heads_and_adapters(
    small_corpus, build_dataset, adapter_settings, tune_layers, adapted_layer_indices
):
    settings = adapter_settings.apply_overrides({"encoder.tune_layers": tune_layers})

    network, updated_names = find_updated_parameters(small_corpus, build_dataset, settings)

    parameters = dict(network.named_parameters())
    layers = network.encoder.transformer.encoder.layer
    adapter_names = {
        f"encoder.transformer.encoder.layer.{index}.{name}.parametrizations.weight.0.{factor}"
        for index in adapted_layer_indices
        for name in get_linear_layers(layers[index])
        for factor in ("up", "down")
    }
    head_names = {name for name in parameters if name.startswith("heads.")}
    assert updated_names == head_names | adapter_names


def test_merge_adapters_keeps_outputs_and_restores_parameter_names(settings, adapter_settings):
    encoder, pretrained_encoder = Encoder(adapter_settings.encoder), Encoder(settings.encoder)
    torch.manual_seed(0)
    for parameter in encoder.parameters():
        if parameter.requires_grad:
            torch.nn.init.normal_(parameter, std=0.2)
    expected_states = encode_text(encoder)

    merge_adapters(encoder)

    assert_close(encode_text(encoder), expected_states)
    assert not torch.allclose(expected_states, encode_text(pretrained_encoder), atol=0.01)
    assert encoder.state_dict().keys() == pretrained_encoder.state_dict().keys()


@pytest.mark.parametrize("engine_name", ["float32", "onnx"])
def test_saved_adapted_model_matches_trained(adapted_model, adapted_directory, citrus, engine_name):
    analyzer = Analyzer.load(adapted_directory, engine_name)

    assert_same_results(analyzer, adapted_model, citrus.texts[:20], tolerance=1e-3)


def test_packed_model_has_neither_encoder_nor_onnx_graphs(packed_directory):
    assert not any(path.is_dir() for path in packed_directory.iterdir())
    factors = load_file(packed_directory / "adapters.safetensors")
    assert {min(factor.shape) for factor in factors.values()} == {ADAPTER_RANK}


def test_ready_model_unpacks_to_weights_and_predictions_of_original(
    adapted_model, packed_directory, settings, citrus, tmp_path, monkeypatch
):
    monkeypatch.setattr(model_lookup, "READY_MODELS_DIRECTORY", packed_directory.parent)
    monkeypatch.setenv("ASPECTGRAPH_DOWNLOADS", str(tmp_path))

    analyzer = Analyzer.load("general-large")

    assert isinstance(analyzer.engine, OnnxEngine)
    assert_same_results(analyzer, adapted_model, citrus.texts[:20], PACKING_TOLERANCE)
    unpacked_encoder = Analyzer.load("general-large", "float32").engine.network.encoder
    expected_states = encode_text(adapted_model.network.encoder)
    assert_close(encode_text(unpacked_encoder), expected_states, atol=PACKING_TOLERANCE, rtol=0)
    pretrained_states = encode_text(Encoder(settings.encoder))
    assert not torch.allclose(pretrained_states, expected_states, atol=10 * PACKING_TOLERANCE)


def test_unpack_model_rejects_changed_pretrained_encoder(packed_directory, tiny_encoder, tmp_path):
    encoder_copy = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    weights = load_file(tiny_encoder / "model.safetensors")
    weights["embeddings.word_embeddings.weight"][5, 0] += 0.1
    save_file(weights, encoder_copy / "model.safetensors", {"format": "pt"})
    packed_copy = shutil.copytree(packed_directory, tmp_path / "packed")
    record = read_json(packed_copy / "model.json")
    record["settings"]["encoder"]["name"] = str(encoder_copy)
    write_json(packed_copy / "model.json", record)

    with pytest.raises(UserError, match="differ from those that packed was trained on"):
        unpack_model(packed_copy, tmp_path / "unpacked")

    assert not (tmp_path / "unpacked").exists()


def test_model_with_frozen_encoder_unpacks_to_same_predictions(model_directory, citrus, tmp_path):
    model = TorchEngine.load(model_directory)

    pack_model(model, tmp_path / "packed")
    unpack_model(tmp_path / "packed", tmp_path / "unpacked")

    unpacked_analyzer = Analyzer.load(tmp_path / "unpacked", "float32")
    assert_same_results(unpacked_analyzer, model, citrus.texts[:20], tolerance=1e-6)


def test_pack_model_rejects_encoder_that_was_tuned_without_adapters(adapted_model, tmp_path):
    settings = adapted_model.metadata.settings.apply_overrides({"encoder.adapter_rank": 0})
    model = replace(adapted_model, metadata=replace(adapted_model.metadata, settings=settings))

    with pytest.raises(UserError, match=r"encoder\.adapter_rank above 0"):
        pack_model(model, tmp_path / "packed")

    assert not (tmp_path / "packed").exists()
