"""Training and prediction on a CUDA GPU. These tests are skipped without one."""

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from aspectgraph import Analyzer
from aspectgraph.export.parity import compare_engines
from aspectgraph.inference.requests import PredictionRequest
from aspectgraph.training.pipeline import train_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires CUDA")

FUSED_ATTENTION_BACKENDS = [
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
    SDPBackend.CUDNN_ATTENTION,
]


def test_bfloat16_engine_with_fused_attention_matches_onnx(model_directory, citrus):
    gpu_analyzer = Analyzer.load(model_directory, "bfloat16")
    cpu_analyzer = Analyzer.load(model_directory, "onnx")
    requests = [PredictionRequest(text=text) for text in citrus.texts[:300]]
    examples = cpu_analyzer.preprocess_requests(requests)

    with sdpa_kernel(FUSED_ATTENTION_BACKENDS):  # raises if the unfused kernel is required
        report = compare_engines(
            reference=gpu_analyzer.engine,
            candidate=cpu_analyzer.engine,
            examples=examples,
            calibration=cpu_analyzer.metadata.calibration,
        )

    assert gpu_analyzer.engine.network.encoder.device.type == "cuda"
    assert report.is_acceptable


def test_model_tuned_on_gpu_predicts_on_cpu(settings, tmp_path):
    overrides = {
        "encoder.tune_layers": "all",
        "encoder.precision": "auto",
        "train.epochs": 6,
        "train.learning_rate": 0.01,
    }

    metrics = train_model(settings.apply_overrides(overrides), tmp_path / "model")
    (result,) = Analyzer.load(tmp_path / "model", "onnx").predict(
        ["快递太慢"], aspects=["物流"], assume_mentioned=True
    )

    assert metrics["detection"]["f1"] > 50
    assert result.status == "ok"
