"""Write a model directory: PyTorch weights with ONNX graphs, or the graphs alone."""

import logging
import shutil
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

from aspectgraph.errors import UserError, get_first_line
from aspectgraph.export.onnx_graphs import export_encoder, export_head, export_opinion_classifier
from aspectgraph.export.parity import ParityReport, compare_engines, sample_by_length
from aspectgraph.export.quantization import quantize_encoder
from aspectgraph.files import write_atomically, write_json
from aspectgraph.inference.features import Example
from aspectgraph.inference.metadata import ONNX_DIRECTORY, validate_output_directory
from aspectgraph.inference.onnx_engine import (
    ENCODER_GRAPH_FILE,
    HEAD_GRAPH_FILE,
    ONNX_CONFIG_FILE,
    OPINION_GRAPH_FILE,
    TOKENIZER_FILE,
    OnnxEngine,
)
from aspectgraph.models.torch_engine import TorchEngine

logger = logging.getLogger(__name__)

MIN_INT8_WIDTH = 256  # in a narrower encoder, quantizing the activations cancels the gain
_MAX_ONNX_BYTES = 2**31


def save_model(model: TorchEngine, output_directory: Path, examples: Sequence[Example]) -> None:
    """Save `model`. Its ONNX graphs are kept only if they pass the parity check on `examples`."""
    validate_output_directory(output_directory)
    with write_atomically(output_directory.resolve()) as temporary_path:
        model.save_weights(temporary_path)
        if model.network.head_class.supports_onnx:
            _write_fastest_onnx(model, temporary_path / ONNX_DIRECTORY, examples)
        model.metadata.save(temporary_path)


def _write_fastest_onnx(
    model: TorchEngine, onnx_directory: Path, examples: Sequence[Example]
) -> None:
    """Write int8 graphs or, if those do not match PyTorch, float32 graphs, or else none."""
    is_wide = model.network.encoder.width >= MIN_INT8_WIDTH
    for use_int8 in (True, False) if is_wide else (False,):
        try:
            write_onnx(model, onnx_directory, examples, use_int8)
            return
        except Exception as error:  # no exporter failure may lose the trained weights
            shutil.rmtree(onnx_directory, ignore_errors=True)
            engine_name = "float32" if use_int8 else "PyTorch"
            logger.warning("this model will run in %s: %s", engine_name, get_first_line(error))


def save_onnx_only(
    model: TorchEngine, output_directory: Path, examples: Sequence[Example]
) -> ParityReport:
    """Save `model` as float32 ONNX graphs, without its PyTorch weights."""
    validate_output_directory(output_directory)
    if not model.network.head_class.supports_onnx:
        model_name = model.metadata.settings.model.name
        raise UserError(f"only rbg can be exported, not the baseline {model_name}")
    with write_atomically(output_directory.resolve()) as temporary_path:
        report = write_onnx(model, temporary_path / ONNX_DIRECTORY, examples, use_int8=False)
        model.metadata.save(temporary_path)
    return report


def write_onnx(
    model: TorchEngine, onnx_directory: Path, examples: Sequence[Example], use_int8: bool
) -> ParityReport:
    """Export the graphs, and compare them with float32 PyTorch on a sample of `examples`."""
    if sum(parameter.nbytes for parameter in model.network.parameters()) >= _MAX_ONNX_BYTES:
        raise UserError("the encoder exceeds the 2 GB limit of an ONNX file")
    examples = [example for example in examples if example.node_count]
    sample_indices = sample_by_length([example.token_count for example in examples])
    examples = [examples[index] for index in sample_indices]
    network = deepcopy(model.network).cpu()
    encoder = network.encoder
    encoder.set_precision("float32")

    onnx_directory.mkdir(parents=True)
    export_encoder(network, onnx_directory / ENCODER_GRAPH_FILE)
    export_head(network, onnx_directory / HEAD_GRAPH_FILE)
    if network.task.extracts_opinions:
        export_opinion_classifier(network, onnx_directory / OPINION_GRAPH_FILE)
    if use_int8:
        windows = [ids for example in examples[::4] for ids in example.tokens.split_ids_by_window()]
        quantize_encoder(onnx_directory / ENCODER_GRAPH_FILE, windows)
    tokenizer = encoder.pretrained_tokenizer.backend_tokenizer
    tokenizer.save(str(onnx_directory / TOKENIZER_FILE), pretty=False)
    config = {"precision": "int8" if use_int8 else "float32", "window": encoder.window_size}
    write_json(onnx_directory / ONNX_CONFIG_FILE, config)

    reference = TorchEngine(metadata=model.metadata, network=network)
    report = compare_engines(
        reference, OnnxEngine(onnx_directory), examples, model.metadata.calibration
    )
    if not report.is_acceptable:
        message = f"ONNX matches only {report.label_agreement:g}% of the float32 labels"
        if report.tuple_f1 is not None:
            message += f" and {report.tuple_f1:g}% of its opinions"
        raise UserError(message)
    write_json(onnx_directory / ONNX_CONFIG_FILE, config | {"against_float32": report.to_record()})
    return report
