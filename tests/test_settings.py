"""Validation of settings overrides and of params.yaml."""

import re
from pathlib import Path

import pytest

from aspectgraph.errors import UserError
from aspectgraph.settings import Settings, load_settings

PARAMS_PATH = Path(__file__).parents[1] / "params.yaml"


def write_edited_params(directory, pattern, replacement):
    """Write a copy of params.yaml with `pattern` replaced, and return its path."""
    path = directory / "params.yaml"
    path.write_text(re.sub(pattern, replacement, PARAMS_PATH.read_text()))
    return path


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"gcn.layrs": 3}, "gcn.layrs is not a setting (did you mean gcn.layers?)"),
        ({"gnc.layers": 3}, "gnc is not a setting"),
        ({"gcn.layers": -1}, "gcn.layers is -1"),
        ({"gcn.layers": True}, "gcn.layers is True"),
        ({"gcn.graph": "star"}, "gcn.graph is 'star', but should be 'adjacent' or 'global'"),
        ({"model.pos": "no"}, "model.pos is 'no'"),
        ({"model.width": 51}, "model: width must be a multiple"),
        ({"train.learning_rate": float("nan")}, "train.learning_rate is nan"),
        ({"encoder.tune_layers": "some"}, "encoder.tune_layers is 'some'"),
        ({"search.space": {"gcn": {"layers": [1], "grph": ["global"]}}}, "gcn.grph is not"),
        ({"search.space": {"gcn": {"layers": [-1]}}}, "gcn.layers is -1"),
        ({"search.space": {"gcn": {"layers": [1]}, "model": {"pos": [False]}}}, "model.pos"),
    ],
)
def test_apply_overrides_reports_invalid_key_or_value(overrides, message):
    with pytest.raises(UserError, match=re.escape(message)):
        Settings().apply_overrides(overrides)


def test_load_settings_requires_every_key(tmp_path):
    path = write_edited_params(tmp_path, pattern=r"\n  seed:.*", replacement="")

    with pytest.raises(UserError, match=r"train\.seed is missing"):
        load_settings(path)


def test_load_settings_parses_exponent_notation_as_number(tmp_path):
    """DVC reads YAML 1.2, in which 1e-3 is a float. In YAML 1.1 it is a string."""
    path = write_edited_params(
        tmp_path, pattern=r"\n  learning_rate:.*", replacement="\n  learning_rate: 1e-3"
    )

    assert load_settings(path).train.learning_rate == 0.001


def test_params_file_matches_library_defaults():
    assert load_settings(PARAMS_PATH) == Settings()
