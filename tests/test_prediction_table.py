"""Writing a prediction table, and reading it again."""

import re

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aspectgraph.analysis.output_table import build_output_table
from aspectgraph.analysis.prediction_table import read_row_results
from aspectgraph.analysis.table_prediction import RowResult
from aspectgraph.data import file_writers
from aspectgraph.data.prediction_cells import escape_formula, unescape_formula
from aspectgraph.data.prediction_rows import select_input_rows
from aspectgraph.data.table_loader import open_table
from aspectgraph.data.tables import Table
from aspectgraph.errors import UserError
from aspectgraph.inference.evidence import find_clause
from aspectgraph.inference.results import Opinion, Result
from aspectgraph.task import Task
from helpers import format_csv, seeded

SUFFIXES = [".csv", ".xlsx", ".jsonl", ".parquet"]


def predict_clauses(text):
    """Return a result with one opinion on each clause that contains 快递."""
    opinions = tuple(
        Opinion("物流", "negative", 0.9, 0.9, 0.05, 0.05, match[0], *match.span())
        for match in re.finditer("[^，]*快递[^，]*", text)
    )
    return Result(status="ok" if opinions else "no_opinion", opinions=opinions)


def write_predictions(table, path):
    row_results = (
        RowResult(
            row, {column: predict_clauses(row.cells[column]) for column in table.text_columns}
        )
        for row in table.iter_rows()
    )
    schema, rows = build_output_table(table, row_results, Task.for_categories(["物流"]))
    file_writers.write_table(path, schema, rows, {})
    return open_table(path)


def assert_offsets_select_evidence(table):
    rows = [row for row in table.iter_rows() if row.cells["status"] == "ok"]
    assert rows
    for row in rows:
        assert row.text[int(row.cells["start"]) : int(row.cells["end"])] == row.cells["evidence"]


@seeded
@given(st.text("'=@-1 a", max_size=5))
def test_unescape_formula_reverses_the_escape(cell):
    assert unescape_formula(escape_formula(cell)) == cell


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_round_trip_restores_each_review_once(tmp_path, suffix):
    texts = ["@店家 快递很快，第二单快递太慢", "'=快递", "还行", "还行", "=快递太慢，" * 500]
    table = write_predictions(Table.from_texts(texts), tmp_path / f"out{suffix}")
    assert_offsets_select_evidence(table)
    review_table = select_input_rows(table)
    assert review_table.columns == ["id", "text"]
    assert [row.text for row in review_table.iter_rows()] == texts


def test_offsets_of_a_follow_up_refer_to_its_column(tmp_path):
    rows = [
        ["评论", "追评"],
        ["默认好评", "补发的，快递太慢"],
        ["快递快", "退货的快递慢"],
        ["好", ""],
    ]
    (tmp_path / "in.csv").write_text(format_csv(rows))
    table = write_predictions(open_table(tmp_path / "in.csv"), tmp_path / "out.csv")
    assert [(row.id, row.cells["source_column"]) for row in table.iter_rows()] == [
        ("0", "追评"),
        ("1", "评论"),
        ("1", "追评"),
        ("2", "评论"),
    ]
    assert_offsets_select_evidence(table)
    assert select_input_rows(table).count_rows() == 3


def test_read_row_results_applies_corrections(tmp_path):
    path = tmp_path / "out.csv"
    write_predictions(Table.from_texts(["快递很快，退货快递慢", "还行", "快递员"]), path)
    header, first, second, no_opinion, spurious = path.read_text().splitlines()
    corrected = first.replace('"negative"', '"positive"')
    cleared = spurious.replace('"物流","negative"', ",")
    path.write_text("\n".join([header, second, no_opinion, cleared, corrected]))
    results = [
        result_by_column["text"] for _, result_by_column in read_row_results(open_table(path))
    ]
    assert [result.status for result in results] == ["ok", "no_opinion", "no_opinion"]
    assert [(opinion.polarity, opinion.evidence) for opinion in results[0].opinions] == [
        ("negative", "退货快递慢"),
        ("positive", "快递很快"),
    ]


def test_output_size_is_linear_in_review_length(tmp_path):
    sizes = []
    for clause_count in (1000, 2000):
        write_predictions(Table.from_texts(["快递太慢，" * clause_count]), tmp_path / "out.csv")
        sizes.append((tmp_path / "out.csv").stat().st_size)
    assert sizes[1] < 2.1 * sizes[0]


def test_evidence_in_an_overlong_clause_is_limited_to_its_context():
    assert find_clause([(0, 10), (11, 400)], (200, 204)) == (11, 400)
    assert find_clause([(0, 10), (11, 9000)], (200, 204)) == (180, 224)


def test_long_review_survives_sorting_but_not_deletion(tmp_path):
    path = tmp_path / "out.csv"
    write_predictions(Table.from_texts(["快递太慢，" * 500]), path)
    header, *lines = path.read_text().splitlines()
    path.write_text("\n".join([header, *reversed(lines)]))
    assert_offsets_select_evidence(open_table(path))
    path.write_text("\n".join([header, *lines[1:]]))
    with pytest.raises(UserError, match="line 2: the row with this long review's full text"):
        open_table(path).count_rows()


def test_rows_past_the_excel_limit_continue_on_another_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr(file_writers, "_EXCEL_MAX_ROWS", 3)
    texts = [f"快递{index}" for index in range(5)]
    table = write_predictions(Table.from_texts(texts), tmp_path / "out.xlsx")
    assert "sheet predictions 3" in table.name
    assert [row.text for row in table.iter_rows()] == texts


def test_too_many_excel_columns_fail_before_the_first_row(tmp_path):
    schema = pa.schema({f"c{index}": pa.string() for index in range(16_385)})
    rows = iter([["unread"]])
    with pytest.raises(UserError, match="limited to 16,384 columns, got 16,385"):
        file_writers.write_table(tmp_path / "out.xlsx", schema, rows, {})
    assert list(rows) == [["unread"]]
