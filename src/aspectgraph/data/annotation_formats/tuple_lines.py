"""Read ASTE, ASQP and TASD files, whose lines are `sentence####[tuple, ...]`."""

import ast
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from aspectgraph.data.annotation_formats.records import (
    SourceOpinion,
    SourceReview,
    read_nonblank_lines,
)
from aspectgraph.data.annotation_formats.tokens import (
    TokenizedText,
    find_words,
    is_tokenized_chinese,
)
from aspectgraph.data.annotation_formats.word_labels import build_word_opinion, locate_opinions
from aspectgraph.data.label_parsing import is_implicit_term
from aspectgraph.errors import UserError
from aspectgraph.schema import Span, is_chinese

TUPLE_LINE_PATTERN = re.compile(r"(.*)####\s*(\[.*)")

_EXPECTED_LINE = (
    "a sentence, ####, and a list such as [([0, 1], [2], 'POS')] or "
    "[['term', 'category', 'positive', 'opinion']]"
)
_MIN_OPINION_IN_TEXT_FRACTION = 0.9


class _TupleLine(NamedTuple):
    line_number: int
    sentence: str
    tuples: list[Sequence[Any]]


def read_tuple_lines(path: Path, encoding: str) -> list[SourceReview]:
    """Return the reviews of a file whose tuples all have token indices, or all have words."""
    lines = [
        _parse_line(path, line_number, line)
        for line_number, line in read_nonblank_lines(path, encoding)
    ]
    has_indices = any(_is_index_triplet(fields) for line in lines for fields in line.tuples)
    is_valid_tuple = _is_index_triplet if has_indices else _is_word_tuple
    for line in lines:
        if not all(map(is_valid_tuple, line.tuples)):
            raise _build_syntax_error(path, line.line_number)
    return _convert_index_lines(path, lines) if has_indices else _convert_word_lines(lines)


def _parse_line(path: Path, line_number: int, line: str) -> _TupleLine:
    match = TUPLE_LINE_PATTERN.fullmatch(line)
    try:
        tuples = ast.literal_eval(match[2]) if match else None
    except SyntaxError, ValueError:
        tuples = None
    has_tuples = isinstance(tuples, list) and all(isinstance(item, list | tuple) for item in tuples)
    if not (match and has_tuples):
        raise _build_syntax_error(path, line_number)
    return _TupleLine(line_number=line_number, sentence=match[1].strip(), tuples=tuples or [])


def _build_syntax_error(path: Path, line_number: int) -> UserError:
    return UserError(f"{path}, line {line_number}: expected {_EXPECTED_LINE}")


def _is_index_triplet(fields: Sequence[Any]) -> bool:
    return len(fields) == 3 and all(
        isinstance(indices, list | tuple) and all(isinstance(index, int) for index in indices)
        for indices in fields[:2]
    )


def _is_word_tuple(fields: Sequence[Any]) -> bool:
    return len(fields) in (3, 4) and all(isinstance(field, str) for field in fields)


def _convert_index_lines(path: Path, lines: Sequence[_TupleLine]) -> list[SourceReview]:
    has_character_indices = _has_character_indices(lines)
    reviews = []
    for line_number, sentence, triplets in lines:
        tokens = (
            TokenizedText.from_characters(sentence)
            if has_character_indices
            else TokenizedText.from_tokens(sentence.split())
        )
        try:
            opinions = [
                SourceOpinion(
                    polarity=str(polarity),
                    term=_get_index_span(tokens, term_indices),
                    opinion=_get_index_span(tokens, opinion_indices),
                )
                for term_indices, opinion_indices, polarity in triplets
            ]
        except ValueError as error:
            raise UserError(f"{path}, line {line_number}: {error}") from None
        opinions = [opinion for opinion in opinions if opinion.term or opinion.opinion]
        reviews.append(SourceReview(line_number=line_number, text=tokens.text, opinions=opinions))
    return reviews


def _has_character_indices(lines: Sequence[_TupleLine]) -> bool:
    """Return whether the file is untokenized Chinese, with indices too large for its tokens."""
    sentences = [line.sentence for line in lines]
    if not is_chinese(sentences) or is_tokenized_chinese(sentences):
        return False
    labelled_lines = [line for line in lines if line.tuples]
    overflow_count = sum(
        any(
            index >= len(line.sentence.split())
            for term_indices, opinion_indices, _ in line.tuples
            for index in (*term_indices, *opinion_indices)
        )
        for line in labelled_lines
    )
    return 2 * overflow_count > len(labelled_lines)


def _get_index_span(tokens: TokenizedText, indices: Sequence[int]) -> Span | None:
    """`indices` lists every token, or the first and the last. None or -1 is an implicit span."""
    return tokens.get_span(min(indices), max(indices)) if set(indices) - {-1} else None


def _convert_word_lines(lines: Sequence[_TupleLine]) -> list[SourceReview]:
    has_opinion_triplets = _has_opinion_triplets(lines)

    def convert_tuple(
        term: str, second_field: str, polarity: str, opinion: str = ""
    ) -> SourceOpinion:
        if has_opinion_triplets and not opinion:
            return build_word_opinion(term, "", polarity, second_field)
        return build_word_opinion(term, second_field, polarity, opinion)

    return locate_opinions(
        [
            SourceReview(
                line_number=line.line_number,
                text=line.sentence,
                opinions=[convert_tuple(*fields) for fields in line.tuples],
            )
            for line in lines
        ]
    )


def _has_opinion_triplets(lines: Sequence[_TupleLine]) -> bool:
    """Return whether a triplet's second field is the opinion (ASTE), not the category (TASD)."""
    is_in_text = [
        bool(find_words(line.sentence, fields[1]))
        for line in lines
        for fields in line.tuples
        if len(fields) == 3 and not is_implicit_term(fields[1])
    ]
    return sum(is_in_text) > _MIN_OPINION_IN_TEXT_FRACTION * len(is_in_text)
