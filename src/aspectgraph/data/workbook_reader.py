"""Read the sheets of an Excel or OpenDocument workbook as rows of strings."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from aspectgraph.data.file_readers import RawRow, format_cell

_FILE_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # ZIP, and the container of .xls
_WORKBOOK_MEMBER = "xl/workbook.xml"
_RELATIONSHIPS_MEMBER = "xl/_rels/workbook.xml.rels"
_RELATIONSHIP_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"
# A formula without a result. One whose result is the empty string has the type "str".
_UNCACHED_FORMULA_PATTERN = re.compile(
    rb'<c r="(?P<column>[A-Z]+)(?P<row>\d+)"(?![^>]*t="str")[^>]*>'
    rb"<f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>|(?P<zero><v>0</v>))?</c>"
)


def is_workbook(path: Path) -> bool:
    """Return whether the file is a workbook. Exports often have the wrong suffix."""
    with path.open("rb") as file:
        return file.read(4).startswith(_FILE_SIGNATURES)


def read_sheet_visibility(path: Path) -> dict[str, bool]:
    """Map the title of each worksheet to whether it is visible."""
    with _open_workbook(path) as workbook:
        return {
            sheet.name: sheet.visible == SheetVisibleEnum.Visible
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet
        }


def read_sheet_rows(path: Path, title: str) -> Iterator[RawRow]:
    """Yield a sheet's rows. A cell that is merged over several rows is repeated in each."""
    with _open_workbook(path) as workbook:
        has_merged_cells = path.suffix.lower() != ".ods"  # calamine does not read them there
        sheet = workbook.get_sheet_by_name(title, load_merged_cells=has_merged_cells)
    merged_ranges = sheet.merged_cell_ranges if has_merged_cells else []
    if sheet.start is None:
        return
    _, blank_column_count = sheet.start  # calamine omits these leading columns
    merges_by_row: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for (top, left), (bottom, _) in merged_ranges:
        merges_by_row[top].append((left, bottom))
    merge_by_column: dict[int, tuple[str, int]] = {}  # the cell, and its last row
    value_rows: Iterator[Any] = sheet.iter_rows(preserve_errors=True)
    for row_index, values in enumerate(value_rows):
        cells = [""] * blank_column_count + list(map(_format_value, values))
        for column_index, (cell, bottom) in merge_by_column.items():
            if row_index <= bottom:
                cells[column_index] = cell
        for column_index, bottom in merges_by_row.get(row_index, ()):
            if column_index < len(cells):
                merge_by_column[column_index] = (cells[column_index], bottom)
        yield RawRow(line_number=row_index + 1, cells=cells if any(cells) else [])


def find_uncached_formulas(path: Path, title: str, header_line_number: int = 0) -> dict[int, str]:
    """Map column indices to their first cell, such as B2, whose formula has no saved result.

    Programs other than spreadsheets write such cells, and calamine reads them as blank.
    XlsxWriter stores 0 as the result instead, and marks the workbook for recalculation.
    Only the rows below `header_line_number` are searched.
    """
    from xlsxwriter.utility import xl_cell_to_rowcol

    workbook_xml, sheet_xml = _read_xml(path, title)
    needs_recalculation = b'fullCalcOnLoad="1"' in workbook_xml
    reference_by_column: dict[int, str] = {}
    for match in _UNCACHED_FORMULA_PATTERN.finditer(sheet_xml):
        if int(match["row"]) > header_line_number and (needs_recalculation or not match["zero"]):
            reference = (match["column"] + match["row"]).decode()
            _, column_index = xl_cell_to_rowcol(reference)
            reference_by_column.setdefault(column_index, reference)
    return reference_by_column


def _format_value(value: Any) -> str:
    return value.value if isinstance(value, CellError) else format_cell(value)


def _open_workbook(path: Path) -> CalamineWorkbook:
    with path.open("rb") as file:  # given a path, calamine would trust its suffix
        return CalamineWorkbook.from_filelike(file)


def _read_xml(path: Path, title: str) -> tuple[bytes, bytes]:
    """Return the XML of an .xlsx workbook and of one sheet, or nothing for another format."""
    if not zipfile.is_zipfile(path):
        return b"", b""
    with zipfile.ZipFile(path) as archive:
        if _WORKBOOK_MEMBER not in archive.namelist():
            return b"", b""
        workbook_xml = archive.read(_WORKBOOK_MEMBER)
        sheets = ElementTree.fromstring(workbook_xml).iterfind(".//{*}sheet")
        sheet_ids = [sheet.get(_RELATIONSHIP_ID) for sheet in sheets if sheet.get("name") == title]
        for relationship in ElementTree.fromstring(archive.read(_RELATIONSHIPS_MEMBER)):
            if relationship.get("Id") in sheet_ids:
                member = PurePosixPath("xl", relationship.attrib["Target"])
                return workbook_xml, archive.read(str(member).lstrip("/"))
    return workbook_xml, b""
