"""The encoder's frozen and tuned layers, and the cache of its frozen states."""

import shutil

import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close
from transformers import BertConfig, ErnieConfig, ErnieModel

from aspectgraph import Analyzer
from aspectgraph.errors import UserError
from aspectgraph.inference.requests import PredictionRequest
from aspectgraph.models.encoder import Encoder
from aspectgraph.models.state_cache import StateCache, store_states
from aspectgraph.text.batching import build_length_mask, pad_arrays
from aspectgraph.training.pipeline import train_model
from helpers import TINY_WINDOW_SIZE

TEXTS = ["果子很甜，就是快递太慢", "", "包装很好。" * 30]
FLOAT16_TOLERANCE = {"atol": 0.01, "rtol": 0.01}  # frozen states are rounded to float16


@pytest.fixture
def build_encoder_settings(settings):
    """A function that returns the tiny encoder's settings with the keyword arguments applied."""

    def build(**values):
        overrides = {f"encoder.{key}": value for key, value in values.items()}
        return settings.apply_overrides(overrides).encoder

    return build


def encode_batch(encoder, reviews):
    """Return the padded states of `reviews`, computed as `Network.encode_inputs` does."""
    token_counts = [review.token_count for review in reviews]
    mask = torch.tensor(build_length_mask(token_counts), device=encoder.device)
    window_lengths = [length for review in reviews for length in review.window_lengths]
    if not encoder.frozen_layer_count:
        ids = torch.tensor(pad_arrays([review.ids for review in reviews]), device=encoder.device)
        return encoder.encode_padded_ids(ids, mask, window_lengths)
    frozen_states = pad_sequence(encoder.compute_frozen_states(reviews), batch_first=True)
    return encoder(frozen_states.float().to(encoder.device), mask, window_lengths)


def assert_matches_transformers(encoder, texts):
    """Compare the states of a padded batch with transformers' forward pass per window."""
    reviews = list(encoder.tokenizer.tokenize(texts))
    for review, states in zip(reviews, encode_batch(encoder, reviews), strict=True):
        actual = states[None, : review.token_count]

        ids = torch.tensor(review.ids, device=encoder.device).long()
        window_states = [
            encoder.transformer(window_ids[None]).last_hidden_state
            for window_ids in ids.split(review.window_lengths)
        ]
        assert_close(actual, torch.cat(window_states, 1), **FLOAT16_TOLERANCE)


@pytest.mark.parametrize("tune_layers", [0, 1, "all"])
def test_encoder_matches_transformers(build_encoder_settings, tune_layers):
    assert_matches_transformers(Encoder(build_encoder_settings(tune_layers=tune_layers)), TEXTS)


@pytest.fixture
def ernie_directory(tiny_encoder, tmp_path):
    """The tiny encoder's tokenizer and sizes, as an ERNIE 3.0 with task embeddings."""
    directory = shutil.copytree(tiny_encoder, tmp_path / "ernie")
    sizes = BertConfig.from_pretrained(tiny_encoder).to_diff_dict()
    del sizes["model_type"]
    ErnieModel(ErnieConfig(**sizes, use_task_id=True)).save_pretrained(directory)
    return directory


def test_ernie_encoder_matches_transformers(build_encoder_settings, ernie_directory):
    encoder = Encoder(build_encoder_settings(name=str(ernie_directory), tune_layers=1))

    assert encoder.transformer.config.model_type == "ernie"
    assert encoder.window_size == TINY_WINDOW_SIZE
    assert_matches_transformers(encoder, TEXTS)


@pytest.mark.slow
def test_ernie_model_trains_and_runs_in_both_engines(settings, ernie_directory, tmp_path):
    overrides = {"encoder.name": str(ernie_directory), "data.max_reviews": 120}
    train_model(settings.apply_overrides(overrides), tmp_path / "model")

    requests = [PredictionRequest(text=text) for text in TEXTS]
    onnx_logits, torch_logits = (
        Analyzer.load(tmp_path / "model", engine_name).predict_logits(requests).polarity
        for engine_name in ("onnx", "float32")
    )

    assert onnx_logits == pytest.approx(torch_logits, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google-bert/bert-base-chinese", "FacebookAI/xlm-roberta-base"])
def test_pretrained_encoder_matches_transformers(build_encoder_settings, name):
    multi_window_text = "甜，" * 300
    with torch.no_grad():
        encoder = Encoder(build_encoder_settings(name=name, tune_layers=1))
        assert_matches_transformers(encoder, [*TEXTS, multi_window_text])


def test_depth_keeps_lowest_layers_and_is_not_reapplied_on_load(build_encoder_settings, tmp_path):
    half_depth_settings = build_encoder_settings(depth=0.5)
    Encoder(half_depth_settings).save(tmp_path)
    truncated_encoder = Encoder(half_depth_settings, tmp_path)
    full_encoder = Encoder(build_encoder_settings(depth=1))
    (review,) = truncated_encoder.tokenizer.tokenize(TEXTS[:1])

    (states,) = truncated_encoder.compute_frozen_states([review])

    ids = torch.tensor(review.ids, device=full_encoder.device).long()[None]
    states_by_layer = full_encoder.transformer(ids, output_hidden_states=True).hidden_states
    assert_close(states.float(), states_by_layer[1][0], **FLOAT16_TOLERANCE)
    config = truncated_encoder.transformer.config
    assert (config.num_hidden_layers, config.full_depth) == (1, 2)


@pytest.mark.parametrize("tune_embeddings", [True, False])
def test_embeddings_receive_gradients_only_if_tuned(build_encoder_settings, tune_embeddings):
    encoder = Encoder(build_encoder_settings(tune_layers="all"), tune_embeddings=tune_embeddings)

    encode_batch(encoder, list(encoder.tokenizer.tokenize(TEXTS))).sum().backward()

    for parameter in encoder.transformer.embeddings.parameters():
        assert (parameter.grad is not None) == tune_embeddings


def test_tune_embeddings_requires_all_layers_tuned(build_encoder_settings):
    with pytest.raises(ValueError, match=r"tune_embeddings requires encoder\.tune_layers=all"):
        Encoder(build_encoder_settings(tune_layers=1), tune_embeddings=True)


@pytest.mark.parametrize(("max_store_gb", "is_stored"), [(1, True), (1e-9, False)])
def test_state_cache_returns_same_states_stored_or_recomputed(
    build_encoder_settings, tmp_path, max_store_gb, is_stored
):
    encoder = Encoder(build_encoder_settings(max_store_gb=max_store_gb))
    encoder.train()  # must not enable dropout in the frozen layers
    reviews = list(encoder.tokenizer.tokenize(TEXTS))
    states_path = tmp_path / "states.npy"
    review_indices = [2, 0]

    store_states(encoder, reviews, states_path)
    states = StateCache(encoder, reviews, states_path).get_states(review_indices)

    assert states_path.exists() == is_stored
    expected = [encoder.compute_frozen_states([reviews[index]])[0] for index in review_indices]
    assert_close(states, expected, atol=0.005, rtol=0)


def test_bfloat16_states_differ_from_float32_only_by_rounding(build_encoder_settings):
    def compute_states(precision):
        encoder = Encoder(build_encoder_settings(precision=precision))
        reviews = list(encoder.tokenizer.tokenize(TEXTS))
        return torch.cat(encoder.compute_frozen_states(reviews))

    max_difference = (compute_states("float32") - compute_states("bfloat16")).abs().max()

    assert 0 < max_difference < 0.05


def test_encoder_rejects_more_tuned_layers_than_it_has(build_encoder_settings):
    with pytest.raises(UserError, match=r"tune_layers is 3, but .* has 2 layers"):
        Encoder(build_encoder_settings(tune_layers=3))


def test_encoder_rejects_empty_directory(settings, tmp_path):
    with pytest.raises(UserError, match="cannot load the encoder"):
        Encoder(settings.encoder, tmp_path)
