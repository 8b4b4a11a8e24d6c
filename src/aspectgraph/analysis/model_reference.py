"""Identify a loaded model, so that another process or machine can load the same one."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Self

from aspectgraph.analysis.engine_loader import load_engine
from aspectgraph.analysis.model_lookup import resolve_model_directory
from aspectgraph.errors import UserError
from aspectgraph.files import hash_directory
from aspectgraph.inference import DEFAULT_MODEL_NAME, READY_MODEL_NAMES
from aspectgraph.inference.engine import Engine
from aspectgraph.inference.metadata import METADATA_FILE, ModelMetadata
from aspectgraph.inference.preprocessing import Preprocessor


class ModelReference(NamedTuple):
    name: str  # of the ready model, or the last component of `directory`
    directory: Path  # absolute, on the machine that loaded the model
    digest: str  # of the metadata file, which differs between trained models
    engine_name: str

    @classmethod
    def create(cls, model: str | Path | None, model_directory: Path, engine_name: str) -> Self:
        """Refer to `model_directory`, which is what the argument `model` resolved to."""
        return cls(
            name=Path(model or DEFAULT_MODEL_NAME).absolute().name,
            directory=model_directory.absolute(),
            digest=hash_directory(model_directory, METADATA_FILE),
            engine_name=engine_name,
        )


@lru_cache(2)  # a worker unpickles its analyzer again for every task
def load_referenced_model(reference: ModelReference) -> tuple[Engine, Preprocessor]:
    """Load the model from its original directory or, failing that, by its name.

    The name resolves to a directory in the working directory, where a cluster manager unpacks a
    job's archives, or to a ready model.
    """
    for model in (reference.directory, reference.name):
        if model in READY_MODEL_NAMES or (Path(model) / METADATA_FILE).is_file():
            directory = resolve_model_directory(model)
            if hash_directory(directory, METADATA_FILE) == reference.digest:
                engine = load_engine(directory, reference.engine_name)
                return engine, Preprocessor(ModelMetadata.load(directory), engine.tokenizer)
    raise UserError(
        f"the model of this unpickled Analyzer is missing or has changed: expected it in "
        f"{reference.directory} or {Path(reference.name).absolute()}"
    )
