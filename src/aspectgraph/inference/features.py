"""Convert tokens, words and graphs into model inputs, for both training and prediction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aspectgraph.text.batching import build_length_mask, pad_arrays
from aspectgraph.text.graph import AspectGraph
from aspectgraph.text.pos_tagging import TaggedWords
from aspectgraph.text.windows import TokenizedReview


class Example(NamedTuple):
    """The features of one review."""

    tokens: TokenizedReview
    tag_ids: np.ndarray  # (tokens,) 1 + the index of the word's tag; 0 without a known tag
    node_count: int  # the number of categories, or of the review's terms
    anchors: np.ndarray  # (anchor tokens, 2) as (node index, token index)
    edges: np.ndarray  # (edges, 2) of node indices

    @property
    def token_count(self) -> int:
        return self.tokens.token_count


def build_example(
    tokens: TokenizedReview,
    words: TaggedWords,
    graph: AspectGraph,
    categories: Sequence[str],
    tag_vocabulary: Sequence[str],
) -> Example:
    """Build one review's features. Without `categories`, the nodes are the terms in `graph`."""
    node_names = categories or graph.anchors_by_aspect
    index_by_node = {name: index for index, name in enumerate(node_names)}
    anchors = [
        (index_by_node[aspect], token_index)
        for aspect, spans in graph.anchors_by_aspect.items()
        for span in spans
        for token_index in range(*tokens.to_token_span(span))
    ]
    edges = [(index_by_node[source], index_by_node[target]) for source, target in graph.edges]
    return Example(
        tokens=tokens,
        tag_ids=_align_tags(tokens, words, tag_vocabulary),
        node_count=len(index_by_node),
        anchors=np.array(anchors, np.int32).reshape(-1, 2),
        edges=np.array(edges, np.int32).reshape(-1, 2),
    )


def _align_tags(
    tokens: TokenizedReview, words: TaggedWords, tag_vocabulary: Sequence[str]
) -> np.ndarray:
    """Give each token the tag id of the word that contains its last character."""
    if not tag_vocabulary:
        return np.zeros(tokens.token_count, np.int16)
    id_by_tag = {tag: tag_id for tag_id, tag in enumerate(tag_vocabulary, start=1)}
    # The sentinel at the end of both arrays serves the tokens after the last word.
    word_tag_ids = np.array([*(id_by_tag.get(tag, 0) for tag in words.tags), 0], np.int16)
    word_starts = np.array([*words.starts, np.inf])
    token_starts, token_ends = tokens.offsets.T
    word_indices = np.searchsorted(words.ends, token_ends)
    is_in_word = (token_starts < token_ends) & (word_starts[word_indices] < token_ends)
    return word_tag_ids[word_indices] * is_in_word


def collate_examples(examples: Sequence[Example]) -> dict[str, np.ndarray]:
    """Return the padded arrays of `HeadInputs`, except for the encoder's states."""
    mask = build_length_mask([example.token_count for example in examples])
    batch_size, token_count = mask.shape
    node_count = max(1, *(example.node_count for example in examples))
    anchor_mask = np.zeros((batch_size, node_count, token_count), bool)
    adjacency = np.zeros((batch_size, node_count, node_count), bool)
    for row, example in enumerate(examples):
        anchor_mask[row, *example.anchors.T] = True
        adjacency[row, *example.edges.T] = True
    return {
        "mask": mask,
        "ids": pad_arrays([example.tokens.ids for example in examples]),
        "tags": pad_arrays([example.tag_ids for example in examples]),
        "distances": compute_anchor_distances(anchor_mask),
        "edges": adjacency | adjacency.transpose(0, 2, 1),
    }


def compute_anchor_distances(anchor_mask: np.ndarray) -> np.ndarray:
    """Return each token's distance to the nearest anchor on the last axis; infinite without one."""
    positions = np.arange(anchor_mask.shape[-1], dtype=np.float32)
    previous_anchors = np.maximum.accumulate(np.where(anchor_mask, positions, -np.inf), -1)
    reversed_anchors = np.where(anchor_mask, positions, np.inf)[..., ::-1]
    next_anchors = np.minimum.accumulate(reversed_anchors, -1)[..., ::-1]
    return np.minimum(positions - previous_anchors, next_anchors - positions)
