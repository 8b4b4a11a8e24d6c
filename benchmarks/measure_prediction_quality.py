"""Measure a property of a model's predictions on real reviews, and print the result as JSON.

calibration PREDICTIONS  expected calibration error on test, from the evaluate stage's Parquet file
evidence MODEL FILE      how often the evidence overlaps a gold opinion span in FILE
ratings MODEL FILE       how often the net polarity agrees with the 0/1 `label` column of FILE
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from aspectgraph import Analyzer
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.inference.results import Result
from aspectgraph.schema import Span
from aspectgraph.settings import DataSettings
from aspectgraph.text.clauses import split_clauses
from aspectgraph.text.graph import build_category_graphs
from aspectgraph.text.pos_tagging import Tagger

CONFIDENCE_BIN_COUNT = 10
MIN_CLAUSE_COUNT = 3  # with fewer clauses, selecting the evidence is trivial
SIGN_BY_POLARITY = {"negative": -1, "neutral": 0, "positive": 1}


def measure_calibration(predictions_path: Path) -> dict[str, Any]:
    """Measure the polarity predictions for the aspects that the test reviews mention."""
    table = pd.read_parquet(predictions_path).query("split == 'test' and gold != 'absent'")
    table["confidence"] = [row[f"p_{row['polarity']}"] for row in table.to_dict("records")]
    table["is_correct"] = table["polarity"] == table["gold"]
    bin_indices = np.minimum(
        np.floor(table["confidence"] * CONFIDENCE_BIN_COUNT), CONFIDENCE_BIN_COUNT - 1
    )
    bin_errors = (table["confidence"] - table["is_correct"]).groupby(bin_indices).sum().abs()
    return {
        "mentioned_aspects": len(table),
        "accuracy": compute_mean_percent(table["is_correct"]),
        "expected_calibration_error": round(float(bin_errors.sum()) / len(table), 4),
    }


def measure_evidence(model_directory: Path, reviews_path: Path) -> dict[str, Any]:
    """Compare the model's evidence with two baselines: cue words alone, and a random clause."""
    analyzer = Analyzer.load(model_directory)
    corpus = load_corpus(reviews_path, DataSettings(), analyzer.aspects)
    reviews = [
        review for review in corpus.reviews if len(split_clauses(review.text)) >= MIN_CLAUSE_COUNT
    ]
    texts = [review.text for review in reviews]
    tagged_reviews = Tagger(analyzer.metadata.settings.pos).tag(texts)
    graphs = build_category_graphs(texts, tagged_reviews, analyzer.metadata.cues)

    model_hits, cue_hits, random_hit_rates = [], [], []
    for review, result, graph in zip(reviews, analyzer.predict(texts), graphs, strict=True):
        clauses = split_clauses(review.text)
        for opinion in result.opinions:
            gold_spans = [
                annotation.opinion_span
                for annotation in review.annotations
                if annotation.category == opinion.aspect and annotation.opinion_span
            ]
            if not gold_spans:
                continue
            cue_clause = select_cue_clause(clauses, graph.anchors_by_aspect.get(opinion.aspect, []))
            clause_hits = [count_overlaps(clause, gold_spans) > 0 for clause in clauses]
            model_hits.append(count_overlaps((opinion.start, opinion.end), gold_spans) > 0)
            cue_hits.append(count_overlaps(cue_clause, gold_spans) > 0)
            random_hit_rates.append(np.mean(clause_hits))
    return {
        "correctly_found_aspects": len(model_hits),
        "model": compute_mean_percent(model_hits),
        "cue_words_alone": compute_mean_percent(cue_hits),
        "random_clause": compute_mean_percent(random_hit_rates),
    }


def measure_rating_agreement(model_directory: Path, reviews_path: Path) -> dict[str, Any]:
    """Compare each review's net polarity with its rating. A net polarity of 0 never agrees."""
    table = pd.read_csv(reviews_path)
    results = Analyzer.load(model_directory).stream(table["review"])
    net_polarities = np.array([compute_net_polarity(result) for result in results])
    rating_signs = 2 * table["label"].to_numpy() - 1
    is_agreement = np.sign(net_polarities) == rating_signs
    is_undecided = net_polarities == 0
    return {
        "reviews": len(table),
        "agreement": compute_mean_percent(is_agreement),
        "undecided": compute_mean_percent(is_undecided),
        "agreement_where_decided": compute_mean_percent(is_agreement[~is_undecided]),
    }


def compute_net_polarity(result: Result) -> int:
    """Return the number of positive opinions minus the number of negative ones."""
    return sum(SIGN_BY_POLARITY[opinion.polarity] for opinion in result.opinions)


def select_cue_clause(clauses: list[Span], cue_spans: list[Span]) -> Span:
    """Return the clause with the most cue words, or the first clause if there is none."""
    return max(clauses, key=lambda clause: count_overlaps(clause, cue_spans))


def count_overlaps(span: Span, other_spans: list[Span]) -> int:
    start, end = span
    return sum(start < other_end and other_start < end for other_start, other_end in other_spans)


def compute_mean_percent(values: ArrayLike) -> float:
    return round(100 * float(np.asarray(values).mean()), 2)


def main() -> None:
    measurement_by_name: dict[str, Callable[..., dict[str, Any]]] = {
        "calibration": measure_calibration,
        "evidence": measure_evidence,
        "ratings": measure_rating_agreement,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("measurement", choices=measurement_by_name)
    parser.add_argument("paths", type=Path, nargs="+")
    arguments = parser.parse_args()
    results = measurement_by_name[arguments.measurement](*arguments.paths)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
