"""Initialize a network's heads from those of a trained model with other categories."""

import logging
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import torch

from aspectgraph.inference.features import build_example
from aspectgraph.inference.metadata import HEAD_FILE, ModelMetadata, wrap_load_errors
from aspectgraph.models.base import Head
from aspectgraph.models.network import Network
from aspectgraph.models.weight_storage import load_head_weights
from aspectgraph.schema import ABSENT
from aspectgraph.text.cues import CueMatcher
from aspectgraph.text.graph import build_category_graphs
from aspectgraph.training.dataset import Dataset

logger = logging.getLogger(__name__)


def transfer_weights(
    network: Network,
    dataset: Dataset,
    review_indices: Sequence[int],
    model_directory: Path,
    metadata: ModelMetadata,
) -> None:
    """Copy the heads in `model_directory` into `network`, which already has that model's encoder.

    Args:
        network: A new network for `dataset`.
        dataset: The labelled reviews.
        review_indices: The training reviews, from which each new category's source is selected.
        model_directory: The initial model.
        metadata: The initial model's metadata.
    """
    source = Network(network.encoder, metadata.settings, metadata.task, len(dataset.tag_vocabulary))
    with wrap_load_errors(model_directory):
        load_head_weights(source.heads, model_directory / HEAD_FILE)

    source_categories, categories = source.task.categories, network.task.categories
    source_index_by_name = {name: index for index, name in enumerate(source_categories)}
    if source.task.detects_categories and set(categories) - set(source_categories):
        nearest_indices = select_nearest_categories(
            is_mentioned=dataset.labels[review_indices] != ABSENT,
            source_probabilities=_predict_mentions(source, metadata, dataset, review_indices),
        )
        for category, index in zip(categories, nearest_indices, strict=True):
            if category not in source_categories and index is not None:
                source_index_by_name[category] = index
                logger.info("%s is initialized from %s", category, source_categories[index])
    source_indices = [source_index_by_name.get(category) for category in categories]
    for head, source_head in zip(network.members, cycle(source.members)):
        copy_head(source_head, head, source_indices)


def select_nearest_categories(
    is_mentioned: np.ndarray, source_probabilities: np.ndarray
) -> list[int | None]:
    """Return the source category that detects each category with the highest soft F1.

    Args:
        is_mentioned: The (reviews, categories) gold mentions. A category without any gets None.
        source_probabilities: The (reviews, source categories) predicted P(mentioned).
    """
    mention_counts = is_mentioned.sum(0)
    case_counts = mention_counts[:, None] + source_probabilities.sum(0)
    scores = is_mentioned.T @ source_probabilities / case_counts.clip(min=1)
    return [
        index if count else None
        for index, count in zip(scores.argmax(1).tolist(), mention_counts, strict=True)
    ]


@torch.no_grad()
def copy_head(source: Head, target: Head, source_indices: Sequence[int | None]) -> None:
    """Copy the weights of `source` into `target`. Layers that `source` lacks are unchanged.

    `source_indices` has the source category of each target category, or None to leave its
    weights unchanged. It is empty for a term model, which takes the mean of the source's.
    """
    category_weights = target.get_category_weights()
    values_by_name = {name: weights.clone() for name, weights in category_weights.items()}
    for name, source_rows in source.get_category_weights().items():
        if name not in values_by_name or not len(source_rows):
            continue
        if not source_indices:
            values_by_name[name][:] = source_rows.mean(0)
        for index, source_index in enumerate(source_indices):
            if source_index is not None:
                values_by_name[name][index] = source_rows[source_index]

    # Only a tensor with category rows differs in length. Its shared rows come first.
    source_state = source.state_dict()
    for name, weights in target.state_dict().items():
        if name in source_state:
            row_count = min(len(weights), len(source_state[name]))
            weights[:row_count] = source_state[name][:row_count]
    for name, weights in category_weights.items():
        weights.copy_(values_by_name[name])


def _predict_mentions(
    source: Network, metadata: ModelMetadata, dataset: Dataset, review_indices: Sequence[int]
) -> np.ndarray:
    """Return the (reviews, source categories) P(mentioned), reusing the dataset's states."""
    texts = [dataset.corpus.reviews[index].text for index in review_indices]
    cue_words = list(CueMatcher(metadata.cues).tag(texts))
    graphs = build_category_graphs(texts, cue_words, metadata.cues)
    examples = list(dataset.examples)
    for index, words, graph in zip(review_indices, cue_words, graphs, strict=True):
        example = build_example(examples[index].tokens, words, graph, source.task.categories, [])
        examples[index] = example._replace(tag_ids=examples[index].tag_ids)
    logits = source.predict_logits(examples, dataset.states, review_indices)
    probabilities = metadata.calibration.compute_probabilities(logits).mention
    assert probabilities is not None
    return probabilities
