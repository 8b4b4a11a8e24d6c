"""Save and load head weights under the keys of the model format, which differ from the code's."""

from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import nn

# A module attribute that is not listed is stored under its own name.
_STORED_NAME_BY_ATTRIBUTE = {
    "aspect_bias": "own_bias",
    "aspect_embeddings": "aspects",
    "aspect_weight": "own_weight",
    "backward_rnn": "leftward",
    "encoder_projection": "from_encoder",
    "forward_rnn": "rightward",
    "length_scorer": "lengths",
    "link_projection": "links",
    "neighbour_linear": "neighbours",
    "opinion_classifier": "of_opinion",
    "opinion_embedding": "opinion",
    "position_scale": "pull",
    "self_linear": "own",
    "shared_classifier": "shared",
    "span_head": "finder",
    "tag_projection": "from_tags",
    "token_scorer": "edges",
}


def save_head_weights(heads: nn.Module, path: Path) -> None:
    save_file({_to_stored_key(key): value for key, value in heads.state_dict().items()}, path)


def load_head_weights(heads: nn.Module, path: Path) -> None:
    """Load `path` into `heads`. A missing or unexpected key raises a RuntimeError."""
    key_by_stored_key = {_to_stored_key(key): key for key in heads.state_dict()}
    weights = load_file(path)
    heads.load_state_dict(
        {key_by_stored_key.get(key, key): value for key, value in weights.items()}
    )


def _to_stored_key(key: str) -> str:
    return ".".join(_STORED_NAME_BY_ATTRIBUTE.get(name, name) for name in key.split("."))
