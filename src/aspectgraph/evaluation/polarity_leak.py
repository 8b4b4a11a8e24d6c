"""Measure how often a clause takes the polarity of the clause beside it."""

from collections.abc import Callable, Iterable, Sequence
from itertools import permutations
from typing import Any, NamedTuple

from aspectgraph.inference.results import Result


class ProbeClause(NamedTuple):
    text: str
    category: str
    polarity: str


def parse_probe_clauses(texts_by_category: dict[str, list[list[str]]]) -> list[ProbeClause]:
    """Convert a mapping from each category to its positive texts and its negative texts."""
    return [
        ProbeClause(text=text, category=category, polarity=polarity)
        for category, text_lists in texts_by_category.items()
        for polarity, texts in zip(("positive", "negative"), text_lists, strict=True)
        for text in texts
    ]


def has_only_polarity(result: Result, category: str, polarity: str) -> bool:
    """Return whether `result` has an opinion on `category`, and all of them have `polarity`."""
    polarities = {opinion.polarity for opinion in result.opinions if opinion.aspect == category}
    return polarities == {polarity}


def measure_polarity_leak(
    predict: Callable[[Iterable[str]], list[Result]], clauses: Sequence[ProbeClause]
) -> dict[str, Any]:
    """Join every two clauses of opposite polarity and different category, in both orders.

    Only clauses that `predict` gets right on their own are joined. A pair is wrong if either
    category is then missing or has another polarity.
    """
    results = predict(clause.text for clause in clauses)
    correct_clauses = [
        clause
        for clause, result in zip(clauses, results, strict=True)
        if has_only_polarity(result, clause.category, clause.polarity)
    ]
    pairs = [
        (first, second)
        for first, second in permutations(correct_clauses, 2)
        if first.polarity != second.polarity and first.category != second.category
    ]
    pair_results = predict(f"{first.text}，{second.text}" for first, second in pairs)
    wrong_count = sum(
        not all(has_only_polarity(result, clause.category, clause.polarity) for clause in pair)
        for pair, result in zip(pairs, pair_results, strict=True)
    )
    return {
        "clauses": len(clauses),
        "correct_clauses": len(correct_clauses),
        "pairs": len(pairs),
        "wrong_pairs": wrong_count,
        "wrong_percent": round(100 * wrong_count / len(pairs), 2) if pairs else None,
    }
