"""Parse one row of a long table as an annotation."""

import logging

from aspectgraph.data.aspect_layout import AspectLayout, find_category_column
from aspectgraph.data.column_names import ASPECT_COLUMN_NAMES, POLARITY_COLUMN_NAMES
from aspectgraph.data.label_parsing import normalize_cell
from aspectgraph.data.source_files import require_label
from aspectgraph.data.span_columns import SpanColumns
from aspectgraph.data.tables import Row, Table
from aspectgraph.errors import UserError
from aspectgraph.schema import CONFLICT, Annotation, Span

logger = logging.getLogger(__name__)

_TERM_LAYOUTS = (AspectLayout.TERMS, AspectLayout.TERMS_AND_CATEGORIES)


class AnnotationParser:
    """Parses the rows of one long table.

    Attributes:
        aspect_column: The column `aspect`, whether it contains categories or terms.
        term_columns: The columns of the aspect term.
        opinion_columns: The columns of the opinion words.
    """

    def __init__(self, table: Table, layout: AspectLayout, zero_class: str) -> None:
        self._table = table
        self._layout = layout
        self._zero_class = zero_class
        self._polarity_column = table.require_column(*POLARITY_COLUMN_NAMES)
        self._category_column = find_category_column(table, layout)
        self.aspect_column = table.find_column(ASPECT_COLUMN_NAMES)
        self.term_columns = SpanColumns.for_terms(table, layout in _TERM_LAYOUTS)
        self.opinion_columns = SpanColumns.for_opinions(table)
        if not self._category_column and not any(self.term_columns):
            table.require_column(*ASPECT_COLUMN_NAMES)  # raises the error for a missing column

    def parse_row(self, row: Row) -> Annotation | None:
        """Return the row's annotation, or None if its label is blank or "not mentioned"."""
        polarity = self.parse_polarity(row)
        if polarity is None:
            if opinion_words := self.opinion_columns.get_words(row):
                message = f"skipped {opinion_words}, which has no {self._polarity_column}"
                logger.warning("%s", self._table.build_error(row.line_number, message))
            return None
        has_category = bool(self._get_category(row))
        term_span = self._parse_span(row, self.term_columns, is_required=not has_category)
        opinion_span = self._parse_span(row, self.opinion_columns, is_required=False)
        return self.build_annotation(row, polarity, term_span, opinion_span)

    def parse_polarity(self, row: Row) -> str | None:
        """Return a polarity, CONFLICT for a conflicting term, or None if the row is no opinion.

        Raises:
            UserError: The polarity is invalid, or is blank although the row has an aspect.
        """
        value = normalize_cell(row.cells[self._polarity_column])
        is_not_mentioned = row.cells.get("status") == "not_mentioned"
        if not value and not is_not_mentioned and (aspect := self._get_aspect(row)):
            message = f"{aspect} has no {self._polarity_column}"
            raise self._table.build_error(row.line_number, message)
        if value == CONFLICT:
            return "neutral" if self._get_category(row) else CONFLICT
        class_name = require_label(self._table, row, self._polarity_column, self._zero_class)
        if class_name == "absent":
            return None
        if not row.text.strip():
            raise self._build_blank_cell_error(row, self._table.text_column)
        return class_name

    def build_annotation(
        self, row: Row, polarity: str, term_span: Span | None, opinion_span: Span | None
    ) -> Annotation:
        """Return the annotation with the row's category.

        Raises:
            UserError: The row has no category, and the table or the lack of spans requires one.
        """
        category = self._get_category(row)
        may_lack_category = self._layout in (AspectLayout.TERMS, AspectLayout.OPTIONAL_CATEGORIES)
        if not category and not (may_lack_category and (term_span or opinion_span)):
            column = self._category_column or self.term_columns.term or "term"
            raise self._build_blank_cell_error(row, column)
        return Annotation(
            category=category or None,
            polarity=polarity,
            term_span=term_span,
            opinion_span=opinion_span,
        )

    def _get_category(self, row: Row) -> str:
        return row.cells[self._category_column].strip() if self._category_column else ""

    def _get_aspect(self, row: Row) -> str:
        """Return the cell `aspect` or, in a table without one, the category or the term."""
        if self.aspect_column and self._layout is not AspectLayout.TERMS_AND_CATEGORIES:
            return row.cells[self.aspect_column].strip()
        return self._get_category(row) or self.term_columns.get_words(row)

    def _parse_span(self, row: Row, span_columns: SpanColumns, is_required: bool) -> Span | None:
        """Return the row's span in `span_columns`, or None if its cells are blank.

        Public datasets contain a few invalid spans, so an invalid or ambiguous span is an error
        only if `is_required`. Otherwise it is logged and dropped.
        """
        try:
            return span_columns.require_single_span(row, span_columns.get_spans(row))
        except ValueError as error:
            row_error = self._table.build_error(row.line_number, str(error))
            if is_required:
                raise row_error from None
            logger.warning("%s; the label is kept without the span", row_error)
            return None

    def _build_blank_cell_error(self, row: Row, column: str) -> UserError:
        message = f"an opinion has no {column}; fill in this cell, or clear {self._polarity_column}"
        return self._table.build_error(row.line_number, message)
