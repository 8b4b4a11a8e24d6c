"""Opening files, DataFrames and lists of texts as tables."""

import json
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aspectgraph.data.table_loader import open_table
from aspectgraph.data.tables import Table
from aspectgraph.errors import UserError
from helpers import format_csv, seeded, unusual_texts

HEADER = ["id", "评论内容", "shop"]
ROWS = [
    ["007", "果子很甜，就是快递太慢😀", "甲"],
    ["1234567890123456789", '他说"还行";\n个头, 一般', "乙"],
    ["3", "NA", ""],
]


def get_cells(table):
    """Return the header and the rows of `table` as lists of strings."""
    return [table.columns, *(list(row.cells.values()) for row in table.iter_rows())]


def read_cells(path):
    return get_cells(open_table(path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb18030", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
@pytest.mark.parametrize("title_rows", [[], [["评论"], [], ["导出时间: 2026-01-01"]]])
def test_open_table_detects_encoding_delimiter_and_header(
    tmp_path, encoding, delimiter, title_rows
):
    rows = [*title_rows, HEADER, ROWS[0], [], ["", "", ""], *ROWS[1:]]
    (tmp_path / "a.csv").write_bytes(format_csv(rows, delimiter=delimiter).encode(encoding))
    assert read_cells(tmp_path / "a.csv") == [HEADER, *ROWS]


def test_open_table_reads_parquet_json_lines_and_excel_identically(tmp_path):
    frame = pd.DataFrame(ROWS, columns=HEADER)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    workbook = openpyxl.Workbook()
    workbook.active.append(["说明"])
    review_sheet = workbook.create_sheet()
    for row in [["十二月评价"], HEADER, *ROWS]:
        review_sheet.append(row)
    workbook.save(tmp_path / "a.XLSX")
    for file_name in ("a.parquet", "a.jsonl", "a.XLSX"):
        assert read_cells(tmp_path / file_name) == [HEADER, *ROWS]


def test_open_table_reads_plain_text_as_one_review_per_line(tmp_path):
    (tmp_path / "a.txt").write_bytes('"甜", 真的\r\n\r\n太慢\t差评\r\n'.encode("gb18030"))
    assert read_cells(tmp_path / "a.txt") == [["text"], ['"甜", 真的'], ["太慢\t差评"]]


def test_open_table_keeps_long_json_ids_and_replaces_lone_surrogates(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"id": 1234567890123456789, "text": "甜\ud83d"}))
    assert read_cells(tmp_path / "a.jsonl")[1] == ["1234567890123456789", "甜\ufffd"]


@seeded
@given(st.lists(unusual_texts, min_size=1, max_size=4))
def test_csv_round_trip_preserves_any_text(tmp_path_factory, texts):
    rows = [["id", "text"], *([str(index), text] for index, text in enumerate(texts))]
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    path.write_bytes(format_csv(rows).encode())
    assert read_cells(path) == rows


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "id,心声\n1,甜\n", "found 'id', '心声'"),
        ("a.csv", "心声,类型\n甜,评论\n酸,追评\n", "no header row"),
        ("a.csv", "text,评论\n甜,酸\n", "several text columns: text, 评论"),
        ("a.csv", 'id,text\n1,甜\n2,"酸\n3,苦\n', "line 3: a quotation mark"),
        ("a.csv", "id,text\n1,甜,真的\n", "line 2: 3 cells under 2 headers"),
        ("a.csv", "id,text,shop\n1,甜\n真的,甲\n", "line 2: fewer cells than the 3 headers"),
        ("a.txt", "订单号\t心声\n1\t甜\n", "found '订单号', '心声'"),
        ("a.jsonl", '{"text": "甜"}\n[1]\n', "line 2: not a JSON object"),
        ("a.xlsx", "text\n甜\n", "not a valid .xlsx file"),
        ("a.parquet", "text\n甜\n", "not a valid .parquet file"),
        ("a.doc", "text\n甜\n", "expected a file ending in .csv"),
    ],
)
def test_open_table_rejects_invalid_file(tmp_path, file_name, content, expected_message):
    (tmp_path / file_name).write_text(content)
    with pytest.raises(UserError, match=re.escape(expected_message)):
        read_cells(tmp_path / file_name)


def test_open_table_uses_explicit_text_column(tmp_path):
    (tmp_path / "a.csv").write_text("导出时间,2026-01-01\ntext,留言\n甜,酸\n")
    assert open_table(tmp_path / "a.csv", "留言").text_column == "留言"


def test_open_table_keeps_reviews_that_match_a_column_name(tmp_path):
    texts = ["甜", "评论", "评价,不错", "text"]
    (tmp_path / "a.txt").write_text("\n".join(texts))
    (tmp_path / "a.csv").write_text(format_csv([text] for text in ["text", *texts, ""]))
    assert read_cells(tmp_path / "a.txt")[1:] == [[text] for text in texts]
    assert read_cells(tmp_path / "a.csv")[1:] == [[text] for text in [*texts, ""]]


def test_open_table_rejects_undecodable_bytes(tmp_path):
    (tmp_path / "a.csv").write_bytes(("text\n" + "果子很甜\n" * 100_000).encode() + b"\xff")
    with pytest.raises(UserError, match="damaged or mixes encodings"):
        read_cells(tmp_path / "a.csv")


def test_open_table_strips_space_after_delimiter(tmp_path):
    (tmp_path / "a.csv").write_text('id, text\n1, 甜\n2, "酸, 苦"\n')
    assert read_cells(tmp_path / "a.csv")[1:] == [["1", "甜"], ["2", "酸, 苦"]]


def test_open_table_decodes_parquet_bytes_and_excel_escapes(tmp_path):
    pd.DataFrame({"text": ["甜😀".encode()]}).to_parquet(tmp_path / "a.parquet")
    escaped_frame = pd.DataFrame({"text": ["甜_xD83D__xDE00_"]})
    escaped_frame.to_excel(tmp_path / "a.xlsx", index=False, engine="openpyxl")
    assert read_cells(tmp_path / "a.parquet") == [["text"], ["甜😀"]]
    assert read_cells(tmp_path / "a.xlsx") == [["text"], ["甜😀"]]


def test_open_table_keeps_commas_in_single_column_tsv(tmp_path):
    (tmp_path / "a.tsv").write_text("text\n好吃,便宜\n")
    assert read_cells(tmp_path / "a.tsv")[1] == ["好吃,便宜"]


def test_from_texts_yields_one_row_per_text():
    table = Table.from_texts(["甜", "", "text"])
    ids_and_texts = [(row.id, row.text) for row in table.iter_rows()]
    assert ids_and_texts == [("0", "甜"), ("1", ""), ("2", "text")]
    assert table.count_rows() == 3
    assert table.drop_term_columns() is table


def test_from_dataframe_converts_cells_like_parquet(tmp_path):
    frame = pd.DataFrame(
        {
            "id": pd.array([1234567890123456789, None], dtype="Int64"),
            "评论内容": [None, "NA"],
            "stars": [5.0, np.nan],
            "price": [np.nan, 2.5],
            "date": pd.to_datetime(["2026-01-02", None]),
            "tags": [np.array([1, 2]), None],
            "shop": pd.Categorical(["甲", None]),
            "vip": [True, False],
        }
    )
    frame.to_parquet(tmp_path / "a.parquet")
    table = Table.from_dataframe(frame)
    assert list(table.iter_rows()) == list(open_table(tmp_path / "a.parquet").iter_rows())
    assert get_cells(table)[1:] == [
        ["1234567890123456789", "", "5", "", "2026-01-02", "[1, 2]", "甲", "True"],
        ["", "NA", "", "2.5", "", "", "", "False"],
    ]


def test_from_dataframe_accepts_mixed_types_and_any_column_labels():
    frame = pd.DataFrame([["甜", 1, "a", "b"], [666, "x", pd.NA, "c"]], index=[7, 7])
    frame.columns = ["text", 0, "shop", "shop"]
    assert get_cells(Table.from_dataframe(frame)) == [
        ["text", "0", "shop", "shop_4"],
        ["甜", "1", "a", "b"],
        ["666", "x", "", "c"],
    ]


def test_from_dataframe_uses_explicit_text_column():
    frame = pd.DataFrame({"text": ["甜"], "留言": ["酸"]})
    (row,) = Table.from_dataframe(frame, text_column="留言").iter_rows()
    assert row.text == "酸"


@pytest.mark.parametrize(
    ("columns", "expected_message"),
    [
        ({"id": [1], "心声": ["评论"]}, "the DataFrame has no column whose name .* 'id', '心声'"),
        ({"text": ["甜"], "评论": ["酸"]}, "several text columns: text, 评论. Set text_column"),
        ({"text": []}, "the DataFrame has a header but no reviews"),
    ],
)
def test_from_dataframe_rejects_invalid_frame(columns, expected_message):
    with pytest.raises(UserError, match=expected_message):
        Table.from_dataframe(pd.DataFrame(columns)).count_rows()
