"""Preprocessing, decoding, calibration and the ONNX engine. No module here imports torch."""

ENGINE_NAMES = ("auto", "onnx", "float32", "bfloat16")  # the last two run in PyTorch
DEFAULT_MODEL_NAME = "general"
READY_MODEL_NAMES = (DEFAULT_MODEL_NAME, "general-large")
