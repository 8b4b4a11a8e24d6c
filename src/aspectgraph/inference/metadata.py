"""The layout of a model directory, and everything in it except the weights.

The string keys in this module are the storage format. They do not follow renames in the code.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from aspectgraph.errors import UserError, get_first_line
from aspectgraph.files import read_json, write_json
from aspectgraph.inference.calibration import Calibration
from aspectgraph.inference.checksums import (
    METADATA_FILE,
    MetadataRecord,
    add_checksums,
    verify_checksums,
)
from aspectgraph.settings import Settings
from aspectgraph.task import Task
from aspectgraph.text.cues import Cue
from aspectgraph.text.pos_tagging import TaggerDigests
from aspectgraph.text.screening import HAN_SCRIPT
from aspectgraph.text.windows import TrainingLengths

FORMAT_VERSION = 2  # adds `scripts`, `trims_text`, `sha256` and the calibration's `aspect_weights`
HEAD_FILE = "head.safetensors"
ADAPTERS_FILE = "adapters.safetensors"  # only in a packed model, instead of the encoder
ENCODER_DIRECTORY = "encoder"
ONNX_DIRECTORY = "onnx"
_CUES_FILE = "cues.json"
_TEXT_HASHES_FILE = "seen.safetensors"
_MODEL_ENTRIES = {
    METADATA_FILE,
    HEAD_FILE,
    ENCODER_DIRECTORY,
    ONNX_DIRECTORY,
    _CUES_FILE,
    _TEXT_HASHES_FILE,
}
_STORED_SECTIONS = {"pos", "cues", "encoder", "model", "gcn", "train"}
_CALIBRATION_FIELD_BY_KEY = {
    "counts": "class_counts",
    "mention_temperature": "mention_temperature",
    "polarity_temperature": "polarity_temperature",
    "prior_weight": "prior_weight",
    "mention_threshold": "mention_threshold",
    "opinion_temperature": "opinion_temperature",
    "aspect_weights": "aspect_weights",
}


@dataclass(frozen=True, kw_only=True)
class ModelMetadata:
    settings: Settings
    task: Task
    calibration: Calibration
    training_lengths: TrainingLengths | None  # set only if the task extracts opinions
    tag_vocabulary: list[str]
    cues: list[Cue]
    tagger_digests: TaggerDigests  # empty for a compact model, which does not use HanLP
    scripts: list[str]  # of the training reviews, from `find_main_scripts`; empty if unknown
    trims_text: bool  # see `trimming`; false for format 1, whose predictions must not change
    trained_on: str  # the data source's name, without its parent directories
    training_text_hashes: np.ndarray  # of train and dev, to detect evaluation on training data

    def save(self, model_directory: Path) -> None:
        """Write the metadata. Call it last: it records the other files' sizes and checksums."""
        write_json(model_directory / _CUES_FILE, [cue.to_record() for cue in self.cues])
        save_file({"hashes": self.training_text_hashes}, model_directory / _TEXT_HASHES_FILE)
        weight_paths = sorted(
            [*model_directory.rglob("*.safetensors"), *model_directory.rglob("*.onnx")]
        )
        for path in weight_paths:  # safetensors creates files that only their owner can read
            shutil.copymode(model_directory / _CUES_FILE, path)
        record = {
            "format": FORMAT_VERSION,
            "trained_on": self.trained_on,
            "aspects": self.task.categories,
            "detects": self.task.detects_categories,
            "finds": self.task.extracts_opinions,
            "lengths": self.training_lengths or [],
            "tags": self.tag_vocabulary,
            "tagger": self.tagger_digests,
            "scripts": self.scripts,
            "trims_text": self.trims_text,
            "settings": self.settings.model_dump(include=_STORED_SECTIONS),
            "calibration": {
                key: getattr(self.calibration, field)
                for key, field in _CALIBRATION_FIELD_BY_KEY.items()
            },
            "bytes": {
                path.relative_to(model_directory).as_posix(): path.stat().st_size
                for path in weight_paths
            },
        }
        write_json(model_directory / METADATA_FILE, add_checksums(record, model_directory))

    @classmethod
    def load(cls, model_directory: Path) -> ModelMetadata:
        if not (model_directory / METADATA_FILE).is_file():
            raise UserError(
                f"{model_directory} is not a model directory: it has no {METADATA_FILE}"
            )
        with wrap_load_errors(model_directory):
            record = read_json(model_directory / METADATA_FILE)
            _validate_record(record, model_directory)
            if record["format"] == 1:
                # Only a Chinese corpus was tagged; a student has no tags, and so no known script.
                record |= {"scripts": [HAN_SCRIPT] if record["tags"] else [], "trims_text": False}
            calibration_fields = {
                _CALIBRATION_FIELD_BY_KEY[key]: value
                for key, value in record["calibration"].items()
            }
            return cls(
                settings=Settings(**record["settings"]),
                task=Task(
                    categories=tuple(record["aspects"]),
                    detects_categories=record["detects"],
                    extracts_opinions=record["finds"],
                ),
                calibration=Calibration(**calibration_fields),
                training_lengths=TrainingLengths(*record["lengths"]) if record["lengths"] else None,
                tag_vocabulary=record["tags"],
                cues=list(map(Cue.from_record, read_json(model_directory / _CUES_FILE))),
                tagger_digests=record["tagger"],
                scripts=record["scripts"],
                trims_text=record["trims_text"],
                trained_on=record["trained_on"],
                training_text_hashes=load_file(model_directory / _TEXT_HASHES_FILE)["hashes"],
            )


def _validate_record(record: MetadataRecord, model_directory: Path) -> None:
    if record["format"] > FORMAT_VERSION:
        raise UserError(
            f"{model_directory} has format {record['format']}, but this version reads up to "
            f"{FORMAT_VERSION}: upgrade aspectgraph"
        )
    verify_checksums(record, model_directory, [METADATA_FILE, _CUES_FILE, _TEXT_HASHES_FILE])
    # Sizes are cheap to check for all weights. An engine verifies the checksums of those it loads.
    for relative_path, expected_size in record["bytes"].items():
        if (size := (model_directory / relative_path).stat().st_size) != expected_size:
            raise ValueError(f"{relative_path} should have {expected_size:,} bytes, got {size:,}")


def verify_model_files(model_directory: Path, *names: str) -> None:
    """Raise a UserError if the named files or subdirectories differ from their checksums."""
    with wrap_load_errors(model_directory):
        verify_checksums(read_json(model_directory / METADATA_FILE), model_directory, names)


@contextmanager
def wrap_load_errors(model_directory: Path) -> Iterator[None]:
    """Convert a failure to read the model's files into a UserError."""
    try:
        yield
    except UserError, ImportError, MemoryError:
        raise
    except Exception as error:  # tokenizers and onnxruntime raise no narrower type
        reason = get_first_line(error)
        raise UserError(f"the model in {model_directory} is damaged: {reason}") from None


def validate_output_directory(output_directory: Path) -> None:
    """Require that `output_directory` is absent, empty or a model, since saving replaces it."""
    if not output_directory.exists():
        return
    if output_directory.is_dir():
        names = {path.name for path in output_directory.iterdir()} - {".DS_Store"}
        if not names or (METADATA_FILE in names and names <= _MODEL_ENTRIES):
            return
    raise UserError(
        f"{output_directory} contains data other than a model; choose a new output directory"
    )
