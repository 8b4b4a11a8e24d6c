"""Train from `train.initial_model` instead of from random heads."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from aspectgraph.errors import UserError
from aspectgraph.evaluation.scoring import GoldLabels
from aspectgraph.inference.calibration import Calibration
from aspectgraph.inference.engine import Logits
from aspectgraph.inference.metadata import (
    ENCODER_DIRECTORY,
    HEAD_FILE,
    ModelMetadata,
    verify_model_files,
)
from aspectgraph.inference.preprocessing import load_tagger
from aspectgraph.models.encoder import Encoder
from aspectgraph.models.network import HEAD_CLASS_BY_NAME, Network
from aspectgraph.schema import POLARITY_COUNT
from aspectgraph.settings import Settings
from aspectgraph.text.pos_tagging import Tagger
from aspectgraph.training.calibration_fitting import fit_calibration
from aspectgraph.training.dataset import Dataset
from aspectgraph.training.initial_model import InitialModel
from aspectgraph.training.trainer import EpochRecord, Trainer, initialize_network
from aspectgraph.training.weight_transfer import transfer_weights

logger = logging.getLogger(__name__)

MIN_DEV_REVIEWS = 100  # on fewer, the selected epoch and calibration are mostly noise
_FEW_TRAINING_REVIEWS = 80  # below this, 8 epochs are too few steps
# A model that has memorized few reviews is overconfident. These are rounded fits on cosmetics dev,
# after training on 20 and on 100 reviews.
_FIXED_CALIBRATION = Calibration(
    class_counts=[], mention_temperature=1.9, polarity_temperature=2.2, opinion_temperature=2.7
)
_FIXED_ASPECT_WEIGHTS = (0.2, 0.2, 0.05, -1.0)


def load_initial_model(model_directory: Path) -> InitialModel:
    """Read the model in `model_directory`, or raise a UserError if it cannot be trained further."""
    metadata = ModelMetadata.load(model_directory)
    if not (model_directory / HEAD_FILE).exists():
        raise UserError(
            f"the initial model {model_directory} has no PyTorch weights; "
            "use the model that it was exported from"
        )
    verify_model_files(model_directory, HEAD_FILE, ENCODER_DIRECTORY)
    model_name = metadata.settings.model.name
    if not HEAD_CLASS_BY_NAME[model_name].uses_gradient_descent:
        raise UserError(f"the initial model must be a neural network, got {model_name}")
    uses_hanlp = isinstance(load_tagger(metadata), Tagger)
    return InitialModel(
        directory=model_directory,
        encoder_directory=model_directory / ENCODER_DIRECTORY,
        settings=metadata.settings,
        categories=metadata.task.categories,
        cues=metadata.cues,
        tag_vocabulary=metadata.tag_vocabulary,
        tagger_digests=metadata.tagger_digests if uses_hanlp else {},
    )


def create_trainer(
    encoder: Encoder,
    dataset: Dataset,
    settings: Settings,
    initial_model: InitialModel | None,
    train_indices: list[int] | None = None,
) -> Trainer:
    """Return a trainer for a new network, whose heads are random or those of `initial_model`."""
    network = initialize_network(encoder, settings, dataset)
    if initial_model is None:
        return Trainer(network, dataset, settings, train_indices)
    return FineTuningTrainer(network, dataset, settings, initial_model.directory, train_indices)


class FineTuningTrainer(Trainer):
    """With a small dev split, it keeps the last epoch and a fixed calibration."""

    def __init__(
        self,
        network: Network,
        dataset: Dataset,
        settings: Settings,
        model_directory: Path,
        train_indices: list[int] | None = None,
    ) -> None:
        """Copy the heads of the model in `model_directory` into `network`."""
        super().__init__(network, dataset, settings, train_indices)
        self._initial_metadata = ModelMetadata.load(model_directory)
        transfer_weights(
            network, dataset, self._unspliced_indices, model_directory, self._initial_metadata
        )
        dev_review_count = len(dataset.corpus.get_split_indices("dev"))
        self._selects_on_dev = dev_review_count >= MIN_DEV_REVIEWS
        if not self._selects_on_dev:
            logger.info(
                "the dev split has %d of the %d reviews that model selection needs: "
                "using the last epoch and a fixed calibration",
                dev_review_count,
                MIN_DEV_REVIEWS,
            )

    @property
    def best_epoch(self) -> EpochRecord:
        return super().best_epoch if self._selects_on_dev else self.history[-1]

    @property
    def max_auto_epoch_count(self) -> int:
        return 16 if len(self._unspliced_indices) < _FEW_TRAINING_REVIEWS else 8

    def _fit_calibration(self, logits: Logits, gold: GoldLabels) -> Calibration:
        initial, task = self._initial_metadata, self.network.task
        if self._selects_on_dev:
            is_raised = initial.calibration.mention_threshold > Calibration.mention_threshold
            return fit_calibration(logits, gold, self._count_classes(), is_raised)
        class_counts = add_known_classes(
            class_counts=self._count_classes(),
            initial_counts=np.array(initial.calibration.class_counts),
            is_inherited=np.isin(task.categories or [""], initial.task.categories),
        )
        calibration = replace(_FIXED_CALIBRATION, class_counts=class_counts.tolist())
        if not (task.extracts_opinions and task.detects_categories):
            return calibration
        # A category without an extracted opinion is reported only if it is likely.
        return replace(calibration, mention_threshold=0.8, aspect_weights=_FIXED_ASPECT_WEIGHTS)


def add_known_classes(
    class_counts: np.ndarray, initial_counts: np.ndarray, is_inherited: np.ndarray
) -> np.ndarray:
    """Give a count of 1 to the classes that a few reviews lack but the initial model has learned.

    A polarity or category with a count of 0 is never predicted.

    Args:
        class_counts: The (aspects, classes) counts of the training split.
        initial_counts: The same of the initial model, with its own aspects.
        is_inherited: The (aspects,) mask of the categories that the initial model has.
    """
    is_known_aspect = is_inherited | class_counts[:, :POLARITY_COUNT].any(1)
    is_known_polarity = initial_counts[:, :POLARITY_COUNT].any(0)
    min_counts = np.zeros_like(class_counts)
    min_counts[:, :POLARITY_COUNT] = np.outer(is_known_aspect, is_known_polarity)
    return np.maximum(class_counts, min_counts)
