"""How a prediction table stores text, and how the original text is restored from it."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from aspectgraph.data.file_readers import RawRow
from aspectgraph.errors import UserError

CHOICES_SHEET_TITLE = "choices"  # the hidden sheet with the drop-down lists
EXCEL_MAX_CELL_LENGTH = 32_767
# A longer cell is written once per review, or the table would grow with length × opinions.
_MAX_REPEATED_LENGTH = 2000
_PREVIEW_LENGTH = 20
_REFERENCE_PATTERN = re.compile(r"…\[full text in another row: ([0-9a-f]{12})\]\Z")
# Matches a cell that starts like a formula, but not a signed number such as -1. Leading
# apostrophes match too, so that the escape can be reversed.
_FORMULA_PATTERN = re.compile(r"'*\s*[=+\-@＝＋－＠](?!\d+(\.\d+)?\Z)")


def escape_formula(cell: Any) -> Any:
    """Prefix `'` to a CSV cell that a spreadsheet would evaluate."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA_PATTERN.match(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA_PATTERN.match(cell, 1) else cell


def has_shifted_offsets(text: str, cell_by_column: Mapping[str, str]) -> bool:
    """Return whether a row's offsets select its evidence only after `text` is unescaped."""
    start, end, evidence = (cell_by_column.get(name, "") for name in ("start", "end", "evidence"))
    if not (start.isdecimal() and end.isdecimal()):
        return False
    span = slice(int(start), int(end))
    return text[span] != evidence and unescape_formula(text)[span] == unescape_formula(evidence)


def abbreviate_repeats(review_rows: Iterable[Sequence[Any]]) -> Iterator[list[Any]]:
    """Replace a long cell with a reference, if an earlier row of the review has it in full."""
    reference_by_cell: dict[tuple[int, str], str] = {}
    for row in review_rows:
        cells = list(row)
        for column_index, cell in enumerate(row):
            if isinstance(cell, str) and len(cell) > _MAX_REPEATED_LENGTH:
                if reference := reference_by_cell.get((column_index, cell)):
                    cells[column_index] = reference
                else:
                    reference_by_cell[column_index, cell] = (
                        f"{cell[:_PREVIEW_LENGTH]}…[full text in another row: {_hash_cell(cell)}]"
                    )
        yield cells


def expand_references(
    table_name: str, read_rows: Callable[[], Iterable[RawRow]]
) -> Iterator[RawRow]:
    """Yield the rows with the cells that `abbreviate_repeats` replaced, in any row order."""
    cell_by_digest: dict[str, str] | None = None  # read only if there is a reference
    for row in read_rows():
        cells = list(row.cells)
        for column_index, cell in enumerate(row.cells):
            if not (cell.endswith("]") and (match := _REFERENCE_PATTERN.search(cell))):
                continue
            if cell_by_digest is None:
                cell_by_digest = _index_long_cells(read_rows())
            if match[1] not in cell_by_digest:
                raise UserError(
                    f"{table_name}, line {row.line_number}: the row with this long review's full "
                    "text was deleted or edited; restore it"
                )
            cells[column_index] = cell_by_digest[match[1]]
        yield row._replace(cells=cells)


def _index_long_cells(rows: Iterable[RawRow]) -> dict[str, str]:
    return {
        _hash_cell(cell): cell
        for row in rows
        for cell in row.cells
        if len(cell) > _MAX_REPEATED_LENGTH
    }


def _hash_cell(cell: str) -> str:
    """Hash the part of `cell` that an Excel sheet keeps."""
    return hashlib.sha256(cell[:EXCEL_MAX_CELL_LENGTH].encode()).hexdigest()[:12]
