"""ONNX, int8 and bfloat16 inference, compared with PyTorch in float32."""

import json
from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from aspectgraph import Analyzer, UserError
from aspectgraph.export import model_writer
from aspectgraph.export.onnx_graphs import export_encoder
from aspectgraph.export.parity import compare_engines, sample_by_length
from aspectgraph.export.quantization import quantize_encoder
from aspectgraph.files import read_json
from aspectgraph.inference.onnx_engine import OnnxEngine, create_session
from aspectgraph.inference.requests import PredictionRequest
from aspectgraph.models.torch_engine import TorchEngine
from aspectgraph.text.batching import batch_by_length, build_length_mask, pad_arrays
from helpers import seeded, unusual_texts


@pytest.fixture(scope="module")
def float32_analyzer(model_directory):
    return Analyzer.load(model_directory, "float32")


@pytest.fixture(scope="module")
def examples(float32_analyzer, citrus):
    shortest_text, longest_text = "甜", "".join(citrus.texts[:30])
    requests = build_requests([*citrus.texts[:200], shortest_text, longest_text])
    return float32_analyzer.preprocess_requests(requests)


def build_requests(texts):
    return [PredictionRequest(text=text) for text in texts]


def run_engine(analyzer, texts):
    return analyzer.engine.predict_batch(analyzer.preprocess_requests(build_requests(texts)))


@seeded
@given(token_counts=st.lists(st.integers(1, 90)), max_tokens=st.integers(1, 200))
def test_batch_by_length_yields_each_index_once_within_max_tokens(token_counts, max_tokens):
    batches = list(batch_by_length(token_counts, max_tokens))

    indices = [index for batch in batches for index in batch]
    assert sorted(indices) == list(range(len(token_counts)))
    for batch in batches:
        padded_token_count = len(batch) * max(token_counts[index] for index in batch)
        assert len(batch) == 1 or padded_token_count <= max_tokens


@seeded
@given(st.lists(unusual_texts, min_size=1, max_size=3))
def test_onnx_engine_matches_torch_engine_on_any_text(analyzer, float32_analyzer, texts):
    assert isinstance(analyzer.engine, OnnxEngine)
    assert isinstance(float32_analyzer.engine, TorchEngine)

    onnx_outputs = run_engine(analyzer, texts)
    torch_outputs = run_engine(float32_analyzer, texts)

    for actual, expected in zip(onnx_outputs, torch_outputs, strict=True):
        assert_allclose(actual.mention_logits, expected.mention_logits, atol=0.02)
        assert_allclose(actual.polarity_logits, expected.polarity_logits, atol=0.02)
        assert_allclose(actual.attention, expected.attention, atol=0.02)


def test_bfloat16_engine_passes_parity_check(model_directory, float32_analyzer, examples):
    report = compare_engines(
        reference=float32_analyzer.engine,
        candidate=Analyzer.load(model_directory, "bfloat16").engine,
        examples=examples,
        calibration=float32_analyzer.metadata.calibration,
    )

    assert report.is_acceptable
    assert report.max_probability_difference > 0  # otherwise both engines ran in float32


def test_int8_engine_passes_parity_check_and_does_not_depend_on_batch(
    float32_analyzer, examples, tmp_path
):
    onnx_directory = tmp_path / "onnx"

    report = model_writer.write_onnx(
        float32_analyzer.engine, onnx_directory, examples, use_int8=True
    )

    assert report.is_acceptable
    assert report.max_probability_difference > 0
    assert report.max_token_count > 500
    engine = OnnxEngine(onnx_directory)
    batched_outputs = engine.predict_batch(examples)
    for example, batched_output in zip(examples[:40], batched_outputs, strict=False):
        (single_output,) = engine.predict_batch([example])
        assert_allclose(single_output.polarity_logits, batched_output.polarity_logits, atol=0.01)


def test_quantize_encoder_tolerates_outlier_channels(model_directory, examples, tmp_path):
    # BERT has such outliers. With one scale for all channels, the others would round to zero.
    outlier_value = 300
    outlier_channels, regular_channels = slice(0, 2), slice(2, None)
    network = TorchEngine.load(model_directory, "float32").network.cpu()
    layer = network.encoder.transformer.encoder.layer[0]
    with torch.no_grad():
        layer.attention.output.LayerNorm.weight[0] = outlier_value
        layer.attention.output.LayerNorm.bias[1] = outlier_value
        # Make the output depend mainly on the feed-forward block and its regular channels.
        layer.intermediate.dense.weight *= 30
        layer.intermediate.dense.weight[:, outlier_channels] /= outlier_value
        layer.output.dense.weight *= 1000
    windows = [ids for example in examples[:20] for ids in example.tokens.split_ids_by_window()]
    inputs = {"ids": pad_arrays(windows), "mask": build_length_mask(list(map(len, windows)))}
    graph_path = tmp_path / "encoder.onnx"
    export_encoder(network, graph_path)
    (float32_states,) = create_session(graph_path).run(None, inputs)

    quantize_encoder(graph_path, windows)

    (int8_states,) = create_session(graph_path).run(None, inputs)
    error_norm = np.linalg.norm((int8_states - float32_states)[..., regular_channels])
    relative_error = error_norm / np.linalg.norm(float32_states[..., regular_channels])
    assert 0 < relative_error < 0.1


@pytest.fixture
def corrupt_encoder_export(monkeypatch):
    """Export random word embeddings, so that the parity check fails."""

    def export_corrupted_encoder(network, path):
        corrupted = deepcopy(network)
        torch.nn.init.normal_(corrupted.encoder.transformer.embeddings.word_embeddings.weight)
        export_encoder(corrupted, path)

    monkeypatch.setattr(model_writer, "export_encoder", export_corrupted_encoder)


@pytest.mark.usefixtures("corrupt_encoder_export")
def test_save_model_omits_onnx_if_parity_check_fails(float32_analyzer, examples, tmp_path, caplog):
    output_directory = tmp_path / "model"

    model_writer.save_model(float32_analyzer.engine, output_directory, examples)

    assert "will run in PyTorch" in caplog.text
    assert isinstance(Analyzer.load(output_directory).engine, TorchEngine)
    with pytest.raises(UserError, match="has no ONNX graphs"):
        Analyzer.load(output_directory, "onnx")


def test_save_model_keeps_float32_graphs_if_int8_fails(
    float32_analyzer, examples, tmp_path, monkeypatch
):
    monkeypatch.setattr(model_writer, "MIN_INT8_WIDTH", 0)
    monkeypatch.setattr(model_writer, "quantize_encoder", lambda path, _: path.write_bytes(b""))

    model_writer.save_model(float32_analyzer.engine, tmp_path / "model", examples)

    assert read_json(tmp_path / "model/onnx/onnx.json")["precision"] == "float32"


@pytest.mark.usefixtures("corrupt_encoder_export")
def test_save_onnx_only_writes_nothing_if_parity_check_fails(float32_analyzer, examples, tmp_path):
    output_directory = tmp_path / "exported"

    with pytest.raises(UserError, match="ONNX matches only"):
        model_writer.save_onnx_only(float32_analyzer.engine, output_directory, examples)

    assert not output_directory.exists()


def test_sample_by_length_covers_shortest_to_longest_with_bounded_total(examples):
    token_counts = [example.token_count for example in examples] * 5

    sampled_counts = [token_counts[index] for index in sample_by_length(token_counts)]

    assert sampled_counts[0] == min(token_counts)
    assert sampled_counts[-1] == max(token_counts)
    assert sum(sampled_counts) < 13_000


def test_export_writes_onnx_only_model_with_same_labels(
    run_cli, float32_analyzer, citrus, tmp_path
):
    parity = json.loads(run_cli("export -m MODEL -o exported"))

    assert parity["same_labels"] >= 99.9
    assert parity["longest"] > 700
    assert parity == read_json(tmp_path / "exported/onnx/onnx.json")["against_float32"]
    assert not (tmp_path / "exported/encoder").exists()

    requests = build_requests(citrus.texts[:50])
    calibration = float32_analyzer.metadata.calibration
    expected = calibration.decode_labels(float32_analyzer.predict_logits(requests))
    actual = calibration.decode_labels(Analyzer.load("exported").predict_logits(requests))
    assert_array_equal(actual.labels, expected.labels)

    error = run_cli("predict -m exported --text 甜 --engine float32", expect_error=True)
    assert "contains only ONNX" in error


def test_export_refuses_to_overwrite_torch_weights(run_cli):
    assert "would be lost" in run_cli("export -m MODEL -o MODEL", expect_error=True)


def test_load_rejects_unknown_engine(model_directory):
    with pytest.raises(UserError, match="one of auto, onnx, float32, bfloat16, got 'fast'"):
        Analyzer.load(model_directory, "fast")
