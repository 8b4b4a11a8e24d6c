"""Run a trained model in PyTorch, and load and save its weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aspectgraph.errors import UserError
from aspectgraph.files import read_json
from aspectgraph.inference.batch_hook import run_batch_hook
from aspectgraph.inference.engine import ModelOutput
from aspectgraph.inference.features import Example
from aspectgraph.inference.metadata import (
    ENCODER_DIRECTORY,
    HEAD_FILE,
    ModelMetadata,
    verify_model_files,
    wrap_load_errors,
)
from aspectgraph.models.encoder import Encoder
from aspectgraph.models.network import Network
from aspectgraph.models.state_cache import StateCache
from aspectgraph.models.weight_storage import load_head_weights, save_head_weights
from aspectgraph.text.windows import WindowTokenizer


@dataclass(frozen=True, kw_only=True)
class TorchEngine:
    metadata: ModelMetadata
    network: Network

    @classmethod
    def load(cls, model_directory: Path, precision: str | None = None) -> TorchEngine:
        """Load a model. `precision` overrides the `encoder.precision` that it was trained with."""
        metadata = ModelMetadata.load(model_directory)
        if not (model_directory / HEAD_FILE).exists():
            raise UserError(
                f"{model_directory} contains only ONNX graphs; "
                "use the model that it was exported from"
            )
        verify_model_files(model_directory, ENCODER_DIRECTORY, HEAD_FILE)
        # The stored weights already include any adapters.
        settings = metadata.settings.apply_overrides({"encoder.adapter_rank": 0})
        if precision:
            settings = settings.apply_overrides({"encoder.precision": precision})
        encoder_directory = model_directory / ENCODER_DIRECTORY
        with wrap_load_errors(model_directory):
            # Format 1 has no checksums, and transformers would replace a missing file by defaults.
            for file_name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
                read_json(encoder_directory / file_name)
            encoder = Encoder(settings.encoder, encoder_directory)
            network = Network(encoder, settings, metadata.task, len(metadata.tag_vocabulary))
            load_head_weights(network.heads, model_directory / HEAD_FILE)
        return cls(metadata=metadata, network=network.eval())

    def save_weights(self, model_directory: Path) -> None:
        self.network.encoder.save(model_directory / ENCODER_DIRECTORY)
        save_head_weights(self.network.heads, model_directory / HEAD_FILE)

    @property
    def tokenizer(self) -> WindowTokenizer:
        return self.network.encoder.tokenizer

    def predict_batch(self, examples: Sequence[Example]) -> list[ModelOutput]:
        run_batch_hook()  # the encoder calls it too, but some baselines use only its embeddings
        states = StateCache(self.network.encoder, [example.tokens for example in examples])
        indices = range(len(examples))
        output_by_index = dict(self.network.predict_outputs(examples, states, indices))
        return [output_by_index[index] for index in indices]
