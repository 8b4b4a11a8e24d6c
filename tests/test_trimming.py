"""Trimming of a final full stop and of leading sentences. See test_tuples.py for span offsets."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aspectgraph import Analyzer
from aspectgraph.inference.calibration import Calibration
from aspectgraph.inference.engine import ModelOutput
from aspectgraph.inference.requests import PredictionRequest
from aspectgraph.inference.trimming import find_trimmed_spans
from aspectgraph.schema import POLARITY_COUNT
from helpers import seeded

OPINION_MARKER = "甜"


def trim_requests(requests):
    """Return the trimmed texts, for a stub model that detects an opinion at OPINION_MARKER."""

    def run_stub_model(pending_requests, spans):
        outputs = []
        for request, (start, end) in zip(pending_requests, spans, strict=True):
            output = ModelOutput(**dict.fromkeys(ModelOutput._fields))._replace(
                mention_logits=np.array([9.0 if OPINION_MARKER in request.text[start:end] else -9]),
                polarity_logits=np.zeros((1, POLARITY_COUNT)),
            )
            outputs.append((None, output))
        return outputs

    spans = find_trimmed_spans(requests, Calibration(class_counts=[[1, 1, 1, 1]]), run_stub_model)
    return [request.text[slice(*span)] for request, span in zip(requests, spans, strict=True)]


def test_trimming_removes_final_full_stop_and_leading_sentences_without_opinion():
    expected_by_text = {
        "很甜。": "很甜",
        "很甜. \r\n": "很甜",
        "很甜！": "很甜！",
        "到了。很甜": "很甜",
        "到了！！\n拆了……很甜。": "很甜",
        "他说“到了。”很甜": "很甜",
        "It came. So 甜.": "So 甜",
        "到了，很甜": "到了，很甜",
        "才3.5元很甜": "才3.5元很甜",
        "很甜。到了。也甜": "很甜。到了。也甜",
        "到了。拆了。": "拆了",  # the last sentence always remains
    }

    trimmed_texts = trim_requests([PredictionRequest(text=text) for text in expected_by_text])

    assert trimmed_texts == list(expected_by_text.values())


def test_trimming_keeps_offsets_of_given_terms_valid():
    requests = [
        PredictionRequest(text="到了。果子很甜。", term_spans=((3, 5),)),
        PredictionRequest(text="I like Acme Inc.", term_spans=((7, 16),)),
    ]

    assert trim_requests(requests) == ["到了。果子很甜", "I like Acme Inc."]


@seeded
@given(st.lists(st.text("甜到了，。！.\n ”", min_size=1, max_size=20), max_size=5))
def test_trimming_removes_no_opinion_and_does_not_depend_on_batch(texts):
    requests = [PredictionRequest(text=text) for text in texts]

    trimmed_texts = trim_requests(requests)

    for request, trimmed_text in zip(requests, trimmed_texts, strict=True):
        assert trimmed_text.count(OPINION_MARKER) == request.text.count(OPINION_MARKER)
        assert trim_requests([request]) == [trimmed_text]


@pytest.mark.parametrize("suffix", ["。", ".", "。\n"])
def test_final_full_stop_does_not_change_results(analyzer, citrus, suffix):
    texts = [text for text in citrus.texts[:60] if text[-1].isalnum()]

    results = analyzer.predict([text + suffix for text in texts])

    assert any(result.opinions for result in results)
    assert results == analyzer.predict(texts)


def test_model_without_trims_text_reads_final_full_stop(analyzer):
    untrimmed_analyzer = Analyzer(replace(analyzer.metadata, trims_text=False), analyzer.engine)

    result, full_stop_result = untrimmed_analyzer.predict(
        ["快递太慢", "快递太慢。"], ["口感"], assume_mentioned=True
    )

    assert full_stop_result != result
