"""Train on growing numbers of labelled reviews, from random heads and from the ready models.

Each finished run is added to results/learning_curves.json, so the script can be interrupted. A
run is repeated if `behaviour` or its ready model has changed.

Usage: python measure_learning_curves.py
"""

import logging
import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from aspectgraph import Analyzer
from aspectgraph.analysis.model_lookup import READY_MODELS_DIRECTORY
from aspectgraph.data.splits import assign_splits
from aspectgraph.evaluation.metrics import compute_metrics
from aspectgraph.files import hash_directory, read_json, write_json
from aspectgraph.inference.predictions import Predictions
from aspectgraph.schema import Corpus
from aspectgraph.settings import Settings
from aspectgraph.training import pipeline
from encoder_cache import cache_frozen_states
from review_selection import compute_uncertainty, rank_texts
from run_records import PARAMS, RESULTS_DIRECTORY, WORK_DIRECTORY, Run
from train_runs import get_device_name

RESULTS_PATH = RESULTS_DIRECTORY / "learning_curves.json"
CANDIDATE_COUNT = 3000  # the unlabelled reviews that an informative selection is made from


class CurveRun(NamedTuple):
    initial_model: str | None
    selection: str  # random, or informative for `rank_texts` with the initial model
    reviews: int  # labelled reviews, of which a tenth become the dev split
    draw: int  # the seed of both the selection and the training

    def build_identity(self) -> dict[str, Any]:
        """Return the fields that a record must match to be the result of this run."""
        digest = self.initial_model and _hash_ready_model(self.initial_model)
        return self._asdict() | {"behaviour": PARAMS["behaviour"], "model_digest": digest}


def plan_runs() -> Iterator[CurveRun]:
    for initial_model, selection, review_counts in PARAMS["learning_curves"]["runs"]:
        for review_count in review_counts:
            for draw in range(PARAMS["learning_curves"]["draws"]):
                yield CurveRun(
                    initial_model=initial_model,
                    selection=selection,
                    reviews=review_count,
                    draw=draw,
                )


def draw_labelled_reviews(run: CurveRun, corpus: Corpus) -> Corpus:
    """Return `run.reviews` reviews of the training split, with only their own categories."""
    indices = corpus.get_split_indices("train")
    random.Random(run.draw).shuffle(indices)
    if run.selection == "informative":
        texts = corpus.select_reviews(indices[:CANDIDATE_COUNT]).texts
        results = Analyzer.load(run.initial_model).predict(texts)
        ranking = rank_texts(texts, list(map(compute_uncertainty, results)))
        indices = [indices[position] for position in ranking]
    reviews = corpus.select_reviews(indices[: run.reviews]).reviews
    categories = {item.category for review in reviews for item in review.annotations}
    labelled_categories = tuple(name for name in corpus.task.categories if name in categories)
    return Corpus(task=replace(corpus.task, categories=labelled_categories), reviews=reviews)


def score_predictions(
    test_corpus: Corpus, predictions: Predictions, model_categories: Sequence[str]
) -> dict[str, float]:
    """Score against all gold opinions, including those on categories that the model lacks."""
    columns = list(map(test_corpus.task.categories.index, model_categories))
    labels = test_corpus.build_labels()
    mentioned = np.zeros(labels.shape, bool)
    mentioned[:, columns] = predictions.mentioned
    opinions = [
        [
            item._replace(category_index=columns[item.category_index or 0])
            for item in review_opinions
        ]
        for review_opinions in predictions.opinions or ()
    ]
    metrics = compute_metrics(
        gold_labels=labels,
        predictions=Predictions(
            mentioned=mentioned, polarity=np.zeros_like(labels), opinions=opinions
        ),
        focus_columns=None,
        gold_opinions=test_corpus.build_tuples(range(len(labels))),
    )
    return {
        "tuple_f1": metrics["extraction"]["tuple_f1"],
        "detection_f1": metrics["detection"]["f1"],
    }


def measure_run(run: CurveRun) -> dict[str, Any]:
    """Train and score `run` with the default settings."""
    overrides = {
        "data.source": PARAMS["learning_curves"]["source"],
        "train.initial_model": run.initial_model,
        "train.seed": run.draw,
    }
    settings = Settings().apply_overrides(overrides)
    initial_model = pipeline.resolve_initial_model(settings)
    full_corpus = Run(settings=settings, max_train_reviews=None).load_corpus()
    test_corpus = full_corpus.select_reviews(full_corpus.get_split_indices("test"))
    labelled = draw_labelled_reviews(run, full_corpus)
    # The test reviews are appended without labels, so that they add no category to the model.
    test_reviews = [review._replace(annotations=()) for review in test_corpus.reviews]
    corpus = assign_splits(
        replace(labelled, reviews=labelled.reviews + test_reviews),
        settings.data,
        initial_model.categories if initial_model else (),
    )
    settings = pipeline.resolve_settings(settings, corpus, initial_model)
    encoder = pipeline.load_encoder(settings, initial_model)
    if encoder.frozen_layer_count:
        cache_frozen_states(encoder, WORK_DIRECTORY)
    with tempfile.TemporaryDirectory() as directory:
        dataset = pipeline.prepare_dataset(
            corpus, encoder, settings, Path(directory), initial_model
        )
        start_time = time.process_time()
        trained = pipeline.train_on_dataset(
            dataset, encoder, settings, WORK_DIRECTORY, initial_model=initial_model
        )
        cpu_seconds = time.process_time() - start_time
        predictions = pipeline.evaluate_split(trained.model, dataset, "test", settings).predictions
    return run.build_identity() | {
        "device": get_device_name(encoder.device),
        "cpu_seconds": round(cpu_seconds, 1),  # of the epochs, without the frozen layers
        "opinions": sum(len(review.annotations) for review in labelled.reviews),
        **score_predictions(test_corpus, predictions, corpus.task.categories),
    }


@cache
def _hash_ready_model(name: str) -> str:
    return hash_directory(READY_MODELS_DIRECTORY / name, "*.safetensors")[:12]


def main() -> None:
    identities = {run: run.build_identity() for run in plan_runs()}
    stored_records = read_json(RESULTS_PATH) if RESULTS_PATH.exists() else []
    record_by_run = {
        run: record
        for run, identity in identities.items()
        for record in stored_records
        if identity.items() <= record.items()
    }
    for run in identities:
        if run not in record_by_run:
            record_by_run[run] = measure_run(run)
            write_json(RESULTS_PATH, list(record_by_run.values()))
            print(run, record_by_run[run]["tuple_f1"], flush=True)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    main()
