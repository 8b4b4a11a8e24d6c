"""The paper's four baselines. They classify the requested aspects and detect no categories.

Submodule and parameter names are keys of the stored weights, and their creation order determines
the seeded initialization.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aspectgraph.models.attention import compute_saliency
from aspectgraph.models.base import Head, HeadDimensions, HeadInputs, HeadOutputs
from aspectgraph.models.masks import masked_mean, masked_softmax, reverse_sequences
from aspectgraph.schema import POLARITY_COUNT
from aspectgraph.settings import ModelSettings, Settings
from aspectgraph.task import Task

_MAX_QUERIES_PER_CHUNK = 512  # limits the memory of AEN's self-attention on a long review


class WordEmbeddings(nn.Module):
    """Projects the encoder's static token embeddings, which replace the papers' GloVe vectors."""

    def __init__(self, settings: ModelSettings, task: Task, dimensions: HeadDimensions) -> None:
        super().__init__()
        self.project = nn.Sequential(
            nn.LayerNorm(dimensions.encoder_width),
            nn.Linear(dimensions.encoder_width, settings.width),
            nn.Dropout(settings.dropout),
        )
        self.categories = nn.Parameter(torch.randn(len(task.categories), settings.width) / 2)

    def forward(self, inputs: HeadInputs) -> Tensor:
        return self.project(inputs.states)  # (batch, tokens, width)

    def gather_targets(self, embeddings: Tensor, inputs: HeadInputs) -> tuple[Tensor, Tensor]:
        """Return each aspect's target sequence, (batch, aspects, length, width), and its mask.

        A term's target is the `embeddings` of its tokens. A category's target is its learned
        vector, followed by the `embeddings` of its anchor tokens.
        """
        batch_size = len(embeddings)
        anchor_mask = inputs.distances == 0
        max_length = max(1, int(anchor_mask.sum(-1).max()))
        # The stable sort moves the anchors to the front, in text order.
        token_indices = (~anchor_mask).byte().argsort(stable=True)[..., :max_length]
        review_indices = torch.arange(batch_size, device=embeddings.device)[:, None, None]
        targets = embeddings[review_indices, token_indices]
        target_mask = anchor_mask.gather(-1, token_indices)
        if len(self.categories):
            category_vectors = self.categories[:, None].expand(batch_size, -1, -1, -1)
            return torch.cat([category_vectors, targets], 2), F.pad(target_mask, (1, 0), value=True)
        # The first token is always unmasked, because a softmax over a padding term needs one.
        return targets, F.pad(target_mask[..., 1:], (1, 0), value=True)


class AtaeLstm(Head):
    """ATAE-LSTM (Wang, Huang, Zhu and Zhao 2016).

    H = LSTM([w_t; v]),  α = softmax(wᵀ tanh(W_h H)),  h* = tanh(W_p H α + W_x h_N).
    The aspect vector v is a category's learned vector, or the mean embedding of a term.

    The paper also concatenates W_v v to the input of each score. It is omitted here, because it
    adds a constant to the scores and so cancels in the softmax.
    """

    category_parameter_names = ("words.categories",)

    def __init__(self, settings: Settings, task: Task, dimensions: HeadDimensions) -> None:
        super().__init__()
        width = settings.model.width
        self.words = WordEmbeddings(settings.model, task, dimensions)
        self.lstm = nn.LSTM(2 * width, width, batch_first=True)
        self.score = nn.Sequential(
            nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1, bias=False)
        )
        self.merge = nn.Linear(2 * width, width)
        self.classify = nn.Linear(width, POLARITY_COUNT)

    def forward(self, inputs: HeadInputs) -> HeadOutputs:
        embeddings = self.words(inputs)
        if len(self.words.categories):
            aspect_vectors: Tensor = self.words.categories
        else:
            aspect_vectors = masked_mean(embeddings, inputs.distances == 0)
        lstm_inputs = torch.cat(
            torch.broadcast_tensors(embeddings[:, None], aspect_vectors[..., None, :]), -1
        )
        states = _run_lstm_per_aspect(self.lstm, lstm_inputs)  # (batch, aspects, tokens, width)
        attention = masked_softmax(self.score(states)[..., 0], inputs.mask[:, None])
        last_token_indices = inputs.mask.sum(1) - 1
        last_states = states[torch.arange(len(states)), :, last_token_indices]
        features = torch.cat([_sum_weighted(states, attention), last_states], -1)
        return HeadOutputs(
            mention_logits=None,
            polarity_logits=self.classify(self.merge(features).tanh()),
            attention=attention[:, None],
        )


class Ian(Head):
    """IAN (Ma, Li, Zhang and Wang 2017).

    One LSTM encodes the context and another the target. The mean state of either one attends to
    the other's states h, with weights softmax(tanh(h W mean + b)). The two weighted sums are
    concatenated and classified.
    """

    category_parameter_names = ("words.categories",)

    def __init__(self, settings: Settings, task: Task, dimensions: HeadDimensions) -> None:
        super().__init__()
        width = settings.model.width
        self.words = WordEmbeddings(settings.model, task, dimensions)
        self.context = nn.LSTM(width, width, batch_first=True)
        self.target = nn.LSTM(width, width, batch_first=True)
        self.to_context = nn.Linear(width, width, bias=False)
        self.to_target = nn.Linear(width, width, bias=False)
        self.bias = nn.Parameter(torch.zeros(2))  # of the context scores and the target scores
        self.classify = nn.Sequential(
            nn.Linear(2 * width, width), nn.Tanh(), nn.Linear(width, POLARITY_COUNT)
        )

    def forward(self, inputs: HeadInputs) -> HeadOutputs:
        embeddings = self.words(inputs)
        context_mask = inputs.mask[:, None]
        targets, target_mask = self.words.gather_targets(embeddings, inputs)
        context_states, _ = self.context(embeddings)  # (batch, tokens, width)
        target_states = _run_lstm_per_aspect(self.target, targets)

        target_mean = _average_sequences(target_states, target_mask)  # (batch, aspects, width)
        context_scores = self.to_context(target_mean) @ context_states.mT + self.bias[0]
        context_attention = masked_softmax(context_scores.tanh(), context_mask)

        context_mean = masked_mean(context_states, context_mask)  # (batch, 1, width)
        target_query = self.to_target(context_mean)[..., None]
        target_scores = (target_states @ target_query)[..., 0] + self.bias[1]
        target_attention = masked_softmax(target_scores.tanh(), target_mask)

        attended_context = context_attention @ context_states
        attended_target = _sum_weighted(target_states, target_attention)
        return HeadOutputs(
            mention_logits=None,
            polarity_logits=self.classify(torch.cat([attended_context, attended_target], -1)),
            attention=context_attention[:, None],
        )


class AdditiveAttention(nn.Module):
    """AEN's multi-head attention. Each head outputs Σ softmax_i(tanh([k_i; q] · w)) k_i."""

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        width = settings.width
        self.head_count = settings.heads
        self.keys = nn.Linear(width, width)
        self.queries = nn.Linear(width, width)
        self.out = nn.Linear(width, width)
        # The two halves of w: one for the key and one for the query.
        self.score = nn.Parameter(torch.randn(2, width // self.head_count, 1) / width**0.5)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, keys: Tensor, key_mask: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (batch, queries, width) outputs and (batch, heads, queries, keys) scores."""
        keys = self._split_heads(self.keys(keys))
        queries = self._split_heads(self.queries(queries))
        scores = ((keys @ self.score[0]).mT + queries @ self.score[1]).tanh_()
        # exp cannot overflow after tanh, so the softmax's masking and division are applied to
        # smaller tensors than `scores`. The appended column of ones yields the denominator.
        sums = scores.exp() @ (F.pad(keys, (0, 1), value=1) * key_mask[:, None, :, None])
        head_outputs = sums[..., :-1] / sums[..., -1:]
        outputs = self.out(head_outputs.transpose(1, 2).flatten(2))
        return self.dropout(outputs), scores

    def _split_heads(self, vectors: Tensor) -> Tensor:
        """Reshape (batch, length, width) to (batch, heads, length, width / heads)."""
        return vectors.unflatten(-1, (self.head_count, -1)).transpose(1, 2)


class Aen(Head):
    """AEN (Song, Wang, Jiang, Liu and Rao 2019), trained with label smoothing.

    The context attends to itself (`intra`) and the target attends to the context (`inter`), each
    followed by a point-wise convolution. The encoded target then attends to the encoded context
    (`specific`). The means of the three results are concatenated and classified.
    """

    label_smoothing = 0.2
    category_parameter_names = ("words.categories",)

    def __init__(self, settings: Settings, task: Task, dimensions: HeadDimensions) -> None:
        super().__init__()
        width = settings.model.width
        self.words = WordEmbeddings(settings.model, task, dimensions)
        self.intra = AdditiveAttention(settings.model)
        self.inter = AdditiveAttention(settings.model)
        self.specific = AdditiveAttention(settings.model)
        self.context = _build_pointwise_convolution(width)
        self.target = _build_pointwise_convolution(width)
        self.classify = nn.Linear(3 * width, POLARITY_COUNT)

    def forward(self, inputs: HeadInputs) -> HeadOutputs:
        embeddings = self.words(inputs)
        mask = inputs.mask
        targets, target_mask = self.words.gather_targets(embeddings, inputs)

        def average_per_aspect(values: Tensor) -> Tensor:
            """Reduce (batch, aspects · length, features) to (batch, aspects, features)."""
            return _average_sequences(values.unflatten(1, targets.shape[1:3]), target_mask)

        query_chunks = embeddings.split(_MAX_QUERIES_PER_CHUNK, 1)
        intra_chunks = [self.intra(embeddings, mask, queries)[0] for queries in query_chunks]
        context_states = self.context(torch.cat(intra_chunks, 1))
        inter_outputs, _ = self.inter(embeddings, mask, targets.flatten(1, 2))
        target_states = self.target(inter_outputs)
        specific_states, scores = self.specific(context_states, mask, target_states)
        attention_by_head = masked_softmax(scores, mask[:, None, None])

        target_mean = average_per_aspect(target_states)
        specific_mean = average_per_aspect(specific_states)
        context_mean = masked_mean(context_states, mask[:, None]).expand_as(target_mean)
        features = torch.cat([context_mean, target_mean, specific_mean], -1)
        return HeadOutputs(
            mention_logits=None,
            polarity_logits=self.classify(features),
            attention=average_per_aspect(attention_by_head.mean(1))[:, None],
        )


class BertLstm(Head):
    """A BiLSTM over the encoder's states, max pooling, and a linear classifier.

    A term is pooled over its tokens. A category is pooled over the whole review and has separate
    classifier outputs.
    """

    def __init__(self, settings: Settings, task: Task, dimensions: HeadDimensions) -> None:
        super().__init__()
        width = settings.model.width
        classifier_count = len(task.categories) or 1  # one classifier serves all terms
        self.has_categories = task.has_categories
        self.dropout = nn.Dropout(settings.model.dropout)
        self.forward_rnn = nn.LSTM(dimensions.encoder_width, width, batch_first=True)
        self.backward_rnn = nn.LSTM(dimensions.encoder_width, width, batch_first=True)
        self.classify = nn.Linear(2 * width, classifier_count * POLARITY_COUNT)

    def get_category_weights(self) -> dict[str, Tensor]:
        return {
            name: parameter.unflatten(0, (-1, POLARITY_COUNT))
            for name, parameter in self.classify.named_parameters("classify")
        }

    def forward(self, inputs: HeadInputs) -> HeadOutputs:
        mask = inputs.mask
        encoder_states = self.dropout(inputs.states)
        reversed_states, _ = self.backward_rnn(reverse_sequences(encoder_states, mask))
        backward_states = reverse_sequences(reversed_states, mask)
        forward_states, _ = self.forward_rnn(encoder_states)
        states = torch.cat([forward_states, backward_states], -1)  # (batch, tokens, 2 · width)

        pooling_mask = mask[:, None] if self.has_categories else inputs.distances == 0
        # LSTM states are greater than -1, so a masked token is never the maximum.
        pooled_states = states[:, None].masked_fill(~pooling_mask[..., None], -1).amax(2)
        polarity_logits = self.classify(self.dropout(pooled_states))
        token_logits = self.classify(states).unflatten(-1, (-1, POLARITY_COUNT)).transpose(1, 2)
        return HeadOutputs(
            mention_logits=None,
            polarity_logits=polarity_logits.view(len(mask), -1, POLARITY_COUNT),
            attention=compute_saliency(token_logits, pooling_mask),
        )


def _build_pointwise_convolution(width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, width), nn.ELU(), nn.Linear(width, width))


def _run_lstm_per_aspect(lstm: nn.LSTM, sequences: Tensor) -> Tensor:
    """Return the states of `lstm` on (batch, aspects, length, width) `sequences`."""
    states, _ = lstm(sequences.flatten(0, 1))
    return states.unflatten(0, sequences.shape[:2])


def _sum_weighted(sequences: Tensor, weights: Tensor) -> Tensor:
    """Reduce (..., length, width) `sequences` to (..., width) with (..., length) `weights`."""
    return (weights[..., None, :] @ sequences)[..., 0, :]


def _average_sequences(sequences: Tensor, mask: Tensor) -> Tensor:
    """Reduce (..., length, width) `sequences` to their mean over the (..., length) `mask`."""
    return masked_mean(sequences, mask[..., None, :])[..., 0, :]
