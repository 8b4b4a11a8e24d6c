"""Time the ready models and the baselines side by side, and time a training epoch.

Run this on an idle machine.
"""

import tempfile
from pathlib import Path
from statistics import median
from typing import Any, cast

from aspectgraph import Analyzer
from aspectgraph.data.splits import select_stable_sample
from aspectgraph.files import write_json
from aspectgraph.inference import READY_MODEL_NAMES
from aspectgraph.inference.onnx_engine import OnnxEngine
from aspectgraph.inference.requests import PredictionRequest
from aspectgraph.models.encoder import Encoder, supports_bfloat16
from aspectgraph.report.wording import load_aspect_display_names
from aspectgraph.schema import ABSENT, Corpus
from aspectgraph.settings import Settings
from aspectgraph.training.pipeline import prepare_dataset
from aspectgraph.training.trainer import Trainer, initialize_network
from run_records import RESULTS_DIRECTORY, load_shop_texts, plan_default_run
from time_baselines import AspectPair, time_per_aspect_bert, time_pyabsa, time_uie_nano
from timing_helpers import (
    describe_machine,
    disable_gpus,
    measure_cli_command,
    measure_seconds,
    round_floats,
)

RESTAURANT_SAMPLE_SIZE = 12  # reviews; PyABSA takes seconds for each
SHOP_SAMPLE_SIZE = 200
TRAINING_SAMPLE_SIZE = 32
REPEAT_COUNT_BY_MODEL = {"general": 7, "general-large": 1}
LATENCY_CALL_COUNT = 51
COLD_START_COUNT = 5
SHORT_REVIEW = "果子很甜水分也足，个头比想象的小一点，就是快递实在太慢了啊。"


def time_ready_model(
    model_name: str, restaurant_texts: list[str], shop_texts: list[str]
) -> dict[str, float]:
    """Time `predict` from raw text to tuples after a warm-up, and a whole `predict` command."""
    analyzer, repeat_count = Analyzer.load(model_name), REPEAT_COUNT_BY_MODEL[model_name]
    latency_seconds = measure_seconds(lambda: analyzer.predict([SHORT_REVIEW]), LATENCY_CALL_COUNT)
    shop_seconds = measure_seconds(lambda: analyzer.predict(shop_texts), repeat_count)
    engine = cast(OnnxEngine, analyzer.engine)
    examples = analyzer.preprocess_requests([PredictionRequest(text=text) for text in shop_texts])
    reviews = [example.tokens for example in examples]
    encoder_seconds = measure_seconds(lambda: engine.compute_states(reviews), repeat_count)
    command = ("predict", "-m", model_name, "--text", SHORT_REVIEW)
    return {
        "restaurant_seconds": measure_seconds(
            lambda: analyzer.predict(restaurant_texts), repeat_count
        ),
        "shop_seconds": shop_seconds,
        "encoder_percent": 100 * encoder_seconds / shop_seconds,
        "short_review_ms": 1000 * latency_seconds,
        "cold_start": median(
            measure_cli_command(*command)["seconds"] for _ in range(COLD_START_COUNT)
        ),
    }


def estimate_epoch_seconds(corpus: Corpus, settings: Settings, cache_directory: Path) -> float:
    """Time one epoch on a sample of the training split, and extrapolate by character count."""
    train_indices = corpus.get_split_indices("train")
    sample = corpus.select_reviews(
        select_stable_sample(corpus.reviews, train_indices, TRAINING_SAMPLE_SIZE)
    )
    encoder = Encoder(settings.encoder)
    dataset = prepare_dataset(sample, encoder, settings, cache_directory)
    trainer = Trainer(initialize_network(encoder, settings, dataset), dataset, settings)
    sample_seconds = measure_seconds(
        lambda: trainer.train_epoch(1), 1 if encoder.tuned_layer_count else 5
    )
    train_character_count = sum(len(corpus.reviews[index].text) for index in train_indices)
    return sample_seconds * train_character_count / sum(map(len, sample.texts))


def time_epochs(corpus: Corpus, settings: Settings) -> dict[str, float]:
    overrides_by_name: dict[str, dict[str, Any]] = {
        "frozen": {},
        "one_head": {"model.members": 1},
        "tuned": {"encoder.tune_layers": "all"},
    }
    with tempfile.TemporaryDirectory() as cache_directory:
        return {
            name: estimate_epoch_seconds(
                corpus, settings.apply_overrides(overrides), Path(cache_directory)
            )
            for name, overrides in overrides_by_name.items()
        }


def build_aspect_pairs(corpus: Corpus) -> list[AspectPair]:
    """Return a pair for each review and each category that its gold labels mention."""
    display_name_by_category = load_aspect_display_names("zh")
    return [
        AspectPair(text=text, aspect_name=display_name_by_category[category])
        for text, labels in zip(corpus.texts, corpus.build_labels(), strict=True)
        for category, label in zip(corpus.task.categories, labels, strict=True)
        if label != ABSENT
    ]


def find_terms(texts: list[str]) -> list[set[str]]:
    """Return the distinct terms that `general` extracts from each text."""
    results = Analyzer.load("general").predict(texts)
    return [{opinion.term for opinion in result.opinions if opinion.term} for result in results]


def main() -> None:
    disable_gpus()
    run = plan_default_run("aic")
    settings, corpus = run.settings, run.load_corpus()
    test_indices = corpus.get_split_indices("test")
    restaurants = corpus.select_reviews(
        select_stable_sample(corpus.reviews, test_indices, RESTAURANT_SAMPLE_SIZE)
    )
    pairs = build_aspect_pairs(restaurants)
    shop_texts = load_shop_texts(SHOP_SAMPLE_SIZE)
    baseline_encoder = Encoder(settings.apply_overrides({"encoder.depth": 1.0}).encoder)

    model_timings = {
        name: time_ready_model(name, restaurants.texts, shop_texts) for name in READY_MODEL_NAMES
    }
    nano_timings = time_uie_nano(
        baseline_encoder.pretrained_tokenizer, shop_texts, find_terms(shop_texts)
    )
    pyabsa_timings = time_pyabsa(baseline_encoder, pairs)
    per_aspect_timings = time_per_aspect_bert(baseline_encoder, pairs)
    epoch_seconds = time_epochs(corpus, settings)
    train_labels = corpus.build_labels()[corpus.get_split_indices("train")]
    train_pair_count = int((train_labels != ABSENT).sum())
    epoch_seconds["pyabsa"] = pyabsa_timings["training_seconds_per_pair"] * train_pair_count

    results = {
        "machine": describe_machine(),
        "restaurants": {
            "reviews": len(restaurants.reviews),
            "aspects": len(pairs),
            "characters": sum(map(len, restaurants.texts)),
        },
        "shop": {"reviews": len(shop_texts), "characters": sum(map(len, shop_texts))},
        "models": model_timings,
        "uie_nano": nano_timings,
        "pyabsa": pyabsa_timings,
        "per_aspect": per_aspect_timings,
        "epoch": epoch_seconds,
    }
    # Processors with and without native bfloat16 have separate result files.
    precision = "bfloat16" if supports_bfloat16(baseline_encoder.device) else "float32"
    write_json(RESULTS_DIRECTORY / f"speed/{precision}.json", round_floats(results))


if __name__ == "__main__":
    main()
