"""Choosing and reading the sheets of a workbook."""

import logging
import zipfile
from datetime import datetime

import openpyxl
import pytest
import xlsxwriter
import xlwt

from aspectgraph.data.table_loader import open_table
from aspectgraph.errors import UserError

TEXTS = ["房间很安静，就是早餐太少", "前台热情"]
REVIEW_ROWS = [["编号", "评论"], *enumerate(TEXTS)]


@pytest.fixture
def write_workbook(tmp_path):
    def write(rows_by_title, edit_workbook=None):
        workbook = openpyxl.Workbook()
        workbook.remove(workbook.active)
        for title, rows in rows_by_title.items():
            sheet = workbook.create_sheet(title)
            for row in rows:
                sheet.append(row)
        if edit_workbook:
            edit_workbook(workbook)
        workbook.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return write


def read_texts(path, **options):
    return [row.text for row in open_table(path, **options).iter_rows()]


@pytest.mark.parametrize(
    "other_sheets",
    [
        {"工作表目录": [["序号", "内容"], [1, "全部明细"]]},
        {"首页": [["序号", "内容"], [1, "明细"]]},
        {"首页": [["序号", "内容"], [1, "一月份的全部评价，含追评"]]},
        {"Sheet1": [["一月评价报告"], ["由运营部整理，仅供内部使用。"]]},
        {"词频": [["内容", "次数"], ["安静", 12]]},
        {"门店": [["店铺", "地址"], ["甲", "青岛市市南区，海边第一排"]]},
        {"模板": REVIEW_ROWS[:1]},
        {"透视": [["月份", "评论"], ["一月", 120]], "空白": []},
    ],
)
def test_open_table_skips_and_logs_sheets_without_reviews(write_workbook, caplog, other_sheets):
    with caplog.at_level(logging.INFO, "aspectgraph"):
        assert read_texts(write_workbook(other_sheets | {"明细": REVIEW_ROWS})) == TEXTS
    skipped_message, reading_message = caplog.messages
    assert skipped_message.startswith("skipped") and next(iter(other_sheets)) in skipped_message
    assert reading_message.endswith("sheet 明细: column 评论")


def test_open_table_reads_a_sheet_that_continues_the_table(write_workbook):
    path = write_workbook({"一": REVIEW_ROWS, "二": [[2, "太吵"], [3, "床很软"]]})
    assert read_texts(path) == [*TEXTS, "太吵", "床很软"]


def test_sheet_of_word_counts_does_not_continue_the_table(write_workbook):
    path = write_workbook({"一": [["评论", "店铺"], [TEXTS[0], "甲"]], "二": [["安静", 12]]})
    assert read_texts(path) == TEXTS[:1]


@pytest.mark.parametrize("title", ["差评说明", "汇总"])
def test_sheet_with_reviews_is_not_skipped_for_its_title(write_workbook, title):
    with pytest.raises(UserError, match=f"several sheets: 明细, {title}"):
        open_table(write_workbook({"明细": REVIEW_ROWS, title: REVIEW_ROWS}))


def test_sheet_of_short_texts_continues_the_table_only_on_request(write_workbook):
    path = write_workbook({"一": [["评论"], TEXTS[:1]], "二": [["太吵"], ["干净"]]})
    with pytest.raises(UserError, match="several sheets: 一, 二"):
        open_table(path)
    assert read_texts(path, sheet_titles=["一", "二"]) == [TEXTS[0], "太吵", "干净"]


@pytest.mark.parametrize(
    "other_rows", [REVIEW_ROWS, [[TEXTS[0], 5, "甲"]], [["床很软睡得很好", 5, "甲"]]]
)
def test_two_sheets_with_reviews_are_an_error_that_the_option_settles(write_workbook, other_rows):
    path = write_workbook({"一月": REVIEW_ROWS, "二月": other_rows, "三月": REVIEW_ROWS[:2]})
    with pytest.raises(UserError, match=r"several sheets: 一月, 二月, 三月\. Set --sheet"):
        open_table(path)
    assert read_texts(path, sheet_titles=["一月", "三月"]) == [*TEXTS, TEXTS[0]]
    with pytest.raises(UserError, match="no sheet 四月; found 一月, 二月, 三月"):
        open_table(path, sheet_titles=["四月"])


def test_hidden_sheet_is_read_only_on_request(write_workbook):
    def hide_sheet(workbook):
        workbook["旧"].sheet_state = "hidden"

    path = write_workbook({"新": REVIEW_ROWS, "旧": REVIEW_ROWS[:2]}, hide_sheet)
    assert [read_texts(path), read_texts(path, sheet_titles=["旧"])] == [TEXTS, TEXTS[:1]]


def test_merged_cells_apply_to_all_their_rows(write_workbook):
    def merge_cells(workbook):
        for cell_range in ("B1:B2", "C1:D1", "E1:E2", "B3:B4"):
            workbook["明细"].merge_cells(cell_range)

    rows = [["商品", "评分", "", "评论"], ["", "位置", "卫生", ""]]
    rows += [["大床房", 5, 4, TEXTS[0]], ["", 3, 2, TEXTS[1]]]
    table = open_table(write_workbook({"明细": [[None, *row] for row in rows]}, merge_cells))
    assert table.columns[1:] == ["商品", "位置", "卫生", "评论"]
    assert [row.cells["商品"] for row in table.iter_rows()] == ["大床房", "大床房"]


def test_formula_without_result_is_an_error_only_in_a_text_column(write_workbook):
    assert read_texts(write_workbook({"明细": [*REVIEW_ROWS, ["=SUM(A2:A3)"]]})) == TEXTS
    with pytest.raises(UserError, match="sheet 明细, cell B4: the formula has no saved result"):
        open_table(write_workbook({"封面": [["=1"]], "明细": [*REVIEW_ROWS, [2, "=B2"]]}))


def test_formula_without_result_is_found_in_all_rows_that_are_read(write_workbook):
    assert read_texts(write_workbook({"明细": [["一月", "=TODAY()"], *REVIEW_ROWS]})) == TEXTS
    with pytest.raises(UserError, match="sheet 二, cell B2: the formula has no saved result"):
        open_table(write_workbook({"一": REVIEW_ROWS, "二": [[2, "太吵"], [3, "=B1"]]}))


def test_xlsxwriter_formula_is_not_read_as_zero(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        workbook.add_worksheet().write_column(0, 0, ["评论", TEXTS[0], "=太吵"])
    with pytest.raises(UserError, match="cell A3: the formula has no saved result"):
        open_table(tmp_path / "a.xlsx")


def test_open_table_accepts_an_empty_fill_style(write_workbook, tmp_path):
    with (
        zipfile.ZipFile(write_workbook({"明细": REVIEW_ROWS})) as source,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as target,
    ):
        assert b"</fills>" in source.read("xl/styles.xml")
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"</fills>", b"<fill/></fills>"))
    assert read_texts(tmp_path / "b.xlsx") == TEXTS


def test_open_table_reads_xls_with_dates(tmp_path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("明细")
    for column_index, cell in enumerate(["日期", "评论"]):
        sheet.write(0, column_index, cell)
    sheet.write(1, 0, datetime(2026, 1, 2), xlwt.easyxf(num_format_str="yyyy-mm-dd"))
    sheet.write(1, 1, TEXTS[0])
    workbook.save(tmp_path / "a.xls")
    (row,) = open_table(tmp_path / "a.xls").iter_rows()
    assert row.cells == {"日期": "2026-01-02", "评论": TEXTS[0]}


def test_open_table_goes_by_content_if_the_suffix_is_wrong(write_workbook, tmp_path):
    assert read_texts(write_workbook({"明细": REVIEW_ROWS}).rename(tmp_path / "a.csv")) == TEXTS
    (tmp_path / "a.xls").write_text(f"编号\t评论\n1\t{TEXTS[0]}\n")
    assert read_texts(tmp_path / "a.xls") == TEXTS[:1]
    (tmp_path / "a.xls").write_text("<html><table></table></html>")
    with pytest.raises(UserError, match="HTML or XML, not a workbook"):
        open_table(tmp_path / "a.xls")
