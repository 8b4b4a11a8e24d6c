"""Loading category labels from wide and long tables, and storing a corpus."""

import re
from collections import Counter

import pandas as pd
import pytest

from aspectgraph.data.catalogue import get_sample_path
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.storage import read_corpus, write_corpus
from aspectgraph.data.tables import Table
from aspectgraph.errors import UserError
from aspectgraph.files import read_json
from aspectgraph.schema import ABSENT, NEGATIVE, NEUTRAL, POSITIVE, Annotation
from aspectgraph.settings import DataSettings


@pytest.fixture
def load_csv(tmp_path):
    """A function that writes `content` to a CSV file and loads it as a corpus."""

    def write_and_load(content, **data_settings):
        (tmp_path / "a.csv").write_text(content)
        return load_corpus(tmp_path / "a.csv", DataSettings(**data_settings))

    return write_and_load


def get_polarity_pairs(review):
    return [(annotation.category, annotation.polarity) for annotation in review.annotations]


@pytest.mark.parametrize(
    "content",
    [
        "id,text,taste,delivery\n1,甜但慢,1,-1\n2,还行,0,-2\n3,到了,-2,-2\n",
        "ID,Review,star,date,taste,delivery\n1,甜但慢,1,2026-01-01,1.0,-1.0\n2,还行,0,,0.0,\n3,到了,1,,,\n",
        "编号,评论,属性,taste,delivery\n1,甜但慢,5斤,好评,差评\n2,还行,,中评,未提及\n3,到了,,,\n",
        "id,text,category,label,taste,delivery\n1,甜但慢,橙,1,Positive,－１\n2,还行,柚,0,0,N/A\n3,到了,柚,1,-,-\n",
        'id,content,taste,delivery\n1,"""甜但慢""",1,-1\n2,"""还行""",0,-2\n3,"""到了""",-2,-2\n',
        "id,text,aspect,polarity\n1,甜但慢,taste,正面\n2,还行,taste,中性\n1,甜但慢,delivery,负面\n3,到了,,\n",
        "id,text,Category,Sentiment\n1,甜但慢,taste,1\n1,甜但慢,delivery,-1\n2,还行,taste,0\n3,到了,,\n",
    ],
)
def test_load_corpus_reads_wide_and_long_tables_identically(load_csv, content):
    reviews = load_csv(content).reviews
    assert [(review.id, review.text, set(get_polarity_pairs(review))) for review in reviews] == [
        ("1", "甜但慢", {("taste", "positive"), ("delivery", "negative")}),
        ("2", "还行", {("taste", "neutral")}),
        ("3", "到了", set()),
    ]


def test_load_corpus_keeps_spans_and_merges_conflicting_labels_into_neutral(load_csv):
    corpus = load_csv(
        "text,aspect,polarity,start,end,opinion_start,opinion_end\n"
        "果甜皮苦,taste,1,0,1,1,2\n果甜皮苦,taste,-1,,,3.0,4.0\n"
        "甜又香,taste,1,,,,\n甜又香,taste,1,,,,\n还没拆,,,,,,\n"
    )
    assert corpus.reviews[0].annotations == (
        Annotation(category="taste", polarity="positive", term_span=(0, 1), opinion_span=(1, 2)),
        Annotation(category="taste", polarity="negative", term_span=None, opinion_span=(3, 4)),
    )
    assert corpus.build_labels().tolist() == [[NEUTRAL], [POSITIVE], [ABSENT]]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("text,taste\n甜,1\n酸,-1\n苦,2\n", "line 4: taste is '2'"),
        ("text,taste\n甜,1\n酸,0\n", "set data.zero_means"),
        ("text,taste,vip\n甜,1,0\n酸,-1,1\n", "vip: only 0 and 1"),
        ("text,taste,有图\n甜,,1\n酸,-1,\n", "有图: only 0 and 1"),
        ("text,star\n甜,5\n", "has no labels"),
        ("text,taste\n", "a header but no reviews"),
        ("text,taste\n甜,-2\n", "has no opinions"),
        ("text,aspect\n甜,taste\n", "has no column polarity; found text, aspect"),
        ("text,aspect,polarity\n甜,taste,\n", "line 2: taste has no polarity"),
        ("text,aspect,polarity\n甜,taste,1\n,price,-1\n", "line 3: an opinion has no text"),
        ("text,taste,split\n甜,-1,holdout\n", "split is 'holdout'"),
    ],
)
def test_load_corpus_rejects_invalid_or_ambiguous_labels(load_csv, content, expected_message):
    with pytest.raises(UserError, match=re.escape(expected_message)):
        load_csv(content)


def test_load_corpus_resolves_ambiguous_labels_with_settings(load_csv):
    corpus = load_csv("text,taste,vip\n甜,1,0\n酸,0,1\n", aspects=["taste"], zero_means="negative")
    assert corpus.task.categories == ("taste",)
    assert corpus.build_labels().tolist() == [[POSITIVE], [NEGATIVE]]


def test_load_corpus_groups_rows_by_text_if_ids_are_unique(load_csv):
    corpus = load_csv("序号,评论,方面,极性\n1,甜但慢,a,正面\n2,甜但慢,b,负面\n")
    assert corpus.build_labels().tolist() == [[POSITIVE, NEGATIVE]]


def test_load_corpus_logs_invalid_span_and_keeps_label(load_csv, caplog):
    corpus = load_csv("text,aspect,polarity,start,end\n甜,taste,1,0,5\n")
    assert corpus.reviews[0].annotations == (Annotation(category="taste", polarity="positive"),)
    assert "line 2: start '0' and end '5' are not a valid span" in caplog.text


def test_load_corpus_reads_dataframe_and_file_identically():
    table = Table.from_dataframe(pd.read_csv(get_sample_path(), dtype={"id": str}))
    assert load_corpus(table, DataSettings()) == load_corpus(get_sample_path(), DataSettings())


def test_load_corpus_reads_numeric_labels_and_splits_from_dataframe():
    frame = pd.DataFrame(
        {"text": ["甜", "酸", "到了"], "taste": [1, -1, None], "split": ["train", "test", None]}
    )
    corpus = load_corpus(Table.from_dataframe(frame), DataSettings())
    assert corpus.build_labels().tolist() == [[POSITIVE], [NEGATIVE], [ABSENT]]
    assert [review.split for review in corpus.reviews] == ["train", "test", None]


def test_load_corpus_names_dataframe_row_in_error():
    frame = pd.DataFrame({"text": ["甜", "酸", "苦"], "taste": [1, -1, 2]})
    with pytest.raises(UserError, match="the DataFrame, line 3: taste is '2'"):
        load_corpus(Table.from_dataframe(frame), DataSettings())


def test_write_corpus_round_trips_and_stores_class_counts(tmp_path, citrus):
    write_corpus(tmp_path, citrus)
    assert read_corpus(tmp_path) == citrus

    dev_counts = read_json(tmp_path / "counts.json")["dev"]
    dev_reviews_without_price = [
        review
        for review in citrus.reviews
        if review.split == "dev"
        and all(annotation.category != "价格" for annotation in review.annotations)
    ]
    assert dev_counts["aspects"]["价格"]["absent"] == len(dev_reviews_without_price)
    assert sum(dev_counts["aspects"]["价格"].values()) == dev_counts["reviews"]


def test_sample_covers_every_category_and_polarity(citrus):
    pair_counts = Counter(pair for review in citrus.reviews for pair in get_polarity_pairs(review))
    annotations = [annotation for review in citrus.reviews for annotation in review.annotations]
    assert len(set(citrus.texts)) >= 600
    assert len(pair_counts) == 8 * 3
    assert min(pair_counts.values()) >= 10
    assert all(annotation.opinion_span for annotation in annotations)
