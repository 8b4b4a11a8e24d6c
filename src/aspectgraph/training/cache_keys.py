"""Keys for checkpoints and caches, so that a run resumes only from its own inputs."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import torch
import transformers
from torch import nn

from aspectgraph.files import hash_directory
from aspectgraph.models.encoder import Encoder
from aspectgraph.text.windows import TokenizedReview
from aspectgraph.training.dataset import Dataset

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# (package, file pattern). All other code affects training only through the dataset.
_TRAINING_CODE = [
    ("models", "*.py"),
    ("evaluation", "*.py"),
    ("inference", "*.py"),
    ("training", "*.py"),
    ("text", "span_links.py"),
]
_ENCODING_CODE = [("models", "encoder.py"), ("models", "pretrained.py"), ("text", "batching.py")]
_KEY_LENGTH = 24


def compute_key(*inputs: object) -> str:
    """Hash the reprs of `inputs` into a string for a file name."""
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:_KEY_LENGTH]


def compute_run_key(dataset: Dataset, module: nn.Module, *settings: object) -> str:
    """Hash the data, the initial weights of `module`, the `settings` and the training code."""
    return compute_key(
        dataset.compute_digest(), hash_weights(module), settings, _hash_code(_TRAINING_CODE)
    )


def compute_states_key(reviews: Sequence[TokenizedReview], encoder: Encoder) -> str:
    """Hash everything that the frozen layers' output depends on."""
    ids_digest = hashlib.sha256(b"".join(review.ids.tobytes() for review in reviews)).hexdigest()
    window_lengths = [review.window_lengths for review in reviews]
    code_digests = _hash_code(_ENCODING_CODE)
    return compute_key(
        ids_digest, window_lengths, encoder.settings, hash_weights(encoder), code_digests
    )


def _hash_code(sources: list[tuple[str, str]]) -> list[str]:
    digests = [
        hash_directory(_PACKAGE_DIRECTORY / package, pattern) for package, pattern in sources
    ]
    return [*digests, torch.__version__, transformers.__version__]


def hash_weights(module: nn.Module) -> str:
    digest = hashlib.sha256()
    for parameter in module.parameters():
        digest.update(parameter.detach().cpu().numpy().data)
    return digest.hexdigest()
