"""The parameters and the file paths of the ready models' pipeline."""

import logging
from pathlib import Path

from ruamel.yaml import YAML

READY_DIRECTORY = Path(__file__).parent
PARAMS = YAML(typ="safe").load(READY_DIRECTORY / "params.yaml")
WORK_DIRECTORY = READY_DIRECTORY / "work"
CORPUS_DIRECTORY = WORK_DIRECTORY / "corpus"
STUDENT_TEXTS_PATH = WORK_DIRECTORY / "student_texts.json"
TEACHER_DIRECTORY = WORK_DIRECTORY / "general-large"
STUDENT_DIRECTORY = WORK_DIRECTORY / "general"
# Not a stage output, because DVC deletes those before a run.
CHECKPOINT_DIRECTORY = WORK_DIRECTORY / "checkpoints"
PACKAGE_DIRECTORY = READY_DIRECTORY.parent / "src/aspectgraph/ready_models"
METRICS_DIRECTORY = READY_DIRECTORY / "metrics"


def configure_logging() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("aspectgraph").setLevel(logging.INFO)
