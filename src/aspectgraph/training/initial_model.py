"""The settings, words and cues that a run inherits from `train.initial_model`.

The stages before `train` import this module, so it must not depend on the model code.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from aspectgraph.errors import UserError
from aspectgraph.settings import COMPACT_ENCODER_NAME, PosSettings, Settings
from aspectgraph.text.cues import Cue, CueMatcher
from aspectgraph.text.pos_tagging import (
    TaggerDigests,
    compute_tagger_digests,
    tag_reviews,
    write_words,
)

# The initial weights require the inputs and shapes that these settings determine.
_FIXED_KEYS = (
    "cues.per_aspect",
    "encoder.name",
    "encoder.depth",
    "model.name",
    "model.pos",
    "model.width",
    "model.heads",
    "model.pos_width",
    "model.kernels",
)
_INHERITED_KEYS = (
    *_FIXED_KEYS,
    "pos.tokenizer",
    "pos.tagger",
    "model.members",
    "model.position",
    "model.gru_span",
    "model.position_reach",
    "gcn.layers",
    "gcn.graph",
)
# Any other encoder stays frozen, even if the initial model tuned it, so that a CPU suffices.
_COMPACT_ENCODER_DEFAULTS: dict[str, Any] = {
    "encoder.tune_layers": "all",
    "train.encoder_learning_rate": 0.001,
}


class InitialModel(NamedTuple):
    directory: Path
    encoder_directory: Path
    settings: Settings
    categories: Sequence[str]
    cues: list[Cue]
    tag_vocabulary: list[str]
    tagger_digests: TaggerDigests  # empty if the model predicts without HanLP

    def to_record(self) -> dict[str, Any]:
        return self._asdict() | {
            "directory": self.directory.as_posix(),
            "encoder_directory": self.encoder_directory.as_posix(),
            "settings": self.settings.model_dump(),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(
            directory=Path(record["directory"]),
            encoder_directory=Path(record["encoder_directory"]),
            settings=Settings(**record["settings"]),
            categories=record["categories"],
            cues=list(map(Cue._make, record["cues"])),
            tag_vocabulary=record["tag_vocabulary"],
            tagger_digests=record["tagger_digests"],
        )


def inherit_settings(settings: Settings, initial_model: InitialModel | None) -> Settings:
    """Fill the unset keys of `settings` with the initial architecture and fine-tuning defaults.

    Raises:
        UserError: A key is set to a value that the initial weights cannot have.
    """
    if initial_model is None:
        return settings
    inherited = {key: initial_model.settings.get_value(key) for key in _INHERITED_KEYS}
    settings = settings.apply_defaults(inherited)
    if inherited["encoder.name"] == COMPACT_ENCODER_NAME:
        settings = settings.apply_defaults(_COMPACT_ENCODER_DEFAULTS)
    for key in _FIXED_KEYS:
        if settings.get_value(key) != inherited[key]:
            raise UserError(
                f"{key} is {settings.get_value(key)!r}, but the initial model has "
                f"{inherited[key]!r}; leave {key} at its default"
            )
    return settings


def write_model_words(
    texts: Sequence[str], settings: PosSettings, initial_model: InitialModel | None, path: Path
) -> None:
    """The `tag` stage: tag with HanLP, or only match cues if `initial_model` predicts that way."""
    if initial_model and not initial_model.tagger_digests:
        write_words(path, CueMatcher(initial_model.cues).tag(texts))
    else:
        tag_reviews(texts, settings, path)


def resolve_tagger_digests(
    settings: PosSettings, initial_model: InitialModel | None
) -> TaggerDigests:
    """Return the digests of the tagger that `write_model_words` uses; none for cue matching.

    Raises:
        UserError: The tagger is not the one that `initial_model` was trained with.
    """
    if initial_model and not initial_model.tagger_digests:
        return {}
    digests = compute_tagger_digests(settings)
    if initial_model and digests != initial_model.tagger_digests:
        raise UserError(
            f"pos.tokenizer and pos.tagger are {settings.tokenizer} and {settings.tagger}, "
            "whose files differ from those that the initial model was trained with"
        )
    return digests


def inherit_cues(
    mined_cues: list[Cue], categories: Sequence[str], initial_model: InitialModel | None
) -> list[Cue]:
    """Return the initial model's cues of `categories`, and `mined_cues` for those without any."""
    if initial_model is None:
        return mined_cues
    inherited_cues = [cue for cue in initial_model.cues if cue.category in categories]
    inherited_categories = {cue.category for cue in inherited_cues}
    return inherited_cues + [cue for cue in mined_cues if cue.category not in inherited_categories]
