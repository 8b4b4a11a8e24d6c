"""Training on a prediction table after each correction that docs/labelling.md describes."""

import re

import pandas as pd
import pytest

from aspectgraph import Analyzer
from aspectgraph.cli.prediction_commands import predict
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.corrections import parse_corrected_rows
from aspectgraph.data.tables import Table
from aspectgraph.errors import UserError
from aspectgraph.settings import DataSettings

TEXT = "果子很甜，快递太慢，包装很好，客服很好，价格实惠"
TASTE = ("口感", "positive", "果子", "很甜")
DELIVERY = ("物流", "negative", "快递", "太慢")
PACKAGING = ("包装", "positive", "包装", "很好")
TASTE_INDEX, DELIVERY_INDEX, PACKAGING_INDEX = range(3)


def build_row(aspect, polarity, term, opinion):
    """Return the cells that `predict` writes for an opinion on TEXT."""
    term_start, opinion_start = TEXT.index(term), TEXT.index(opinion)
    probabilities = {"p_negative": 0.05, "p_neutral": 0.05, "p_positive": 0.05}
    cells = {
        "id": "7",
        "aspect": aspect,
        "polarity": polarity,
        "confidence": 0.9,
        **(probabilities | {f"p_{polarity}": 0.9}),
        "evidence": term + opinion,
        "start": term_start,
        "end": opinion_start + len(opinion),
        "term": term,
        "term_start": term_start,
        "term_end": term_start + len(term),
        "opinion": opinion,
        "opinion_start": opinion_start,
        "opinion_end": opinion_start + len(opinion),
        "p_aspect": 0.8,
        "status": "ok",
        "text": TEXT,
    }
    return {column: str(value) for column, value in cells.items()}


def describe_annotations(review):
    """Return each annotation's labels and the words of its spans."""
    return [
        (category, polarity, *(span and review.text[slice(*span)] for span in spans))
        for category, polarity, *spans in review.annotations
    ]


@pytest.fixture
def rows():
    return [build_row(*opinion) for opinion in (TASTE, DELIVERY, PACKAGING)]


@pytest.fixture
def term_rows(rows):
    """The same predictions from a model without categories."""
    return [row | {"aspect": row["term"]} for row in rows]


@pytest.fixture(params=["csv", "xlsx"])
def load_rows(request, tmp_path):
    """A function that saves rows as a spreadsheet and loads its reviews."""

    def save_and_load(rows):
        path = tmp_path / f"corrected.{request.param}"
        frame = pd.DataFrame(rows)
        (frame.to_csv if request.param == "csv" else frame.to_excel)(path, index=False)
        return load_corpus(path, DataSettings()).reviews

    return save_and_load


@pytest.mark.parametrize(
    ("changed_cells", "expected_opinion"),
    [
        ({}, DELIVERY),
        ({"aspect": "配送 ", "polarity": "中性"}, ("配送", "neutral", "快递", "太慢")),
        ({"aspect": "", "polarity": ""}, None),
        ({"aspect": "", "polarity": "", "term": ""}, None),
        ({"polarity": "未提及"}, None),
        ({"opinion": "慢"}, ("物流", "negative", "快递", "慢")),
        ({"term": ""}, ("物流", "negative", None, "太慢")),
        ({"term": "", "term_start": "", "term_end": ""}, ("物流", "negative", None, "太慢")),
        ({"opinion": ""}, ("物流", "negative", "快递", None)),
    ],
)
def test_edited_row_trains_its_cells(load_rows, rows, changed_cells, expected_opinion):
    rows[DELIVERY_INDEX] |= changed_cells
    (review,) = load_rows(rows)
    assert describe_annotations(review) == list(filter(None, [TASTE, expected_opinion, PACKAGING]))


@pytest.mark.parametrize(
    ("changed_cells", "expected_message"),
    [
        ({"polarity": ""}, "line 3: 物流 has no polarity"),
        ({"aspect": ""}, "line 3: an opinion has no aspect"),
        ({"polarity": "bad"}, "line 3: polarity is 'bad'"),
        ({"term": "顺丰"}, "line 3: the term '顺丰' is not in the review"),
        ({"opinion": "很好"}, "line 3: '很好' occurs 2 times in the review: specify opinion_start"),
        ({"text": ""}, "line 3: an opinion has no text"),
    ],
)
def test_incomplete_edit_names_its_line(load_rows, rows, changed_cells, expected_message):
    rows[DELIVERY_INDEX] |= changed_cells
    with pytest.raises(UserError, match=re.escape(expected_message)):
        load_rows(rows)


@pytest.mark.parametrize(
    ("changed_cells", "expected_spans"),
    [
        ({"term": "客服", "opinion": "很好"}, ((15, 17), (17, 19))),
        ({"term": "", "opinion": "很"}, (None, (2, 3))),
        ({"opinion": "很好", "opinion_start": "17", "opinion_end": "19"}, ((0, 2), (17, 19))),
    ],
    ids=["in the clause of the term", "at the old offsets", "at typed offsets"],
)
def test_repeated_words_resolve_to_one_occurrence(load_rows, rows, changed_cells, expected_spans):
    rows[TASTE_INDEX] |= changed_cells
    (review,) = load_rows(rows)
    assert review.annotations[TASTE_INDEX][2:] == expected_spans


@pytest.mark.parametrize(
    ("source_index", "changed_cells", "expected_spans"),
    [
        (DELIVERY_INDEX, {}, (None, None)),
        (TASTE_INDEX, {"term": "", "opinion": ""}, (None, None)),
        (TASTE_INDEX, {"term": "价格", "opinion": "实惠"}, ((20, 22), (22, 24))),
        (PACKAGING_INDEX, {"term": "客服"}, ((15, 17), (17, 19))),
    ],
    ids=["only labels", "cleared words", "retyped words", "same opinion words in another clause"],
)
def test_copied_row_does_not_inherit_spans(
    load_rows, rows, source_index, changed_cells, expected_spans
):
    (expected_review,) = load_rows(rows)
    copy = rows[source_index] | {"aspect": "新", "polarity": "positive"} | changed_cells
    (review,) = load_rows([*rows, copy])
    assert review.annotations == (*expected_review.annotations, ("新", "positive", *expected_spans))


@pytest.mark.parametrize("polarity", ["positive", "negative"])
def test_copy_that_cannot_be_told_from_its_original_names_both_lines(load_rows, rows, polarity):
    copy = rows[TASTE_INDEX] | {"aspect": "价格", "polarity": polarity}
    with pytest.raises(UserError, match="line 3: this row and line 2 have the same term"):
        load_rows([copy, *rows])


def test_copy_with_stale_opinion_of_other_polarity_names_its_line(load_rows, rows):
    copy = rows[DELIVERY_INDEX] | {"aspect": "价格", "polarity": "positive", "term": "价格"}
    with pytest.raises(UserError, match="line 5: this row and line 3 have the same opinion"):
        load_rows([*rows, copy])


def test_unchanged_copy_counts_once(load_rows, rows):
    assert load_rows([*rows, rows[TASTE_INDEX]]) == load_rows(rows)


def test_copy_of_cleared_row_does_not_inherit_spans(load_rows, rows):
    rows[PACKAGING_INDEX] |= {"aspect": "", "polarity": ""}
    (review,) = load_rows([*rows, rows[PACKAGING_INDEX] | {"aspect": "价格", "polarity": "1"}])
    assert describe_annotations(review) == [TASTE, DELIVERY, ("价格", "positive", None, None)]


def test_new_row_without_id_joins_review_with_its_text(load_rows, rows):
    new_row = {"aspect": "价格", "polarity": "positive", "opinion": "实惠", "text": TEXT}
    (review,) = load_rows([new_row, *rows])
    assert review.id == "7"
    assert describe_annotations(review)[0] == ("价格", "positive", None, "实惠")


def test_follow_up_is_separate_review_with_same_id(load_rows, rows):
    first_cells = {"text": "到了", "追评": TEXT}
    reviews = load_rows(
        [
            {"id": "7", "status": "no_opinion", "source_column": "text"} | first_cells,
            *(row | first_cells | {"source_column": "追评"} for row in rows),
        ]
    )
    assert [(review.id, review.text, describe_annotations(review)) for review in reviews] == [
        ("7", "到了", []),
        ("7", TEXT, [TASTE, DELIVERY, PACKAGING]),
    ]


def test_status_decides_what_row_without_polarity_means(load_rows, rows):
    reviews = load_rows(
        [
            *rows,
            {"id": "8", "status": "not_mentioned", "aspect": "价格", "text": "到了"},
            {
                "id": "9",
                "status": "not_mentioned",
                "aspect": "价格",
                "polarity": "-1",
                "text": "贵",
            },
            {"id": "10", "status": "no_opinion", "aspect": "口感", "polarity": "-1", "text": "酸"},
            {"id": "11", "status": "refused", "text": "Too sour"},
        ]
    )
    assert {review.id: describe_annotations(review) for review in reviews[1:]} == {
        "8": [],
        "9": [("价格", "negative", None, None)],
        "10": [("口感", "negative", None, None)],
    }


def test_deleting_span_columns_trains_only_categories(load_rows, rows):
    rows.append(rows[TASTE_INDEX] | {"aspect": "价格"})
    frame = pd.DataFrame(rows)
    (review,) = load_rows(frame.drop(columns=frame.loc[:, "term":"opinion_end"].columns))
    assert [annotation.category for annotation in review.annotations] == [
        *("口感", "物流", "包装", "价格")
    ]
    assert not any(annotation.has_span for annotation in review.annotations)


@pytest.mark.parametrize(
    ("changed_cells", "expected_words"),
    [
        ({"aspect": "递"}, [("递", "太慢")]),
        ({"term": "递"}, [("递", "太慢")]),
        ({"aspect": "", "term": ""}, [(None, "太慢")]),
        ({"aspect": "", "polarity": ""}, []),
    ],
)
def test_term_model_table_accepts_edit_of_aspect_or_term(
    load_rows, term_rows, changed_cells, expected_words
):
    term_rows[DELIVERY_INDEX] |= changed_cells
    (review,) = load_rows(term_rows)
    expected_opinions = [(None, "negative", *words) for words in expected_words]
    assert describe_annotations(review)[1:-1] == expected_opinions


def test_term_model_table_reads_aspect_of_copy_as_its_term(load_rows, term_rows):
    (review,) = load_rows([term_rows[TASTE_INDEX] | {"aspect": "价格"}, *term_rows])
    assert describe_annotations(review)[:2] == [
        (None, "positive", "价格", None),
        (None, "positive", "果子", "很甜"),
    ]


def test_term_model_table_rejects_contradicting_aspect_and_term(load_rows, term_rows):
    term_rows[DELIVERY_INDEX] |= {"aspect": "客服", "term": "价格"}
    with pytest.raises(UserError, match="line 3: aspect is '客服' and term is '价格'"):
        load_rows(term_rows)


def test_parse_corrected_rows_pairs_each_opinion_with_its_row(rows):
    rows[DELIVERY_INDEX] |= {"aspect": "", "polarity": ""}
    table = Table.from_dataframe(pd.DataFrame(rows))
    row_annotations = parse_corrected_rows(table, list(table.iter_rows()))
    assert [(row.line_number, annotation.category) for row, annotation in row_annotations] == [
        (1, "口感"),
        (3, "包装"),
    ]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_uncorrected_output_of_ready_model_trains_its_predictions(tmp_path, suffix):
    path = tmp_path / f"predicted.{suffix}"
    predict.main(["--text", f"😀{TEXT}", "-o", str(path)], standalone_mode=False)
    (result,) = Analyzer.load().predict([f"😀{TEXT}"])
    (review,) = load_corpus(path, DataSettings()).reviews
    assert describe_annotations(review) == [
        (opinion.aspect, opinion.polarity, opinion.term, opinion.opinion)
        for opinion in result.opinions
    ]
