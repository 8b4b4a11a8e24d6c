"""The optimizer and its learning rate schedule."""

from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from aspectgraph.models.network import Network
from aspectgraph.settings import TrainSettings

_WARMUP_FRACTION = 0.1


def build_optimizer(
    network: Network, settings: TrainSettings, step_count: int
) -> tuple[AdamW, LambdaLR]:
    """Return AdamW with layer-wise rate decay, and a linear warmup and decay schedule."""

    def compute_rate_factor(step: int) -> float:
        warmup_factor = (step + 1) / step_count / _WARMUP_FRACTION
        return max(0, min(warmup_factor, 1 - step / step_count))

    transformer = network.encoder.transformer
    layers = [transformer.embeddings, *transformer.encoder.layer]
    parameter_groups = [{"params": list(network.heads.parameters()), "lr": settings.learning_rate}]
    for depth, layer in enumerate(reversed(layers)):
        if parameters := [parameter for parameter in layer.parameters() if parameter.requires_grad]:
            learning_rate = settings.encoder_learning_rate * settings.layer_decay**depth
            parameter_groups.append({"params": parameters, "lr": learning_rate})
    optimizer = AdamW(parameter_groups, weight_decay=settings.weight_decay, fused=True)
    return optimizer, LambdaLR(optimizer, compute_rate_factor)
