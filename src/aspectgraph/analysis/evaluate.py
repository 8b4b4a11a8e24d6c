"""Score a trained model on a user's labelled reviews."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from aspectgraph.analysis.analyzer import Analyzer
from aspectgraph.analysis.taxonomy_scoring import score_with_taxonomy
from aspectgraph.data.catalogue import CATALOGUE_NAMES
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.download import read_source
from aspectgraph.data.splits import assign_splits, select_stable_sample
from aspectgraph.data.tables import Table
from aspectgraph.errors import UserError
from aspectgraph.evaluation.error_table import write_error_table
from aspectgraph.evaluation.metrics import Metrics, select_focus_columns
from aspectgraph.evaluation.mistakes import compare_reviews
from aspectgraph.evaluation.scoring import GoldLabels, score_split
from aspectgraph.evaluation.summary import summarize_scores, warn_about_training_overlap
from aspectgraph.inference.calibration import Calibration
from aspectgraph.inference.engine import Logits
from aspectgraph.inference.requests import PredictionRequest
from aspectgraph.schema import Corpus
from aspectgraph.settings import DataSettings, Settings
from aspectgraph.task import Task

logger = logging.getLogger(__name__)


def evaluate_source(
    analyzer: Analyzer, settings: Settings, table: Table | None, errors_path: Path | None
) -> Metrics:
    """Score the test split of `table` or `data.source` or, without splits, all of its reviews."""
    corpus = _read_corpus(settings.data, table, analyzer)
    corpus = corpus.select_reviews(_select_review_indices(corpus, settings))
    return evaluate_corpus(analyzer, corpus, settings.evaluate.focus, errors_path)


def evaluate_corpus(
    analyzer: Analyzer, corpus: Corpus, focus_names: list[str], errors_path: Path | None = None
) -> Metrics:
    """Score all reviews of `corpus`, whose categories must be a subset of the model's.

    Returns `summarize_scores`, and writes the mistakes to `errors_path` if it is given.
    """
    try:
        analyzer.validate_aspects(corpus.task.categories)
    except UserError as error:
        raise UserError(f"{error}. To score only some aspects, list them in data.aspects") from None
    warn_about_training_overlap(corpus, analyzer.metadata)
    categories = corpus.task.categories
    if analyzer.taxonomy:
        class_counts = corpus.count_classes(corpus.build_labels())
        focus_columns = select_focus_columns(categories, focus_names, class_counts)
        scored = score_with_taxonomy(analyzer, corpus, focus_columns)
        # These logits are already calibrated, and have the corpus's categories.
        calibration = Calibration(class_counts=np.ones_like(class_counts).tolist())
        category_indices = list(range(len(categories)))
    else:
        calibration = analyzer.metadata.calibration
        category_indices = list(map(analyzer.aspects.index, categories))
        class_counts = np.array(calibration.class_counts)[category_indices]
        focus_columns = select_focus_columns(categories, focus_names, class_counts)
        gold = GoldLabels.from_corpus(corpus)
        logits = _predict_logits(analyzer, corpus)
        scored = score_split(gold, logits, calibration, focus_columns, category_indices)
    if errors_path:
        comparisons = compare_reviews(corpus, scored, calibration, category_indices)
        mistaken_count = write_error_table(errors_path, corpus, comparisons)
        logger.info("wrote the %d reviews with a mistake to %s", mistaken_count, errors_path)
    return summarize_scores(scored, categories, focus_columns)


def _predict_logits(analyzer: Analyzer, corpus: Corpus) -> Logits:
    has_categories = analyzer.metadata.task.has_categories
    requests = [
        PredictionRequest(
            text=review.text, term_spans=() if has_categories else tuple(review.term_spans)
        )
        for review in corpus.reviews
    ]
    return analyzer.predict_logits(tqdm(requests, "evaluate", unit="review"))


def _read_corpus(settings: DataSettings, table: Table | None, analyzer: Analyzer) -> Corpus:
    """Read `table` or `settings.source` with the subtasks that both the data and the model have."""
    model_task = analyzer.metadata.task
    task_name = "term"
    if model_task.has_categories:
        task_name = "category"
    elif model_task.extracts_opinions:
        task_name = "tuple"
    read_corpus = partial(load_corpus, table) if table else read_source
    corpus = read_corpus(settings.model_copy(update={"task": task_name}), analyzer.aspects)

    if model_task.extracts_opinions and model_task.has_categories:
        annotations = (annotation for review in corpus.reviews for annotation in review.annotations)
        has_spans = any(annotation.has_span for annotation in annotations)
        corpus = replace(corpus, task=replace(corpus.task, extracts_opinions=has_spans))
    elif model_task.extracts_opinions:
        if not any(review.term_spans for review in corpus.reviews):
            raise UserError(
                f"{settings.source} labels only categories, but the model requires terms"
            )
        corpus = replace(corpus, task=Task.for_terms(extracts_opinions=True))

    if settings.source in CATALOGUE_NAMES:
        return assign_splits(corpus, settings.model_copy(update={"max_reviews": None}))
    return corpus


def _select_review_indices(corpus: Corpus, settings: Settings) -> list[int]:
    split = settings.evaluate.final_split
    if review_indices := corpus.get_split_indices(split):
        logger.info("scoring the %s split", split)
    elif split == "dev":
        raise UserError(f"{settings.data.source} has no dev split")
    else:
        review_indices = list(range(len(corpus.reviews)))
    sample_size = settings.data.max_reviews or len(review_indices)
    return select_stable_sample(corpus.reviews, review_indices, sample_size)
