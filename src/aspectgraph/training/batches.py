"""Draw training batches, and prepare them ahead of the GPU in worker processes."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from aspectgraph.training.span_loss import SpanTargets

_MAX_WORKER_COUNT = 4


class MicroBatch(NamedTuple):
    """The part of a batch that fits in memory at once, as CPU tensors."""

    review_indices: list[int]
    features: dict[str, Tensor]  # from `collate_examples`
    aspect_targets: dict[str, Tensor]
    span_targets: SpanTargets | None  # None if the task extracts no opinions

    def move_to(self, device: torch.device) -> MicroBatch:
        span_targets = self.span_targets
        return self._replace(
            features={name: tensor.to(device) for name, tensor in self.features.items()},
            aspect_targets={
                name: tensor.to(device) for name, tensor in self.aspect_targets.items()
            },
            span_targets=span_targets
            and SpanTargets._make(tensor.to(device) for tensor in span_targets),
        )


def draw_batches(
    review_indices: Sequence[int],
    token_counts: Sequence[int],
    batch_size: int,
    generator: np.random.Generator,
) -> list[list[int]]:
    """Batch reviews of similar length, with enough noise to regroup them in every epoch."""
    noisy_counts = np.array(token_counts) * generator.uniform(0.9, 1.1, len(token_counts))
    sorted_indices = np.array(review_indices)[np.argsort(noisy_counts)]
    batch_starts = generator.permutation(np.arange(0, len(sorted_indices), batch_size))
    return [sorted_indices[start : start + batch_size].tolist() for start in batch_starts]


def prefetch_batches(
    batches: Any, prepare_batch: Callable[[Any], list[MicroBatch]], device: torch.device
) -> Iterable[list[MicroBatch]]:
    """Apply `prepare_batch` to a list of `batches` lazily; for a GPU, in forked workers."""
    if device.type != "cuda" or sys.platform != "linux":
        return map(prepare_batch, batches)
    return DataLoader(
        batches,
        batch_size=None,
        collate_fn=prepare_batch,
        num_workers=min(_MAX_WORKER_COUNT, os.process_cpu_count() or 1),
        multiprocessing_context="fork",  # the workers share the dataset without copying it
        generator=torch.Generator(),  # leaves the global generator, and so dropout, unchanged
    )
