"""Training, checkpoints, and saving and loading the trained model."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from torch.testing import assert_close

from aspectgraph import Analyzer
from aspectgraph.errors import UserError
from aspectgraph.export.model_writer import MIN_INT8_WIDTH
from aspectgraph.files import hash_directory, read_json, write_json
from aspectgraph.inference.engine import Logits
from aspectgraph.models.encoder import Encoder
from aspectgraph.models.torch_engine import TorchEngine
from aspectgraph.schema import CLASSES, NEGATIVE, POSITIVE, Annotation, Corpus, Review
from aspectgraph.task import Task
from aspectgraph.training import cache_keys
from aspectgraph.training.pipeline import train_model, train_on_dataset
from aspectgraph.training.trainer import Trainer, initialize_network
from helpers import BASELINES, build_trainer, find_updated_parameters

MODEL_VARIANTS = [
    {},
    {"model.pos": False},
    {"model.position": False},
    {"gcn.layers": 0},
    {"gcn.graph": "global"},
    {"encoder.tune_layers": 1},
    {"encoder.tune_layers": "all"},
    {"model.members": 2},
    *({"model.name": name} for name in BASELINES),
]
SAMPLE_INDICES = range(30)  # the reviews whose logits are compared
RELOAD_TOLERANCE = 1e-6
BATCHING_TOLERANCE = 2e-3
ENGINE_TOLERANCE = 5e-3
INT8_ENGINE_TOLERANCE = 0.2


@pytest.fixture(scope="module")
def dataset_and_encoder(small_corpus, build_dataset, settings):
    return build_dataset(small_corpus, settings)


@pytest.fixture
def started_epochs(monkeypatch):
    """The number of every epoch that any Trainer has started, in order."""
    epochs = []
    original_train_epoch = Trainer.train_epoch

    def train_epoch(trainer, epoch):
        epochs.append(epoch)
        return original_train_epoch(trainer, epoch)

    monkeypatch.setattr(Trainer, "train_epoch", train_epoch)
    return epochs


def concatenate_logits(logits):
    """Return one (reviews, aspects, logits) array: the mention logit, if any, then polarity."""
    if logits.mention is None:
        return logits.polarity
    return np.dstack([logits.mention, logits.polarity])


def predict_logit_array(network, dataset, review_indices=SAMPLE_INDICES):
    return concatenate_logits(dataset.predict_logits(network, review_indices))


def fit_model(dataset, encoder, settings, checkpoint_directory):
    with build_trainer(dataset, encoder, settings).fit_model(checkpoint_directory) as result:
        return result


def fit_until_second_epoch(dataset, encoder, settings, checkpoint_directory):
    """Start a run, and interrupt it during its second epoch."""
    trainer = build_trainer(dataset, encoder, settings)
    original_train_epoch = trainer.train_epoch

    def train_epoch(epoch):
        loss = original_train_epoch(epoch)
        if epoch == 2:
            raise KeyboardInterrupt
        return loss

    trainer.train_epoch = train_epoch
    with pytest.raises(KeyboardInterrupt), trainer.fit_model(checkpoint_directory):
        pass


def get_statistics(result):
    """Return the fields of a TrainingResult that can be compared with `==`."""
    return result.calibration, result.history, result.best_epoch


def assert_saved_model_matches_trained(build_dataset, corpus, settings, model_directory):
    """Train a model, move it to `model_directory`, and compare every way of running it."""
    # Without stored states, the comparison of batch sizes also covers the frozen layers.
    settings = settings.apply_overrides({"encoder.max_store_gb": 0})
    dataset, encoder = build_dataset(corpus, settings)
    original_directory = model_directory.with_name("original")
    trained = train_on_dataset(
        dataset,
        encoder,
        settings,
        checkpoint_directory=model_directory.parent,
        output_directory=original_directory,
    )
    original_directory.rename(model_directory)
    expected = predict_logit_array(trained.model.network, dataset)

    loaded_network = TorchEngine.load(model_directory).network
    assert_allclose(predict_logit_array(loaded_network, dataset), expected, atol=RELOAD_TOLERANCE)

    unbatched = [predict_logit_array(loaded_network, dataset, [index]) for index in SAMPLE_INDICES]
    assert_allclose(np.vstack(unbatched), expected, atol=BATCHING_TOLERANCE)

    engine_name = "onnx" if settings.model.name == "rbg" else "auto"
    engine = Analyzer.load(model_directory, engine_name).engine
    outputs = engine.predict_batch([dataset.examples[index] for index in SAMPLE_INDICES])
    engine_logits = Logits.stack(
        (output.logits for output in outputs), min_aspect_count=expected.shape[1]
    )
    tolerance = INT8_ENGINE_TOLERANCE if encoder.width >= MIN_INT8_WIDTH else ENGINE_TOLERANCE
    assert_allclose(concatenate_logits(engine_logits), expected, atol=tolerance)


@pytest.mark.parametrize("overrides", MODEL_VARIANTS, ids=str)
def test_saved_category_model_matches_trained(
    small_corpus, build_dataset, settings, overrides, tmp_path
):
    settings = settings.apply_overrides(overrides)

    assert_saved_model_matches_trained(build_dataset, small_corpus, settings, tmp_path / "model")

    suffixes = {path.suffix for path in (tmp_path / "model").rglob("*.*")}
    assert suffixes - {".onnx"} == {".json", ".safetensors"}  # in particular, no pickle


@pytest.mark.parametrize("model_name", ["rbg", *BASELINES])
def test_saved_term_model_matches_trained(
    small_corpus, build_dataset, settings, model_name, tmp_path
):
    term_reviews = [review for review in small_corpus.reviews if review.term_spans]
    corpus = Corpus(task=Task.for_terms(), reviews=term_reviews)
    settings = settings.apply_overrides({"model.name": model_name})

    assert_saved_model_matches_trained(build_dataset, corpus, settings, tmp_path / "model")


@pytest.mark.slow
def test_saved_roberta_model_matches_trained(small_corpus, build_dataset, settings, tmp_path):
    settings = settings.apply_overrides(
        {"encoder.name": "FacebookAI/xlm-roberta-base", "encoder.tune_layers": 1, "train.epochs": 1}
    )

    assert_saved_model_matches_trained(build_dataset, small_corpus, settings, tmp_path / "model")


def test_train_model_uses_corpus_argument_instead_of_data_source(settings, tmp_path):
    reviews = [
        Review(
            id=f"{polarity}-{index}",
            text=f"第{index}箱{clause}",
            annotations=(Annotation(category="taste", polarity=polarity),),
        )
        for index in range(30)
        for polarity, clause in [("positive", "很甜"), ("negative", "太酸")]
    ]
    corpus = Corpus(task=Task.for_categories(["taste"]), reviews=reviews)  # without splits
    overrides = {"data.source": str(tmp_path / "missing.csv"), "model.name": "tfidf"}

    metrics = train_model(settings.apply_overrides(overrides), tmp_path / "model", corpus=corpus)

    assert metrics["polarity"]["accuracy"] == 100
    assert Analyzer.load(tmp_path / "model").aspects == ["taste"]


@pytest.mark.parametrize(
    ("tune_layers", "trainable_prefixes"),
    [(0, ("heads.",)), (1, ("heads.", "encoder.transformer.encoder.layer.1."))],
)
def test_trainer_updates_exactly_heads_and_tuned_layers(
    small_corpus, build_dataset, settings, tune_layers, trainable_prefixes
):
    settings = settings.apply_overrides({"encoder.tune_layers": tune_layers})

    network, updated_names = find_updated_parameters(small_corpus, build_dataset, settings)

    parameters = dict(network.named_parameters())
    assert updated_names == {name for name in parameters if name.startswith(trainable_prefixes)}


def test_trainer_continues_from_weights_of_its_network(dataset_and_encoder, settings, tmp_path):
    dataset, _ = dataset_and_encoder
    first_result = fit_model(*dataset_and_encoder, settings, tmp_path)
    trained_weights = first_result.network.copy_trainable_weights()

    trainer = Trainer(first_result.network, dataset, settings)

    assert_close(trainer.network.copy_trainable_weights(), trained_weights, atol=0, rtol=0)
    # The seed is the same, so a reinitialized network would repeat the first run's loss.
    assert next(trainer.run_epochs())["train_loss"] < first_result.history[0]["train_loss"]


@pytest.mark.parametrize(
    ("feature_name", "ablation"),
    [
        ("tag_ids", {"model.pos": False}),
        ("edges", {"gcn.layers": 0}),
        ("edges", {"gcn.graph": "global"}),
    ],
)
def test_feature_affects_logits_unless_ablated(
    dataset_and_encoder, settings, feature_name, ablation
):
    dataset, encoder = dataset_and_encoder
    zeroed_examples = [
        example._replace(**{feature_name: np.zeros_like(getattr(example, feature_name))})
        for example in dataset.examples
    ]
    zeroed_dataset = replace(dataset, examples=zeroed_examples)

    def depends_on_feature(network_settings):
        network = initialize_network(encoder, network_settings, dataset)
        return not np.array_equal(
            predict_logit_array(network, dataset), predict_logit_array(network, zeroed_dataset)
        )

    assert depends_on_feature(settings)
    assert not depends_on_feature(settings.apply_overrides(ablation))


def test_position_weights_increase_attention_on_anchor(dataset_and_encoder, settings):
    dataset, encoder = dataset_and_encoder
    examples = dataset.examples
    anchored_indices = [index for index in range(100) if len(examples[index].anchors)]
    review_index = max(anchored_indices, key=lambda index: examples[index].token_count)
    aspect_index, token_index = examples[review_index].anchors[0]

    def compute_anchor_attention(uses_position):
        network_settings = settings.apply_overrides({"model.position": uses_position})
        network = initialize_network(encoder, network_settings, dataset).eval()
        ((_, inputs),) = network.encode_micro_batches(examples, dataset.states, [review_index])
        (outputs,) = network(inputs)
        first_head_attention = outputs.attention[0, 0]
        return first_head_attention[aspect_index, token_index].item()

    with_position = compute_anchor_attention(uses_position=True)
    without_position = compute_anchor_attention(uses_position=False)
    assert with_position > 1.2 * without_position


def test_seed_determines_training_result(dataset_and_encoder, settings, tmp_path):
    dataset, encoder = dataset_and_encoder

    result, same_seed_result, other_seed_result = (
        fit_model(dataset, encoder, settings.apply_overrides({"train.seed": seed}), tmp_path)
        for seed in (1, 1, 2)
    )

    assert get_statistics(same_seed_result) == get_statistics(result)
    assert get_statistics(other_seed_result) != get_statistics(result)
    assert np.array_equal(
        predict_logit_array(same_seed_result.network, dataset),
        predict_logit_array(result.network, dataset),
    )


def test_trainer_ignores_labels_of_test_split(dataset_and_encoder, settings, tmp_path):
    dataset, encoder = dataset_and_encoder
    altered_labels = dataset.labels.copy()
    altered_labels[dataset.corpus.get_split_indices("test")] = NEGATIVE

    result = fit_model(replace(dataset, labels=altered_labels), encoder, settings, tmp_path)

    expected = fit_model(dataset, encoder, settings, tmp_path)
    assert get_statistics(result) == get_statistics(expected)


def test_trainer_keeps_weights_of_best_epoch(dataset_and_encoder, settings, tmp_path, monkeypatch):
    dev_score_by_epoch = {1: 10, 2: 30, 3: 20}
    weights_by_epoch = {}
    original_evaluate_dev = Trainer._evaluate_dev

    def evaluate_dev(trainer):
        epoch = len(weights_by_epoch) + 1
        weights_by_epoch[epoch] = trainer.network.copy_trainable_weights()
        calibration, scores = original_evaluate_dev(trainer)
        return calibration, scores | {"dev_score": dev_score_by_epoch[epoch]}

    monkeypatch.setattr(Trainer, "_evaluate_dev", evaluate_dev)
    settings = settings.apply_overrides({"train.epochs": len(dev_score_by_epoch)})

    result = fit_model(*dataset_and_encoder, settings, tmp_path)

    assert_close(result.network.copy_trainable_weights(), weights_by_epoch[2])


def test_trainer_learns_opinion_at_end_of_long_review(build_dataset, settings):
    ending_by_polarity = {"positive": "很甜很好吃", "negative": "太酸太难吃"}
    filler = "今天下午我和同事一起去门口拿了这箱东西。"
    filler_counts_by_split = {"train": range(3, 99, 8), "dev": [20], "test": [100]}
    reviews = [
        Review(
            id="",
            text=filler * filler_count + ending,
            split=split,
            annotations=(Annotation(category="taste", polarity=polarity),),
        )
        for split, filler_counts in filler_counts_by_split.items()
        for filler_count in filler_counts
        for polarity, ending in ending_by_polarity.items()
    ]
    reviews += [Review(id="", text=filler, split="train")] * 24  # without an opinion
    corpus = Corpus(task=Task.for_categories(["taste"]), reviews=reviews)
    settings = settings.apply_overrides(
        {"train.epochs": 12, "train.batch_size": 4, "train.learning_rate": 0.01, "model.dropout": 0}
    )
    dataset, encoder = build_dataset(corpus, settings)
    trainer = build_trainer(dataset, encoder, settings)

    list(trainer.run_epochs())

    test_indices = corpus.get_split_indices("test")
    assert len(corpus.texts[test_indices[0]]) > 2000
    taste_logits = dataset.predict_logits(trainer.network, test_indices).polarity[:, 0]
    assert taste_logits.argmax(-1).tolist() == [POSITIVE, NEGATIVE]


@pytest.mark.parametrize("tune_layers", [0, 1])
def test_trainer_resumes_from_checkpoint(
    small_corpus, build_dataset, settings, tmp_path, started_epochs, tune_layers
):
    settings = settings.apply_overrides({"train.epochs": 3, "encoder.tune_layers": tune_layers})
    # Each run needs a new encoder, because training changes its tuned layers.
    fit_until_second_epoch(*build_dataset(small_corpus, settings), settings, tmp_path)

    resumed = fit_model(*build_dataset(small_corpus, settings), settings, tmp_path)
    uninterrupted = fit_model(*build_dataset(small_corpus, settings), settings, tmp_path)

    assert started_epochs == [1, 2, 2, 3, 1, 2, 3]  # the three runs: 1-2, 2-3 and 1-3
    assert get_statistics(resumed) == get_statistics(uninterrupted)
    assert_close(
        resumed.network.copy_trainable_weights(),
        uninterrupted.network.copy_trainable_weights(),
        atol=0,
        rtol=0,
    )


def test_trainer_keeps_checkpoint_until_model_is_saved(
    dataset_and_encoder, settings, tmp_path, started_epochs
):
    trainer = build_trainer(*dataset_and_encoder, settings)
    with pytest.raises(KeyboardInterrupt), trainer.fit_model(tmp_path):
        raise KeyboardInterrupt  # the caller saves the model in this block

    fit_model(*dataset_and_encoder, settings, tmp_path)

    assert started_epochs == [1, 2]  # all in the first run
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("changed_input", ["labels", "settings", "encoder", "code"])
def test_trainer_ignores_checkpoint_after_input_changes(
    dataset_and_encoder, settings, tmp_path, monkeypatch, started_epochs, changed_input
):
    dataset, encoder = dataset_and_encoder
    fit_until_second_epoch(dataset, encoder, settings, tmp_path)
    match changed_input:
        case "labels":
            labels = dataset.labels.copy()
            labels[0] = (labels[0] + 1) % len(CLASSES)
            dataset = replace(dataset, labels=labels)
        case "settings":
            settings = settings.apply_overrides({"model.dropout": 0.33})
        case "encoder":
            encoder = Encoder(settings.encoder)
            next(encoder.parameters()).data += 1
        case "code":
            package_copy = shutil.copytree(
                cache_keys._PACKAGE_DIRECTORY,
                tmp_path / "package",
                ignore=shutil.ignore_patterns("hanlp", "__pycache__"),
            )
            (package_copy / "training/losses.py").write_text("# edited\n")
            monkeypatch.setattr(cache_keys, "_PACKAGE_DIRECTORY", package_copy)

    fit_model(dataset, encoder, settings, tmp_path)

    assert started_epochs == [1, 2, 1, 2]  # the second run restarts at epoch 1


def test_hash_directory_raises_if_no_file_matches(tmp_path):
    """Otherwise a moved package would silently drop out of the checkpoint key."""
    (tmp_path / "notes.txt").touch()

    with pytest.raises(FileNotFoundError, match=r"no file in .* matches '\*\.py'"):
        hash_directory(tmp_path, "*.py")
    with pytest.raises(FileNotFoundError, match="no file in"):
        hash_directory(tmp_path / "missing")


def test_model_files_have_same_permissions(model_directory):
    assert len({path.stat().st_mode for path in model_directory.rglob("*.*")}) == 1


@pytest.mark.parametrize(
    ("relative_path", "engine_name"),
    [
        ("head.safetensors", "float32"),
        ("encoder/model.safetensors", "float32"),
        ("encoder/tokenizer.json", "float32"),
        ("onnx/encoder.onnx", "onnx"),
        ("onnx/tokenizer.json", "onnx"),
        ("cues.json", "float32"),
        ("model.json", "float32"),
    ],
)
def test_load_reports_truncated_file_missing_file_and_newer_format(
    model_directory, tmp_path, relative_path, engine_name
):
    model_copy = shutil.copytree(model_directory, tmp_path / "model")
    metadata_record = read_json(model_copy / "model.json")
    path = model_copy / relative_path

    path.write_bytes(path.read_bytes()[:-20] or b"[")
    with pytest.raises(UserError, match="is damaged"):
        Analyzer.load(model_copy, engine_name)

    path.unlink()
    with pytest.raises(UserError, match=r"is damaged|not a model directory"):
        Analyzer.load(model_copy, engine_name)

    write_json(model_copy / "model.json", metadata_record | {"format": 99})
    with pytest.raises(UserError, match="upgrade aspectgraph"):
        Analyzer.load(model_copy, engine_name)
