"""Read files in which the placeholder `$T$` marks the term in its sentence."""

from collections.abc import Iterator
from itertools import batched
from pathlib import Path

from aspectgraph.data.annotation_formats.records import read_nonblank_lines
from aspectgraph.data.annotation_formats.tokens import CJK_SPACE_PATTERN
from aspectgraph.data.file_readers import GENERATED_HEADER_LINE_NUMBER, RawRow
from aspectgraph.errors import UserError
from aspectgraph.schema import Span

TERM_PLACEHOLDER = "$T$"

_LINES_PER_RECORD = 3  # the sentence, the term and the polarity


def read_placeholder_rows(path: Path, encoding: str) -> Iterator[RawRow]:
    """Yield a header, then one row per record.

    A record has three lines: a sentence in which `$T$` replaces the term, the term, and its
    polarity.
    """
    header = ["text", "term", "start", "end", "polarity"]
    yield RawRow(line_number=GENERATED_HEADER_LINE_NUMBER, cells=header)
    for numbered_lines in batched(read_nonblank_lines(path, encoding), _LINES_PER_RECORD):
        line_numbers, lines = zip(*numbered_lines, strict=True)
        if [TERM_PLACEHOLDER in line for line in lines] != [True, False, False]:
            raise UserError(
                f"{path}, line {line_numbers[0]}: expected three lines: a sentence with "
                f"{TERM_PLACEHOLDER}, the term, and its polarity"
            )
        sentence, term, polarity = (" ".join(line.split()) for line in lines)
        text, (start, end) = _substitute_term(sentence, term)
        cells = [text, text[start:end], str(start), str(end), polarity]
        yield RawRow(line_number=line_numbers[0], cells=cells)


def _substitute_term(sentence: str, term: str) -> tuple[str, Span]:
    """Replace the placeholder in `sentence` with `term`, and return the text and the term's span.

    These files put spaces between Chinese tokens. Real reviews have none, so they are removed.
    """
    spaced_text = sentence.replace(TERM_PLACEHOLDER, term)
    spaced_start = sentence.index(TERM_PLACEHOLDER)
    spaced_end = spaced_start + len(term)
    space_offsets = [match.start() for match in CJK_SPACE_PATTERN.finditer(spaced_text)]
    start = spaced_start - sum(offset < spaced_start for offset in space_offsets)
    end = spaced_end - sum(offset < spaced_end for offset in space_offsets)
    return CJK_SPACE_PATTERN.sub("", spaced_text), (start, end)
