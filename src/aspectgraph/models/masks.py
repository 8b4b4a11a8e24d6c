"""Tensor operations that ignore padding."""

import torch
from torch import Tensor


def reverse_sequences(values: Tensor, mask: Tensor) -> Tensor:
    """Reverse the tokens of each row of `values`, keeping the padding at the end."""
    positions = torch.arange(mask.shape[1], device=mask.device)
    source_indices = torch.where(mask, mask.sum(1, keepdim=True) - 1 - positions, positions)
    return values.gather(1, source_indices[..., None].expand_as(values))


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """Softmax over the last dimension where `mask` is true. Every row needs one true entry."""
    return scores.masked_fill(~mask, float("-inf")).softmax(-1)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Average (batch, items, width) `values` for each row of a (batch, rows, items) `mask`.

    A row without a true entry yields zeros.
    """
    weights = mask.to(values.dtype)
    return weights @ values / weights.sum(-1, keepdim=True).clamp(min=1)
