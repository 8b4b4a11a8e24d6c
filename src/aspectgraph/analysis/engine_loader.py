"""Select and load the engine that runs a model on this machine."""

import shutil
from importlib.util import find_spec
from pathlib import Path

from aspectgraph.errors import UserError, require_extra
from aspectgraph.inference import ENGINE_NAMES
from aspectgraph.inference.engine import Engine
from aspectgraph.inference.metadata import (
    HEAD_FILE,
    ONNX_DIRECTORY,
    verify_model_files,
    wrap_load_errors,
)

_MIN_GPU_WEIGHT_BYTES = 30e6  # a smaller model finishes on the CPU before a GPU has started


def load_engine(model_directory: Path, engine_name: str) -> Engine:
    """Load an engine. `auto` prefers PyTorch on a GPU, then ONNX, then PyTorch on the CPU."""
    if engine_name not in ENGINE_NAMES:
        raise UserError(f"engine must be one of {', '.join(ENGINE_NAMES)}, got {engine_name!r}")
    has_onnx = (model_directory / ONNX_DIRECTORY).is_dir()
    if engine_name == "onnx" and not has_onnx:
        raise UserError(f"{model_directory} has no ONNX graphs; use the engine auto")
    prefers_onnx = engine_name == "auto" and has_onnx and not _should_use_gpu(model_directory)
    if engine_name == "onnx" or prefers_onnx:
        from aspectgraph.inference.onnx_engine import OnnxEngine

        verify_model_files(model_directory, ONNX_DIRECTORY)
        with wrap_load_errors(model_directory):
            return OnnxEngine(model_directory / ONNX_DIRECTORY)
    with require_extra("train", "the PyTorch engine"):
        from aspectgraph.models.torch_engine import TorchEngine

    return TorchEngine.load(model_directory, precision=engine_name)


def _should_use_gpu(model_directory: Path) -> bool:
    # The cheap checks come first, because importing torch takes seconds.
    if not (model_directory / HEAD_FILE).exists() or not shutil.which("nvidia-smi"):
        return False
    if not find_spec("torch") or not find_spec("transformers"):
        return False
    weight_bytes = sum(path.stat().st_size for path in model_directory.rglob("*.safetensors"))
    if weight_bytes < _MIN_GPU_WEIGHT_BYTES:
        return False
    import torch

    return torch.cuda.is_available()
