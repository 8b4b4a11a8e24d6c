"""The `export` command: write a model as ONNX, and check it on a user's reviews."""

from collections.abc import Iterable
from pathlib import Path

from aspectgraph.data.catalogue import get_sample_path
from aspectgraph.data.table_loader import open_table
from aspectgraph.errors import UserError
from aspectgraph.export.model_writer import save_onnx_only
from aspectgraph.export.parity import ParityReport, sample_by_length
from aspectgraph.inference.metadata import HEAD_FILE
from aspectgraph.inference.preprocessing import Preprocessor
from aspectgraph.inference.requests import build_synthetic_request
from aspectgraph.models.torch_engine import TorchEngine


def export_model(
    model_directory: Path, output_directory: Path, texts: Iterable[str]
) -> ParityReport:
    if (output_directory / HEAD_FILE).exists():
        raise UserError(
            f"{output_directory} contains PyTorch weights, which would be lost; "
            "choose a new directory"
        )
    model = TorchEngine.load(model_directory, "float32")
    texts = [text for text in texts if any(map(str.isalnum, text))]
    if not texts:
        raise UserError("there is no review to check the export on")
    requests = [
        build_synthetic_request(texts[index], model.metadata.task)
        for index in sample_by_length(list(map(len, texts)))
    ]
    examples = Preprocessor(model.metadata, model.tokenizer).build_examples(requests)
    return save_onnx_only(model, output_directory, examples)


def load_sample_texts() -> list[str]:
    """Return short reviews from the embedded sample, and concatenations of them as long ones."""
    texts = list(dict.fromkeys(row.text for row in open_table(get_sample_path()).iter_rows()))
    long_texts = ["".join(texts[-count:]) for count in (3, 6, 12, 25, 50)]
    return [*texts[:100], *long_texts]
