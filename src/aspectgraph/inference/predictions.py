"""The labels that a model predicts for a set of reviews."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aspectgraph.schema import ABSENT, ReviewTuples


class Predictions(NamedTuple):
    mentioned: np.ndarray | None  # (reviews, aspects); None if the task detects no categories
    polarity: np.ndarray  # (reviews, aspects), also where `mentioned` is false
    opinions: ReviewTuples | None = None  # None if the task extracts no opinions

    @property
    def labels(self) -> np.ndarray:
        """The (reviews, aspects) four-class labels: a polarity or ABSENT."""
        if self.mentioned is None:
            return self.polarity
        return np.where(self.mentioned, self.polarity, ABSENT)

    def select_categories(self, category_indices: Sequence[int]) -> Predictions:
        """Keep only the categories at `category_indices`, renumbered in that order."""
        new_index_by_old: dict[int | None, int] = {
            old_index: new_index for new_index, old_index in enumerate(category_indices)
        }
        opinions = self.opinions and [
            [
                opinion._replace(category_index=new_index_by_old[opinion.category_index])
                for opinion in review_opinions
                if opinion.category_index in new_index_by_old
            ]
            for review_opinions in self.opinions
        ]
        return Predictions(
            mentioned=None if self.mentioned is None else self.mentioned[:, category_indices],
            polarity=self.polarity[:, category_indices],
            opinions=opinions,
        )
