"""The student model of distillation: its initial weights and its loss."""

from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tokenizers import models
from torch import Tensor
from torch.nn import functional as F

from aspectgraph.evaluation.scoring import GoldLabels
from aspectgraph.inference.calibration import Calibration, compute_softmax
from aspectgraph.inference.engine import Logits
from aspectgraph.models.base import HeadOutputs
from aspectgraph.models.encoder import Encoder
from aspectgraph.models.network import Network
from aspectgraph.schema import POLARITY_COUNT
from aspectgraph.settings import COMPACT_ENCODER_NAME, Settings, StudentSettings
from aspectgraph.text.batching import build_length_mask, pad_arrays
from aspectgraph.training.batches import MicroBatch
from aspectgraph.training.dataset import Dataset
from aspectgraph.training.span_loss import SpanTargets
from aspectgraph.training.teacher_outputs import TeacherOutputStore
from aspectgraph.training.trainer import Trainer

STUDENT_OVERRIDES: dict[str, Any] = {
    "encoder.name": COMPACT_ENCODER_NAME,
    "encoder.depth": 1.0,
    "encoder.tune_layers": "all",
    "encoder.adapter_rank": 0,
    "model.members": 1,
    "model.pos": False,
    "model.dropout": 0.0,  # the student underfits the teacher, so it needs no regularization
    "train.initial_model": None,
    "train.epochs": "auto",
    "train.batch_size": 8,
    "train.learning_rate": 0.002,
    "train.encoder_learning_rate": 0.002,
    "train.layer_decay": 1.0,
}
_ATTENTION_HEAD_WIDTH = 32
_EMBEDDING_STD = 0.2
_CONTEXT_LOSS_WEIGHT = 2.0
_ATTENTION_LOSS_WEIGHT = 0.3
_GOLD_SPAN_WEIGHT = 0.5  # the rest is the teacher's probability
_MIN_ASPECT_WEIGHT = 0.05


def write_student_encoder(
    teacher: Encoder, texts: Iterable[str], settings: StudentSettings, directory: Path
) -> None:
    """Write a small BERT whose embeddings are the principal components of the teacher's."""
    tokenizer = teacher.pretrained_tokenizer
    embeddings = teacher.transformer.embeddings.word_embeddings.weight.cpu()
    used_ids = {
        token_id for review in teacher.tokenizer.tokenize(texts) for token_id in review.ids.tolist()
    }
    centred = embeddings - embeddings[sorted(used_ids)].mean(0)
    _, _, components = torch.linalg.svd(centred[sorted(used_ids)], full_matrices=False)
    if isinstance(tokenizer.backend_tokenizer.model, models.WordPiece):
        tokenizer, kept_ids = _prune_vocabulary(tokenizer, used_ids)
        centred = centred[kept_ids]

    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(centred),
        pad_token_id=tokenizer.pad_token_id,
        hidden_dropout_prob=0,
        num_hidden_layers=settings.layers,
        hidden_size=settings.width,
        num_attention_heads=settings.width // _ATTENTION_HEAD_WIDTH,
        intermediate_size=2 * settings.width,
        max_position_embeddings=settings.window,
    )
    transformer = transformers.BertModel(config, add_pooling_layer=False)
    projected = centred @ components[: config.hidden_size].T
    student_embeddings = transformer.embeddings.word_embeddings.weight.data
    student_embeddings[:, : projected.shape[1]] = _EMBEDDING_STD * projected / projected.std()
    transformer.save_pretrained(directory)
    tokenizer.save_pretrained(directory)


def _prune_vocabulary(tokenizer: Any, used_ids: set[int]) -> tuple[Any, list[int]]:
    """Keep `used_ids` and all single characters, so the training texts tokenize as before.

    Returns the new tokenizer and the old id of each of its tokens.
    """
    required_ids = used_ids | set(tokenizer.all_special_ids)
    tokens_by_id = sorted((token_id, token) for token, token_id in tokenizer.get_vocab().items())
    old_id_by_token = {
        token: token_id
        for token_id, token in tokens_by_id
        # Three ASCII characters include the continuation pieces, such as ##a.
        if token_id in required_ids or len(token) == 1 or (len(token) == 3 and token.isascii())
    }
    vocabulary = {token: new_id for new_id, token in enumerate(old_id_by_token)}
    pruned = transformers.BertTokenizer(vocabulary, do_lower_case=tokenizer.do_lower_case)
    pruned.backend_tokenizer.normalizer = tokenizer.backend_tokenizer.normalizer
    return pruned, list(old_id_by_token.values())


def copy_teacher_head(teacher: Network, student: Network) -> None:
    """Copy the teacher's first head, except for the projections of its inputs."""
    input_projections = ("encoder_projection", "tag_projection")
    student_head = student.members[0]
    weights = student_head.state_dict()
    for key, value in teacher.members[0].state_dict().items():
        if key.partition(".")[0] not in input_projections:
            weights[key] = value
    student_head.load_state_dict(weights)


class StudentTrainer(Trainer):
    """The dataset's labels are the teacher's, so the dev score measures agreement with it."""

    auto_step_count = 4000

    def __init__(
        self,
        network: Network,
        dataset: Dataset,
        settings: Settings,
        teacher_outputs: TeacherOutputStore,
        teacher_calibration: Calibration,
        gold_indices: Container[int] = (),
    ) -> None:
        """The annotations of the reviews at `gold_indices` are gold instead of the teacher's."""
        super().__init__(network, dataset, settings)
        self._gold_indices = gold_indices
        self._teacher_outputs = teacher_outputs
        self._teacher_calibration = teacher_calibration

    def _fit_calibration(self, logits: Logits, gold: GoldLabels) -> Calibration:
        return self._teacher_calibration  # the student imitates the teacher's raw logits

    def _build_targets(
        self, review_indices: list[int], aspect_count: int
    ) -> tuple[dict[str, np.ndarray], SpanTargets | None]:
        """Align the teacher's outputs with the student's padded tokens."""
        examples = [self.dataset.examples[index] for index in review_indices]
        teacher_outputs = [self._teacher_outputs[index] for index in review_indices]
        logits = Logits.stack((output.logits for output in teacher_outputs), aspect_count)
        text_mask = pad_arrays([example.tokens.text_mask for example in examples], bool)
        attention = np.zeros((*text_mask.shape, aspect_count), np.float16)
        for row, (example, output) in enumerate(zip(examples, teacher_outputs, strict=True)):
            node_count = example.node_count
            attention[row, text_mask[row], :node_count] = output.attention[:, :node_count]
        aspect_targets = {
            "text_token_indices": np.flatnonzero(text_mask),
            "context": np.vstack([output.context for output in teacher_outputs]),
            "attention": attention,
            "polarity_logits": logits.polarity[:, :aspect_count],
            "node_mask": build_length_mask([example.node_count for example in examples]),
        }
        if logits.mention is not None:
            aspect_targets["mention_logits"] = logits.mention

        if logits.extracted is None:
            return aspect_targets, None

        has_gold = [index in self._gold_indices for index in review_indices]
        class_probabilities = [
            None if is_gold else _compute_class_probabilities(extracted.logits)
            for is_gold, extracted in zip(has_gold, logits.extracted, strict=True)
        ]
        span_targets = self._build_span_targets(review_indices, class_probabilities)
        assert span_targets is not None
        teacher_spans = np.zeros(span_targets.spans.shape, np.float32)
        teacher_spans[text_mask] = np.concatenate(
            [output.span_probabilities for output in teacher_outputs]
        )
        gold_weights = _GOLD_SPAN_WEIGHT * torch.tensor(has_gold).view(-1, 1, 1, 1)
        spans = torch.from_numpy(teacher_spans).lerp(span_targets.spans, gold_weights)
        return aspect_targets, span_targets._replace(spans=spans)

    def _compute_aspect_loss(
        self, outputs: HeadOutputs, micro_batch: MicroBatch, batch: list[int]
    ) -> Tensor:
        """Compare the probabilities, attention and context states with the teacher's."""
        targets = micro_batch.aspect_targets
        assert outputs.context is not None
        text_context = outputs.context.flatten(0, 1)[targets["text_token_indices"]]
        loss = _CONTEXT_LOSS_WEIGHT * F.mse_loss(text_context, targets["context"].float())

        aspect_weights = targets["node_mask"].float()
        if outputs.mention_logits is not None:
            target_mention = targets["mention_logits"].sigmoid()
            loss = loss + F.binary_cross_entropy_with_logits(outputs.mention_logits, target_mention)
            aspect_weights = target_mention + _MIN_ASPECT_WEIGHT

        log_attention = outputs.attention.mean(1).clamp(min=1e-9).log()
        attention_loss = -(targets["attention"].mT * log_attention).sum(-1)
        target_polarity = targets["polarity_logits"].softmax(-1)
        polarity_loss = -(target_polarity * outputs.polarity_logits.log_softmax(-1)).sum(-1)
        aspect_losses = polarity_loss + _ATTENTION_LOSS_WEIGHT * attention_loss  # (batch, aspects)
        loss = loss + (aspect_losses * aspect_weights).sum() / aspect_weights.sum()
        return loss * len(micro_batch.review_indices) / len(batch)


def _compute_class_probabilities(opinion_logits: np.ndarray) -> np.ndarray:
    """Apply softmax to the polarity logits and to the category logits of each opinion."""
    class_groups = np.hsplit(opinion_logits, [POLARITY_COUNT])
    return np.hstack([compute_softmax(group) for group in class_groups if group.shape[1]])
