"""Loading ASTE, ASQP, ACOS, IOB, Label Studio and doccano files."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.table_loader import open_table
from aspectgraph.errors import UserError
from aspectgraph.settings import DataSettings
from helpers import seeded

TEXT = "果子很甜，快递太慢"
TOKENIZED_TEXT = " ".join(TEXT)
TRIPLETS = ((None, "positive", (0, 2), (2, 4)), (None, "negative", (5, 7), (7, 9)))
QUADS = (("口感", "positive", (0, 2), (2, 4)), ("物流", "negative", (5, 7), (7, 9)))
TERMS = ((None, "positive", (0, 2), None), (None, "negative", (5, 7), None))
PADDLE_ENTITIES = [
    (0, 2, "评价维度##正向"),
    (2, 4, "观点词"),
    (5, 7, "评价维度##负向"),
    (7, 9, "观点词"),
]


def build_iob_sentence(tags, polarities, text=TEXT):
    """`tags` has the letter B, I or O for each character."""
    full_tags = (tag if tag == "O" else f"{tag}-ASP" for tag in tags)
    lines = zip(text, full_tags, polarities.split(), strict=True)
    return "".join(f"{' '.join(fields)}\n" for fields in lines) + "\n"


def build_acos_record(text, *quads):
    keys = ("aspect", "category", "polarity", "opinion")
    return json.dumps({"text": text, "labels": [dict(zip(keys, q, strict=True)) for q in quads]})


def build_doccano_record(entities, relations=(), text=TEXT):
    record = {
        "id": 5,
        "text": text,
        "entities": [
            {"id": index, "start_offset": start, "end_offset": end, "label": label}
            for index, (start, end, label) in enumerate(entities)
        ],
        "relations": [
            {"from_id": source, "to_id": target, "type": relation_type}
            for source, target, relation_type in relations
        ],
    }
    return json.dumps(record)


def build_annotation(entities, relations=(), text=TEXT, **fields):
    """Return a Label Studio annotation. An entity may end with its text."""
    regions = [
        {
            "id": f"r{index}",
            "type": "labels",
            "value": {
                "start": start,
                "end": end,
                "text": words[0] if words else text[start:end],
                "labels": [label],
            },
        }
        for index, (start, end, label, *words) in enumerate(entities)
    ]
    links = [
        {"type": "relation", "from_id": f"r{source}", "to_id": f"r{target}"}
        for source, target in relations
    ]
    return {"result": regions + links, **fields}


def build_export(*annotation_lists, text=TEXT):
    """Return a Label Studio export with one task per list of annotations."""
    tasks = [
        {"id": index, "data": {"text": text}, "annotations": annotations}
        for index, annotations in enumerate(annotation_lists)
    ]
    return json.dumps(tasks, indent=2)


EXAMPLES = {
    "aste.txt": (
        f"{TOKENIZED_TEXT}####[([0, 1], [2, 3], 'POS'), ([5, 6], [7, 8], 'NEG')]",
        TRIPLETS,
    ),
    "aste-words.txt": (
        "果子 很 甜 ， 快递 太慢####[([0], [1, 2], 'POS'), ([4], [5], 'NEG')]",
        TRIPLETS,
    ),
    "aste-ranges.txt": (f"{TEXT}####[((0, 1), (2, 3), 'POS'), ((5, 6), (7, 8), 'NEG')]", TRIPLETS),
    "aste-strings.txt": (f"{TEXT}####[('果子', '很甜', 'POS'), ('快递', '太慢', 'NEG')]", TRIPLETS),
    "asqp.txt": (
        f"{TEXT}####[['果子', '口感', 'positive', '很甜'], ['快递', '物流', 'negative', '太慢']]",
        QUADS,
    ),
    "tasd.txt": (
        f"{TEXT}####[['果子', '口感', 'positive'], ['快递', '物流', 'negative']]",
        tuple((*quad[:3], None) for quad in QUADS),
    ),
    "acos.tsv": (f"{TOKENIZED_TEXT}\t0,2 口感 2 2,4\t5,7 物流 0 7,9", QUADS),
    "acos.jsonl": (
        build_acos_record(
            TOKENIZED_TEXT, ("果 子", "口感", 2, "很 甜"), ("快 递", "物流", 0, "太 慢")
        ),
        QUADS,
    ),
    "acos-without-categories.jsonl": (
        build_acos_record(
            TEXT,
            ("果子", "NULL", "positive", "很甜"),
            ("快递", "NULL", "negative", "太慢"),
            ("NULL", "NULL", "negative", "NULL"),
        ),
        TRIPLETS,
    ),
    "repeated.txt.atepc": (
        build_iob_sentence("BIOOOBIOO", "Positive " * 2 + "-999 " * 7)
        + build_iob_sentence("BIOOOBIOO", "-999 " * 5 + "Negative " * 2 + "-999 " * 2),
        TERMS,
    ),
    "iob-indices.dat": (build_iob_sentence("BIOOOBIOO", "2 2 -1 -1 -1 0 0 -1 -1"), TERMS),
    "doccano.jsonl": (
        build_doccano_record(PADDLE_ENTITIES, [(0, 1, "观点词"), (3, 2, "观点词")]),
        TRIPLETS,
    ),
    "doccano-relation-polarities.json": (
        build_doccano_record(
            [(0, 2, "口感"), (2, 4, "Opinion"), (5, 7, "物流"), (7, 9, "Opinion")],
            [(0, 1, "正向"), (2, 3, "negative")],
        ),
        QUADS,
    ),
    "doccano-without-relations.jsonl": (
        json.dumps(
            {
                "data": TEXT,
                "label": [
                    *([0, 2, "Pos-Aspect"], [2, 4, "Opinion"]),
                    *([5, 7, "Neg-Aspect"], [7, 9, "Opinion"]),
                ],
            }
        ),
        TRIPLETS,
    ),
    "label-studio.json": (
        build_export([build_annotation(PADDLE_ENTITIES, [(0, 1), (2, 3)])]),
        TRIPLETS,
    ),
}


@pytest.fixture
def load_reviews(tmp_path):
    """A function that writes `content` to a file and loads its reviews."""

    def write_and_load(file_name, content, encoding="utf-8"):
        (tmp_path / file_name).write_bytes(content.encode(encoding))
        return load_corpus(tmp_path / file_name, DataSettings()).reviews

    return write_and_load


@pytest.mark.parametrize("file_name", EXAMPLES)
def test_load_corpus_reads_format(load_reviews, file_name):
    content, expected_annotations = EXAMPLES[file_name]
    windows_content = f"\n{content}\n\n".replace("\n", " \r\n")
    for reviews in (
        load_reviews(file_name, content),
        load_reviews(file_name, windows_content, "utf-8-sig"),
    ):
        assert [(review.text, review.annotations) for review in reviews] == [
            (TEXT, expected_annotations)
        ]


@pytest.mark.parametrize("file_name", EXAMPLES)
def test_prediction_input_has_each_text_once_and_no_labels(tmp_path, file_name):
    (tmp_path / file_name).write_text(EXAMPLES[file_name][0])
    (row,) = open_table(tmp_path / file_name).drop_term_columns().iter_rows()
    assert row.cells == {"id": row.id, "text": TEXT}


def test_load_corpus_reads_splits_from_file_names(tmp_path):
    for file_name in ("fruit.train.txt.atepc", "fruit.test.txt.atepc"):
        (tmp_path / file_name).write_text(EXAMPLES["repeated.txt.atepc"][0])
    reviews = load_corpus(tmp_path, DataSettings()).reviews
    assert [review.split for review in reviews] == ["test", "train"]


@pytest.mark.parametrize(
    ("file_name", "content", "expected_annotation"),
    [
        (
            "a.txt",
            "太 贵####[((-1, -1), (0, 1), 'NEG')]\n茶 好####[((0, 0), (1, 1), 'POS')]",
            (None, "negative", None, (0, 2)),
        ),
        (
            "a.txt",
            "太贵####[['NULL', '价格', 'negative', 'NULL']]",
            ("价格", "negative", None, None),
        ),
        ("a.tsv", "太 贵\t-1,-1 价格 1 0,2", ("价格", "neutral", None, (0, 2))),
        (
            "a.jsonl",
            build_doccano_record([(2, 4, "观点词##正向")])
            + "\n"
            + build_doccano_record([(0, 1, "POS")], text="茶好"),
            (None, "positive", None, (2, 4)),
        ),
    ],
)
def test_implicit_term_has_no_span(load_reviews, file_name, content, expected_annotation):
    reviews = load_reviews(file_name, content)
    assert reviews[0].annotations == (expected_annotation,)


def test_acos_reader_joins_word_pieces(load_reviews):
    (review,) = load_reviews("a.tsv", "the te ##mp ##ura was so ##ggy\t1,4 food quality 0 5,7")
    assert review.text == "the tempura was soggy"
    assert review.annotations == (("food quality", "negative", (4, 11), (16, 21)),)


def test_asqp_reader_locates_words_despite_tokenization(load_reviews):
    content = "The nice Ice ca n't melt####[['ice', 'drinks', 'positive', \"can't melt\"]]"
    (review,) = load_reviews("a.txt", content)
    assert review.annotations == (("drinks", "positive", (9, 12), (13, 24)),)


def test_asqp_reader_pairs_repeated_words_within_clause_and_keeps_natural_spaces(load_reviews):
    text = "果子很好，包装很好 但是包装太大，包装很好"
    quads = [["包装", "包装", "negative", "太大"], *[["包装", "包装", "positive", "很好"]] * 2]
    (review,) = load_reviews("a.txt", f"{text}####{quads}")
    assert review.text == text
    assert [annotation[2:] for annotation in review.annotations] == [
        ((12, 14), (14, 16)),
        ((5, 7), (7, 9)),
        ((17, 19), (19, 21)),
    ]


def test_asqp_reader_keeps_label_whose_words_are_not_in_text(load_reviews, caplog):
    (review,) = load_reviews("a.txt", "很甜####[['果子', '口感', 'positive', '很甜']]")
    assert review.annotations == (("口感", "positive", None, (0, 2)),)
    assert "line 1: the term '果子' is not in the review" in caplog.text


def test_iob_term_without_polarity_trains_only_extraction(load_reviews):
    content = build_iob_sentence("BIOOOBIOO", "Positive " * 2 + "-100 " * 7)
    (review,) = load_reviews("a.atepc", content)
    assert [annotation.polarity for annotation in review.annotations] == ["positive", "conflict"]


def test_opinion_words_without_term_or_polarity_are_logged(load_reviews, caplog):
    content = build_doccano_record([(0, 2, "Pos-Aspect"), (7, 9, "Opinion")])
    (review,) = load_reviews("a.jsonl", content)
    assert review.annotations == TERMS[:1]
    assert "line 1: skipped 太慢, which has no polarity" in caplog.text


def test_label_studio_reader_skips_tasks_without_submitted_annotation(load_reviews, caplog):
    first, second = ([(0, 2, polarity)] for polarity in ("negative", "positive"))
    content = build_export(
        [],
        [build_annotation(first, was_cancelled=True)],
        [build_annotation(first), build_annotation(second)],
        [build_annotation(first, ground_truth=True), build_annotation(second)],
        [build_annotation(second), build_annotation([(0, 2, "neutral")], was_cancelled=True)],
    )
    tasks = json.loads(content)
    for task in tasks:
        task["data"]["text"] += "！" * task["id"]
    reviews = load_reviews("a.json", json.dumps(tasks))
    assert {review.id: review.annotations[0].polarity for review in reviews} == {
        "2": "positive",
        "3": "negative",
        "4": "positive",
    }
    assert "skipped 2 reviews that were refused or never labelled" in caplog.text


@pytest.mark.parametrize("offset", [2, 4], ids=["code points", "UTF-16 code units"])
def test_label_studio_reader_detects_offset_unit(load_reviews, offset):
    entities = [
        (offset, offset + 2, "Pos-Aspect", "果子"),
        (offset + 2, offset + 4, "Opinion", "很甜"),
    ]
    content = build_export([build_annotation(entities, [(0, 1)])], text=f"😀😀{TEXT}")
    (review,) = load_reviews("a.json", content)
    assert review.annotations == ((None, "positive", (2, 4), (4, 6)),)


@pytest.mark.parametrize(
    ("file_name", "content", "expected_message"),
    [
        ("a.txt", "好####[]\n好 吃####[([0], [1], 'POS'", "line 2: expected a sentence, ####"),
        ("a.txt", "好####[]\n好 吃####[([0], 'POS')]", "line 2: expected a sentence, ####"),
        ("a.txt", "good tea####[([1], [2], 'POS')]", "line 1: tokens 2 to 2 are not a span"),
        ("a.txt", "茶 好####[([0], [2], 'POS')]", "line 1: tokens 2 to 2 are not a span"),
        ("a.txt", "good tea####[([1], [0], 'GOOD')]", "line 1: polarity is 'GOOD'"),
        ("a.tsv", "good tea\t1,2 drinks 3 0,1", "line 1: expected the term's token offsets"),
        ("a.tsv", "good tea\t1,3 drinks 2 0,1", "line 1: tokens 1 to 2 are not a span"),
        ("a.atepc", "茶 B-ASP Positive\n好 O", "line 2: expected a token, the tag B-ASP"),
        ("a.jsonl", EXAMPLES["acos.jsonl"][0] + '\n{"text": "好"}', "line 2: expected an ACOS"),
        ("a.jsonl", build_doccano_record([(0, 20, "POS")]), "line 1: (0, 20) is not a valid span"),
        ("a.jsonl", build_doccano_record([(None, 2.0, "POS")]), "integers, got None and 2.0"),
        ("a.txt", "甜####[['NULL', 'positive', '甜']]", "line 1: polarity is '甜'"),
        ("a.jsonl", build_doccano_record([(0, 2, "Aspect")]), "line 1: 果子 has no polarity"),
        ("a.jsonl", build_doccano_record([(0, 2, "POS##NEG")]), "only one of the labels"),
        ("a.jsonl", build_doccano_record([(0, 2, "POS")], [(0, 9, "")]), "the region 9"),
        (
            "a.jsonl",
            build_doccano_record([(0, 2, "口感##正向"), (5, 7, "负向")]),
            "line 1: an opinion has no category",
        ),
        (
            "a.json",
            build_export([], [build_annotation([(0, 2, "POS", "快递")])]),
            "line 2: the offsets 0 to 2 do not select the region '快递'",
        ),
        (
            "a.json",
            build_export([build_annotation([(2, 4, "POS")])], text=f"😀{TEXT}").replace(
                '"text": "\\u5f88\\u751c",', ""
            ),
            "offsets after an emoji are ambiguous",
        ),
    ],
)
def test_invalid_label_names_its_line(load_reviews, file_name, content, expected_message):
    with pytest.raises(UserError, match=re.escape(expected_message)):
        load_reviews(file_name, content)


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.txt", "太棒了####[赞]\n不错\n很好"),
        ("a.jsonl", '{"text": "太棒了####[赞]", "labels": ["好评"], "entities": {"urls": []}}'),
    ],
)
def test_reviews_that_resemble_labels_stay_text(tmp_path, file_name, content):
    (tmp_path / file_name).write_text(content)
    assert next(open_table(tmp_path / file_name).iter_rows()).text == "太棒了####[赞]"


token_lists = st.lists(
    st.sampled_from(["快", "递", "，", "ice", "#", "'", "😀", "3.5"]), max_size=5
)


@settings(seeded, max_examples=25)
@given(prefix=token_lists, term=token_lists.filter(bool), suffix=token_lists)
def test_token_indices_select_term_in_any_sentence(tmp_path_factory, prefix, term, suffix):
    sentence = " ".join([*prefix, *term, *suffix])
    start, end = len(prefix), len(prefix) + len(term)
    content_by_file_name = {
        "a.txt": f"{sentence}####[({list(range(start, end))}, [], 'POS')]",
        "a.tsv": f"{sentence}\t{start},{end} food 2 -1,-1",
    }
    for file_name, content in content_by_file_name.items():
        path = tmp_path_factory.getbasetemp() / file_name
        path.write_text(content)
        (review,) = load_corpus(path, DataSettings()).reviews
        ((term_start, term_end),) = review.term_spans
        segments = review.text[:term_start], review.text[term_start:term_end]
        assert [segment.replace(" ", "") for segment in segments] == [
            "".join(prefix),
            "".join(term),
        ]
