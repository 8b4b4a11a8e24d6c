"""The classification loss of the aspect nodes."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from aspectgraph.inference.engine import Logits
from aspectgraph.schema import ABSENT


def compute_label_loss(
    mention_logits: Tensor | None,
    polarity_logits: Tensor,
    labels: Tensor,
    batch_labels: np.ndarray,
    label_smoothing: float = 0,
) -> Tensor:
    """Return a micro-batch's contribution to the loss of the batch with `batch_labels`.

    The batch loss is the mean polarity cross-entropy over mentioned aspects, plus the mean
    detection cross-entropy over all aspects.
    """
    polarity_loss = F.cross_entropy(
        polarity_logits.flatten(0, 1),
        labels.flatten(),
        ignore_index=ABSENT,
        reduction="sum",
        label_smoothing=label_smoothing,
    )
    loss = polarity_loss / max(1, (batch_labels != ABSENT).sum())
    if mention_logits is None:
        return loss
    detection_loss = F.binary_cross_entropy_with_logits(
        mention_logits, (labels != ABSENT).float(), reduction="sum"
    )
    return loss + detection_loss / batch_labels.size


def compute_mean_loss(logits: Logits, labels: np.ndarray) -> float:
    loss = compute_label_loss(
        mention_logits=None if logits.mention is None else torch.from_numpy(logits.mention),
        polarity_logits=torch.from_numpy(logits.polarity),
        labels=torch.from_numpy(labels),
        batch_labels=labels,
    )
    return float(loss)
