"""Compare a taxonomy on `general` with plain matching of the same example words.

The dev split scores several similarity thresholds, and the test split only the shipped one.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from ruamel.yaml import YAML
from sklearn.feature_extraction.text import CountVectorizer

from aspectgraph import Analyzer
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.splits import select_stable_sample
from aspectgraph.files import write_json
from aspectgraph.inference.results import Opinion, Result
from aspectgraph.inference.taxonomy import MIN_SIMILARITY, Taxonomy
from aspectgraph.schema import ABSENT, NEUTRAL, POLARITIES, merge_labels
from aspectgraph.settings import DataSettings
from aspectgraph.text.normalization import normalize_text
from aspectgraph.text.word_vectors import PHRASE_PATTERN
from run_records import BENCHMARKS_DIRECTORY, DATA_DIRECTORY, RESULTS_DIRECTORY

MAX_REVIEWS_BY_SPLIT = {"train": 3000, "dev": 1000, "test": 2000}
THRESHOLDS_BY_SPLIT = {"dev": (0.4, 0.45, 0.5, 0.55, 0.6), "test": (MIN_SIMILARITY,)}
FITTED_WORD_COUNT = 5

type WordsByAspect = dict[str, list[str]]
type Scores = dict[str, float]


class Sample(NamedTuple):
    texts: list[str]
    labels_by_aspect: dict[str, np.ndarray]


def load_sample(source: str, split: str) -> Sample:
    corpus = load_corpus(DATA_DIRECTORY / source / f"{split}.csv", DataSettings(task="category"))
    all_indices = list(range(len(corpus.reviews)))
    corpus = corpus.select_reviews(
        select_stable_sample(corpus.reviews, all_indices, MAX_REVIEWS_BY_SPLIT[split])
    )
    labels_by_aspect = dict(zip(corpus.task.categories, corpus.build_labels().T, strict=True))
    return Sample(texts=corpus.texts, labels_by_aspect=labels_by_aspect)


def list_ngrams(text: str) -> list[str]:
    return [
        phrase[start : start + length]
        for phrase in PHRASE_PATTERN.findall(normalize_text(text))
        for length in (2, 3)
        for start in range(len(phrase) - length + 1)
    ]


def fit_words(train: Sample, aspects: Sequence[str], categories: Sequence[str]) -> WordsByAspect:
    """Greedily select the n-grams with the best matching F1, each for at most one aspect."""
    vectorizer = CountVectorizer(analyzer=list_ngrams, binary=True, min_df=3)
    contains_word = vectorizer.fit_transform(train.texts).T.tocsr()  # (words, reviews)
    words = vectorizer.get_feature_names_out()
    is_available = ~np.isin(words, categories)  # a category's name would absorb that category
    words_by_aspect: WordsByAspect = defaultdict(list)
    for aspect in aspects:
        is_mentioned = train.labels_by_aspect[aspect] != ABSENT
        is_matched = np.zeros_like(is_mentioned)
        for _ in range(FITTED_WORD_COUNT):
            correct = (is_matched & is_mentioned).sum() + contains_word @ (
                ~is_matched & is_mentioned
            )
            matched = is_matched.sum() + contains_word @ ~is_matched
            best_index = (is_available * correct / (matched + is_mentioned.sum())).argmax()
            is_available[best_index] = False
            is_matched[contains_word[best_index].indices] = True
            words_by_aspect[aspect].append(str(words[best_index]))
    return dict(words_by_aspect)


def score_detection(is_detected: np.ndarray, gold_labels: np.ndarray) -> Scores:
    is_mentioned = gold_labels != ABSENT
    correct_count = (is_detected & is_mentioned).sum()
    return {
        "precision": 100 * correct_count / max(1, is_detected.sum()),
        "recall": 100 * correct_count / is_mentioned.sum(),
        "f1": 200 * correct_count / (is_detected.sum() + is_mentioned.sum()),
    }


def score_matching(sample: Sample, words_by_aspect: WordsByAspect) -> dict[str, Scores]:
    texts = list(map(normalize_text, sample.texts))
    return {
        aspect: score_detection(
            np.array([any(word in text for word in words) for text in texts]),
            sample.labels_by_aspect[aspect],
        )
        for aspect, words in words_by_aspect.items()
    }


def score_opinions(
    sample: Sample, opinions_by_review: list[list[Opinion]], aspects: Sequence[str]
) -> dict[str, Scores]:
    """Score detection and, on the correctly detected aspects, polarity."""
    review_labels = [
        merge_labels(((item.aspect, POLARITIES.index(item.polarity)) for item in items), NEUTRAL)
        for items in opinions_by_review
    ]
    scores_by_aspect = {}
    for aspect in aspects:
        gold = sample.labels_by_aspect[aspect]
        predicted = np.array([labels.get(aspect, ABSENT) for labels in review_labels])
        is_hit = (predicted != ABSENT) & (gold != ABSENT)
        is_polar_hit = is_hit & (predicted != NEUTRAL)
        scores_by_aspect[aspect] = score_detection(predicted != ABSENT, gold) | {
            "neutral_share": 100 * (1 - is_polar_hit.sum() / max(1, is_hit.sum())),
            "polarity_accuracy": 100 * (predicted == gold)[is_hit].mean(),
            "non_neutral_accuracy": 100 * (predicted == gold)[is_polar_hit].mean(),
        }
    return scores_by_aspect


def assign_all_aspects(
    taxonomy: Taxonomy, texts: list[str], results: list[Result]
) -> list[list[Opinion]]:
    return [
        taxonomy.assign_aspects(text, result.opinions)
        for text, result in zip(texts, results, strict=True)
    ]


def summarize_aspects(scores_by_aspect: dict[str, Scores]) -> dict[str, Any]:
    """Return the mean of each score over the aspects, and each aspect's F1."""
    all_scores = list(scores_by_aspect.values())
    return {
        **{name: round(np.nanmean([row[name] for row in all_scores]), 1) for name in all_scores[0]},
        "f1_by_aspect": {aspect: round(row["f1"], 1) for aspect, row in scores_by_aspect.items()},
    }


def measure_split(split: str) -> dict[str, Any]:
    analyzer = Analyzer.load()
    written_by_source = YAML(typ="safe").load(BENCHMARKS_DIRECTORY / "taxonomy_words.yaml")
    scores: dict[str, dict[str, dict[str, Scores]]] = defaultdict(lambda: defaultdict(dict))
    record_by_source = {}
    for source, written in written_by_source.items():
        fitted = fit_words(load_sample(source, "train"), list(written), analyzer.aspects)
        word_lists = {
            "two_words": {aspect: words[:2] for aspect, words in written.items()},
            "five_words": written,
            "five_fitted_words": fitted,
        }
        sample = load_sample(source, split)
        start_time = time.process_time()
        results = analyzer.predict(sample.texts)
        model_seconds = time.process_time() - start_time
        taxonomy = Taxonomy(written, analyzer.aspects)
        start_time = time.process_time()
        assign_all_aspects(taxonomy, sample.texts, results)
        record_by_source[source] = {
            "reviews": len(sample.texts),
            "extra_cpu_percent": round(100 * (time.process_time() - start_time) / model_seconds, 1),
            "fitted_words": {aspect: " ".join(words) for aspect, words in fitted.items()},
        }
        for list_name, words_by_aspect in word_lists.items():
            scores[list_name]["matching"] |= score_matching(sample, words_by_aspect)
            for threshold in THRESHOLDS_BY_SPLIT[split]:
                taxonomy = Taxonomy(words_by_aspect, analyzer.aspects, threshold)
                opinions = assign_all_aspects(taxonomy, sample.texts, results)
                method = f"taxonomy_{threshold}"
                scores[list_name][method] |= score_opinions(sample, opinions, list(written))
    return {
        "sources": record_by_source,
        **{
            list_name: {method: summarize_aspects(rows) for method, rows in methods.items()}
            for list_name, methods in scores.items()
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", choices=THRESHOLDS_BY_SPLIT)
    split = parser.parse_args().split
    write_json(RESULTS_DIRECTORY / "taxonomy" / f"{split}.json", measure_split(split))


if __name__ == "__main__":
    main()
