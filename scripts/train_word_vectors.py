"""Build the word vectors of `text/word_vectors.py` from unlabelled reviews.

The vectors are the left singular vectors of the positive pointwise mutual information (PPMI) of
words in the same or in adjacent phrases. A context this wide groups words by topic. The
directions that separate product domains are then removed.
"""

import argparse
from itertools import batched, chain
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd
from tokenizers import Tokenizer, models, trainers

from aspectgraph.data.catalogue import GENERAL_NAME, get_bundled_directory
from aspectgraph.data.download import fetch_general_texts
from aspectgraph.data.general import (
    WRITTEN_ID_PREFIX,
    SourceText,
    read_label_rows,
    read_source_texts,
)
from aspectgraph.text.normalization import normalize_text
from aspectgraph.text.word_vectors import PHRASE_PATTERN, VECTORS_DIRECTORY, WordVectors

VOCABULARY_SIZE = 24_000
VECTOR_WIDTH = 128
MAX_TOKEN_LENGTH = 4
MAX_VOCABULARY_PHRASES_PER_REVIEW = 10  # or the long restaurant reviews would dominate
ADJACENT_PHRASE_WEIGHT = 0.5  # relative to the same phrase
CONTEXT_SMOOTHING = 0.75  # the exponent that keeps rare contexts from dominating the PPMI
HALF_WEIGHT_FREQUENCY = 1e-3  # a word of this relative frequency has the weight 0.5
_PHRASES_PER_BATCH = 20_000


def read_reviews(text_paths: list[Path]) -> list[SourceText]:
    """Return the public reviews, and the general corpus's written reviews as one more domain."""
    sources = read_source_texts(text_paths) if text_paths else fetch_general_texts()
    written_rows = read_label_rows(get_bundled_directory(GENERAL_NAME) / "written.csv")
    written = (SourceText(text=row["text"], domain=WRITTEN_ID_PREFIX) for row in written_rows)
    return [*sources.values(), *dict.fromkeys(written)]


def train_tokenizer(phrases_by_review: list[list[str]]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY_SIZE, max_token_length=MAX_TOKEN_LENGTH, show_progress=False
    )
    tokenizer.train_from_iterator(
        (phrases[:MAX_VOCABULARY_PHRASES_PER_REVIEW] for phrases in phrases_by_review), trainer
    )
    return tokenizer


def build_occurrences(phrases_by_review: list[list[str]], tokenizer: Tokenizer) -> sparse.csr_array:
    """Return the binary (phrases, vocabulary) matrix, with an empty row after each review."""
    phrases = chain.from_iterable([*phrases, ""] for phrases in phrases_by_review)
    token_ids: list[int] = []
    row_starts = [0]
    for batch in batched(phrases, _PHRASES_PER_BATCH):
        for encoding in tokenizer.encode_batch_fast(batch):
            token_ids += sorted(set(encoding.ids))
            row_starts.append(len(token_ids))
    return sparse.csr_array(
        (np.ones(len(token_ids), np.float32), token_ids, row_starts),
        shape=(len(row_starts) - 1, tokenizer.get_vocab_size()),
    )


def compute_ppmi(occurrences: sparse.csr_array) -> sparse.csr_array:
    same_counts = occurrences.T @ occurrences
    same_counts -= sparse.diags_array(same_counts.diagonal())
    next_counts = occurrences[:-1].T @ occurrences[1:]
    counts = (same_counts + ADJACENT_PHRASE_WEIGHT * (next_counts + next_counts.T)).tocoo()
    totals = counts.sum(1)
    context_probabilities = totals**CONTEXT_SMOOTHING / (totals**CONTEXT_SMOOTHING).sum()
    expected_counts = totals[counts.row] * context_probabilities[counts.col]
    counts.data = np.log(counts.data / expected_counts).clip(min=0)
    counts.eliminate_zeros()
    return counts.tocsr()


def remove_domain_directions(vectors: np.ndarray, domain_word_weights: np.ndarray) -> np.ndarray:
    """Project out each domain's mean vector, or 色差 would be similar to any phrase on clothes."""
    basis, _ = np.linalg.qr((domain_word_weights @ vectors).T)  # (width, domains)
    return vectors - vectors @ basis @ basis.T


def train_word_vectors(reviews: list[SourceText]) -> WordVectors:
    phrases_by_review = [PHRASE_PATTERN.findall(normalize_text(review.text)) for review in reviews]
    tokenizer = train_tokenizer(phrases_by_review)
    occurrences = build_occurrences(phrases_by_review, tokenizer)
    # The singular values are dropped, so that no frequent topic dominates the similarity.
    vectors, _, _ = randomized_svd(
        compute_ppmi(occurrences), VECTOR_WIDTH, n_iter=3, random_state=0
    )
    frequencies = occurrences.sum(0) / occurrences.nnz
    weights = HALF_WEIGHT_FREQUENCY / (HALF_WEIGHT_FREQUENCY + frequencies)

    _, domain_indices = np.unique([review.domain for review in reviews], return_inverse=True)
    row_domains = domain_indices.repeat([len(phrases) + 1 for phrases in phrases_by_review])
    domain_counts = np.stack(
        [occurrences[row_domains == index].sum(0) for index in np.unique(domain_indices)]
    )
    vectors = remove_domain_directions(normalize(vectors), domain_counts * weights)
    return WordVectors(
        tokenizer=tokenizer,
        vectors=(vectors * 127 / abs(vectors).max()).round().astype(np.int8, order="C"),
        weights=weights.astype(np.float32),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "text_paths",
        nargs="*",
        type=Path,
        help="tables with a column review; by default, the general corpus's sources are downloaded",
    )
    parser.add_argument("--output-directory", type=Path, default=VECTORS_DIRECTORY)
    arguments = parser.parse_args()
    train_word_vectors(read_reviews(arguments.text_paths)).save(arguments.output_directory)


if __name__ == "__main__":
    main()
