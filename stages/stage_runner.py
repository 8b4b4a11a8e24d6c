"""The paths of the pipeline's files, and the entry point of every stage."""

import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path

from aspectgraph.errors import UserError
from aspectgraph.settings import Settings, load_settings

# A queued experiment runs in a temporary copy; DVC_ROOT is the checkout that it came from.
CHECKOUT_DIRECTORY = Path(os.path.relpath(os.environ.get("DVC_ROOT", ".")))

# Not data/raw: users keep their own files there, and DVC clears a stage's output directory.
DOWNLOAD_DIRECTORY = Path("data/downloaded")
CORPUS_DIRECTORY = Path("data/prepared")
WORDS_PATH = Path("data/tagged/words.parquet")
TAGGER_DIGESTS_PATH = Path("data/tagged/tagger.json")
CUES_PATH = Path("data/graph/cues.parquet")
GRAPHS_PATH = Path("data/graph/graphs.parquet")
ENCODER_DIRECTORY = Path("data/encoded/encoder")
STATES_PATH = Path("data/encoded/states.npy")
SPLICED_DIRECTORY = Path("data/spliced")
SPLICED_WORDS_PATH = SPLICED_DIRECTORY / "words.parquet"
SPLICED_STATES_PATH = SPLICED_DIRECTORY / "states.npy"
MODEL_DIRECTORY = Path("data/model")
METRICS_DIRECTORY = Path("metrics")
# Not a stage output, because DVC deletes those before a run.
CHECKPOINT_DIRECTORY = CHECKOUT_DIRECTORY / "data/checkpoints"


def resolve_in_checkout(name: str) -> str:
    """Return the checkout's path for a file missing from an experiment's copy, else `name`."""
    checkout_path = CHECKOUT_DIRECTORY / name
    return str(checkout_path) if checkout_path.exists() and not Path(name).exists() else name


def resolve_tagger_paths(settings: Settings) -> Settings:
    # A default stays unset, so that it can be inherited from the initial model.
    names = settings.pos.model_dump(exclude_unset=True)
    return settings.apply_overrides(
        {f"pos.{role}": resolve_in_checkout(name) for role, name in names.items()}
    )


def run_stage(stage: Callable[[Settings], None]) -> None:
    """Call `stage` with params.yaml. A user error exits with a one-line message."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("aspectgraph").setLevel(logging.INFO)
    try:
        stage(load_settings(Path("params.yaml")))
    except UserError as error:
        sys.exit(f"error: {error}")
