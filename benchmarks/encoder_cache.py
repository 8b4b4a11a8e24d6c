"""An encoder that runs its frozen layers once per text, for runs that share most of their texts."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from aspectgraph.models.encoder import Encoder
from aspectgraph.text.windows import TokenizedReview
from aspectgraph.training.cache_keys import compute_key, hash_weights


def cache_frozen_states(encoder: Encoder, cache_directory: Path) -> None:
    """Make `encoder.compute_frozen_states` read and extend a database in `cache_directory`."""
    compute_states = encoder.compute_frozen_states
    key = compute_key(hash_weights(encoder), encoder.frozen_layer_count, encoder.uses_bfloat16)
    cache_directory.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(cache_directory / f"states-{key}.sqlite", timeout=60)
    database.execute("CREATE TABLE IF NOT EXISTS states (ids BLOB PRIMARY KEY, value BLOB)")

    def read_states(review: TokenizedReview) -> Tensor | None:
        query = "SELECT value FROM states WHERE ids = ?"
        row = database.execute(query, [review.ids.tobytes()]).fetchone()
        return row and torch.frombuffer(bytearray(row[0]), dtype=torch.half).view(-1, encoder.width)

    def compute_cached_states(reviews: Sequence[TokenizedReview]) -> list[Tensor | None]:
        if missing := [review for review in reviews if read_states(review) is None]:
            rows = [
                (review.ids.tobytes(), states.cpu().numpy().tobytes())
                for review, states in zip(missing, compute_states(missing), strict=True)
            ]
            with database:
                database.executemany("INSERT OR IGNORE INTO states VALUES (?, ?)", rows)
        return list(map(read_states, reviews))

    encoder.compute_frozen_states = compute_cached_states  # type: ignore[method-assign, assignment]
