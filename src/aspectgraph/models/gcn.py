"""Graph convolution over a review's aspects."""

import torch
from torch import Tensor, nn

from aspectgraph.models.masks import masked_mean


def build_global_edges(has_anchor: Tensor) -> Tensor:
    """Return the (batch, aspects, aspects) adjacency that connects all anchored aspects."""
    indices = torch.arange(has_anchor.shape[1], device=has_anchor.device)
    return has_anchor[:, :, None] & has_anchor[:, None] & (indices[:, None] != indices)


class GcnLayer(nn.Module):
    """x′_v = x_v + ReLU(mean_{u∈N(v)} (W_c x_u + b_c)) + ReLU(W_s x_v + b_s).

    The neighbour term is zero for an isolated node.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.neighbour_linear = nn.Linear(width, width)
        self.self_linear = nn.Linear(width, width)

    def forward(self, nodes: Tensor, edges: Tensor) -> Tensor:
        messages = masked_mean(self.neighbour_linear(nodes), edges)
        return nodes + messages.relu() + self.self_linear(nodes).relu()
