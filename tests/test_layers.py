"""Each layer on an input that is small enough to compute by hand."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from aspectgraph.inference.features import compute_anchor_distances
from aspectgraph.models.attention import AspectAttention, ContextAttention, compute_position_weights
from aspectgraph.models.context import BiGru, TextCnn
from aspectgraph.models.gcn import GcnLayer, build_global_edges

PADDING = 99.0  # large, so that it changes the result if it is not masked


def set_scaled_identity(linear, scale=1.0):
    linear.weight.data = scale * torch.eye(len(linear.weight))
    if linear.bias is not None:
        linear.bias.data.zero_()


def build_states(*values):
    """Return a (1, len(values), 1) tensor: one sequence of width 1."""
    return torch.tensor(values, dtype=torch.float32).view(1, -1, 1)


def test_anchor_distances_are_to_nearest_anchor():
    anchor_mask = np.array([[0, 1, 0, 0, 0, 0, 1], [0] * 7], bool)

    distances = compute_anchor_distances(anchor_mask)

    assert distances.tolist() == [[1, 0, 1, 2, 2, 1, 0], [math.inf] * 7]


def test_position_weights_decrease_with_distance():
    distances = torch.tensor([[0, 1, 4, 9], [math.inf] * 4])

    weights = compute_position_weights(distances, max_distance=4)

    assert weights.tolist() == [[1, 0.75, 0, 0], [1] * 4]


def test_aspect_attention_adds_weighted_anchor_states_to_embedding():
    layer = AspectAttention(width=1)
    set_scaled_identity(layer.w1, math.log(2) / 2)

    output = layer(
        aspect_embeddings=torch.tensor([[10.0], [20.0]]),
        states=build_states(1, 3, PADDING),
        mask=torch.tensor([[True, True, False]]),
        anchor_mask=torch.tensor([[[True, True, False], [False] * 3]]),
    )

    # The mean state is 2, so e, e + 1 and e + 3 have weights 1 : 2 : 8 for the embedding e.
    # The second aspect has no anchor.
    assert_close(output, build_states(10 + (2 * 1 + 8 * 3) / 11, 20))


# The content scores give the two tokens weights 2 : 4. Position multiplies the first by 6.
@pytest.mark.parametrize(
    ("position_weights", "first_token_weight"),
    [(None, 1 / 3), (torch.tensor([[[1.0, 0, 0]]]), 3 / 4)],
    ids=["without position", "with position"],
)
def test_context_attention_combines_content_and_position(position_weights, first_token_weight):
    layer = ContextAttention(width=1, head_count=1)
    set_scaled_identity(layer.w2, math.log(2))
    layer.position_scale.data.fill_(math.log(6))

    output, weights = layer(
        aspects=build_states(1),
        states=build_states(1, 2, PADDING),
        mask=torch.tensor([[True, True, False]]),
        position_weights=position_weights,
    )

    second_token_weight = 1 - first_token_weight
    assert_close(weights.flatten(), torch.tensor([first_token_weight, second_token_weight, 0]))
    assert_close(output.item(), 1 * first_token_weight + 2 * second_token_weight)


def test_gcn_layer_sums_residual_neighbour_and_self_terms():
    layer = GcnLayer(width=1)
    set_scaled_identity(layer.neighbour_linear)
    set_scaled_identity(layer.self_linear, 10)
    layer.neighbour_linear.bias.data.fill_(0.5)
    # Nodes 0, 1 and 2 form a chain, and node 3 is isolated.
    edges = torch.tensor([[[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 0]]]).bool()

    output = layer(build_states(1, -2, 4, 3), edges)

    assert output.flatten().tolist() == [1 + 0 + 10, -2 + 3 + 0, 4 + 0 + 40, 3 + 0 + 30]


def test_global_edges_connect_anchored_aspects():
    edges = build_global_edges(has_anchor=torch.tensor([[True, False, True]]))

    assert edges.int().tolist() == [[[0, 0, 1], [0, 0, 0], [1, 0, 0]]]


def test_text_cnn_sums_adjacent_tokens_and_ignores_padding():
    layer = TextCnn(width=1, kernel_sizes=[3])
    layer.convolutions[0].weight.data.fill_(1)
    layer.convolutions[0].bias.data.zero_()

    output = layer(build_states(1, -2, 4, PADDING), mask=torch.tensor([[True, True, True, False]]))

    assert output.flatten()[:3].tolist() == [0, 3, 2]


def test_bigru_matches_torch_gru_within_each_segment():
    width, hidden_size, segment_length, token_count = 4, 2, 8, 11
    torch.manual_seed(0)
    layer = BiGru(width, segment_length)
    reference = torch.nn.GRU(width, hidden_size, bidirectional=True)
    backward_weights = {
        f"{name}_reverse": weight for name, weight in layer.backward_rnn.state_dict().items()
    }
    reference.load_state_dict(layer.forward_rnn.state_dict() | backward_weights)
    states = torch.randn(token_count, width)

    def run_layer(length):
        mask = torch.arange(token_count) < length
        return layer(states[None], mask[None])[0, :length]

    short_length = 5
    expected, _ = reference(states[:short_length])
    assert_close(run_layer(short_length), expected)

    # Each direction resets its state after one segment, counted from the end at which it starts.
    forward_output, backward_output = run_layer(token_count).split(hidden_size, -1)
    remainder = token_count - segment_length
    expected_suffix, _ = reference(states[-remainder:])
    expected_prefix, _ = reference(states[:remainder])
    assert_close(forward_output[-remainder:], expected_suffix[:, :hidden_size])
    assert_close(backward_output[:remainder], expected_prefix[:, hidden_size:])
