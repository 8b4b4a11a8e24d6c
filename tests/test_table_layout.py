"""Finding the header, the text columns and the review rows of files as people save them."""

import json
import logging
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aspectgraph.data.header_detection import build_column_names
from aspectgraph.data.table_loader import open_table, open_tables
from aspectgraph.errors import UserError
from helpers import format_csv, seeded

FIRST, SECOND = TEXTS = ["房间很安静，就是早餐太少", "前台热情"]
REPLY = "亲爱的顾客，感谢您的支持，期待再次光临！"
TITLE = "秋冬新款加厚保暖羽绒服，男女同款"
EXPORT_HEADERS = {
    "jd": "会员,级别,评价星级,评价内容,时间,点赞数,评论数,追评时间,追评内容,页面网址,页面标题",
    "tmall": "最短网址,类型,商品标题,页码,用户昵称,评论,评论时间,追评,几天后追评,商家回复",
    "meituan": ",shopName,page,username,stars,user-comment,user-comment-time,user-comment-zan",
    "ctrip": "酒店名称,酒店真名,用户名,个人评分,评论日期,评论详情",
}


@pytest.fixture
def write_file(tmp_path):
    def write(content, file_name="a.csv", encoding="utf-8"):
        (tmp_path / file_name).write_bytes(content.encode(encoding))
        return tmp_path / file_name

    return write


def read_texts(*arguments, **options):
    return [row.text for row in open_table(*arguments, **options).iter_rows()]


@pytest.mark.parametrize(
    ("platform", "expected_columns"),
    [
        ("jd", ["评价内容", "追评内容"]),
        ("tmall", ["评论", "追评"]),
        ("meituan", ["user-comment"]),
        ("ctrip", ["评论详情"]),
    ],
)
def test_open_table_finds_text_columns_of_exports(write_file, platform, expected_columns):
    def build_cell(column, text):
        if column in expected_columns:
            return text
        if "回复" in column or "标题" in column:
            return REPLY if "回复" in column else TITLE
        return "张三" if re.search("名|昵称|会员|name", column, re.IGNORECASE) else "5"

    header = EXPORT_HEADERS[platform].split(",")
    rows = [[build_cell(column, text) for column in header] for text in TEXTS]
    table = open_table(write_file(format_csv([header, *rows]), encoding="gbk"))
    assert table.text_columns == expected_columns
    assert [row.text for row in table.iter_rows()] == TEXTS


@pytest.mark.parametrize(
    "template",
    [
        "单号,评价,顾客反馈\n1,好评,{0}\n2,差评,{1}\n",
        "评价,评论内容\n★★★★★,{0}\n★★,{1}\n",
        "评论,内容\n12,{0}\n7,{1}\n",
        "comment,评价内容（必填）\nhttps://example.com/1,{0}\nhttps://example.com/2,{1}\n",
        "日期,住客心声,酒店回复\n2026-01-02,{0},REPLY\n2026-01-03,{1},REPLY\n",
        "评价,近三月,\n店铺,一号店,\n编号,日期,评论\n1,2026-01-02,{0}\n2,2026-01-03,{1}\n",
        "订单,订单,评价,评价\n编号,日期,星级,评论\n1,2026-01-02,5,{0}\n2,2026-01-03,4,{1}\n",
        "编号,评论\nid,content\n1,{0}\n2,{1}\n",
        "金额,评论\n（元）,\n30,{0}\n40,{1}\n",
        "店铺,评分,评论\n甲,5,{0}\n小计,5,\n乙,4,{1}\n合计：,9,2\n导出时间：2026-01-02\n",
        "一月评价导出\n评论\n{0}\n{1}\n共2条\n",
        "评价,评论内容\n5分 非常满意,{0}\n差评(1分),{1}\n",
        "评论,留言\n12条评论,{0}\n1.2万,{1}\n",
        "id,内容,评论\n1,REPLY,{0}\n2,REPLY,{1}\n",
        "商品,评价,好评,中评,差评\n大床房,2,1,0,1\n\n编号,评论\n1,{0}\n2,{1}\n",
        "类型,评价\n日期,2026-01-02\n\n宝贝,评论\n甲,{0}\n乙,{1}\n",
        "商品,海景大床房，含双早\n编号,评论\n1,{0}\n2,{1}\n",
        "海景酒店\n评论\n{0}\n{1}\n",
        "编号,评分,,评论\n,位置,卫生,\n1,5,4,{0}\n2,3,2,{1}\n",
        "编号,日期,评论\n唯一编号,入住当天,住客填写\n1,2026-01-02,{0}\n2,2026-01-03,{1}\n",
        "店铺,评论\n甲,{0}\n甲 汇总,\n乙,{1}\n乙店小计,\n合计,好评1条，差评1条\n第1页，共1页\n",
        "id,text\n1,{0}\n\ufeffid,text\n2,{1}\n",
        "sep=,\nid,text\n1,{0}\nid,text\n2,{1}\n",
    ],
)
def test_open_table_reads_exactly_the_reviews(write_file, template):
    assert read_texts(write_file(template.format(*TEXTS).replace("REPLY", REPLY))) == TEXTS


def test_open_table_prefers_varied_text_to_repeated_labels(write_file):
    rows = [["图文" if index % 2 else "视频", f"{FIRST}{index}"] for index in range(10)]
    assert open_table(write_file(format_csv([["内容", "评论"], *rows]))).text_column == "评论"


@pytest.mark.parametrize("header", [["id", "text"], ["text", "id"], ["text"]])
def test_open_table_keeps_reviews_that_resemble_totals(write_file, header):
    texts = ["合计花了两百，不值", "说明：包装太差了，全都压坏", "平均", "注：不好", "共2个坏的"]
    records = [{"id": index, "text": text} for index, text in enumerate(texts)]
    rows = [[record[column] for column in header] for record in records]
    assert read_texts(write_file(format_csv([header, *rows]))) == texts


def test_open_table_skips_no_line_of_plain_text(write_file):
    assert read_texts(write_file(f"{FIRST}\n合计", "a.txt")) == [FIRST, "合计"]


@pytest.mark.parametrize("first_row", ["匿名用户,5,评价", "甲,昨天,", "甲,未评分,很好"])
def test_open_table_keeps_a_first_row_that_resembles_a_header(write_file, first_row):
    path = write_file(f"用户,评分,评论\n{first_row}\n乙,5,{FIRST}\n")
    assert read_texts(path) == [first_row.rpartition(",")[2], FIRST]


def test_open_table_takes_blank_names_from_the_upper_header(write_file):
    table = open_table(write_file(f"编号,日期,评价,\n,,初评,追评\n7,2026-01-02,{FIRST},漏水了\n"))
    assert table.columns == ["编号", "日期", "初评", "追评"]
    assert table.text_columns == ["初评", "追评"]


@pytest.mark.parametrize(
    ("column", "cell", "is_follow_up"),
    [
        ("追评文字", SECOND, True),
        ("additional_review", SECOND, True),
        ("追评", "/", True),
        ("追评", "3天后追评", False),
        ("追评", "有追评", False),
        ("appendComment", '{"content": "漏水了"}', False),
    ],
)
def test_follow_up_column_must_hold_text(write_file, column, cell, is_follow_up):
    table = open_table(write_file(format_csv([["评论", column], [FIRST, cell]])))
    assert (column in table.text_columns) == is_follow_up


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("id,评价\n1,好评\n2,差评\n", "no column whose name and cells indicate reviews"),
        (f"id,商家回复\n1,{REPLY}\n", "no column whose name and cells indicate reviews"),
        (
            f"id,优点,缺点\n1,{FIRST},{FIRST}\n",
            "several text columns: 优点, 缺点. Set --text-column",
        ),
        (f"{FIRST}\n评论\n{SECOND}\n", "no header row"),
        ('id,text\n7,"安静\n8,太吵\n9,还行"\n10,贵\n', "line 2: a quotation mark joins 3 rows"),
        ('id\ttext\n甲\t"安静\n乙\t还行"\n', "line 2: a quotation mark joins 2 rows"),
        ("text\n" + "x" * 10_000_001, "line 2: over 10,000,000 characters"),
        (f"id,评价,留言\n1,超赞,{FIRST}\n2,很差,{SECOND}\n", "text columns: 评价, 留言"),
        (f"id,评论,心声\n1,,{FIRST}\n", "text columns: 评论, 心声"),
        (f"id,心声\n1,{REPLY}\n", "no column whose name and cells indicate reviews"),
        (f"id,商家留言\n1,{FIRST}\n", "no column whose name and cells indicate reviews"),
        (f"1,甲,评价\n2,乙,{FIRST}\n", "no header row"),
        (f"甲,{FIRST}\n会员,评价\n乙,{SECOND}\n", "no header row"),
        (f"id,text\n1,{FIRST}\ntext,id\n{SECOND},2\n", "line 3: a second header"),
        ('text,star\n"安静,5\n太吵,1\n还行",3\n', "line 2: a quotation mark joins 3 rows"),
        ('user,text\n甲,"安静\n乙,太吵\n丙,还行"\n', "line 2: a quotation mark joins 3 rows"),
    ],
    ids=range(16),
)
def test_open_table_names_the_cause_of_ambiguity(write_file, content, expected_message):
    with pytest.raises(UserError, match=re.escape(expected_message)):
        read_texts(write_file(content))


@pytest.mark.parametrize("header", [["text", "user"], ["id", "text"]])
@pytest.mark.parametrize(
    "text", ["优点\n1,安静\n2,干净", "1,安静\n2,干净", "安静,干净\n近,便宜\n推荐"]
)
def test_open_table_keeps_a_review_with_delimiters_on_several_lines(write_file, header, text):
    texts = [text, "吵,脏"]
    records = [{"id": 5, "user": "甲", "text": text} for text in texts]
    rows = [[record[column] for column in header] for record in records]
    assert read_texts(write_file(format_csv([header, *rows]))) == texts


@pytest.mark.parametrize("text_column", [None, "body"])
@pytest.mark.parametrize(
    "template",
    [
        "0,张三名,5,{0}\n1,李四,4,{1}\n",
        "张三名,{0}\n李四,{1}\n",
        "张三名,PLUS会员,未评分,很好\n李四,金牌,5,不错\n",
        ",shop,user,stars,x\n0,甲,张三名,5,甜\n1,乙,李四,4,酸\n",
    ],
)
def test_error_never_quotes_a_data_row(write_file, template, text_column):
    with pytest.raises(UserError) as error_info:
        read_texts(write_file(template.format(*TEXTS)), text_column)
    assert not re.search("张三|李四", str(error_info.value))


def test_open_table_logs_the_column_and_each_skipped_row_once(write_file, caplog):
    with caplog.at_level(logging.INFO, "aspectgraph"):
        table = open_table(write_file(f"一月\n店铺,评论\n甲,{FIRST}\n合计,1\n"))
        assert table.count_rows() == table.count_rows() == 1
    assert [message.rpartition("a.csv")[2] for message in caplog.messages] == [
        ", above line 2: titles",
        ": column 评论",
        ", line 4: a total or a footer",
    ]


def test_text_column_selects_either_of_two_equal_names(write_file):
    path = write_file(f"评论,评论\n{FIRST},{SECOND}\n")
    with pytest.raises(UserError, match="评论, 评论_2"):
        open_table(path)
    assert [read_texts(path, "评论"), read_texts(path, "评论_2")] == [[FIRST], [SECOND]]


@seeded
@given(st.lists(st.sampled_from(["", "x", "x_2", "x_3", "x_3_3", "unnamed_1"]), max_size=6))
def test_build_column_names_keeps_every_column_and_every_unique_name(header):
    columns = build_column_names(header)
    assert len(set(columns)) == len(header)
    assert all(columns[header.index(name)] == name for name in header if name)


def test_open_table_decodes_big5_as_windows_writes_it(write_file):
    texts = ["房間很安靜，早餐太少～"] * 10_000 + ["箱子裏面破了，要價5€"]
    assert read_texts(write_file("\n".join(["text", *texts]), encoding="cp950")) == texts


@pytest.mark.parametrize(("text", "encoding"), [("房間很安靜，早餐要5€", "cp950"), ("太吵", "gbk")])
def test_unsure_encoding_is_an_error_that_the_option_settles(write_file, text, encoding):
    path = write_file(f"text\n{text}\n", encoding=encoding)
    with pytest.raises(UserError, match="--encoding"):
        open_table(path)
    assert read_texts(path, encoding=encoding) == [text]
    with pytest.raises(UserError, match="unknown encoding 'gkb'"):
        open_table(path, encoding="gkb")


def test_open_tables_aligns_the_columns_of_several_files(write_file):
    paths = [
        write_file(f"编号,评论,店铺\nA1,{FIRST},甲\n", "a.csv"),
        write_file(f"评论,评价内容,追评\n好评,{SECOND},后来漏水了\n", "b.csv"),
    ]
    table = open_tables(paths)
    assert table.text_columns == ["评价内容", "追评"]
    assert table.columns == ["编号", "评价内容", "店铺", "评论", "追评", "source_file"]
    assert [list(row.cells.values()) for row in table.iter_rows()] == [
        ["A1", FIRST, "甲", "", "", str(paths[0])],
        ["1", SECOND, "", "好评", "后来漏水了", str(paths[1])],
    ]
    with pytest.raises(UserError, match="given twice"):
        open_tables([paths[0], paths[0]])


def test_open_table_reads_json_array(write_file):
    path = write_file(f'[\n{{"id": 7, "text": "{FIRST}"}},\n"{SECOND}"]', "a.json")
    assert read_texts(path) == TEXTS


def test_open_table_rejects_nested_json_as_reviews(write_file):
    path = write_file(f'{{"comments": [{{"content": "{FIRST}"}}]}}', "a.json")
    with pytest.raises(UserError, match="no column whose name and cells indicate reviews"):
        open_table(path)


@pytest.mark.parametrize(
    ("text", "evidence", "expected_text"),
    [
        ("'@店家 太吵", "'@店家", "@店家 太吵"),
        ("'@店家 太吵", "'@店", "'@店家 太吵"),
        ("好评", "好评", "好评"),
    ],
)
def test_converted_prediction_table_is_unescaped_if_its_offsets_are_shifted(
    write_file, text, evidence, expected_text
):
    record = {"polarity": "negative", "evidence": evidence, "start": 0, "end": 3, "评论": text}
    assert read_texts(write_file(json.dumps(record), "a.jsonl")) == [expected_text]
