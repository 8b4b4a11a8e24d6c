"""Loading term labels from long tables, SemEval XML files and `$T$` placeholder files."""

import re
from xml.sax.saxutils import escape, quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aspectgraph.data.aspect_layout import find_label_columns
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.splits import assign_splits
from aspectgraph.data.storage import read_corpus, write_corpus
from aspectgraph.data.table_loader import open_table
from aspectgraph.errors import UserError
from aspectgraph.schema import ABSENT, NEGATIVE, NEUTRAL, POLARITIES, POSITIVE, OpinionTuple
from aspectgraph.settings import DataSettings
from helpers import seeded

TEXT = "The ice was nice & the ice tea bad"
SEMEVAL_XML = f"""<?xml version="1.0" encoding="UTF-8"?>
<sentences>
  <sentence id="7"><text>{escape(TEXT)}</text>
    <aspectTerms>
      <aspectTerm term="ice" polarity="negative" from="23" to="26"/>
      <aspectTerm term="ice" polarity="positive" from="4" to="7"/>
      <aspectTerm term="tea" polarity="conflict" from="27" to="30"/>
    </aspectTerms>
    <aspectCategories><aspectCategory category="drinks" polarity="conflict"/></aspectCategories>
  </sentence>
  <sentence id="8"><text>We left.</text></sentence>
</sentences>
"""
# Format with the polarities of the first and the second "ice".
PLACEHOLDER_TEMPLATE = (
    "The $T$ was nice & the ice tea bad\nice\n{}\nThe ice was nice & the $T$ tea bad\nice\n{}\n"
)
PLACEHOLDER_CONTENT = PLACEHOLDER_TEMPLATE.format(1, -1)


@pytest.fixture
def load_file(tmp_path):
    """A function that writes `content` to a file and loads it as a corpus."""

    def write_and_load(file_name, content, encoding="utf-8", **data_settings):
        (tmp_path / file_name).write_bytes(content.encode(encoding))
        return load_corpus(tmp_path / file_name, DataSettings(**data_settings))

    return write_and_load


def build_tuple(label, term_span=None, opinion_span=None, category_index=None):
    return OpinionTuple(
        term_span=term_span, opinion_span=opinion_span, category_index=category_index, label=label
    )


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.xml", SEMEVAL_XML),
        ("a.xml.seg", PLACEHOLDER_CONTENT),
        (
            "a.txt",
            "\ufeff\n"
            + PLACEHOLDER_TEMPLATE.format("Positive\n", "Negative").replace("\n", " \r\n"),
        ),
        ("a.csv", f"text,term,start,end,polarity\n{TEXT},ice,4,7,1\n{TEXT},ice,23,26,-1\n"),
        ("a.csv", f"text,aspect,from,to,polarity\n{TEXT},ice,4,7,1\n{TEXT},ice,23,26,-1\n"),
        ("a.csv", f"text,start,end,label\n{TEXT},23,26,neg\n{TEXT},4,7,pos\nWe left.,,,\n"),
    ],
)
def test_load_corpus_reads_repeated_word_as_two_terms(load_file, file_name, content):
    corpus = load_file(file_name, content, task="term")
    assert corpus.task.categories == ()
    assert corpus.texts == [TEXT]
    assert corpus.reviews[0].term_spans == [(4, 7), (23, 26)]
    assert corpus.build_labels().tolist() == [[POSITIVE, NEGATIVE]]
    assert load_file(file_name, content, task="auto").task.categories == ()


def test_task_setting_selects_categories_or_terms(load_file):
    corpus = load_file("a.xml", SEMEVAL_XML, task="category")
    assert corpus.task.categories == ("drinks",)
    assert corpus.build_labels().tolist() == [[NEUTRAL], [ABSENT]]

    content = "text,aspect,polarity,start,end\n果甜皮苦,a,1,0,1\n果甜皮苦,a,-1,2,3\n香,b,1,,\n"
    assert load_file("a.csv", content).task.categories == ("a", "b")
    term_corpus = load_file("a.csv", content, task="term")
    assert term_corpus.build_labels().tolist() == [[POSITIVE, NEGATIVE]]


def test_load_corpus_reads_semeval_2016_categories_and_implicit_aspects(load_file):
    corpus = load_file(
        "a.xml",
        """<Reviews><Review><sentences><sentence><text>Good tea, cheap</text><Opinions>
        <Opinion target="tea" category="DRINKS" polarity="positive" from="5" to="8"/>
        <Opinion target="NULL" category="PRICES" polarity="positive" from="0" to="0"/>
        </Opinions></sentence></sentences></Review></Reviews>""",
    )
    assert corpus.task.categories == ("DRINKS", "PRICES")
    assert corpus.reviews[0].term_spans == [(5, 8)]


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
def test_placeholder_reader_removes_spaces_between_chinese_tokens(load_file, encoding):
    content = "这 台 mp3 的 $T$ 很 不 错 ， very good\n电 池 续 航\nPositive\n"
    (review,) = load_file("a.txt", content, encoding).reviews
    assert review.text == "这台mp3的电池续航很不错，very good"
    assert review.term_spans == [(6, 10)]


def test_load_corpus_locates_unique_term_despite_missing_or_wrong_offsets(load_file):
    content = (
        "text,term,start,end,polarity\nnice ice,ICE,,,1\n果子很甜,果子,0,6,1\n快递慢,快递,0,1,-1\n"
    )
    reviews = load_file("a.csv", content).reviews
    assert [review.term_spans for review in reviews] == [[(5, 8)], [(0, 2)], [(0, 2)]]


def test_extraction_task_keeps_conflict_terms_and_reviews_without_terms(load_file):
    corpus = load_file("a.xml", SEMEVAL_XML)
    expected_tuples = [
        build_tuple(NEGATIVE, term_span=(23, 26)),
        build_tuple(POSITIVE, term_span=(4, 7)),
        build_tuple(ABSENT, term_span=(27, 30)),
    ]
    assert corpus.build_tuples([0, 1]) == [expected_tuples, []]
    assert corpus.build_labels().tolist() == [[POSITIVE, NEGATIVE, ABSENT], [ABSENT] * 3]


def test_auto_task_extracts_opinions_if_most_have_opinion_spans(load_file):
    template = "text,aspect,opinion,polarity\n果子甜,口感,甜,1\n太慢,物流,{},-1\n贵,价格,,-1\n"
    two_span_content, one_span_content = template.format("太慢"), template.format("")
    assert load_file("a.csv", two_span_content).build_tuples([1, 2]) == [
        [build_tuple(NEGATIVE, opinion_span=(0, 2), category_index=2)],
        [build_tuple(NEGATIVE, category_index=0)],
    ]
    assert not load_file("a.csv", two_span_content, task="category").task.extracts_opinions
    assert not load_file("a.csv", one_span_content).task.extracts_opinions
    assert load_file("a.csv", one_span_content, task="tuple").task.extracts_opinions


def test_tuple_task_rejects_data_without_spans(load_file):
    with pytest.raises(UserError, match="has no term or opinion spans"):
        load_file("a.csv", "text,aspect,polarity\n果子甜,口感,1\n", task="tuple")


def test_aspect_column_with_many_substrings_of_texts_is_read_as_terms(load_file):
    def build_content(aspect_count):
        rows = [f"w{index} ok,w{index},pos\n" for index in range(aspect_count)]
        return "text,aspect,polarity\n" + "".join(rows)

    assert len(load_file("a.csv", build_content(5)).task.categories) == 5
    assert load_file("a.csv", build_content(5), task="term").task.categories == ()
    assert load_file("a.csv", build_content(60)).task.categories == ()


@pytest.mark.parametrize(
    "content",
    [
        "text,category,term,polarity\n果甜皮苦,水果,果,1\n果甜皮苦,水果,皮,-1\n",
        "text,aspect,from,to,polarity\n果甜皮苦,果,0,0,1\n果甜皮苦,皮,2,2,-1\n",
        "text,aspect,polarity,evidence,term_start,term_end\n果甜皮苦,果,1,甜,0,1\n果甜皮苦,皮,-1,甜,0,1\n",
    ],
    ids=["product category", "inclusive end offsets", "corrected prediction table"],
)
def test_load_corpus_detects_term_task(load_file, content):
    corpus = load_file("a.csv", content)
    assert corpus.task.categories == ()
    assert corpus.reviews[0].term_spans == [(0, 1), (2, 3)]


@pytest.mark.parametrize("task", ["auto", "category", "tuple"])
def test_aspect_column_beside_category_column_contains_terms(load_file, task):
    content = "text,aspect,category,opinion,polarity\n皮很薄,皮,口感,很薄,1\n贵,NULL,价格,贵,-1\n"
    reviews = load_file("a.csv", content, task=task).reviews
    assert [review.annotations for review in reviews] == [
        (("口感", "positive", (0, 1), (1, 3)),),
        (("价格", "negative", None, (0, 1)),),
    ]


def test_quad_columns_tolerate_term_outside_text(load_file, caplog):
    rows = "皮薄,皮,口感,薄,1\n壳硬,壳,口感,硬,-1\n太贵,价钱,价格,太贵,-1\n"
    corpus = load_file("a.csv", f"text,aspect,category,opinion,polarity\n{rows}")
    assert corpus.task.categories == ("价格", "口感")
    assert "line 4: the aspect '价钱' is not in the review" in caplog.text


def test_product_category_beside_aspect_column_is_logged_and_ignored(load_file, caplog):
    content = "text,aspect,category,polarity\n包装好,包装,水果,1\n物流慢,物流,水果,-1\n"
    assert load_file("a.csv", content).task.categories == ("包装", "物流")
    assert "the column category is not used" in caplog.text


def test_setfit_ordinal_selects_occurrence_of_span(load_file):
    # As in SetFit, the "ice" inside "nice" counts.
    content = f"text,span,label,ordinal\n{TEXT},ice,positive,0\n{TEXT},ice,negative,2\n"
    corpus = load_file("a.csv", content)
    assert corpus.task.categories == ()
    assert corpus.reviews[0].term_spans == [(4, 7), (23, 26)]
    with pytest.raises(UserError, match="line 3: ordinal is 3, but it counts from 0"):
        load_file("a.csv", content.replace(",2", ",3"))


@pytest.mark.parametrize(
    ("header", "expected_columns"),
    [
        ("text,span,label,ordinal", {"span", "label", "ordinal"}),
        ("text,aspect,opinion,polarity", {"aspect", "opinion", "polarity"}),
        ("text,属性,标签,日期", set()),
    ],
)
def test_find_label_columns_ignores_review_exports(tmp_path, header, expected_columns):
    (tmp_path / "a.csv").write_text(f"{header}\n果子很甜,果子,1,0\n")
    assert set(find_label_columns(open_table(tmp_path / "a.csv"))) == expected_columns


def test_load_corpus_reads_wide_table_with_term_column(load_file):
    corpus = load_file("a.csv", "text,口感,物流,评价对象,标签\n商品很甜,-1,-2,商品,好评\n")
    assert corpus.task.categories == ("口感", "物流")


@pytest.mark.parametrize(
    ("file_name", "content"), [("a.xml", SEMEVAL_XML), ("a.seg", PLACEHOLDER_CONTENT)]
)
def test_category_model_predicts_each_review_once(run_cli, tmp_path, file_name, content):
    (tmp_path / file_name).write_text(content)
    run_cli(f"predict {file_name} -m MODEL --aspects 口感 -o out.csv")
    assert (tmp_path / "out.csv").read_text().count(TEXT + '"\n') == 1


def test_term_with_conflicting_polarities_is_labelled_absent(load_file):
    corpus = load_file("a.csv", "text,term,polarity\n快递,快递,1\n快递,快递,-1\n快递,快递,1\n")
    assert corpus.build_labels().tolist() == [[ABSENT]]


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("a.csv", f"text,term,polarity\n{TEXT},ice,-1\n", "line 2: 'ice' occurs 2 times"),
        ("a.csv", f"text,term,polarity\n{TEXT},cake,-1\n", "line 2: the term 'cake' is not in"),
        ("a.csv", f"text,term,start,end,polarity\n{TEXT},ice,4,6,-1\n", "select 'ic', not 'ice'"),
        ("a.csv", "text,start,end,polarity\n甜,0,5,-1\n", "not a valid span"),
        ("a.csv", "text,term,polarity\n甜,,-1\n", "an opinion has no term"),
        ("a.csv", "text,aspect,start,end,polarity\n贵,价格,,,-1\n甜,,0,1,1\n", "line 3: an opin"),
        ("a.seg", "a $T$\nb\nc $T$\nd\n1\n", "line 1: expected three lines"),
        ("a.txt", "a $T$\nb\n1\nc $T$\nd\n", "line 4: expected three lines"),
        ("a.txt", PLACEHOLDER_TEMPLATE.format(0, 1), "set data.zero_means"),
        ("a.xml", SEMEVAL_XML[:-20], "not a valid .xml file"),
        ("a.xml", "<a/>", "no reviews"),
    ],
)
def test_load_corpus_rejects_invalid_terms(load_file, file_name, content, expected_message):
    with pytest.raises(UserError, match=re.escape(expected_message)):
        load_file(file_name, content)


def test_load_corpus_rejects_task_without_matching_labels(load_file):
    with pytest.raises(UserError, match="only term labels, but category labels are required"):
        load_file("a.seg", PLACEHOLDER_CONTENT, task="category")
    with pytest.raises(UserError, match="only category labels, but term labels are required"):
        load_file("a.csv", "text,taste\n甜,-1\n", task="term")


def test_write_corpus_round_trips_terms(tmp_path, load_file):
    rows = "".join(f"好{index}快递,快递,{index % 3 - 1}\n" for index in range(30))
    corpus = assign_splits(load_file("a.csv", f"text,term,polarity\n{rows}"), DataSettings())
    write_corpus(tmp_path, corpus)
    assert read_corpus(tmp_path) == corpus


TOKENS = ["快", "递", "，", "ice", "<", "&", '"', "😀", "3.5"]
phrases = st.lists(st.sampled_from(TOKENS), max_size=6).map(" ".join)


@seeded
@given(
    prefix=phrases, term=phrases.filter(bool), suffix=phrases, polarity=st.sampled_from(POLARITIES)
)
def test_term_span_selects_term_in_any_sentence(tmp_path_factory, prefix, term, suffix, polarity):
    offsets = f'from="{len(prefix)}" to="{len(prefix + term)}"'
    content_by_file_name = {
        "a.seg": f"{prefix} $T$ {suffix}\n{term}\n{polarity}",
        "a.xml": f"<sentence><text>{escape(prefix + term + suffix)}</text>"
        f'<aspectTerm term={quoteattr(term)} polarity="{polarity}" {offsets}/></sentence>',
    }
    expected_segments = [segment.replace(" ", "") for segment in (prefix, term, suffix)]
    for file_name, content in content_by_file_name.items():
        path = tmp_path_factory.getbasetemp() / file_name
        path.write_text(content)
        (review,) = load_corpus(path, DataSettings()).reviews
        ((start, end),) = review.term_spans
        segments = review.text[:start], review.text[start:end], review.text[end:]
        assert [segment.replace(" ", "") for segment in segments] == expected_segments
