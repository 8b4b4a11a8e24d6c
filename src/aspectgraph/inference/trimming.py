"""Remove the parts of a review that hold no opinion but would shift the model's other outputs.

A final full stop and leading sentences without an opinion are not shown to the model. Adding
either to a review therefore cannot change its opinions.
"""

import re
from collections.abc import Callable, Sequence

from aspectgraph.inference.calibration import Calibration
from aspectgraph.inference.engine import ModelOutput
from aspectgraph.inference.features import Example
from aspectgraph.inference.requests import PredictionRequest
from aspectgraph.schema import Span
from aspectgraph.text.normalization import SENTENCE_ENDS

# Runs the model on the given span of each request's text.
type SpanRunner = Callable[[list[PredictionRequest], list[Span]], list[tuple[Example, ModelOutput]]]

_TRAILING_CHARACTERS = "。.． \t\r\n\u3000"
_SENTENCE_BREAK_PATTERN = re.compile(rf"(?:[{SENTENCE_ENDS}]|\.(?=\s))[{SENTENCE_ENDS}.\s”’」）)]*")


def find_trimmed_spans(
    requests: Sequence[PredictionRequest], calibration: Calibration, run_model: SpanRunner
) -> list[Span]:
    """Return the span of each request's text that the model should read.

    Leading sentences are run on their own, until one has an opinion or only one remains.
    """
    spans = [_strip_text(request) for request in requests]
    # The start of a text with given terms stays, because their offsets refer to it.
    pending_indices = [index for index, request in enumerate(requests) if not request.term_spans]
    while True:
        sentence_by_index = {}
        for index in pending_indices:
            start, end = spans[index]
            sentence_break = _SENTENCE_BREAK_PATTERN.search(requests[index].text, start, end)
            if sentence_break and sentence_break.end() < end:
                sentence_by_index[index] = (start, sentence_break.end())
        if not sentence_by_index:
            return spans
        pending_requests = [requests[index] for index in sentence_by_index]
        # Each sentence is read as a review of its own would be, without its full stop.
        sentence_spans = [
            (start, start + _get_stripped_length(requests[index].text[start:end]))
            for index, (start, end) in sentence_by_index.items()
        ]
        outputs = run_model(pending_requests, sentence_spans)
        pending_indices = []
        for (index, (_, sentence_end)), (_, output) in zip(
            sentence_by_index.items(), outputs, strict=True
        ):
            if not _has_opinion(output, calibration):
                spans[index] = (sentence_end, spans[index][1])
                pending_indices.append(index)


def _strip_text(request: PredictionRequest) -> Span:
    term_ends = [end for _, end in request.term_spans]
    return 0, max([_get_stripped_length(request.text), *term_ends])


def _get_stripped_length(text: str) -> int:
    return len(text.rstrip(_TRAILING_CHARACTERS))


def _has_opinion(output: ModelOutput, calibration: Calibration) -> bool:
    if output.extracted is not None and output.extracted.pairs:
        return True
    mention = calibration.compute_probabilities(output.logits).mention
    if mention is None:
        return output.extracted is None  # the model neither detects nor extracts, so assume so
    return bool(mention.max() >= calibration.mention_threshold)
