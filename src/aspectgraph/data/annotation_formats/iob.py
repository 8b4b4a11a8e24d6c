"""Read PyABSA's IOB files, which have a token, its tag and a polarity on each line."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from aspectgraph.data.annotation_formats.records import (
    SourceOpinion,
    SourceReview,
    decode_class_indices,
)
from aspectgraph.data.annotation_formats.tokens import TokenizedText
from aspectgraph.data.file_readers import read_lines
from aspectgraph.errors import UserError
from aspectgraph.schema import CONFLICT, Span

# The token is missing if it is a space.
IOB_LINE_PATTERN = re.compile(r"(?:(\S.*?)\s+)?(O|[BI]-ASP)\s+(-?\w+)")
_PADDING_POLARITIES = ("-100", "-999")


class _TaggedToken(NamedTuple):
    line_number: int
    token: str
    tag: str
    polarity: str


def read_iob_sentences(path: Path, encoding: str) -> list[SourceReview]:
    """Return one review per sentence.

    PyABSA repeats a sentence for each of its terms, with a padding polarity on the other terms.
    Such repeats are merged. A term that never has a polarity is labelled CONFLICT, so it trains
    only extraction.
    """
    sentences = list(_read_sentences(path, encoding))
    outside_polarities = {
        token.polarity for tokens in sentences for token in tokens if token.tag == "O"
    }
    # Older files pad with -1, which is otherwise the polarity negative.
    padding_polarities = {*_PADDING_POLARITIES, *(outside_polarities & {"-1"})}
    reviews = []
    for _, repeats in groupby(sentences, lambda tokens: [token.token for token in tokens]):
        reviews.append(_merge_repeats(list(repeats), padding_polarities))
    return decode_class_indices(reviews)


def _read_sentences(path: Path, encoding: str) -> Iterator[list[_TaggedToken]]:
    numbered_lines = enumerate(map(str.strip, read_lines(path, encoding)), 1)
    for is_sentence, lines in groupby(numbered_lines, lambda item: bool(item[1])):
        tokens = [_parse_line(path, *line) for line in lines] if is_sentence else []
        if nonblank_tokens := [token for token in tokens if token.token]:
            yield nonblank_tokens


def _parse_line(path: Path, line_number: int, line: str) -> _TaggedToken:
    if not (match := IOB_LINE_PATTERN.fullmatch(line)):
        raise UserError(
            f"{path}, line {line_number}: expected a token, the tag B-ASP, I-ASP or O, and a "
            f"polarity; got {line!r}"
        )
    token, tag, polarity = match.groups("")
    return _TaggedToken(line_number=line_number, token=token, tag=tag, polarity=polarity)


def _merge_repeats(
    repeats: Sequence[Sequence[_TaggedToken]], padding_polarities: set[str]
) -> SourceReview:
    tokenized_text = TokenizedText.from_tokens(token.token for token in repeats[0])
    polarity_by_span: dict[Span, str] = {}
    for tokens in repeats:
        for first_index, last_index in _find_term_indices(tokens):
            span = tokenized_text.get_span(first_index, last_index)
            polarity = tokens[first_index].polarity
            if polarity in padding_polarities:
                polarity_by_span.setdefault(span, CONFLICT)
            else:
                polarity_by_span[span] = polarity
    return SourceReview(
        line_number=repeats[0][0].line_number,
        text=tokenized_text.text,
        opinions=[
            SourceOpinion(polarity=polarity, term=span)
            for span, polarity in sorted(polarity_by_span.items())
        ],
    )


def _find_term_indices(tokens: Sequence[_TaggedToken]) -> Iterator[tuple[int, int]]:
    """Yield the first and the last token index of each term. A term may lack its B-ASP."""
    tag_initials = "".join(token.tag[0] for token in tokens)
    for match in re.finditer("[BI]I*", tag_initials):
        yield match.start(), match.end() - 1
