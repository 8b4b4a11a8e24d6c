"""Low-rank adapters (LoRA: Hu et al. 2021) for the linear layers of an encoder."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize


class LowRankUpdate(nn.Module):
    """W′ = W + U D, with U zero at first. Only U and D are trained."""

    def __init__(self, weight: Tensor, rank: int, generator: torch.Generator) -> None:
        super().__init__()
        output_width, input_width = weight.shape
        self.up = nn.Parameter(torch.zeros(output_width, rank))
        self.down = nn.Parameter(
            torch.randn(rank, input_width, generator=generator) / input_width**0.5
        )

    def forward(self, weight: Tensor) -> Tensor:
        return torch.addmm(weight, self.up, self.down)


def add_adapters(module: nn.Module, rank: int) -> None:
    """Give every linear layer in `module` a trainable update of `rank`."""
    generator = torch.Generator().manual_seed(0)
    for layer in get_linear_layers(module).values():
        parametrize.register_parametrization(
            layer, "weight", LowRankUpdate(layer.weight, rank, generator)
        )


def merge_adapters(module: nn.Module) -> None:
    """Add each update to its weight and remove it, which leaves an ordinary module."""
    for layer in get_linear_layers(module).values():
        if parametrize.is_parametrized(layer):
            parametrize.remove_parametrizations(layer, "weight")


def get_linear_layers(module: nn.Module) -> dict[str, nn.Linear]:
    return {name: layer for name, layer in module.named_modules() if isinstance(layer, nn.Linear)}
