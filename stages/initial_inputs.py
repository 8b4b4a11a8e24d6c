"""Load the output of the `inherit` stage."""

from pathlib import Path

from aspectgraph.files import read_json
from aspectgraph.training.initial_model import InitialModel

INITIAL_RECORD_PATH = Path("data/initial/inherited.json")  # null without an initial model
INITIAL_MODEL_DIRECTORY = Path("data/initial/model")


def read_initial_model() -> InitialModel | None:
    record = read_json(INITIAL_RECORD_PATH)
    return record and InitialModel.from_record(record)
