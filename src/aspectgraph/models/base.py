"""The interface of a head: the part of a model above the encoder."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn


class HeadInputs(NamedTuple):
    """An aspect is a category or one of the review's terms. The fields name the ONNX inputs."""

    states: Tensor  # (batch, tokens, encoder width)
    mask: Tensor  # (batch, tokens), false on padding
    ids: Tensor  # (batch, tokens)
    tags: Tensor  # (batch, tokens), 0 without a known tag
    distances: Tensor  # (batch, aspects, tokens) to the nearest anchor token; infinite without one
    edges: Tensor  # (batch, aspects, aspects) adjacency matrix


class HeadOutputs(NamedTuple):
    mention_logits: Tensor | None  # (batch, aspects); None if the task detects no categories
    polarity_logits: Tensor  # (batch, aspects, 3)
    attention: Tensor  # (batch, attention heads, aspects, tokens)
    context: Tensor | None = None  # (batch, tokens, width); RBG only
    span_logits: Tensor | None = None  # see `SpanHead`; None if the task extracts no opinions
    link_vectors: Tensor | None = None


class HeadDimensions(NamedTuple):
    encoder_width: int
    tag_count: int


class Head(nn.Module):
    """Subclasses are constructed as `Subclass(settings, task, dimensions)`."""

    can_detect_categories: ClassVar[bool] = False
    can_extract_opinions: ClassVar[bool] = False
    supports_ensemble: ClassVar[bool] = False  # whether `model.members` applies
    supports_onnx: ClassVar[bool] = False
    supports_distillation: ClassVar[bool] = False
    uses_gradient_descent: ClassVar[bool] = True
    label_smoothing: ClassVar[float] = 0.0
    category_parameter_names: ClassVar[tuple[str, ...]] = ()  # see `get_category_weights`

    def get_category_weights(self) -> dict[str, Tensor]:
        """Return views of the weights that have one row per category, or one for all terms."""
        return {
            name: parameter
            for name, parameter in self.named_parameters()
            if name in self.category_parameter_names
        }

    def fit_batches(self, batches: Iterable[tuple[HeadInputs, np.ndarray]]) -> None:
        """Fit to all inputs and (batch, aspects) labels at once, unless `uses_gradient_descent`."""
        raise NotImplementedError

    def classify_opinions(
        self, context: Tensor, mask: Tensor, distances: Tensor, edges: Tensor
    ) -> Tensor:
        """Return (batch, opinions, 3 + categories) logits, if `can_extract_opinions`."""
        raise NotImplementedError
