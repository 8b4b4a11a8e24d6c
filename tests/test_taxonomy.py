"""The assignment of opinions to a taxonomy's aspects, alone and inside an Analyzer."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

from aspectgraph import Analyzer, UserError
from aspectgraph.analysis.taxonomy_scoring import score_with_taxonomy
from aspectgraph.inference.evidence import find_clause
from aspectgraph.inference.results import Opinion, Result
from aspectgraph.inference.taxonomy import Taxonomy
from aspectgraph.schema import Annotation, Corpus, Review
from aspectgraph.task import Task
from aspectgraph.text.clauses import split_clauses
from aspectgraph.text.word_vectors import load_word_vectors
from helpers import seeded, unusual_texts

CATEGORIES = ["价格", "功能", "包装", "服务", "物流"]
ENTRIES = {"续航": ["电池", "待机"], "隔音": [], "配送": ["物流", "包装"], "网络": ["WiFi"]}
REVIEW = "果子很甜，就是快递太慢"


def build_opinion(text, category, term, opinion_words):
    """Return a negative opinion whose spans are the first occurrences of the given strings."""
    span_fields = {}
    for field, words in (("term", term), ("opinion", opinion_words)):
        if words:
            start = text.index(words)
            span_fields |= {
                field: words,
                f"{field}_start": start,
                f"{field}_end": start + len(words),
            }
    start, end = find_clause(split_clauses(text), (span_fields.get("opinion_start", 0), 0))
    return Opinion(
        aspect=category,
        polarity="negative",
        confidence=0.8,
        p_negative=0.8,
        p_neutral=0.1,
        p_positive=0.1,
        evidence=text[start:end],
        start=start,
        end=end,
        p_aspect=0.9,
        **span_fields,
    )


def assign_aspects(text, *labels, entries=ENTRIES):
    """Return the aspects that the opinions with these (category, term, opinion words) get."""
    opinions = [build_opinion(text, *label) for label in labels]
    assigned = Taxonomy(entries, CATEGORIES).assign_aspects(text, opinions)
    return [opinion.aspect for opinion in assigned]


@pytest.fixture(scope="module")
def taxonomy_analyzer(analyzer):
    taxonomy = {"配送": ["物流", "包装"], "甜度": ["甜"], "停车": []}
    return Analyzer(analyzer.metadata, analyzer.engine, taxonomy)


@pytest.mark.parametrize(
    ("entries", "expected_aspects"),
    [
        (ENTRIES, ["续航", "隔音", "配送", "网络", "价格", "功能", "服务"]),
        ({"服务": ["客服"]}, ["服务", "价格", "功能", "包装", "物流"]),
        ({"外包装": ["包裝"]}, ["外包装", "价格", "功能", "服务", "物流"]),
    ],
)
def test_aspects_list_own_aspects_then_remaining_categories(entries, expected_aspects):
    assert Taxonomy(entries, CATEGORIES).aspects == expected_aspects


@pytest.mark.parametrize("entry", ["物流", "快递"])
def test_entry_under_two_aspects_is_rejected(entry):
    with pytest.raises(UserError, match=f"'{entry}' under one aspect, got 发货 and 配送"):
        Taxonomy({"发货": [entry], "配送": [entry]}, CATEGORIES)


@pytest.mark.parametrize(
    ("text", "labels", "expected_aspects"),
    [
        ("電池不行", [("功能", "電池", "不行")], ["续航"]),
        ("ＷＩＦＩ太慢", [("功能", "ＷＩＦＩ", "太慢")], ["网络"]),
        ("隔音太差", [("功能", "隔音", "太差")], ["隔音"]),
        ("电池，不行", [("功能", "电池", "不行")], ["续航"]),
        ("待机一天都难", [("功能", None, "都难")], ["续航"]),
        ("电池不行", [("功能", None, None)], ["续航"]),
        ("盒子破了", [("包装", "盒子", "破了")], ["配送"]),
        (
            "屏幕太暗电池不行",
            [("功能", "屏幕", "太暗"), ("功能", "电池", "不行")],
            ["功能", "续航"],
        ),
        ("电池不行 太贵", [("功能", "电池", "不行"), ("价格", None, "太贵")], ["续航", "价格"]),
        ("电池和隔音都差", [("功能", "电池和隔音", "差")], ["续航", "隔音"]),
    ],
)
def test_opinion_is_assigned_by_example_word_or_category(text, labels, expected_aspects):
    assert assign_aspects(text, *labels) == expected_aspects


@pytest.mark.parametrize(
    ("text", "term", "opinion_words", "expected_aspect"),
    [
        ("一天要充三次电", None, "一天要充三次电", "续航"),
        ("电量不够用", "电量", "不够用", "续航"),
        ("隔壁太吵", "隔壁", "太吵", "隔音"),
        ("屏幕太暗", "屏幕", "太暗", "功能"),
        ("不好用", None, "不好用", "功能"),
    ],
)
def test_opinion_without_example_word_is_assigned_by_similarity(
    text, term, opinion_words, expected_aspect
):
    assert assign_aspects(text, ("功能", term, opinion_words)) == [expected_aspect]


def test_opinion_closer_to_its_category_stays_there():
    entries = {"性价比": ["价钱"]}

    assert assign_aspects("价格太贵", ("价格", "价格", "太贵"), entries=entries) == ["价格"]
    assert assign_aspects("价格太贵", ("功能", "价格", "太贵"), entries=entries) == ["性价比"]


def test_latin_example_word_is_matched_as_whole_word():
    assert assign_aspects("ice 有了", entries={"冰块": ["ice"]}) == ["冰块"]
    assert assign_aspects("service 有了", entries={"冰块": ["ice"]}) == []


def test_word_vectors_do_not_group_words_by_product():
    assert assign_aspects("裤子很好看", ("功能", "裤子", "很好看"), entries={"色差": []}) == [
        "功能"
    ]


@pytest.mark.parametrize("word", ["保湿", "battery", "🔋"])
def test_word_outside_vocabulary_is_similar_to_nothing(word):
    assert not load_word_vectors().embed_topic([word]).any()


def test_longest_example_word_is_matched():
    entries = {"续航": ["电池"], "做工": ["电池盖"]}

    assert assign_aspects("电池盖太松", ("功能", "电池盖", "太松"), entries=entries) == ["做工"]


def test_name_of_merged_categories_is_not_an_example_word():
    assert assign_aspects("配送员太凶", ("服务", "配送员", "太凶")) == ["服务"]


def test_only_absorbed_opinion_keeps_p_aspect():
    text = "盒子破了，电池不行"
    packaging = build_opinion(text, "包装", "盒子", "破了")
    battery = build_opinion(text, "功能", "电池", "不行")

    assigned = Taxonomy(ENTRIES, CATEGORIES).assign_aspects(text, [packaging, battery])

    assert assigned == [
        replace(packaging, aspect="配送"),
        replace(battery, aspect="续航", p_aspect=None),
    ]


def test_mention_without_opinion_is_neutral_once_and_takes_no_other_term():
    text = "换电池时客服太凶，电池到了"
    service = build_opinion(text, "服务", "客服", "太凶")

    kept, mention = Taxonomy(ENTRIES, CATEGORIES).assign_aspects(text, [service])

    assert kept == service
    assert (mention.aspect, mention.polarity) == ("续航", "neutral")
    assert mention.evidence == "换电池时客服太凶"


def test_aspect_with_opinion_gets_no_neutral_mention():
    assert assign_aspects("买了电池，电量不够用", ("功能", "电量", "不够用")) == ["续航"]


def test_analyzer_reports_and_selects_taxonomy_aspects(analyzer, taxonomy_analyzer):
    taste, delivery = analyzer.predict([REVIEW])[0].opinions
    expected_delivery = replace(delivery, aspect="配送")

    (result,) = taxonomy_analyzer.predict([REVIEW])
    (selected,) = taxonomy_analyzer.predict([REVIEW], ["停车", "配送"])

    assert result.opinions == (replace(taste, aspect="甜度", p_aspect=None), expected_delivery)
    assert selected == Result(
        status="ok", opinions=(expected_delivery,), unmentioned_aspects=("停车",)
    )
    with pytest.raises(UserError, match="no aspect '物流'; it has 配送, 甜度, 停车"):
        taxonomy_analyzer.predict([REVIEW], ["物流"])


@seeded
@given(unusual_texts, unusual_texts)
def test_mention_has_exact_evidence_in_any_text(prefix, suffix):
    text = f"{prefix}，電池，{suffix}"

    (mention,) = Taxonomy({"续航": ["电池"]}, CATEGORIES).assign_aspects(text, [])

    assert mention.evidence == text[mention.start : mention.end] == "電池"


@pytest.mark.parametrize("text", ["果子很甜", "快递太慢，门口可以停车"])
def test_assume_mentioned_covers_every_aspect(taxonomy_analyzer, text):
    aspects = taxonomy_analyzer.aspects

    (result,) = taxonomy_analyzer.predict([text], aspects, assume_mentioned=True)

    assert list(dict.fromkeys(opinion.aspect for opinion in result.opinions)) == aspects
    assert [opinion.aspect for opinion in result.opinions].count("配送") == 1


def test_aspects_of_review_do_not_depend_on_other_reviews(taxonomy_analyzer, citrus):
    def get_labels(result):
        return [(opinion.aspect, opinion.polarity, opinion.start) for opinion in result.opinions]

    texts = citrus.texts[:10]

    batched_results = taxonomy_analyzer.predict(texts)

    single_results = [taxonomy_analyzer.predict([text])[0] for text in texts]
    assert list(map(get_labels, batched_results)) == list(map(get_labels, single_results))


def test_term_model_rejects_taxonomy():
    with pytest.raises(UserError, match="requires a model that detects categories"):
        Analyzer.load(Path(__file__).parent / "fixtures/format1/term", taxonomy=ENTRIES)


def test_score_with_taxonomy_scores_detection_and_given_aspects(taxonomy_analyzer):
    labels_by_text = {
        REVIEW: [("甜度", "positive"), ("配送", "negative")],
        "快递太慢": [("配送", "negative"), ("停车", "neutral")],  # 停车 cannot be detected
        "": [],
    }
    reviews = [
        Review(id=text, text=text, annotations=tuple(Annotation(*label) for label in labels))
        for text, labels in labels_by_text.items()
    ]
    corpus = Corpus(task=Task.for_categories(["停车", "甜度", "配送"]), reviews=reviews)

    scored = score_with_taxonomy(taxonomy_analyzer, corpus)

    assert scored.predictions.mentioned.tolist() == [[0, 1, 1], [0, 0, 1], [0, 0, 0]]
    assert scored.metrics["detection"]["f1"] == pytest.approx(100 * 6 / 7, abs=0.01)
    assert scored.metrics["polarity"]["accuracy"] == 100
    (delivery,) = taxonomy_analyzer.predict(["快递太慢"])[0].opinions
    assert np.exp(scored.logits.polarity[1, 2, 0]) == pytest.approx(delivery.p_negative, abs=1e-3)
