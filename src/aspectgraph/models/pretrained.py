"""Load and validate a pretrained encoder from a directory, the Hugging Face cache or the hub."""

import errno
import logging
from contextlib import suppress
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, NamedTuple

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError

from aspectgraph.errors import UserError, get_first_line

logger = logging.getLogger(__name__)

BERT_MODEL_TYPES = ("bert", "ernie")
_SUPPORTED_MODEL_TYPES = (*BERT_MODEL_TYPES, "roberta", "xlm-roberta", "camembert")


class Pretrained(NamedTuple):
    tokenizer: Any
    transformer: Any


class _UnavailableFileError(UserError):
    """A file is absent or unreadable. For an encoder on the hub, a download may supply it."""


def load_pretrained(source: str, depth_fraction: float) -> Pretrained:
    """Load an encoder. One that is complete in the cache causes no network request.

    Args:
        source: A directory, or the name of a model on the Hugging Face hub.
        depth_fraction: The fraction of the layers to keep, counted from the lowest.

    Raises:
        UserError: The encoder is unavailable, incomplete, damaged or of an unsupported type.
    """
    transformers.logging.set_verbosity_error()  # it would list the unused pretraining heads
    transformers.logging.disable_progress_bar()
    if Path(source).is_dir():
        return _load_validated(source, depth_fraction)
    if snapshot_directory := _find_cached_snapshot(source):
        with suppress(_UnavailableFileError):  # an interrupted download leaves a partial snapshot
            return _load_validated(str(snapshot_directory), depth_fraction)
    logger.info("downloading the encoder %s", source)
    try:
        return _load_validated(source, depth_fraction)
    except _UnavailableFileError as error:
        raise UserError(
            f"{str(error).rstrip('.')}. If the hub is blocked, set HF_ENDPOINT to a mirror and "
            f"HF_HUB_DISABLE_XET=1, or save the encoder's files in a local directory: ./{source}, "
            "or any that you pass as encoder.name"
        ) from None


def _find_cached_snapshot(name: str) -> Path | None:
    try:
        config_path = try_to_load_from_cache(name, "config.json")
    except HFValidationError:
        raise UserError(
            f"encoder.name must be a directory or the name of a model on the hub, got {name!r}"
        ) from None
    return Path(config_path).parent if isinstance(config_path, str) else None


def _load_validated(source: str, depth_fraction: float) -> Pretrained:
    """Load `source`, and convert any failure into a UserError that names it."""
    try:
        config = _load_config(source, depth_fraction)
        return Pretrained(
            tokenizer=_load_tokenizer(source, config), transformer=_load_transformer(source, config)
        )
    except ImportError, MemoryError:
        raise
    except Exception as error:  # safetensors, tokenizers and torch raise no narrower type
        error_class = _UnavailableFileError if isinstance(error, OSError) else UserError
        raise error_class(f"cannot load the encoder {source}: {get_first_line(error)}") from None


def _load_config(source: str, depth_fraction: float) -> Any:
    config = transformers.AutoConfig.from_pretrained(source)
    if config.model_type not in _SUPPORTED_MODEL_TYPES:
        raise ValueError(
            f"model_type must be one of {', '.join(_SUPPORTED_MODEL_TYPES)}, "
            f"got {config.model_type}"
        )
    # A saved copy is already truncated, and records its original depth.
    config.full_depth = getattr(config, "full_depth", config.num_hidden_layers)
    config.num_hidden_layers = max(1, round(depth_fraction * config.full_depth))
    config.attention_probs_dropout_prob = 0  # dropout disables fused attention on a CPU
    return config


def _load_tokenizer(source: str, config: Any) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    # Without its files, transformers builds a tokenizer that maps every word to [UNK].
    if not any(map(str.isalnum, tokenizer.get_vocab())):
        file_names = " or ".join(tokenizer.vocab_files_names.values())
        raise FileNotFoundError(f"the tokenizer has no vocabulary; expected {file_names}")
    if tokenizer.vocab_size > config.vocab_size:
        raise ValueError(
            f"the tokenizer has {tokenizer.vocab_size:,} tokens, but the weights have embeddings "
            f"for only {config.vocab_size:,}"
        )
    return tokenizer


def _load_transformer(source: str, config: Any) -> Any:
    try:
        transformer, loading_info = transformers.AutoModel.from_pretrained(
            source,
            config=config,
            add_pooling_layer=False,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,  # reported below, by name
            output_loading_info=True,
        )
    except (SafetensorError, UnpicklingError, EOFError, RuntimeError, OSError) as error:
        # In a truncated archive, torch may seek to a negative offset.
        if isinstance(error, OSError) and error.errno != errno.EINVAL:
            raise
        raise ValueError(
            f"its weight file is truncated or damaged ({get_first_line(error)})"
        ) from None
    # transformers leaves each of these parameters randomly initialized.
    if missing_names := sorted(loading_info["missing_keys"]):
        raise ValueError(
            f"its weights lack {len(missing_names)} of the parameters of a {config.model_type} "
            f"model, such as {missing_names[0]}"
        )
    if mismatches := sorted(loading_info["mismatched_keys"]):
        name, actual_shape, expected_shape = mismatches[0]
        raise ValueError(
            f"config.json gives {name} the shape {list(expected_shape)}, "
            f"but its weights have {list(actual_shape)}"
        )
    return transformer
