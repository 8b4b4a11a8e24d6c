"""The `general` corpus: its bundled labels, and their join to the source texts."""

import hashlib
import re
from itertools import combinations

import pandas as pd
import pytest

from aspectgraph.data import download, general
from aspectgraph.data.catalogue import GENERAL_NAME, get_bundled_directory
from aspectgraph.data.general import SourceText, compute_review_id, read_source_texts
from aspectgraph.errors import UserError
from aspectgraph.schema import POLARITIES, SPLITS, Annotation
from aspectgraph.settings import DataSettings

CORPUS_DIRECTORY = get_bundled_directory(GENERAL_NAME)
LABEL_PATHS = sorted(CORPUS_DIRECTORY.glob("labels/*.csv"))
LABEL_COLUMNS = ["aspect", "polarity", "start", "end", "opinion_start", "opinion_end"]
CATEGORIES = {
    *("整体", "价格", "物流", "包装", "服务", "质量", "外观", "尺寸", "分量", "功能", "体验"),
    *("口味", "气味", "新鲜度", "真伪", "赠品", "环境", "卫生", "位置", "设施", "内容"),
}
SHOPPING_TEXT, NO_OPINION_TEXT = "键盘很顺手，就是太贵", "替同事买的"
TAKEAWAY_TEXT, RESTAURANT_TEXT = "骑手很快", "周末去的\n汤太咸"


def read_rows(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False).to_dict("records")


def read_split_ids(pattern):
    paths = CORPUS_DIRECTORY.glob(f"labels/{pattern}.csv")
    return {row["id"] for path in paths for row in read_rows(path)}


def parse_spans(row):
    bounds = [(row["start"], row["end"]), (row["opinion_start"], row["opinion_end"])]
    return [(int(start), int(end)) for start, end in bounds if start or end]


def assert_valid_label(row):
    if not any(row[column] for column in LABEL_COLUMNS):
        return  # a review without an opinion
    assert row["aspect"] in CATEGORIES, row
    assert row["polarity"] in POLARITIES, row
    assert row["opinion_start"], row
    assert all(0 <= start < end for start, end in parse_spans(row)), row


@pytest.fixture
def source_texts(tmp_path):
    """The texts of three small files that have the columns of the public ones."""
    content_by_name = {
        "shopping.csv": (
            f"cat,label,review\n计算机,1,\ufeff{SHOPPING_TEXT} \n水果,1,{NO_OPINION_TEXT}\n"
            "水果,0,这条没有标注\n"
        ),
        "takeaway.csv": f"label,review\n1,{TAKEAWAY_TEXT}\n1,{NO_OPINION_TEXT}\n",
        "restaurants.csv": "id,review,star\n7,周末去的\\n汤太咸,2.0\n",
    }
    for name, content in content_by_name.items():
        (tmp_path / name).write_text(content)
    return read_source_texts(tmp_path / name for name in content_by_name)


@pytest.fixture
def mock_corpus(tmp_path, monkeypatch, source_texts):
    """Replace the bundled labels with a few rows, and the download with `source_texts`."""
    labels_by_name = {
        "train-a": [
            (SHOPPING_TEXT, "体验,positive,0,2,2,5"),
            (SHOPPING_TEXT, "价格,negative,,,8,10"),
        ],
        "train-b": [(NO_OPINION_TEXT, ",,,,,")],
        "dev": [(TAKEAWAY_TEXT, "物流,positive,0,2,2,4")],
        "test": [(RESTAURANT_TEXT, "口味,negative,5,6,6,8")],
        "second-pass": [(RESTAURANT_TEXT, "口味,neutral,5,6,6,8")],
    }
    directory, header = tmp_path / "bundled", ",".join(LABEL_COLUMNS)
    (directory / "labels").mkdir(parents=True)
    for name, labels in labels_by_name.items():
        lines = "".join(f"{compute_review_id(text)},{label}\n" for text, label in labels)
        (directory / f"labels/{name}.csv").write_text(f"id,{header}\n{lines}")
    (directory / "written.csv").write_text(
        f"kind,text,{header}\n"
        "negation,不贵也不慢,价格,positive,,,0,2\n"
        "negation,不贵也不慢,物流,positive,,,3,5\n"
        "wish,但愿耐用,,,,,,\n"
    )
    monkeypatch.setattr(general, "get_bundled_directory", lambda _: directory)
    monkeypatch.setattr(download, "fetch_general_texts", lambda: source_texts)


def test_review_id_is_prefix_of_sha256():
    """The bundled labels refer to their texts by this id, so it must not change."""
    assert compute_review_id("很甜") == hashlib.sha256("很甜".encode()).hexdigest()[:12]


def test_read_source_texts_cleans_texts_and_assigns_domains(source_texts):
    expected_sources = [
        SourceText(text=SHOPPING_TEXT, domain="计算机"),
        SourceText(text=NO_OPINION_TEXT, domain="水果"),  # the first occurrence
        SourceText(text="这条没有标注", domain="水果"),
        SourceText(text=TAKEAWAY_TEXT, domain="外卖"),
        SourceText(text=RESTAURANT_TEXT, domain="餐厅"),
    ]

    assert source_texts == {compute_review_id(source.text): source for source in expected_sources}


@pytest.mark.usefixtures("mock_corpus")
def test_general_source_joins_labels_to_texts(caplog):
    corpus = download.read_source(DataSettings(source="general"))

    assert corpus.task.extracts_opinions
    assert {review.text: (review.split, *review.annotations) for review in corpus.reviews} == {
        SHOPPING_TEXT: (
            "train",
            Annotation("体验", "positive", term_span=(0, 2), opinion_span=(2, 5)),
            Annotation("价格", "negative", opinion_span=(8, 10)),
        ),
        NO_OPINION_TEXT: ("train",),
        "不贵也不慢": (
            "train",
            Annotation("价格", "positive", opinion_span=(0, 2)),
            Annotation("物流", "positive", opinion_span=(3, 5)),
        ),
        "但愿耐用": ("train",),
        TAKEAWAY_TEXT: ("dev", Annotation("物流", "positive", (0, 2), (2, 4))),
        RESTAURANT_TEXT: ("test", Annotation("口味", "negative", (5, 6), (6, 8))),
    }
    assert "lack" not in caplog.text


@pytest.mark.usefixtures("mock_corpus")
def test_general_source_marks_written_reviews_in_id_and_domain(tmp_path):
    download.fetch_source("general", tmp_path / "raw")

    assert [(row["id"], row["domain"]) for row in read_rows(tmp_path / "raw/train.csv")] == [
        *[(compute_review_id(SHOPPING_TEXT), "计算机")] * 2,
        (compute_review_id(NO_OPINION_TEXT), "水果"),
        *[("written-0", "written-negation")] * 2,
        ("written-1", "written-wish"),
    ]


@pytest.mark.usefixtures("mock_corpus")
def test_general_source_skips_and_counts_reviews_without_text(source_texts, caplog):
    del source_texts[compute_review_id(SHOPPING_TEXT)]  # it has two label rows

    corpus = download.read_source(DataSettings(source="general"))

    assert len(corpus.reviews) == 5
    assert "lack 1 labelled reviews" in caplog.text


@pytest.mark.usefixtures("mock_corpus")
def test_general_source_rejects_split_without_texts(source_texts, tmp_path):
    del source_texts[compute_review_id(TAKEAWAY_TEXT)]

    with pytest.raises(UserError, match="no review of the general dev split"):
        download.fetch_source("general", tmp_path / "raw")

    assert not (tmp_path / "raw").exists()


@pytest.mark.parametrize("path", LABEL_PATHS, ids=lambda path: path.stem)
def test_bundled_label_rows_are_valid_and_contain_no_text(path):
    rows = read_rows(path)

    assert list(rows[0]) == ["id", *LABEL_COLUMNS]
    assert len({tuple(row.values()) for row in rows}) == len(rows)
    for row in rows:
        assert re.fullmatch("[0-9a-f]{12}", row["id"]), row
        assert_valid_label(row)


def test_bundled_review_is_in_only_one_label_file():
    names = [path.stem for path in LABEL_PATHS if path.stem != "second-pass"]
    ids_by_name = {name: read_split_ids(name) for name in names}

    assert {name.partition("-")[0] for name in names} == set(SPLITS)
    for first_name, second_name in combinations(names, 2):
        assert not ids_by_name[first_name] & ids_by_name[second_name], (first_name, second_name)


def test_bundled_corpus_has_required_review_counts():
    all_ids = set().union(*(read_split_ids(f"{split}*") for split in SPLITS))

    assert len(all_ids) >= 12_000
    assert len(read_split_ids("test*")) >= 1000
    assert len(read_split_ids("second-pass") & all_ids) >= 200


def test_written_rows_are_valid_and_spans_lie_inside_texts():
    rows = read_rows(CORPUS_DIRECTORY / "written.csv")

    assert list(rows[0]) == ["kind", "text", *LABEL_COLUMNS]
    for row in rows:
        assert row["kind"] and row["text"].strip(), row
        assert_valid_label(row)
        for start, end in parse_spans(row):
            assert end <= len(row["text"]), row
            assert row["text"][start:end].strip(), row


def test_written_reviews_are_in_neither_dev_nor_test():
    written_rows = read_rows(CORPUS_DIRECTORY / "written.csv")
    written_ids = {compute_review_id(row["text"]) for row in written_rows}

    assert not written_ids & (read_split_ids("dev*") | read_split_ids("test*"))
