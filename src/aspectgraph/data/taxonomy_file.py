"""Read a taxonomy, which maps each of the user's aspects to example words and model categories."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from aspectgraph.data.column_names import ASPECT_COLUMN_NAMES, CATEGORY_COLUMN_NAMES, find_column
from aspectgraph.data.file_readers import ENCODING_ADVICE, RawRow, detect_encoding, read_lines
from aspectgraph.data.format_detection import open_sheets, wrap_read_errors
from aspectgraph.errors import UserError
from aspectgraph.schema import HAN_RANGE

type TaxonomySource = str | os.PathLike[str] | Mapping[str, Iterable[str] | None]

_YAML_SUFFIXES = (".yaml", ".yml", ".json")  # JSON is valid YAML
_YAML_NULLS = ("", "~", "null")
_EXAMPLE = "续航: [电池, 待机]"
_NAME_HEADERS = (
    *ASPECT_COLUMN_NAMES,
    *CATEGORY_COLUMN_NAMES,
    "aspects",
    "name",
    "名称",
    "分类",
    "主题",
)
_WORDS_HEADER_PATTERN = re.compile(
    r"(?i)(example ?)?(key)?words?|examples?|(示例|例|关键|同义)[词字]?|词语"
)
# A space separates Chinese words, but is part of a phrase such as "battery life".
_SEPARATOR_PATTERN = re.compile(rf"[,，、;；|\r\n]|(?<=[{HAN_RANGE}])\s+(?=[{HAN_RANGE}])")


def read_taxonomy(source: TaxonomySource) -> dict[str, list[str]]:
    """Return each aspect's entries, from a mapping, a YAML file or a two-column sheet."""
    if not isinstance(source, str | os.PathLike):
        return _parse_mapping(source, "taxonomy")
    path = Path(source).expanduser()
    try:
        mapping = _read_yaml(path) if path.suffix.lower() in _YAML_SUFFIXES else _read_sheet(path)
    except UserError as error:  # --encoding applies only to the reviews
        raise UserError(str(error).replace(ENCODING_ADVICE, "use UTF-8 or .xlsx")) from None
    return _parse_mapping(mapping, str(path))


def _parse_mapping(mapping: Any, source_name: str) -> dict[str, list[str]]:
    if not isinstance(mapping, Mapping) or not mapping:
        raise UserError(
            f"{source_name}: expected a mapping from aspects to words, such as '{_EXAMPLE}' with "
            f"an ASCII colon and a space; got {repr(mapping)[:60] if mapping else 'no aspect'}"
        )
    entries_by_aspect: dict[str, list[str]] = {}
    for name, value in mapping.items():
        if not isinstance(name, str) or not name.strip():
            raise UserError(f"{source_name}: an aspect must be a non-blank string, got {name!r}")
        is_list = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        items = list(value) if is_list else [] if value is None else [value]
        if not all(isinstance(item, str) for item in items):
            raise UserError(f"{source_name}: {name} must have a list of strings, got {value!r}")
        entries = (entry.strip() for item in items for entry in _SEPARATOR_PATTERN.split(item))
        entries_by_aspect.setdefault(name.strip(), []).extend(filter(None, entries))
    return entries_by_aspect


def _read_yaml(path: Path) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError

    with wrap_read_errors(path):
        content = "".join(read_lines(path, detect_encoding(path)))
        try:
            # The base loader keeps every scalar a string, so that 618 and 1.50 are words.
            document = YAML(typ="base").load(content)
        except MarkedYAMLError as error:
            raise UserError(
                f"{path}, line {error.problem_mark.line + 1}: {error.problem}; "
                f"expected lines such as '{_EXAMPLE}'"
            ) from None
    if not isinstance(document, dict):
        return document
    return {name: None if value in _YAML_NULLS else value for name, value in document.items()}


def _read_sheet(path: Path) -> dict[str, list[str]]:
    """Read names from the first column and entries from the others. The header is optional."""
    rows = _read_first_sheet_rows(path)
    if rows and _is_header(rows[0].cells):
        headers = [cell for cell in rows.pop(0).cells if cell.strip()]
        if len(headers) > 2:
            raise UserError(
                f"{path}: expected two columns, the aspect and its words; got {', '.join(headers)}"
            )

    entries_by_aspect: dict[str, list[str]] = {}
    name = ""
    for line_number, cells in rows:
        name = cells[0].strip() or name  # a blank name continues the aspect above
        if not name:
            raise UserError(f"{path}, line {line_number}: expected an aspect in the first column")
        entries_by_aspect.setdefault(name, []).extend(cells[1:])
    return entries_by_aspect


def _read_first_sheet_rows(path: Path) -> list[RawRow]:
    """Return the non-blank rows of the first visible sheet that has any."""
    for sheet in open_sheets(path):
        if sheet.is_visible and (rows := [row for row in sheet.read_rows() if any(row.cells)]):
            return rows
    return []


def _is_header(cells: list[str]) -> bool:
    return bool(find_column(cells[:1], _NAME_HEADERS)) or any(
        _WORDS_HEADER_PATTERN.fullmatch(cell.strip()) for cell in cells[1:2]
    )
