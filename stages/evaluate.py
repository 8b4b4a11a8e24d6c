"""Score the model on dev and, unless `evaluate.test` is false, on test."""

from itertools import chain
from pathlib import Path

from aspectgraph.evaluation.metrics import compute_aspect_metrics
from aspectgraph.evaluation.output_tables import (
    EXTRACTIONS_SCHEMA,
    PREDICTIONS_SCHEMA,
    build_confusion_rows,
    build_extraction_rows,
    build_prediction_rows,
)
from aspectgraph.files import write_json, write_parquet
from aspectgraph.models.torch_engine import TorchEngine
from aspectgraph.settings import Settings
from aspectgraph.training.pipeline import evaluate_split, get_focus_columns
from stage_inputs import read_dataset
from stage_runner import METRICS_DIRECTORY, MODEL_DIRECTORY, run_stage


def evaluate(settings: Settings) -> None:
    model = TorchEngine.load(MODEL_DIRECTORY)
    categories = model.metadata.task.categories
    focus_names = [categories[index] for index in get_focus_columns(model.metadata, settings) or []]
    dataset = read_dataset(model.network.encoder)

    write_json(METRICS_DIRECTORY / "test.json", {})  # stays empty if `evaluate.test` is false
    aspect_metrics, prediction_rows, extraction_rows = {}, [], []
    for split in settings.evaluate.splits:
        scored = evaluate_split(model, dataset, split, settings)
        write_json(METRICS_DIRECTORY / f"{split}.json", scored.metrics)
        if split == settings.evaluate.final_split:
            write_json(METRICS_DIRECTORY / "plots/confusion.json", build_confusion_rows(scored))
        aspect_metrics[split] = compute_aspect_metrics(
            scored.gold.labels, scored.predictions, categories
        )
        reviews = [review for review in dataset.corpus.reviews if review.split == split]
        probabilities = model.metadata.calibration.compute_probabilities(scored.logits)
        prediction_rows.append(build_prediction_rows(reviews, categories, scored, probabilities))
        extraction_rows.append(build_extraction_rows(reviews, categories, scored))
    write_json(METRICS_DIRECTORY / "aspects.json", {"focus": focus_names, **aspect_metrics})
    write_parquet(Path("data/predictions.parquet"), PREDICTIONS_SCHEMA, chain(*prediction_rows))
    write_parquet(Path("data/found.parquet"), EXTRACTIONS_SCHEMA, chain(*extraction_rows))


if __name__ == "__main__":
    run_stage(evaluate)
