"""Decoding and scoring of extracted opinions, without a model."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from aspectgraph.evaluation.bootstrap import bootstrap_match_scores, compute_interval
from aspectgraph.evaluation.tuple_metrics import compute_match_scores, count_matches
from aspectgraph.inference.span_decoding import decode_span_pairs
from aspectgraph.schema import ABSENT, NEGATIVE, POSITIVE, OpinionTuple
from aspectgraph.text.span_links import (
    _QUERY_WIDTH,
    LINK_WIDTH,
    MAX_SPAN_TOKENS,
    SPAN_TYPE_COUNT,
    SpanPair,
    compute_link_logits,
    find_candidate_links,
    index_links,
)
from aspectgraph.text.windows import TokenizedReview
from helpers import seeded

TERM_TYPE, OPINION_TYPE = range(SPAN_TYPE_COUNT)
CHARACTER_COUNT = 10
TOKEN_COUNT = CHARACTER_COUNT + 2  # one token per character, plus a start and an end token
PADDED_TOKEN_COUNT = TOKEN_COUNT + 3
MAX_SPAN_START = 300

span_start_lists = st.lists(st.integers(0, MAX_SPAN_START), max_size=8)


def build_review(character_count):
    character_offsets = [(index, index + 1) for index in range(character_count)]
    return TokenizedReview(
        ids=np.zeros(character_count + 2),
        offsets=np.array([(0, 0), *character_offsets, (character_count, character_count)]),
        window_lengths=[character_count + 2],
    )


def decode_spans(*, term_logits=None, opinion_logits=None, link_logit=1):
    """Decode one review from the logits of its (start, end) token spans.

    Every other span has a negative logit, and every link has `link_logit`.
    """
    span_logits = np.full((PADDED_TOKEN_COUNT, MAX_SPAN_TOKENS, SPAN_TYPE_COUNT), -9.0)
    for span_type, logit_by_span in [(TERM_TYPE, term_logits), (OPINION_TYPE, opinion_logits)]:
        for (start, end), logit in (logit_by_span or {}).items():
            span_logits[start, end - start - 1, span_type] = logit
    # With zero queries and keys, a link's logit is the score of its gap bucket.
    link_vectors = np.zeros((PADDED_TOKEN_COUNT, 1, LINK_WIDTH))
    link_vectors[..., 2 * _QUERY_WIDTH :] = link_logit
    reviews = [build_review(CHARACTER_COUNT)]
    (pairs,) = decode_span_pairs(reviews, span_logits[None], link_vectors[None])
    return pairs


def test_decoding_keeps_higher_scoring_of_overlapping_spans():
    pairs = decode_spans(opinion_logits={(1, 3): 1, (2, 5): 2, (5, 6): 1})

    assert pairs == [
        SpanPair(term_span=None, opinion_span=(2, 5)),
        SpanPair(term_span=None, opinion_span=(5, 6)),
    ]


def test_decoding_drops_spans_on_special_tokens_or_padding():
    invalid_span_logits = {(0, 2): 9, (9, 12): 9, (10, 14): 9, (12, 13): 9}

    pairs = decode_spans(opinion_logits=invalid_span_logits | {(9, 11): 1})

    assert pairs == [SpanPair(term_span=None, opinion_span=(9, 11))]


@pytest.mark.parametrize(("link_logit", "expected_term_span"), [(1, (1, 3)), (-1, None)])
def test_decoding_pairs_term_with_opinions_only_if_linked(link_logit, expected_term_span):
    pairs = decode_spans(
        term_logits={(1, 3): 1}, opinion_logits={(3, 5): 1, (6, 8): 1}, link_logit=link_logit
    )

    assert pairs == [
        SpanPair(term_span=expected_term_span, opinion_span=(3, 5)),
        SpanPair(term_span=expected_term_span, opinion_span=(6, 8)),
    ]


def test_decoding_keeps_term_that_links_only_to_itself():
    assert decode_spans(term_logits={(1, 3): 1}) == [SpanPair(term_span=(1, 3), opinion_span=None)]


@seeded
@given(st.lists(st.integers(0, 30), min_size=1, max_size=4), st.integers(0, 1000))
def test_decoding_does_not_depend_on_batch_or_padding(character_counts, seed):
    reviews = [build_review(count) for count in character_counts]
    generator = np.random.default_rng(seed)
    batch_shape = (len(reviews), max(review.token_count for review in reviews))
    span_logits = generator.normal(-2, size=(*batch_shape, MAX_SPAN_TOKENS, SPAN_TYPE_COUNT))
    link_vectors = generator.normal(size=(*batch_shape, 2, LINK_WIDTH))

    pairs_by_review = decode_span_pairs(reviews, span_logits, link_vectors)

    for row, review in enumerate(reviews):
        unpadded = np.s_[row : row + 1, : review.token_count]
        expected = decode_span_pairs([review], span_logits[unpadded], link_vectors[unpadded])
        assert [pairs_by_review[row]] == expected


@seeded
@given(span_start_lists, span_start_lists)
def test_candidate_links_score_equally_in_training_and_prediction(term_starts, opinion_starts):
    span_length, nearby_distance = 2, 40
    term_spans = [(start, start + span_length) for start in sorted(set(term_starts))]
    opinion_spans = [(start, start + span_length) for start in sorted(set(opinion_starts))]

    links = find_candidate_links(term_spans, opinion_spans)

    required_links = {
        SpanPair(term_span=term_span, opinion_span=opinion_span)
        for term_span in term_spans
        for opinion_span in (None, *opinion_spans)
        if opinion_span is None or abs(term_span[0] - opinion_span[0]) < nearby_distance
    }
    assert required_links <= set(links)

    # Training passes a tensor. Prediction passes an array with an axis of ensemble members.
    token_count = MAX_SPAN_START + span_length + 1
    link_vectors = np.random.default_rng(0).normal(size=(token_count, LINK_WIDTH))
    link_indices = index_links(links)
    training_logits = compute_link_logits(
        torch.from_numpy(link_vectors), torch.from_numpy(link_indices)
    )
    prediction_logits = compute_link_logits(link_vectors[:, None], link_indices).sum(-1)
    assert prediction_logits.tolist() == pytest.approx(training_logits.tolist())


def test_extraction_metrics_compare_only_their_fields():
    complete = OpinionTuple(term_span=(0, 2), opinion_span=(2, 4), category_index=0, label=POSITIVE)
    termless = OpinionTuple(term_span=None, opinion_span=(5, 7), category_index=1, label=NEGATIVE)
    conflict = OpinionTuple(term_span=(5, 7), opinion_span=None, category_index=0, label=ABSENT)
    spanless = OpinionTuple(term_span=None, opinion_span=None, category_index=1, label=NEGATIVE)
    gold = [[complete, termless], [complete, conflict], []]
    predicted = [
        [complete._replace(opinion_span=(2, 5)), termless],
        [complete._replace(label=NEGATIVE), conflict._replace(label=NEGATIVE)],
        [spanless],
    ]

    counts = count_matches(gold, predicted)

    assert compute_match_scores(counts.sum(0)) == {
        "extraction.term_f1": 100,
        "extraction.term_polarity_f1": 40,
        "extraction.tuple_f1": 25,
    }
    assert compute_interval(bootstrap_match_scores([counts])["extraction.tuple_f1"]) == [0, 50]
