"""Build a review's aspect graph from its terms or its cue words, never from its labels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from aspectgraph.files import read_parquet, write_parquet
from aspectgraph.schema import Corpus, Span
from aspectgraph.text.cues import Cue, normalize_words
from aspectgraph.text.pos_tagging import TaggedWords

_ANCHOR_TYPE = pa.struct([("start", pa.int32()), ("end", pa.int32())])
_NODE_TYPE = pa.struct([("aspect", pa.string()), ("anchors", pa.list_(_ANCHOR_TYPE))])
_EDGE_TYPE = pa.struct([("source", pa.string()), ("target", pa.string())])
_GRAPHS_SCHEMA = pa.schema(
    [("review", pa.int32()), ("nodes", pa.list_(_NODE_TYPE)), ("edges", pa.list_(_EDGE_TYPE))]
)


class AspectGraph(NamedTuple):
    """Every aspect is a node. Nodes without an anchor have no edges and are not listed."""

    anchors_by_aspect: dict[str, list[Span]]  # the spans of an aspect's cue words, or of a term
    edges: list[tuple[str, str]]  # aspects whose anchors coincide or are consecutive


def build_corpus_graphs(
    corpus: Corpus, tagged_reviews: Iterable[TaggedWords], cues: list[Cue]
) -> Iterator[AspectGraph]:
    """The `graph` stage, after `mine_cues`: yield the graph of every review in `corpus`."""
    if corpus.task.has_categories:
        return build_category_graphs(corpus.texts, tagged_reviews, cues)
    return (build_term_graph(review.text, review.term_spans) for review in corpus.reviews)


def build_term_graph(text: str, term_spans: Sequence[Span]) -> AspectGraph:
    """Chain the sorted `term_spans`. Two occurrences of one word are two nodes."""
    anchors_by_term = {f"{text[start:end]}@{start}": [(start, end)] for start, end in term_spans}
    return AspectGraph(anchors_by_aspect=anchors_by_term, edges=list(pairwise(anchors_by_term)))


def build_category_graphs(
    texts: Iterable[str], tagged_reviews: Iterable[TaggedWords], cues: list[Cue]
) -> Iterator[AspectGraph]:
    categories_by_word = defaultdict(list)
    for cue in cues:
        categories_by_word[cue.word].append(cue.category)
    for text, words in zip(texts, tagged_reviews, strict=True):
        anchors_by_category = defaultdict(list)
        category_groups = []  # the categories of each cue word, in text order
        word_spans = zip(words.starts, words.ends, strict=True)
        for word, span in zip(normalize_words(text, words), word_spans, strict=True):
            if categories := categories_by_word.get(word):
                category_groups.append(categories)
                for category in categories:
                    anchors_by_category[category].append(span)
        yield AspectGraph(
            anchors_by_aspect=dict(anchors_by_category), edges=_build_edges(category_groups)
        )


def _build_edges(category_groups: list[list[str]]) -> list[tuple[str, str]]:
    """Return the undirected edges within each group and between consecutive groups."""
    pairs = {pair for group in category_groups for pair in combinations(group, 2)}
    for previous_group, next_group in pairwise(category_groups):
        pairs.update(product(previous_group, next_group))
    return sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]})


def write_graphs(path: Path, graphs: Iterable[AspectGraph]) -> None:
    rows: Iterator[dict[str, Any]] = (
        {"review": index, "nodes": list(graph.anchors_by_aspect.items()), "edges": graph.edges}
        for index, graph in enumerate(graphs)
    )
    write_parquet(path, _GRAPHS_SCHEMA, rows)


def read_graphs(path: Path) -> Iterator[AspectGraph]:
    for row in read_parquet(path):
        yield AspectGraph(
            anchors_by_aspect={
                node["aspect"]: [(anchor["start"], anchor["end"]) for anchor in node["anchors"]]
                for node in row["nodes"]
            },
            edges=[(edge["source"], edge["target"]) for edge in row["edges"]],
        )
