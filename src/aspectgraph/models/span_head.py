"""Score term spans, opinion spans and the links between them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aspectgraph.text.span_links import LINK_WIDTH, MAX_SPAN_TOKENS, SPAN_TYPE_COUNT

_SPAN_LOGIT_BIAS = -5.0  # the prior: almost all candidate spans are negative


class SpanHead(nn.Module):
    """s(i, j) = a_i + b_j + Σ_{i ≤ t ≤ j} c_t / 4 + l_i[j − i], for each span type.

    One hidden layer computes the start (a), end (b), inside (c) and length (l) scores and the
    link vector from each token's state.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(width, width), nn.GELU())
        self.token_scorer = nn.Linear(width, 3 * SPAN_TYPE_COUNT)
        self.length_scorer = nn.Linear(width, MAX_SPAN_TOKENS * SPAN_TYPE_COUNT)
        self.link_projection = nn.Linear(width, LINK_WIDTH)

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Return span logits (batch, first token, length − 1, type) and the link vectors."""
        hidden = self.hidden(states)
        token_scores = self.token_scorer(hidden)  # (batch, tokens, [a; b; c])
        first_tokens = torch.arange(states.shape[1], device=states.device)
        last_tokens = first_tokens[:, None] + torch.arange(MAX_SPAN_TOKENS, device=states.device)
        padded_scores = F.pad(token_scores[..., SPAN_TYPE_COUNT:], (0, 0, 0, MAX_SPAN_TOKENS))
        last_token_scores = padded_scores[:, last_tokens]  # (batch, tokens, length − 1, [b; c])

        start_scores = token_scores[:, :, None, :SPAN_TYPE_COUNT]
        end_scores = last_token_scores[..., :SPAN_TYPE_COUNT]
        inside_scores = last_token_scores[..., SPAN_TYPE_COUNT:].cumsum(2) / 4
        length_scores = self.length_scorer(hidden).unflatten(-1, (MAX_SPAN_TOKENS, SPAN_TYPE_COUNT))
        span_logits = start_scores + end_scores + inside_scores + length_scores + _SPAN_LOGIT_BIAS
        return span_logits, self.link_projection(hidden)
