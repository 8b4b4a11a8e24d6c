"""Resolve a model argument, which is a directory or the name of a ready model."""

import logging
from pathlib import Path

from aspectgraph.errors import UserError, require_extra
from aspectgraph.files import get_cache_directory, hash_directory
from aspectgraph.inference import DEFAULT_MODEL_NAME, READY_MODEL_NAMES
from aspectgraph.inference.metadata import ADAPTERS_FILE, METADATA_FILE

logger = logging.getLogger(__name__)

READY_MODELS_DIRECTORY = Path(__file__).parents[1] / "ready_models"


def resolve_model_directory(model: str | Path | None) -> Path:
    """Return the directory of `model`, or of the default model if it is None.

    An existing directory takes precedence over a ready model of the same name.
    """
    if model is not None and Path(model).exists():
        return Path(model)
    name = DEFAULT_MODEL_NAME if model is None else str(model)
    if name not in READY_MODEL_NAMES:
        raise UserError(
            f"{name} is not a model directory or a ready model ({', '.join(READY_MODEL_NAMES)})"
        )
    directory = READY_MODELS_DIRECTORY / name
    return _unpack_once(directory) if (directory / ADAPTERS_FILE).exists() else directory


def _unpack_once(packed_directory: Path) -> Path:
    """Return the complete model in the user's cache, building it on first use."""
    name = packed_directory.name
    model_directory = (
        get_cache_directory() / "models" / f"{name}-{hash_directory(packed_directory)[:12]}"
    )
    if not (model_directory / METADATA_FILE).exists():
        with require_extra("train", f"the model {name}"):
            from aspectgraph.export.packaging import unpack_model
        logger.warning(
            "first use of %s: downloading its encoder and building %s", name, model_directory
        )
        unpack_model(packed_directory, model_directory)
    return model_directory
