"""Score the packaged models through `Analyzer.predict`, with the engine that users get."""

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML

from aspectgraph import Analyzer
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.general import unescape_whitespace
from aspectgraph.data.splits import select_stable_sample
from aspectgraph.data.table_loader import open_table
from aspectgraph.evaluation.polarity_leak import measure_polarity_leak, parse_probe_clauses
from aspectgraph.files import write_json
from aspectgraph.inference.results import Result
from aspectgraph.schema import ReviewTuples
from aspectgraph.settings import DataSettings
from opinion_scores import (
    compute_f1_scores,
    compute_overlap_f1,
    measure_aspect_calibration,
    to_percent,
    to_tuples,
)
from prepare_data import load_general_corpus
from ready_paths import (
    CORPUS_DIRECTORY,
    METRICS_DIRECTORY,
    PARAMS,
    READY_DIRECTORY,
    configure_logging,
)

DATA_DIRECTORY = READY_DIRECTORY / PARAMS["data_directory"]
LENGTH_RANGES = {"up to 50": (0, 50), "51 to 130": (51, 130), "over 130": (131, sys.maxsize)}
ASAP_REVIEW_COUNT = 300
ASAP_ASPECTS_BY_CATEGORY = {
    "位置": (
        "Location#Transportation",
        "Location#Downtown",
        "Location#Easy_to_find",
        "Service#Parking",
    ),
    "服务": ("Service#Queue", "Service#Hospitality", "Service#Timely"),
    "价格": ("Price#Level", "Price#Cost_effective", "Price#Discount"),
    "环境": ("Ambience#Decoration", "Ambience#Noise", "Ambience#Space"),
    "卫生": ("Ambience#Sanitary",),
    "分量": ("Food#Portion",),
    "口味": ("Food#Taste",),
}
STABILITY_REVIEW_COUNT = 300
NEUTRAL_SENTENCES = ("昨天下午收到的货。", "这是给我爸买的。", "这是第二次在这家店买了。")


def score_test_split(analyzer: Analyzer) -> dict[str, Any]:
    corpus = load_general_corpus()
    corpus = corpus.select_reviews(corpus.get_split_indices("test"))
    gold: ReviewTuples = corpus.build_tuples(range(len(corpus.reviews))) or []
    results = analyzer.predict(corpus.texts)
    predicted = to_tuples(results, corpus.task.categories)

    def score_subset(indices: Sequence[int]) -> dict[str, float]:
        return compute_f1_scores(
            [gold[index] for index in indices], [predicted[index] for index in indices]
        )

    domain_by_id = {
        row.id: row.cells["domain"] for row in open_table(CORPUS_DIRECTORY / "test.csv").iter_rows()
    }
    indices_by_domain = defaultdict(list)
    for index, review in enumerate(corpus.reviews):
        indices_by_domain[domain_by_id[review.id]].append(index)
    mixed_indices = [
        index
        for index, opinions in enumerate(gold)
        if len({opinion.label for opinion in opinions}) > 1
    ]
    return {
        "test": compute_f1_scores(gold, predicted),
        "mixed": score_subset(mixed_indices),
        "by_domain": {
            domain: score_subset(indices) for domain, indices in sorted(indices_by_domain.items())
        },
        "by_length": {
            name: score_subset(
                [index for index, text in enumerate(corpus.texts) if low <= len(text) <= high]
            )
            for name, (low, high) in LENGTH_RANGES.items()
        },
        "p_aspect": measure_aspect_calibration(gold, results, corpus.task.categories),
        "changed_percent": measure_stability(analyzer, corpus.texts[:STABILITY_REVIEW_COUNT]),
    }


def measure_stability(analyzer: Analyzer, texts: list[str]) -> dict[str, float]:
    """Return how many reviews get other aspects or polarities after an irrelevant edit."""

    def predict_labels(prefixes: Sequence[str], suffix: str) -> list[set[tuple[str, str]]]:
        edited_texts = [
            prefix + text + suffix for prefix, text in zip(prefixes, texts, strict=True)
        ]
        return [
            {
                (opinion.aspect, opinion.polarity)
                for opinion in result.opinions
                if opinion.start >= len(prefix)
            }
            for prefix, result in zip(prefixes, analyzer.predict(edited_texts), strict=True)
        ]

    no_prefixes = [""] * len(texts)
    sentences = [NEUTRAL_SENTENCES[index % len(NEUTRAL_SENTENCES)] for index in range(len(texts))]
    expected = predict_labels(no_prefixes, "")
    labels_by_edit = {
        "full_stop": predict_labels(no_prefixes, "。"),
        "neutral_sentence": predict_labels(sentences, ""),
    }
    return {
        edit: to_percent(
            sum(left != right for left, right in zip(labels, expected, strict=True)), len(texts)
        )
        for edit, labels in labels_by_edit.items()
    }


def score_cosmetics(analyzer: Analyzer) -> dict[str, float]:
    corpus = load_corpus(DATA_DIRECTORY / "cosmetics/test.csv", DataSettings())
    gold = corpus.build_tuples(range(len(corpus.reviews))) or []
    predicted = to_tuples(analyzer.predict(corpus.texts), analyzer.aspects)
    return {"reviews": len(gold), "overlap_f1": compute_overlap_f1(gold, predicted)}


def score_asap(analyzer: Analyzer) -> dict[str, Any]:
    """Score detection, and the polarity of detected categories that are only praised or blamed."""
    corpus = load_corpus(DATA_DIRECTORY / "asap/test.csv", DataSettings())
    all_indices = list(range(len(corpus.reviews)))
    corpus = corpus.select_reviews(
        select_stable_sample(corpus.reviews, all_indices, ASAP_REVIEW_COUNT)
    )
    results = analyzer.predict(map(unescape_whitespace, corpus.texts))
    counts_by_category = {category: Counter[str]() for category in ASAP_ASPECTS_BY_CATEGORY}
    for review, result in zip(corpus.reviews, results, strict=True):
        for category, aspects in ASAP_ASPECTS_BY_CATEGORY.items():
            gold_polarities = {
                annotation.polarity
                for annotation in review.annotations
                if annotation.category in aspects
            }
            polarity = get_majority_polarity(result, category)
            is_comparable = polarity is not None and gold_polarities in ({"positive"}, {"negative"})
            counts_by_category[category].update(
                mentions=bool(gold_polarities) + bool(polarity),
                detected=bool(gold_polarities and polarity),
                comparable=is_comparable,
                correct=is_comparable and polarity in gold_polarities,
            )
    counts_by_category["all"] = sum(counts_by_category.values(), Counter())
    scores = {
        category: {
            "detection_f1": to_percent(2 * counts["detected"], counts["mentions"]),
            "polarity_accuracy": to_percent(counts["correct"], counts["comparable"]),
        }
        for category, counts in counts_by_category.items()
    }
    return {"reviews": len(results), "by_category": scores}


def get_majority_polarity(result: Result, category: str) -> str | None:
    """Return the more frequent of positive and negative, neutral for a tie, or None."""
    polarities = [opinion.polarity for opinion in result.opinions if opinion.aspect == category]
    balance = polarities.count("positive") - polarities.count("negative")
    if balance:
        return "positive" if balance > 0 else "negative"
    return "neutral" if polarities else None


def main(model_name: str) -> None:
    configure_logging()
    analyzer = Analyzer.load(model_name)
    probes = YAML(typ="safe").load(READY_DIRECTORY.parent / "benchmarks/leak_probes.yaml")
    metrics = score_test_split(analyzer) | {
        "leak": measure_polarity_leak(analyzer.predict, parse_probe_clauses(probes["general"])),
        "cosmetics": score_cosmetics(analyzer),
        "asap": score_asap(analyzer),
    }
    write_json(METRICS_DIRECTORY / f"{model_name}.json", metrics)


if __name__ == "__main__":
    main(sys.argv[1])
