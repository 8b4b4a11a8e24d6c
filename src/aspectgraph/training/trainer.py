"""Train a network epoch by epoch, and keep the epoch with the best dev score."""

import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from aspectgraph.evaluation.metrics import compute_dev_score
from aspectgraph.evaluation.scoring import GoldLabels, score_split
from aspectgraph.files import write_atomically
from aspectgraph.inference.calibration import Calibration
from aspectgraph.inference.engine import Logits
from aspectgraph.inference.features import collate_examples
from aspectgraph.models.base import HeadOutputs
from aspectgraph.models.encoder import Encoder
from aspectgraph.models.network import Network
from aspectgraph.schema import SPLICED_SPLIT
from aspectgraph.settings import Settings
from aspectgraph.training.batches import MicroBatch, draw_batches, prefetch_batches
from aspectgraph.training.cache_keys import compute_run_key
from aspectgraph.training.calibration_fitting import fit_calibration
from aspectgraph.training.dataset import Dataset
from aspectgraph.training.distributed import get_distributed_context
from aspectgraph.training.losses import compute_label_loss, compute_mean_loss
from aspectgraph.training.optimizer import build_optimizer
from aspectgraph.training.span_loss import SpanTargets, build_span_targets, compute_span_loss

logger = logging.getLogger(__name__)

type EpochRecord = dict[str, Any]  # a row of metrics/plots/learning_curve.json

_MIN_AUTO_EPOCHS = 4
_MAX_AUTO_EPOCHS = 20
_MAX_GRADIENT_NORM = 1.0
_EPOCH_LOG_FORMAT = "epoch %(epoch)d: train loss %(train_loss).3f, dev score %(dev_score).2f"


class TrainingResult(NamedTuple):
    network: Network
    calibration: Calibration
    history: list[EpochRecord]
    best_epoch: EpochRecord


def initialize_network(encoder: Encoder, settings: Settings, dataset: Dataset) -> Network:
    """Build a network for `dataset` whose random weights depend only on `train.seed`."""
    torch.manual_seed(settings.train.seed)
    return Network(encoder, settings, dataset.corpus.task, len(dataset.tag_vocabulary))


class Trainer:
    auto_step_count = 1200  # the target of `train.epochs=auto`, without spliced reviews

    def __init__(
        self,
        network: Network,
        dataset: Dataset,
        settings: Settings,
        train_indices: list[int] | None = None,
    ) -> None:
        """Prepare to train on `train_indices`, by default the training and spliced reviews."""
        self.network = network
        self.dataset = dataset
        self.settings = settings
        self.train_indices = train_indices or [
            index
            for split in ("train", SPLICED_SPLIT)
            for index in dataset.corpus.get_split_indices(split)
        ]
        self._unspliced_indices = [
            index
            for index in self.train_indices
            if dataset.corpus.reviews[index].split != SPLICED_SPLIT
        ]
        self.epoch_count = self._resolve_epoch_count()
        steps_per_epoch = math.ceil(len(self.train_indices) / settings.train.batch_size)
        self.optimizer, self.scheduler = build_optimizer(
            network, settings.train, self.epoch_count * steps_per_epoch
        )
        self.history: list[EpochRecord] = []
        self._best_state: dict[str, Any] = {}  # the weights and calibration of the best epoch
        self._distributed = get_distributed_context()

    @property
    def best_epoch(self) -> EpochRecord:
        return max(self.history, key=lambda record: record["dev_score"])

    @property
    def max_auto_epoch_count(self) -> int:
        return _MAX_AUTO_EPOCHS

    @contextmanager
    def fit_model(self, checkpoint_directory: Path) -> Iterator[TrainingResult]:
        """Train, resuming from this run's checkpoint if there is one, and yield the best epoch.

        The checkpoint is deleted only after the block succeeds, so save the model inside it.
        """
        settings, is_main_process = self.settings, self._distributed.is_main_process
        sections = (settings.encoder, settings.model, settings.gcn, settings.train)
        run_key = compute_run_key(self.dataset, self.network, *sections)
        checkpoint_path = checkpoint_directory / f"train-{run_key}.pt"
        self._restore_checkpoint(checkpoint_path)
        for record in self.run_epochs():
            if is_main_process:
                self._save_checkpoint(checkpoint_path)
                logger.info(_EPOCH_LOG_FORMAT, record)
        self.network.load_state_dict(self._best_state["weights"], strict=False)
        if is_main_process:
            logger.info("keeping epoch %d", self.best_epoch["epoch"])
        yield TrainingResult(
            network=self.network.eval(),
            calibration=Calibration(**self._best_state["calibration"]),
            history=self.history,
            best_epoch=self.best_epoch,
        )
        if is_main_process:
            checkpoint_path.unlink(missing_ok=True)

    def run_epochs(self) -> Iterator[EpochRecord]:
        """Train the remaining epochs, yielding the record of each."""
        for epoch in range(len(self.history) + 1, self.epoch_count + 1):
            train_loss = self.train_epoch(epoch)
            calibration, dev_scores = self._evaluate_dev()
            record = {"epoch": epoch, "train_loss": round(train_loss, 4), **dev_scores}
            self.history.append(record)
            if self.best_epoch is record:
                self._best_state = {
                    "weights": self.network.copy_trainable_weights(),
                    "calibration": asdict(calibration),
                }
            yield record

    def train_epoch(self, epoch: int) -> float:
        """Run one epoch and return its mean training loss."""
        if not self.network.head_class.uses_gradient_descent:
            return self._fit_without_gradients()
        # Seeding by epoch makes a resumed run identical to an uninterrupted one.
        generator = np.random.default_rng([self.settings.train.seed, epoch])
        torch.manual_seed(generator.integers(2**63) ^ self._distributed.rank)
        self.network.train()
        token_counts = [self.dataset.examples[index].token_count for index in self.train_indices]
        batch_size = self.settings.train.batch_size
        batches = draw_batches(self.train_indices, token_counts, batch_size, generator)
        steps: Iterable[tuple[list[int], list[MicroBatch]]] = zip(
            batches,
            prefetch_batches(batches, self._prepare_batch, self.network.encoder.device),
            strict=True,
        )
        if self._distributed.is_main_process:
            description = f"epoch {epoch}/{self.epoch_count}"
            steps = tqdm(steps, description, len(batches), leave=False, unit="batch")
        losses = torch.stack(
            [self._train_step(batch, micro_batches) for batch, micro_batches in steps]
        )
        return float(self._distributed.reduce_sum(losses.mean()))

    def _resolve_epoch_count(self) -> int:
        if not self.network.head_class.uses_gradient_descent:
            return 1
        if self.settings.train.epochs != "auto":
            return self.settings.train.epochs
        steps_per_epoch = math.ceil(len(self._unspliced_indices) / self.settings.train.batch_size)
        epoch_count = round(self.auto_step_count / steps_per_epoch)
        return min(max(epoch_count, _MIN_AUTO_EPOCHS), self.max_auto_epoch_count)

    def _save_checkpoint(self, path: Path) -> None:
        checkpoint = {
            "weights": self.network.copy_trainable_weights(),
            "optimizer": self.optimizer.state_dict(),
            "scheduler": self.scheduler.state_dict(),
            "history": self.history,
            "best_state": self._best_state,
        }
        with write_atomically(path) as temporary_path:
            torch.save(checkpoint, temporary_path)

    def _restore_checkpoint(self, path: Path) -> None:
        checkpoint = torch.load(path, map_location="cpu") if path.exists() else None
        checkpoint = self._distributed.broadcast_value(checkpoint)
        if checkpoint is None:
            return
        self.network.load_state_dict(checkpoint["weights"], strict=False)
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        self.scheduler.load_state_dict(checkpoint["scheduler"])
        self.history = checkpoint["history"]
        self._best_state = checkpoint["best_state"]
        logger.info("resuming after epoch %d", len(self.history))

    def _fit_without_gradients(self) -> float:
        dataset, (head,) = self.dataset, self.network.members
        head.fit_batches(
            (inputs, dataset.labels[indices, : inputs.edges.shape[1]])
            for indices, inputs in self.network.encode_micro_batches(
                dataset.examples, dataset.states, self.train_indices
            )
        )
        logits = dataset.predict_logits(self.network, self.train_indices)
        return compute_mean_loss(logits, dataset.labels[self.train_indices])

    def _prepare_batch(self, batch: list[int]) -> list[MicroBatch]:
        """Build the features and targets of this process's shard of `batch`, on the CPU."""
        examples, shard = self.dataset.examples, self._distributed.shard_batch(batch)
        micro_batches = []
        for indices in self.network.split_micro_batches(examples, shard):
            features = collate_examples([examples[index] for index in indices])
            aspect_targets, span_targets = self._build_targets(indices, features["edges"].shape[1])
            micro_batch = MicroBatch(
                review_indices=indices,
                features={name: torch.from_numpy(array) for name, array in features.items()},
                aspect_targets={
                    name: torch.from_numpy(array) for name, array in aspect_targets.items()
                },
                span_targets=span_targets,
            )
            micro_batches.append(micro_batch)
        return micro_batches

    def _build_targets(
        self, review_indices: list[int], aspect_count: int
    ) -> tuple[dict[str, np.ndarray], SpanTargets | None]:
        aspect_targets = {"labels": self.dataset.labels[review_indices, :aspect_count]}
        return aspect_targets, self._build_span_targets(review_indices)

    def _build_span_targets(
        self, review_indices: list[int], class_probabilities: list[np.ndarray | None] | None = None
    ) -> SpanTargets | None:
        task, opinions = self.network.task, self.dataset.corpus.build_tuples(review_indices)
        if not (task.extracts_opinions and opinions):
            return None
        reviews = [self.dataset.examples[index].tokens for index in review_indices]
        return build_span_targets(reviews, opinions, len(task.categories), class_probabilities)

    def _train_step(self, batch: list[int], micro_batches: list[MicroBatch]) -> Tensor:
        """Accumulate gradients over the `micro_batches` of `batch`, and update the weights."""
        device = self.network.encoder.device
        batch_loss = torch.zeros((), device=device)
        for micro_batch in micro_batches:
            loss = self._compute_loss(micro_batch.move_to(device), batch)
            loss.backward()
            batch_loss += loss.detach()
        parameters = [
            parameter for parameter in self.network.parameters() if parameter.requires_grad
        ]
        self._distributed.sum_gradients(parameters)
        torch.nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
        self.optimizer.step()
        self.scheduler.step()
        self.optimizer.zero_grad()
        return batch_loss

    def _compute_loss(self, micro_batch: MicroBatch, batch: list[int]) -> Tensor:
        """Return the contribution of `micro_batch` to the loss of `batch`, averaged over heads."""
        dataset, network = self.dataset, self.network
        inputs = network.encode_inputs(
            dataset.examples, dataset.states, micro_batch.review_indices, micro_batch.features
        )
        annotation_count = sum(len(dataset.corpus.reviews[index].annotations) for index in batch)
        member_losses = []
        for head, outputs in zip(network.members, network(inputs), strict=True):
            loss = self._compute_aspect_loss(outputs, micro_batch, batch)
            if micro_batch.span_targets:
                span_loss = compute_span_loss(head, outputs, micro_batch.span_targets)
                loss = loss + span_loss / max(annotation_count, len(batch))
            member_losses.append(loss)
        return torch.stack(member_losses).mean()

    def _compute_aspect_loss(
        self, outputs: HeadOutputs, micro_batch: MicroBatch, batch: list[int]
    ) -> Tensor:
        return compute_label_loss(
            mention_logits=outputs.mention_logits,
            polarity_logits=outputs.polarity_logits,
            labels=micro_batch.aspect_targets["labels"],
            batch_labels=self.dataset.labels[batch],
            label_smoothing=self.network.head_class.label_smoothing,
        )

    def _count_classes(self) -> np.ndarray:
        return self.dataset.corpus.count_classes(self.dataset.labels[self._unspliced_indices])

    def _fit_calibration(self, logits: Logits, gold: GoldLabels) -> Calibration:
        return fit_calibration(logits, gold, self._count_classes())

    def _evaluate_dev(self) -> tuple[Calibration, dict[str, Any]]:
        dev_indices = self.dataset.corpus.get_split_indices("dev")
        gold = self.dataset.get_gold(dev_indices)
        logits = self.dataset.predict_logits(self.network, dev_indices)
        calibration = self._fit_calibration(logits, gold)
        metrics = score_split(gold, logits, calibration).metrics
        return calibration, {
            "dev_loss": round(compute_mean_loss(logits, gold.labels), 4),
            "dev_macro_f1": metrics["polarity"]["macro_f1"],
            "dev_official_f1": metrics["official_f1"],
            "dev_tuple_f1": metrics["extraction"]["tuple_f1"],
            "dev_score": compute_dev_score(metrics),
        }
