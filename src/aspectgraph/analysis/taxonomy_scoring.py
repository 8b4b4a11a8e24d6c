"""Score an analyzer with a taxonomy, whose aspects have no logits in the model."""

from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from aspectgraph.analysis.analyzer import Analyzer
from aspectgraph.evaluation.metrics import compute_metrics
from aspectgraph.evaluation.scoring import GoldLabels, ScoredSplit
from aspectgraph.inference.engine import Logits
from aspectgraph.inference.predictions import Predictions
from aspectgraph.inference.results import Result
from aspectgraph.schema import NEUTRAL, POLARITIES, POLARITY_COUNT, Corpus, merge_labels

_MIN_PROBABILITY = 1e-4  # the precision of an opinion's probabilities


def score_with_taxonomy(
    analyzer: Analyzer, corpus: Corpus, focus_columns: Sequence[int] | None = ()
) -> ScoredSplit:
    """Score what `analyzer.predict` returns for all reviews of `corpus`.

    Args:
        analyzer: Its `aspects` must include the categories of `corpus`.
        corpus: The labelled reviews.
        focus_columns: The result of `select_focus_columns`.

    Returns:
        The same as `score_split`, except that the logits are already calibrated and have one
        column per category of `corpus`.
    """
    categories = corpus.task.categories

    def predict_corpus(assume_mentioned: bool) -> list[Result]:
        texts = tqdm(corpus.texts, "evaluate", unit="review")
        return analyzer.predict(texts, categories, assume_mentioned=assume_mentioned)

    results = predict_corpus(assume_mentioned=False)
    opinions = [[opinion.to_tuple(categories) for opinion in result.opinions] for result in results]
    mentioned = [
        np.isin(categories, [item.aspect for item in result.opinions]) for result in results
    ]
    # As in the paper, polarity is scored on every gold aspect, whether or not it is detected.
    assumed_results = predict_corpus(assume_mentioned=True)
    predictions = Predictions(
        mentioned=np.array(mentioned),
        polarity=np.array([_merge_polarities(result, categories) for result in assumed_results]),
        opinions=opinions if analyzer.metadata.task.extracts_opinions else None,
    )
    gold = GoldLabels.from_corpus(corpus)
    return ScoredSplit(
        gold=gold,
        logits=_build_logits(assumed_results, categories),
        predictions=predictions,
        metrics=compute_metrics(gold.labels, predictions, focus_columns, gold.opinions),
    )


def _merge_polarities(result: Result, categories: Sequence[str]) -> list[int]:
    labels = ((opinion.aspect, POLARITIES.index(opinion.polarity)) for opinion in result.opinions)
    label_by_category = merge_labels(labels, NEUTRAL)
    return [label_by_category.get(category, NEUTRAL) for category in categories]


def _build_logits(results: Sequence[Result], categories: Sequence[str]) -> Logits:
    """Return the logits of each category's last opinion. An unknown probability is uniform."""
    mention = np.full((len(results), len(categories)), 0.5)
    polarity = np.ones((*mention.shape, POLARITY_COUNT))
    for row, result in enumerate(results):
        for opinion in result.opinions:
            cell = row, categories.index(opinion.aspect)
            polarity[cell] = opinion.p_negative, opinion.p_neutral, opinion.p_positive
            if opinion.p_aspect is not None:
                mention[cell] = opinion.p_aspect
    mention = mention.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    return Logits(
        mention=np.log(mention / (1 - mention)), polarity=np.log(polarity.clip(_MIN_PROBABILITY))
    )
