"""The encoder and an ensemble of heads, as one module that runs on examples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from aspectgraph.inference.engine import Logits, ModelOutput, split_batch_outputs
from aspectgraph.inference.features import Example, collate_examples
from aspectgraph.models.base import Head, HeadDimensions, HeadInputs, HeadOutputs
from aspectgraph.models.baselines import Aen, AtaeLstm, BertLstm, Ian
from aspectgraph.models.encoder import Encoder
from aspectgraph.models.rbg import Rbg
from aspectgraph.models.state_cache import StateCache
from aspectgraph.models.tfidf import Tfidf
from aspectgraph.settings import Settings
from aspectgraph.task import Task
from aspectgraph.text.batching import batch_by_length

HEAD_CLASS_BY_NAME: dict[str, type[Head]] = {
    "rbg": Rbg,
    "atae-lstm": AtaeLstm,
    "ian": Ian,
    "aen": Aen,
    "bert-lstm": BertLstm,
    "tfidf": Tfidf,
}
# Limits on the padded size of a micro-batch, which bound the memory of the activations.
_MAX_CPU_TUNED_TOKENS = 2048
_MAX_CPU_FROZEN_TOKENS = 8192
_MAX_GPU_TOKENS = 32768


class Network(nn.Module):
    def __init__(self, encoder: Encoder, settings: Settings, task: Task, tag_count: int) -> None:
        """Build randomly initialized heads. `self.task` omits the subtasks that they cannot do."""
        super().__init__()
        self.head_class = head_class = HEAD_CLASS_BY_NAME[settings.model.name]
        self.task = replace(
            task,
            detects_categories=task.detects_categories and head_class.can_detect_categories,
            extracts_opinions=task.extracts_opinions and head_class.can_extract_opinions,
        )
        self.uses_static_embeddings = settings.model.uses_static_embeddings
        self.encoder = encoder
        dimensions = HeadDimensions(encoder_width=encoder.width, tag_count=tag_count)
        member_count = settings.model.members if head_class.supports_ensemble else 1
        heads = [head_class(settings, self.task, dimensions) for _ in range(member_count)]
        self.heads = nn.ModuleList(heads).to(encoder.device)

    @property
    def members(self) -> list[Head]:
        """The modules in `heads`, with their static type."""
        return cast(list[Head], list(self.heads))

    def forward(self, inputs: HeadInputs) -> list[HeadOutputs]:
        """Return each head's outputs. The heads are trained independently of each other."""
        # Only on a CPU are the heads slow enough for mixed precision to help.
        with torch.autocast("cpu", enabled=self.training and self.encoder.uses_bfloat16):
            member_outputs = [head(inputs) for head in self.heads]
        return [
            HeadOutputs._make(None if tensor is None else tensor.float() for tensor in outputs)
            for outputs in member_outputs
        ]

    def average_heads(self, inputs: HeadInputs) -> dict[str, Tensor]:
        """Return the ensemble's outputs. The keys name the outputs of the ONNX head graph."""
        members = self(inputs)
        outputs = {}
        if self.task.detects_categories:
            outputs["mention"] = _average([member.mention_logits for member in members])
        outputs["polarity"] = _average([member.polarity_logits for member in members])
        outputs["attention"] = _average([member.attention.mean(1) for member in members])
        if members[0].context is not None:  # stacked as (batch, tokens, members, width)
            outputs["context"] = torch.stack([member.context for member in members], 2)
        if self.task.extracts_opinions:
            outputs["spans"] = _average([member.span_logits for member in members])
            outputs["links"] = torch.stack([member.link_vectors for member in members], 2)
        return outputs

    def classify_opinions(
        self, context: Tensor, mask: Tensor, distances: Tensor, edges: Tensor
    ) -> Tensor:
        """Average the heads' opinion logits. Each head reads its own slice of `context`."""
        member_logits = [
            head.classify_opinions(context[:, :, index], mask, distances, edges)
            for index, head in enumerate(self.members)
        ]
        return _average(member_logits)

    def split_micro_batches(
        self, examples: Sequence[Example], review_indices: Sequence[int]
    ) -> Iterator[list[int]]:
        """Split `review_indices` into groups of similar length that fit in memory."""
        token_counts = [examples[index].token_count for index in review_indices]
        for positions in batch_by_length(token_counts, self._max_batch_tokens):
            yield [review_indices[position] for position in positions]

    def encode_inputs(
        self,
        examples: Sequence[Example],
        states: StateCache,
        review_indices: list[int],
        features: dict[str, Tensor],
    ) -> HeadInputs:
        """Add the encoder's states to the collated `features` of one micro-batch."""
        encoder = self.encoder
        reviews = [examples[index].tokens for index in review_indices]
        window_lengths = [length for review in reviews for length in review.window_lengths]
        if self.uses_static_embeddings:
            hidden = pad_sequence(list(map(encoder.embed_tokens, reviews)), batch_first=True)
        elif not encoder.frozen_layer_count:
            hidden = encoder.encode_padded_ids(features["ids"], features["mask"], window_lengths)
        else:
            frozen_states = pad_sequence(states.get_states(review_indices), batch_first=True)
            hidden = encoder(
                frozen_states.to(encoder.device).float(), features["mask"], window_lengths
            )
        return HeadInputs(states=hidden, **features)

    def encode_micro_batches(
        self, examples: Sequence[Example], states: StateCache, review_indices: Sequence[int]
    ) -> Iterator[tuple[list[int], HeadInputs]]:
        """Yield each micro-batch of `review_indices` with its encoded inputs."""
        for indices in self.split_micro_batches(examples, review_indices):
            features = self._to_tensors(collate_examples([examples[index] for index in indices]))
            yield indices, self.encode_inputs(examples, states, indices, features)

    @torch.no_grad()
    def predict_outputs(
        self, examples: Sequence[Example], states: StateCache, review_indices: Sequence[int]
    ) -> Iterator[tuple[int, ModelOutput]]:
        """Yield each of `review_indices` with its output, in order of length."""
        self.eval()

        def classify_opinions(arrays: dict[str, np.ndarray]) -> np.ndarray:
            return self.classify_opinions(**self._to_tensors(arrays)).cpu().numpy()

        for indices, inputs in self.encode_micro_batches(examples, states, review_indices):
            tensors = self.average_heads(inputs)
            head_outputs = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
            batch = [examples[index] for index in indices]
            outputs = split_batch_outputs(batch, head_outputs, classify_opinions)
            yield from zip(indices, outputs, strict=True)

    def predict_logits(
        self, examples: Sequence[Example], states: StateCache, review_indices: Sequence[int]
    ) -> Logits:
        """Stack the logits of `review_indices`, padded to the most aspects in `examples`."""
        outputs = self.predict_outputs(examples, states, review_indices)
        logits_by_index = {index: output.logits for index, output in outputs}
        return Logits.stack(
            (logits_by_index[index] for index in review_indices),
            min_aspect_count=max(example.node_count for example in examples),
        )

    def copy_trainable_weights(self) -> dict[str, Tensor]:
        return {
            name: parameter.detach().clone()
            for name, parameter in self.named_parameters()
            if parameter.requires_grad
        }

    @property
    def _max_batch_tokens(self) -> int:
        if self.encoder.device.type != "cpu":
            return _MAX_GPU_TOKENS
        return _MAX_CPU_TUNED_TOKENS if self.encoder.tuned_layer_count else _MAX_CPU_FROZEN_TOKENS

    def _to_tensors(self, arrays: dict[str, np.ndarray]) -> dict[str, Tensor]:
        device = self.encoder.device
        return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}


def _average(tensors: list[Tensor]) -> Tensor:
    return torch.stack(tensors).mean(0)
