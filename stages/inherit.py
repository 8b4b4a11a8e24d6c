"""Copy `train.initial_model` into data/initial, from which the later stages inherit."""

import shutil
from pathlib import Path

from aspectgraph.analysis.model_lookup import resolve_model_directory
from aspectgraph.errors import UserError
from aspectgraph.files import write_json
from aspectgraph.inference.metadata import HEAD_FILE, ModelMetadata
from aspectgraph.settings import Settings
from initial_inputs import INITIAL_MODEL_DIRECTORY, INITIAL_RECORD_PATH
from source_links import link_source
from stage_runner import CHECKOUT_DIRECTORY, MODEL_DIRECTORY, resolve_in_checkout, run_stage

WEIGHTS_LINK = Path("data/links/initial_weights")
CHECKOUT_LINK = Path("data/links/initial_checkout")


def inherit(settings: Settings) -> None:
    record, weights_path = None, None
    if name := settings.train.initial_model:
        from aspectgraph.training.fine_tuning import load_initial_model  # imports torch

        path = Path(resolve_in_checkout(name))
        if (CHECKOUT_DIRECTORY / name).resolve() == (
            CHECKOUT_DIRECTORY / MODEL_DIRECTORY
        ).resolve():
            raise UserError(
                f"train.initial_model is {name}, which the train stage replaces; use a copy of it"
            )
        directory = resolve_model_directory(path)
        ModelMetadata.load(directory)  # rejects any other directory before it is copied
        shutil.copytree(directory, INITIAL_MODEL_DIRECTORY)
        record = load_initial_model(INITIAL_MODEL_DIRECTORY).to_record()
        weights_path = path / HEAD_FILE if path.exists() else None
    write_json(INITIAL_RECORD_PATH, record)
    link_source(WEIGHTS_LINK, CHECKOUT_LINK, weights_path)


if __name__ == "__main__":
    run_stage(inherit)
