"""The output of the frozen encoder layers: stored once if it fits, otherwise recomputed."""

import logging
from collections.abc import Sequence
from itertools import accumulate, batched, pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from aspectgraph.files import write_atomically
from aspectgraph.models.encoder import Encoder
from aspectgraph.text.windows import TokenizedReview

logger = logging.getLogger(__name__)

_STORED_DTYPE = np.dtype("<f2")
_REVIEWS_PER_CHUNK = 128


def store_states(encoder: Encoder, reviews: Sequence[TokenizedReview], path: Path) -> None:
    """The `encode` stage: write one (tokens, width) float16 array for all `reviews`.

    Nothing is written if no layer is frozen or the array exceeds `encoder.max_store_gb`.
    """
    if not encoder.frozen_layer_count:
        return
    token_count = sum(review.token_count for review in reviews)
    size_gb = _STORED_DTYPE.itemsize * token_count * encoder.width / 1e9
    if size_gb > encoder.settings.max_store_gb:
        logger.warning(
            "the states would take %.1f GB, over encoder.max_store_gb = %g: training will run the "
            "encoder in every epoch. Raise the limit, or reduce the data with data.max_reviews",
            size_gb,
            encoder.settings.max_store_gb,
        )
        return
    shape = (token_count, encoder.width)
    header = {"descr": _STORED_DTYPE.str, "fortran_order": False, "shape": shape}
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("wb") as file,
        tqdm(desc="encode", total=token_count, unit="token", unit_scale=True) as progress,
    ):
        np.lib.format.write_array_header_1_0(file, header)
        for chunk in batched(reviews, _REVIEWS_PER_CHUNK):
            states = torch.cat(encoder.compute_frozen_states(chunk))
            states.cpu().numpy().tofile(file)
            progress.update(len(states))


class StateCache:
    """Provides each review's frozen states, from the file at `path` if it exists."""

    def __init__(
        self, encoder: Encoder, reviews: Sequence[TokenizedReview], path: Path | None = None
    ) -> None:
        self._encoder = encoder
        self._reviews = list(reviews)
        self._stored_states: list[np.ndarray | Tensor | None] = [None] * len(reviews)
        if not (path and path.exists()):
            return
        states = np.load(path, mmap_mode="r")
        token_offsets = [0, *accumulate(review.token_count for review in reviews)]
        if len(states) != token_offsets[-1]:
            raise ValueError(
                f"{path} holds the states of other reviews: expected {token_offsets[-1]} tokens, "
                f"got {len(states)}"
            )
        if encoder.device.type == "cuda":
            free_bytes, _ = torch.cuda.mem_get_info(encoder.device)
            # Copying every batch to the GPU would take longer than running the head.
            if states.nbytes < free_bytes / 4:
                states = torch.tensor(states, device=encoder.device)
        self._stored_states = [states[start:end] for start, end in pairwise(token_offsets)]

    def concatenate(self, other: StateCache) -> StateCache:
        """Return a cache of this cache's reviews followed by those of `other`."""
        combined = StateCache(self._encoder, self._reviews + other._reviews)
        combined._stored_states = self._stored_states + other._stored_states
        return combined

    def get_states(self, review_indices: Sequence[int]) -> list[Tensor]:
        stored = [self._stored_states[index] for index in review_indices]
        if any(states is None for states in stored):
            reviews = [self._reviews[index] for index in review_indices]
            return self._encoder.compute_frozen_states(reviews)
        device = self._encoder.device
        return [
            states if isinstance(states, Tensor) else torch.tensor(states, device=device)
            for states in stored
        ]
