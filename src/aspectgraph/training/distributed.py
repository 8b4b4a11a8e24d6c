"""Data-parallel training over the processes that a launcher starts."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from aspectgraph.errors import require_extra
from aspectgraph.models.encoder import assign_device


class DistributedContext:
    """Each process takes a shard of every batch, so the steps equal those of a single process."""

    def __init__(self) -> None:
        self.rank = 0
        self.world_size = int(os.environ.get("WORLD_SIZE", 1))
        if self.world_size > 1:
            with require_extra("accelerate", "distributed training"):
                from accelerate import Accelerator
            # Without CUDA the backend is gloo, which cannot reduce MPS tensors.
            self._accelerator = Accelerator(cpu=not torch.cuda.is_available())
            assign_device(self._accelerator.device)
            self.rank = self._accelerator.process_index

    @property
    def is_main_process(self) -> bool:
        """Whether this is the process that writes files."""
        return self.rank == 0

    def shard_batch(self, batch: list[int]) -> list[int]:
        return batch[self.rank :: self.world_size]

    def reduce_sum(self, value: Tensor) -> Tensor:
        return self._accelerator.reduce(value, "sum") if self.world_size > 1 else value

    def sum_gradients(self, parameters: Sequence[Tensor]) -> None:
        """Sum the gradients over all processes.

        DistributedDataParallel cannot do this: the processes run different numbers of backward
        passes per step, possibly none, and the span loss calls the heads outside `forward`.
        """
        if self.world_size == 1:
            return
        gradients = [
            torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            for parameter in parameters
        ]
        flat_sum = self.reduce_sum(torch.cat([gradient.flatten() for gradient in gradients]))
        sums = flat_sum.split([parameter.numel() for parameter in parameters])
        for parameter, gradient_sum in zip(parameters, sums, strict=True):
            parameter.grad = gradient_sum.view_as(parameter)

    def broadcast_value(self, value: Any) -> Any:
        """Return the main process's `value`."""
        if self.world_size == 1:
            return value
        from accelerate.utils import broadcast_object_list

        return broadcast_object_list([value])[0]

    def end_training(self) -> None:
        """Wait for all processes and leave the process group."""
        if self.world_size > 1:
            self._accelerator.wait_for_everyone()
            self._accelerator.end_training()
            self.world_size = 1


@cache
def get_distributed_context() -> DistributedContext:
    """The first call selects this process's device, so it must precede loading any model."""
    return DistributedContext()
