"""Typed settings with one class per section of params.yaml, where each key is documented."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)
from ruamel.yaml import YAML, YAMLError

from aspectgraph.errors import UserError

Name = Annotated[str, Field(min_length=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
HeldOutFraction = Annotated[float, Field(gt=0, lt=0.5)]
ReviewCount = Annotated[int, Field(ge=10)]
SHIPPED_TAGGER = "compact-v1"
COMPACT_ENCODER_NAME = "compact"  # the `encoder.name` of a distilled model


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class DataSettings(Section):
    source: Name = "citrus"
    task: Literal["auto", "category", "term", "tuple"] = "auto"
    max_reviews: ReviewCount | None = None
    dev_share: HeldOutFraction = 0.1
    test_share: HeldOutFraction = 0.1
    text_column: Name | None = None
    encoding: Name | None = None
    sheets: list[Name] = []
    aspects: list[Name] = []
    zero_means: Literal["neutral", "negative", "absent"] | None = None


class PosSettings(Section):
    tokenizer: Name = SHIPPED_TAGGER
    tagger: Name = SHIPPED_TAGGER


class CueSettings(Section):
    per_aspect: NonNegativeInt = 20
    min_reviews: PositiveInt = 3
    min_lift: Fraction = 0.5


class SpliceSettings(Section):
    ratio: Annotated[float, Field(ge=0, le=10)] = 0.5


class EncoderSettings(Section):
    name: Name = "auto"
    depth: Annotated[float, Field(gt=0, le=1)] = 0.8
    tune_layers: NonNegativeInt | Literal["all"] = 0
    adapter_rank: NonNegativeInt = 0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    max_store_gb: NonNegativeFloat = 4


class ModelSettings(Section):
    name: Literal["rbg", "atae-lstm", "ian", "aen", "bert-lstm", "tfidf"] = "rbg"
    members: PositiveInt = 3
    pos: bool = True
    position: bool = True
    width: PositiveInt = 96
    heads: PositiveInt = 2
    pos_width: PositiveInt = 32
    kernels: Annotated[list[PositiveInt], Field(min_length=1)] = [3, 5]
    gru_span: PositiveInt = 64
    position_reach: PositiveInt = 20
    dropout: Fraction = 0.15

    @property
    def uses_static_embeddings(self) -> bool:
        """Whether the model uses only the encoder's tokenizer and embeddings, and no layer."""
        return self.name not in ("rbg", "bert-lstm")

    @model_validator(mode="after")
    def _validate_width(self) -> Self:
        if any(self.width % divisor for divisor in (2, self.heads, len(self.kernels))):
            raise ValueError(
                f"width must be a multiple of 2, of heads ({self.heads}) and of the number of "
                f"kernels ({len(self.kernels)}), got {self.width}"
            )
        return self


class GcnSettings(Section):
    layers: NonNegativeInt = 2
    graph: Literal["adjacent", "global"] = "adjacent"


class TrainSettings(Section):
    initial_model: Name | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    epochs: PositiveInt | Literal["auto"] = "auto"
    batch_size: PositiveInt = 16
    learning_rate: PositiveFloat = 0.002
    encoder_learning_rate: PositiveFloat = 0.0001
    layer_decay: Annotated[float, Field(gt=0, le=1)] = 0.8
    weight_decay: NonNegativeFloat = 0.01


class StudentSettings(Section):
    layers: PositiveInt = 2
    width: Annotated[int, Field(gt=0, multiple_of=32)] = 192
    window: Annotated[int, Field(ge=16)] = 128


class EvaluateSettings(Section):
    test: bool = True
    focus: list[Name] = []

    @property
    def splits(self) -> tuple[str, ...]:
        """The splits to score."""
        return ("dev", "test") if self.test else ("dev",)

    @property
    def final_split(self) -> str:
        return self.splits[-1]


class Range(Section):
    """A numeric search range. It yields integers if both bounds are integers."""

    low: int | float
    high: int | float
    log: bool = False


Choices = Annotated[list[bool | int | float | str], Field(min_length=1)]


class SearchSettings(Section):
    trials: PositiveInt = 7
    epochs: PositiveInt = 4
    max_reviews: ReviewCount | None = 800
    space: dict[Literal["model", "gcn", "train"], dict[str, Choices | Range]] = {
        "gcn": {"layers": [2, 1, 3, 0, 4, 5, 6]}
    }

    @property
    def dimensions(self) -> dict[str, Choices | Range]:
        """The search space, by dotted key."""
        return {
            f"{section}.{key}": values
            for section, section_space in self.space.items()
            for key, values in section_space.items()
        }

    @model_validator(mode="after")
    def _validate_space(self) -> Self:
        if not isinstance(self.dimensions.get("gcn.layers"), list):
            raise ValueError("space.gcn.layers must list the depths to try")
        for key, values in self.dimensions.items():
            if key in ("model.name", "model.pos", "model.position", "train.epochs"):
                raise ValueError(
                    f"space cannot contain {key}: trials train the full model for search.epochs"
                )
            if isinstance(values, Range):
                exclusive_minimum = 0 if values.log else -1
                if not exclusive_minimum < values.low < values.high:
                    raise ValueError(f"space.{key} needs low < high, and low above 0 with log")
            for value in [values.low, values.high] if isinstance(values, Range) else values:
                _merge_overrides({}, {key: value})
        return self


class Settings(Section):
    data: DataSettings = DataSettings()
    pos: PosSettings = PosSettings()
    cues: CueSettings = CueSettings()
    splice: SpliceSettings = SpliceSettings()
    encoder: EncoderSettings = EncoderSettings()
    model: ModelSettings = ModelSettings()
    gcn: GcnSettings = GcnSettings()
    train: TrainSettings = TrainSettings()
    student: StudentSettings = StudentSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    search: SearchSettings = SearchSettings.model_construct()

    @model_validator(mode="after")
    def _validate_tune_layers(self) -> Self:
        if self.model.uses_static_embeddings and self.encoder.tune_layers:
            raise ValueError(
                f"{self.model.name} uses no encoder layer, so encoder.tune_layers must be 0"
            )
        return self

    def resolve_encoder(self, is_chinese: bool) -> Settings:
        """Return a copy in which `encoder.name=auto` is replaced by the language's default."""
        if self.encoder.name != "auto":
            return self
        name = "google-bert/bert-base-chinese" if is_chinese else "FacebookAI/roberta-base"
        return self.apply_overrides({"encoder.name": name})

    def apply_overrides(self, overrides: Mapping[str, Any]) -> Settings:
        """Return a validated copy with dotted keys, such as `gcn.layers`, replaced."""
        return _merge_overrides(self.model_dump(exclude_unset=True), overrides)

    def apply_defaults(self, defaults: Mapping[str, Any]) -> Settings:
        """Like `apply_overrides`, but only for the keys that have not been set."""
        set_keys = {f"{name}.{key}" for name, section in self for key in section.model_fields_set}
        return self.apply_overrides(
            {key: value for key, value in defaults.items() if key not in set_keys}
        )

    def get_value(self, dotted_key: str) -> Any:
        return attrgetter(dotted_key)(self)


def load_settings(path: Path) -> Settings:
    """Read a params file. Every key is required, because DVC tracks only keys in the file.

    For `apply_defaults`, a key counts as set only if it differs from its default.
    """
    try:
        values = YAML(typ="safe").load(path)
        settings = _validate_settings(values)
    except (UserError, YAMLError) as error:
        raise UserError(f"{path}: {' '.join(str(error).split())}") from None
    for section_name, section in settings:
        for key in type(section).model_fields:
            if key not in values.get(section_name, {}):
                raise UserError(f"{path}: {section_name}.{key} is missing")
    return _validate_settings(settings.model_dump(exclude_defaults=True))


def parse_override(override: str) -> tuple[str, Any]:
    """Split a string such as `gcn.layers=3` into its key and its value, parsed as YAML."""
    key, separator, value = override.partition("=")
    with suppress(YAMLError):
        if separator and "." in key:
            return key.strip(), YAML(typ="safe").load(value)
    raise UserError(f"expected a setting such as gcn.layers=3, got {override!r}")


def validate_sections(keys: Iterable[str], sections: Sequence[str], reason: str) -> None:
    """Raise a UserError that states `reason` if one of the dotted `keys` is not in `sections`."""
    for key in keys:
        if key.partition(".")[0] not in sections:
            raise UserError(f"{key}: {reason}, so only keys of {', '.join(sections)} apply")


def _merge_overrides(values: dict[str, Any], overrides: Mapping[str, Any]) -> Settings:
    for dotted_key, value in overrides.items():
        section_name, _, key = dotted_key.partition(".")
        values.setdefault(section_name, {})[key] = value
    return _validate_settings(values)


def _validate_settings(values: Any) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise UserError("; ".join(_describe_errors(error))) from None


def _describe_errors(validation_error: ValidationError) -> Iterator[str]:
    """Yield one message per invalid key."""
    valid_keys = [f"{name}.{key}" for name, section in Settings() for key, _ in section]
    # A union type reports one error for each of its alternatives.
    requirements_by_value: dict[str, list[str]] = {}
    for error in validation_error.errors():
        key_depth = 4 if error["loc"][:2] == ("search", "space") else 2
        key = ".".join(map(str, error["loc"][:key_depth])) or "the file"
        if error["type"] == "extra_forbidden":
            similar_keys = difflib.get_close_matches(key, [*valid_keys, *Settings.model_fields], 1)
            hint = f" (did you mean {similar_keys[0]}?)" if similar_keys else ""
            yield f"{key} is not a setting{hint}"
        elif error["type"] == "value_error":
            yield f"{key}: {error['ctx']['error']}".removeprefix("the file: ")
        else:
            requirements = requirements_by_value.setdefault(f"{key} is {error['input']!r}", [])
            requirements.append(error["msg"].removeprefix("Input "))
    for actual_value, requirements in requirements_by_value.items():
        yield f"{actual_value}, but {' or '.join(requirements)}"
