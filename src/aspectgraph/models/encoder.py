"""A BERT, ERNIE or RoBERTa encoder with frozen lower layers and fine-tuned upper layers."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from aspectgraph.errors import UserError
from aspectgraph.inference.batch_hook import run_batch_hook
from aspectgraph.models.adapters import add_adapters
from aspectgraph.models.pretrained import BERT_MODEL_TYPES, load_pretrained
from aspectgraph.settings import EncoderSettings
from aspectgraph.text.batching import build_length_mask, encode_reviews, encode_windows
from aspectgraph.text.windows import TokenizedReview, WindowTokenizer

_MAX_CPU_BATCH_TOKENS = 1024  # a larger batch only adds padding
_MAX_GPU_BATCH_TOKENS = 16384

_assigned_device: torch.device | None = None


def assign_device(device: torch.device) -> None:
    """Make `device` the one on which this process loads its models."""
    global _assigned_device
    _assigned_device = device


def get_best_device() -> torch.device:
    """Return the assigned device, otherwise CUDA or MPS if available, otherwise the CPU."""
    if _assigned_device is not None:
        return _assigned_device
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def supports_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has native bfloat16. Emulation is several times slower."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


class Encoder(nn.Module):
    def __init__(
        self,
        settings: EncoderSettings,
        directory: Path | str | None = None,
        *,
        device: torch.device | None = None,
        tune_embeddings: bool = False,
    ) -> None:
        """Load a pretrained encoder.

        Args:
            settings: The encoder's name, depth, tuned layers and precision.
            directory: A saved copy to load instead of `settings.name`.
            device: The device to run on. The default is `get_best_device()`.
            tune_embeddings: Whether the embeddings are trained. All layers must be tuned then.
        """
        super().__init__()
        source = str(directory or settings.name)
        self.pretrained_tokenizer, self.transformer = load_pretrained(source, settings.depth)
        config = self.transformer.config
        layer_count = config.num_hidden_layers
        tuned_layer_count = layer_count if settings.tune_layers == "all" else settings.tune_layers
        if tuned_layer_count > layer_count:
            raise UserError(
                f"encoder.tune_layers is {tuned_layer_count}, but {settings.name} has "
                f"{layer_count} layers at encoder.depth {settings.depth:g}"
            )
        self.settings = settings
        self.width = config.hidden_size
        self.tuned_layer_count = tuned_layer_count
        self.frozen_layer_count = layer_count - tuned_layer_count
        if tune_embeddings and self.frozen_layer_count:
            raise ValueError("tune_embeddings requires encoder.tune_layers=all")
        self.transformer.requires_grad_(False)
        self.transformer.embeddings.requires_grad_(tune_embeddings)
        if settings.adapter_rank:
            add_adapters(self._tuned_layers, settings.adapter_rank)
        else:
            self._tuned_layers.requires_grad_(True)

        # RoBERTa's position ids start after the padding index.
        reserved_positions = 0 if config.model_type in BERT_MODEL_TYPES else config.pad_token_id + 1
        self.window_size = config.max_position_embeddings - reserved_positions
        self.tokenizer = WindowTokenizer(
            self.pretrained_tokenizer.backend_tokenizer, self.window_size
        )
        self.to(device or get_best_device()).eval()
        self.set_precision(settings.precision)

    @property
    def device(self) -> torch.device:
        return self.transformer.device

    def set_precision(self, precision: str) -> None:
        """Select `float32`, `bfloat16`, or `auto` for bfloat16 where the device supports it."""
        self.uses_bfloat16 = (
            supports_bfloat16(self.device) if precision == "auto" else precision == "bfloat16"
        )
        # On a CPU without AMX, fused bfloat16 attention takes twice as long as eager attention.
        is_cpu_without_amx = self.device.type == "cpu" and not torch.cpu._is_amx_tile_supported()
        uses_eager_attention = self.uses_bfloat16 and is_cpu_without_amx
        self.transformer.set_attn_implementation("eager" if uses_eager_attention else "sdpa")

    def train(self, mode: bool = True) -> Encoder:
        """Enable dropout only in the tuned layers, so that cached and recomputed states agree."""
        super().train(False)
        self._tuned_layers.train(mode)
        return self

    def save(self, directory: Path) -> None:
        self.transformer.save_pretrained(directory)
        self.pretrained_tokenizer.save_pretrained(directory)

    def embed_tokens(self, review: TokenizedReview) -> Tensor:
        """Return the (tokens, width) static token embeddings of `review`."""
        ids = torch.from_numpy(review.ids).to(self.device)
        return self.transformer.embeddings.word_embeddings(ids)

    def compute_frozen_states(self, reviews: Sequence[TokenizedReview]) -> list[Tensor]:
        """Return each review's (tokens, width) output of the frozen layers.

        It is rounded to float16, as in the state cache. At least one layer must be frozen.
        """

        def encode_batch(ids: np.ndarray, mask: np.ndarray) -> Tensor:
            hidden = self.encode_ids(
                self._to_tensor(ids), self._to_tensor(mask), self.frozen_layer_count
            )
            return hidden.half()

        return encode_reviews(reviews, self._max_batch_tokens, encode_batch, torch.cat)

    def encode_ids(self, ids: Tensor, mask: Tensor, layer_count: int | None = None) -> Tensor:
        """Return the (windows, tokens, width) output of the first `layer_count` layers, or all."""
        layers = self.transformer.encoder.layer[:layer_count]
        return self._run_layers(layers, self.transformer.embeddings(input_ids=ids), mask)

    def encode_padded_ids(self, ids: Tensor, mask: Tensor, window_lengths: list[int]) -> Tensor:
        """Run all layers on each window of the (batch, tokens) `ids`, as one batch."""
        if len(window_lengths) == len(ids):
            return self.encode_ids(ids, mask)
        window_mask = self._to_tensor(build_length_mask(window_lengths))
        window_ids = ids.new_zeros(window_mask.shape).masked_scatter(window_mask, ids[mask])
        window_states = self.encode_ids(window_ids, window_mask)
        states = window_states.new_zeros(*ids.shape, self.width)
        return states.masked_scatter(mask[..., None], window_states[window_mask])

    def forward(self, frozen_states: Tensor, mask: Tensor, window_lengths: list[int]) -> Tensor:
        """Run the tuned layers on each window of the (batch, tokens, width) `frozen_states`."""
        if not self.tuned_layer_count:
            return frozen_states

        def encode_batch(hidden: Tensor, window_mask: np.ndarray) -> Tensor:
            return self._run_layers(self._tuned_layers, hidden, self._to_tensor(window_mask))

        windows = frozen_states[mask].split(window_lengths)
        pad_batch = partial(pad_sequence, batch_first=True)
        window_states = encode_windows(windows, self._max_batch_tokens, encode_batch, pad_batch)
        return torch.zeros_like(frozen_states).masked_scatter(
            mask[..., None], torch.cat(window_states)
        )

    @property
    def _tuned_layers(self) -> nn.ModuleList:
        return self.transformer.encoder.layer[self.frozen_layer_count :]

    @property
    def _max_batch_tokens(self) -> int:
        return _MAX_CPU_BATCH_TOKENS if self.device.type == "cpu" else _MAX_GPU_BATCH_TOKENS

    def _to_tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _run_layers(self, layers: nn.ModuleList, hidden: Tensor, mask: Tensor) -> Tensor:
        """Call `layers` directly, because transformers cannot start from an inner layer."""
        # An additive mask is built once here; every layer would convert a boolean one again.
        attention_mask = torch.where(mask, 0.0, -1e9)[:, None, None]  # (windows, 1, 1, tokens)
        if self.uses_bfloat16:
            attention_mask = attention_mask.bfloat16()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.uses_bfloat16):
            for layer in layers:
                run_batch_hook()
                hidden = layer(hidden, attention_mask)
        return hidden.float()
