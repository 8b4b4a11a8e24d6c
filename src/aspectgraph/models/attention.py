"""Bidirectional attention: from the context to the aspect, then from the aspect to the context."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aspectgraph.models.masks import masked_mean, masked_softmax


class AspectAttention(nn.Module):
    """β_j = softmax_j(a_jᵀ W₁ h̄ / √d),  m = Σ β_j a_j.

    An aspect's tokens a_j are its embedding e, and e + h_t for each anchor token t. So m always
    identifies its aspect, and equals e if there is no anchor.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.w1 = nn.Linear(width, width, bias=False)

    def forward(
        self, aspect_embeddings: Tensor, states: Tensor, mask: Tensor, anchor_mask: Tensor
    ) -> Tensor:
        query = self.w1(masked_mean(states, mask[:, None]))  # (batch, 1, width)
        # e adds a constant to all scores of its aspect, so it cancels in the softmax.
        scores = query @ states.transpose(1, 2) / states.shape[-1] ** 0.5  # (batch, 1, tokens)
        # The prepended column is the score of e itself.
        weights = masked_softmax(F.pad(scores, (1, 0)), F.pad(anchor_mask, (1, 0), value=True))
        return aspect_embeddings + weights[..., 1:] @ states  # (batch, aspects, width)


class ContextAttention(nn.Module):
    """γ_t = softmax_t(h_tᵀ W₂ m / √d + λ p_t),  x = Σ γ_t h_t.

    Each attention head uses its own slice of the width and its own learned λ.
    """

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.w2 = nn.Linear(width, width, bias=False)
        # λ starts between 4 (attend near the anchors) and 0 (ignore position).
        self.position_scale = nn.Parameter(torch.linspace(4, 0, head_count))

    def forward(
        self, aspects: Tensor, states: Tensor, mask: Tensor, position_weights: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return x (batch, aspects, width) and γ (batch, heads, aspects, tokens)."""
        queries, keys = self._split_heads(self.w2(aspects)), self._split_heads(states)
        scores = queries @ keys.transpose(2, 3) / keys.shape[-1] ** 0.5
        if position_weights is not None:
            scores = scores + self.position_scale[:, None, None] * position_weights[:, None]
        weights = masked_softmax(scores, mask[:, None, None])
        return (weights @ keys).transpose(1, 2).flatten(2), weights

    def _split_heads(self, vectors: Tensor) -> Tensor:
        """Reshape (batch, rows, width) to (batch, heads, rows, width / heads)."""
        return vectors.unflatten(-1, (self.head_count, -1)).transpose(1, 2)


def compute_position_weights(distances: Tensor, max_distance: int) -> Tensor:
    """p_t = max(0, 1 − d_t / max_distance) for the distance d_t to an anchor; 1 without one."""
    return torch.where(distances.isinf(), 1.0, (1 - distances / max_distance).clamp(min=0))


def compute_saliency(token_logits: Tensor, weights: Tensor) -> Tensor:
    """Return each token's weighted logit range, as a substitute for attention.

    Maps (batch, aspects, tokens, classes) `token_logits` to (batch, 1, aspects, tokens).
    """
    return ((token_logits.amax(-1) - token_logits.amin(-1)) * weights)[:, None]
