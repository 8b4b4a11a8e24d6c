"""Read the rows below a sheet's header: reject malformed ones, and skip those without a review."""

import logging
import re
from collections.abc import Iterator

from aspectgraph.data.cell_kinds import (
    has_values,
    is_prose,
    is_sentence,
    is_value,
    select_nonblank_cells,
)
from aspectgraph.data.file_readers import RawRow
from aspectgraph.data.header_detection import get_column_cells
from aspectgraph.data.sheet_layout import SheetLayout
from aspectgraph.errors import UserError

logger = logging.getLogger(__name__)

_MAX_SUBHEADER_ROWS = 2
_MAX_LABEL_LENGTH = 100
# No review reads like this, so it marks a total or a footer even in the text column.
_TOTAL_PATTERN = re.compile(
    r"\W*(?:合\s*[计計]|[总總小共][计計]|(?:grand |sub)?total)[\W\d条條行]*"
    r"|共[计有]?\s*\d+\s*[条條行](?:评价|评论|记录|数据)?\W*|第\s*\d+\s*页\W*共.*"
    r"|(?:(?:导出|制表|生成|审核)(?:时间|日期|人)|数据来源)\s*[:：].*|```",
    re.IGNORECASE | re.DOTALL,
)
# A review can read like this, so it counts only in another column.
_SUMMARY_LABEL_PATTERN = re.compile(
    rf"{_TOTAL_PATTERN.pattern}|(?:.+ )?(?:汇总|总数|平均[值分]?|[好差]评率|sum|average)[\W\d]*"
    r"|.{0,10}[合总小]计.{0,10}|(?:备?注|说明)\s*[:：].*|以上数据.*|(?:导出|制表|生成)(?:时间|日期|人)",
    re.IGNORECASE | re.DOTALL,
)
_COUNT_PATTERN = re.compile(r"\d ?(?:[条條]|reviews)")
_UNIT_PATTERN = re.compile(
    r"[(（].{1,12}[)）]|单位(?:[:：].*)?|\d[\-~到]\d+[星分]?|[星分元个条件次天%/\-—]+|[必选]填"
    r"|文本|文字|字符串?|数字|数值|整数|日期|[ymdhs年月日/\-: ]{5,}"
    r'|units?|text|string|str|int|integer|float|number|date(?:time)?|\{"ImportId".*',
    re.IGNORECASE,
)


class RowReader:
    """Calling it streams the rows that contain reviews, with at most one cell per column."""

    def __init__(self, layout: SheetLayout) -> None:
        self._layout = layout
        self._column_count = len(layout.columns)
        self._text_indices = [layout.columns.index(column) for column in layout.text_columns]
        self._header_names = {cell.strip() for cell in layout.header}
        self._logged_line_numbers: set[int] = set()  # a table is read more than once

    def __call__(self) -> Iterator[RawRow]:
        # In delimited text, a line that ends at or before the text column was cut by an unquoted
        # line break, unless it is the last line.
        min_cell_count = min(self._text_indices[0] + 2, self._column_count)
        truncated_line_number = None
        for row in self._read_review_rows():
            if truncated_line_number is not None:
                raise self._build_error(
                    truncated_line_number,
                    f"fewer cells than the {self._column_count} headers; "
                    "quote any review that contains a line break",
                )
            if delimiter := self._layout.sheet.delimiter:
                self._reject_merged_lines(row, delimiter)
                if len(row.cells) < min_cell_count:
                    truncated_line_number = row.line_number
            if len(row.cells) > self._column_count:
                row = self._drop_blank_extra_cells(row)
            yield row

    def _read_review_rows(self) -> Iterator[RawRow]:
        header_line_number = self._layout.header_line_number
        is_spreadsheet = self._layout.sheet.is_spreadsheet
        is_below_header = is_spreadsheet and header_line_number > 0
        for row in self._layout.sheet.read_rows():
            if row.line_number <= header_line_number or not self._has_data(row):
                continue
            is_below_header = is_below_header and self._is_subheader(row)
            if is_below_header:
                self._log_skipped_row(row, "units or a second header")
            elif is_spreadsheet and self._is_summary(row.cells):
                self._log_skipped_row(row, "a total or a footer")
            else:
                yield row

    def _has_data(self, row: RawRow) -> bool:
        if self._column_count == 1:
            return bool(row.cells)  # with one column, an empty cell is an empty review
        return any(map(str.strip, row.cells)) and not self._is_repeated_header(row)

    def _is_repeated_header(self, row: RawRow) -> bool:
        """Return whether `row` repeats the header, as it does in concatenated exports.

        Raises:
            UserError: It has the same names in another order.
        """
        if row.cells[-1].strip() not in self._header_names:
            return False
        names = [cell.strip().strip('\ufeff"') for cell in row.cells]
        if set(names) != self._header_names:
            return False
        if names != [cell.strip() for cell in self._layout.header]:
            message = "a second header has the columns in another order; save each table as a file"
            raise self._build_error(row.line_number, message)
        return True

    def _is_subheader(self, row: RawRow) -> bool:
        """Return whether `row` has units, or describes columns that contain values below it."""
        last_line_number = self._layout.header_line_number + _MAX_SUBHEADER_ROWS
        if row.line_number > last_line_number:
            return False
        if self._column_count == 1:  # a header cell that is merged over rows is repeated
            return self._layout.sheet.title is not None and row.cells == self._layout.header
        if all(_UNIT_PATTERN.fullmatch(cell.strip()) for cell in select_nonblank_cells(row.cells)):
            return True
        rows_below = [
            sample_row
            for sample_row in self._layout.sheet.leading_rows
            if sample_row.line_number > row.line_number
        ]
        descriptions = {
            cell
            for index, cell in enumerate(row.cells)
            if index not in self._text_indices and has_values(get_column_cells(rows_below, index))
        }
        return (
            sum(map(is_prose, descriptions)) >= 2
            and not any(map(is_value, descriptions))
            and not any(map(is_sentence, self._get_texts(row.cells)))
        )

    def _is_summary(self, cells: list[str]) -> bool:
        """Return whether the row begins with a label such as 合计, and has no review."""
        label = next(filter(str.strip, cells), "")
        if not _SUMMARY_LABEL_PATTERN.fullmatch(label[:_MAX_LABEL_LENGTH]):
            return False
        texts = self._get_texts(cells)
        if label in texts:
            return len(label) <= _MAX_LABEL_LENGTH and bool(_TOTAL_PATTERN.fullmatch(label))
        # In a total, the text column can have counts, such as 好评6条.
        return all(
            not is_prose(text)
            or _TOTAL_PATTERN.fullmatch(text[:_MAX_LABEL_LENGTH])
            or _COUNT_PATTERN.search(text)
            for text in texts
        )

    def _get_texts(self, cells: list[str]) -> list[str]:
        return select_nonblank_cells([cells[i] for i in self._text_indices if i < len(cells)])

    def _reject_merged_lines(self, row: RawRow, delimiter: str) -> None:
        """Raise a UserError if two stray quotation marks turned several rows into one cell."""
        lines = _split_aligned_lines(row.cells, delimiter, self._column_count)
        if lines and self._column_count > 1 and self._are_table_rows(lines, delimiter):
            raise self._build_error(
                row.line_number,
                f"a quotation mark joins {len(lines)} rows into one cell; "
                'enclose the cell in quotes and double each " inside it',
            )

    def _are_table_rows(self, lines: list[list[str]], delimiter: str) -> bool:
        """Return whether aligned `lines` are rows, rather than a review that has delimiters."""
        if delimiter == "\t":
            return True
        if lines[1][0] == "1" and lines[0][0] not in ("0", "1"):  # a numbered list in the review
            return False
        if any(map(is_value, lines[0])):
            return any(all(map(is_value, column)) for column in zip(*lines, strict=False))
        # Without ids or dates, the evidence is that no other row needed quotation marks.
        has_quoted_rows = any(
            delimiter in "".join(row.cells)
            and not _split_aligned_lines(row.cells, delimiter, self._column_count)
            for row in self._layout.sheet.leading_rows
        )
        return len(lines) > 2 and not has_quoted_rows

    def _drop_blank_extra_cells(self, row: RawRow) -> RawRow:
        if select_nonblank_cells(row.cells[self._column_count :]):
            hint = (
                "quote any review that contains the delimiter"
                if self._layout.sheet.delimiter
                else "add a header to each column"
            )
            message = f"{len(row.cells)} cells under {self._column_count} headers; {hint}"
            raise self._build_error(row.line_number, message)
        return row._replace(cells=row.cells[: self._column_count])

    def _log_skipped_row(self, row: RawRow, contents: str) -> None:
        if row.line_number not in self._logged_line_numbers:
            self._logged_line_numbers.add(row.line_number)
            logger.info(
                "skipped %s, line %d: %s", self._layout.sheet.name, row.line_number, contents
            )

    def _build_error(self, line_number: int, message: str) -> UserError:
        return UserError(f"{self._layout.sheet.name}, line {line_number}: {message}")


def _split_aligned_lines(cells: list[str], delimiter: str, column_count: int) -> list[list[str]]:
    """Return the fields of a row's lines if it has several and each fills all columns."""
    text = delimiter.join(cells)
    if "\n" not in text and "\r" not in text:
        return []
    lines = [line.split(delimiter) for line in text.splitlines() if line]
    is_aligned = all(
        len(fields) >= column_count and not any(fields[column_count:]) for fields in lines
    )
    return lines if is_aligned and len(lines) > 1 else []
