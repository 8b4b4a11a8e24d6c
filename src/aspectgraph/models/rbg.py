"""The RBT-BiAtt-GCN head: from the encoder's token states to logits for every aspect."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from aspectgraph.models.attention import AspectAttention, ContextAttention, compute_position_weights
from aspectgraph.models.base import Head, HeadDimensions, HeadInputs, HeadOutputs
from aspectgraph.models.context import ContextLayer
from aspectgraph.models.gcn import GcnLayer, build_global_edges
from aspectgraph.models.span_head import SpanHead
from aspectgraph.schema import POLARITY_COUNT
from aspectgraph.settings import Settings
from aspectgraph.task import Task

_LOGIT_COUNT = 1 + POLARITY_COUNT  # the mention logit, then the polarity logits


class _EncodedNodes(NamedTuple):
    states: Tensor  # (batch, nodes, width) after the GCN
    attention: Tensor  # (batch, attention heads, nodes, tokens) of the context attention
    anchor_states: Tensor  # (batch, nodes, width) output of the aspect attention


class Rbg(Head):
    can_detect_categories = True
    can_extract_opinions = True
    supports_ensemble = True
    supports_onnx = True
    supports_distillation = True
    category_parameter_names = ("aspect_embeddings", "aspect_weight", "aspect_bias")

    def __init__(self, settings: Settings, task: Task, dimensions: HeadDimensions) -> None:
        super().__init__()
        model, width = settings.model, settings.model.width
        self.settings, self.task = settings, task
        aspect_count = len(task.categories) or 1  # all terms share one embedding

        self.encoder_projection = nn.Linear(dimensions.encoder_width, width)
        self.tag_projection = None
        if model.pos and dimensions.tag_count:
            # Equivalent to concatenating the tag embedding to the token before the projection.
            self.tag_projection = nn.Sequential(
                nn.Embedding(dimensions.tag_count + 1, model.pos_width, padding_idx=0),
                nn.Linear(model.pos_width, width, bias=False),
            )
        self.dropout = nn.Dropout(model.dropout)
        self.context = ContextLayer(width, model.kernels, model.gru_span)
        self.aspect_embeddings = nn.Parameter(torch.randn(aspect_count, width))
        self.aspect_attention = AspectAttention(width)
        self.context_attention = ContextAttention(width, model.heads)
        self.gcn = nn.ModuleList(GcnLayer(width) for _ in range(settings.gcn.layers))
        # Rare aspects learn polarity from the shared classifier; each adds its own residual.
        self.shared_classifier = nn.Linear(width, _LOGIT_COUNT)
        self.aspect_weight = nn.Parameter(torch.zeros(aspect_count, width, _LOGIT_COUNT))
        self.aspect_bias = nn.Parameter(torch.zeros(aspect_count, _LOGIT_COUNT))
        if task.extracts_opinions:
            self.span_head = SpanHead(width)
            self.opinion_embedding = nn.Parameter(torch.randn(1, width))  # shared by all opinions
            self.opinion_classifier = nn.Linear(2 * width, POLARITY_COUNT + len(task.categories))

    def forward(self, inputs: HeadInputs) -> HeadOutputs:
        tokens = self.encoder_projection(inputs.states)  # (batch, tokens, width)
        if self.tag_projection is not None:
            tokens = tokens + self.tag_projection(inputs.tags)
        context = self.context(self.dropout(tokens), inputs.mask)  # (batch, tokens, width)
        nodes = self._encode_nodes(
            self.aspect_embeddings, context, inputs.mask, inputs.distances, inputs.edges
        )
        residual = torch.einsum("baw,awl->bal", nodes.states, self.aspect_weight) + self.aspect_bias
        logits = self.shared_classifier(nodes.states) + residual  # (batch, aspects, 4)
        span_logits, link_vectors = None, None
        if self.task.extracts_opinions:
            span_logits, link_vectors = self.span_head(context)
        return HeadOutputs(
            mention_logits=logits[..., 0] if self.task.detects_categories else None,
            polarity_logits=logits[..., 1:],
            attention=nodes.attention,
            context=context,
            span_logits=span_logits,
            link_vectors=link_vectors,
        )

    def classify_opinions(
        self, context: Tensor, mask: Tensor, distances: Tensor, edges: Tensor
    ) -> Tensor:
        nodes = self._encode_nodes(self.opinion_embedding, context, mask, distances, edges)
        logits = self.opinion_classifier(torch.cat([nodes.states, nodes.anchor_states], -1))
        shared_polarity_logits = self.shared_classifier(nodes.states)[..., 1:]
        polarity_logits = shared_polarity_logits + logits[..., :POLARITY_COUNT]
        return torch.cat([polarity_logits, logits[..., POLARITY_COUNT:]], -1)

    def get_category_weights(self) -> dict[str, Tensor]:
        weights = super().get_category_weights()
        if self.task.extracts_opinions:
            for name, parameter in self.opinion_classifier.named_parameters("opinion_classifier"):
                weights[name] = parameter[POLARITY_COUNT:]
        return weights

    def _encode_nodes(
        self, embeddings: Tensor, context: Tensor, mask: Tensor, distances: Tensor, edges: Tensor
    ) -> _EncodedNodes:
        """Apply both attentions and the GCN to the nodes that `distances` anchors in the text."""
        model = self.settings.model
        anchor_mask = distances == 0
        anchor_states = self.aspect_attention(embeddings, context, mask, anchor_mask)
        position_weights = None
        if model.position:
            position_weights = compute_position_weights(distances, model.position_reach)
        states, attention = self.context_attention(anchor_states, context, mask, position_weights)
        if self.settings.gcn.graph == "global":
            edges = build_global_edges(anchor_mask.any(-1))
        for layer in self.gcn:
            states = layer(states, edges)  # (batch, nodes, width)
        return _EncodedNodes(
            states=self.dropout(states), attention=attention, anchor_states=anchor_states
        )
