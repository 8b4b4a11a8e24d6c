"""Normalization, tagging, token windows, cue words and aspect graphs."""

import shutil
from contextvars import ContextVar
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aspectgraph.errors import UserError
from aspectgraph.inference.features import build_example
from aspectgraph.models.encoder import Encoder
from aspectgraph.schema import Annotation, Corpus, Review
from aspectgraph.settings import SHIPPED_TAGGER, CueSettings, PosSettings
from aspectgraph.task import Task
from aspectgraph.text import pos_tagging
from aspectgraph.text.batching import map_batches
from aspectgraph.text.cues import Cue, mine_cues
from aspectgraph.text.graph import AspectGraph, build_category_graphs, read_graphs, write_graphs
from aspectgraph.text.normalization import normalize_text
from aspectgraph.text.pos_tagging import (
    TaggedWords,
    Tagger,
    compute_tagger_digests,
    read_words,
    write_words,
)
from helpers import TINY_WINDOW_SIZE, seeded, unusual_texts

SHIPPED_TAGGER_DIRECTORY = Path(pos_tagging.__file__).parent / "hanlp" / SHIPPED_TAGGER
MAX_SHIPPED_TAGGER_BYTES = 15e6


@pytest.fixture(scope="module")
def encoder(settings):
    return Encoder(settings.encoder)


def parse_segmented_text(segmented_text):
    """Return the text and the words of `segmented_text`, in which `|` separates the words."""
    words = segmented_text.split("|")
    ends = np.cumsum([len(word) for word in words]).tolist()
    tagged_words = TaggedWords(
        words=words, tags=["NN"] * len(words), starts=[0, *ends[:-1]], ends=ends
    )
    return "".join(words), tagged_words


def test_normalize_text_unifies_width_case_and_script():
    assert normalize_text("ＷｉFi質量\u200b很好") == "wifi质量 很好"


def test_tagger_segments_and_tags_review(tagger):
    (words,) = tagger.tag(["味道很好，  但是价格太贵"])

    tag_by_word = dict(zip(words.words, words.tags, strict=True))
    expected = {"味道": "NN", "，": "PU", "但是": "RB", "价格": "NN"}
    assert {word: tag_by_word[word] for word in expected} == expected


@seeded
@given(unusual_texts)
def test_tagger_words_cover_any_text_in_order(tagger, text):
    (words,) = tagger.tag([text])

    spans = list(zip(words.starts, words.ends, strict=True))
    assert words.words == [text[start:end] for start, end in spans]
    assert all(previous_end <= start for (_, previous_end), (start, _) in pairwise(spans))
    normalized_text = normalize_text(text)
    covered_text = "".join(normalized_text[start:end] for start, end in spans)
    assert covered_text == "".join(normalized_text.split())


def test_tagger_loaded_from_copied_directory_matches_original(tmp_path, tagger, citrus):
    directory = shutil.copytree(SHIPPED_TAGGER_DIRECTORY, tmp_path / "copy")
    settings = PosSettings(tokenizer=str(directory / "tokenizer"), tagger=str(directory / "tagger"))
    texts = citrus.texts[:20]

    assert list(Tagger(settings).tag(texts)) == list(tagger.tag(texts))
    assert compute_tagger_digests(settings) == compute_tagger_digests(PosSettings())


def test_tagger_passes_published_names_to_hanlp(monkeypatch, tagger):
    import hanlp

    unloaded_components = {
        "FINE_ELECTRA_SMALL_ZH": tagger._tokenizer,
        "CTB9_POS_ELECTRA_SMALL": tagger._tagger,
    }
    monkeypatch.setattr(hanlp, "load", lambda name, **_: unloaded_components.pop(name))

    Tagger(PosSettings(tokenizer="FINE_ELECTRA_SMALL_ZH", tagger="CTB9_POS_ELECTRA_SMALL"))

    assert not unloaded_components


@pytest.mark.parametrize(
    ("tagger_name", "message"),
    [
        ("nonsense", "neither a directory"),
        (str(SHIPPED_TAGGER_DIRECTORY / "tokenizer"), "not a transformer tagger"),
    ],
    ids=["unknown name", "wrong component"],
)
def test_tagger_rejects_invalid_component(tagger_name, message):
    with pytest.raises(UserError, match=f"pos.tagger: .*{message}"):
        Tagger(PosSettings(tagger=tagger_name))


def test_shipped_tagger_is_small_and_unchanged():
    total_bytes = sum(path.stat().st_size for path in SHIPPED_TAGGER_DIRECTORY.rglob("*"))
    assert total_bytes < MAX_SHIPPED_TAGGER_BYTES
    # Saved models store these digests, so new weights need a new SHIPPED_TAGGER name.
    assert compute_tagger_digests(PosSettings()) == {
        "tokenizer": "6067fa77111fe49260ed378fce5a6cac8a3dc14115e262d1612e1b4fca16cee4",
        "tagger": "8cf783767e02c86894266546b3e833eaeeb2232d1f6cc5c15eb53430224e836f",
    }


@seeded
@given(unusual_texts)
def test_windows_fit_encoder_and_cover_every_character(encoder, text):
    (tokens,) = encoder.tokenizer.tokenize([text])

    assert max(tokens.window_lengths) <= TINY_WINDOW_SIZE
    assert sum(tokens.window_lengths) == tokens.token_count
    end_token_count = (tokens.ids == encoder.pretrained_tokenizer.sep_token_id).sum()
    assert end_token_count == len(tokens.window_lengths)
    assert (np.diff(tokens.offsets, axis=0) >= 0).all()
    covered_indices = {index for start, end in tokens.offsets for index in range(start, end)}
    alphanumeric_indices = {index for index, character in enumerate(text) if character.isalnum()}
    assert covered_indices >= alphanumeric_indices


@pytest.mark.parametrize("delimiter", ["。", "\n", "，"])
def test_windows_end_at_sentence_or_clause_delimiter(encoder, delimiter):
    text = ("甜" * 14 + delimiter) * 8  # three sentences fit in a window

    (tokens,) = encoder.tokenizer.tokenize([text])

    assert len(tokens.window_lengths) == 3
    for first_token_index in np.cumsum(tokens.window_lengths[:-1]):
        window_start, _ = tokens.offsets[first_token_index]
        assert text[window_start - 1] == delimiter


def test_tokenizer_keeps_letters_adjacent_to_unknown_symbol(encoder):
    (tokens,) = encoder.tokenizer.tokenize(["Ab🦕Ｃ"])

    text_ids = tokens.ids[1:-1].tolist()
    text_tokens = encoder.pretrained_tokenizer.convert_ids_to_tokens(text_ids)
    assert text_tokens == ["a", "##b", "[UNK]", "c"]


def test_mine_cues_uses_only_training_split():
    delivery_annotations = (Annotation(category="delivery", polarity="negative"),)
    rows = [
        ("快递|很|慢|！", "train", delivery_annotations),
        ("快递|很|快|！", "train", delivery_annotations),
        *[("很|甜", "train", ())] * 6,
        *[("顺丰", "dev", delivery_annotations), ("顺丰", "test", delivery_annotations)] * 4,
    ]
    reviews, tagged_reviews = [], []
    for segmented_text, split, annotations in rows:
        text, words = parse_segmented_text(segmented_text)
        reviews.append(Review(id="", text=text, split=split, annotations=annotations))
        tagged_reviews.append(words)
    corpus = Corpus(task=Task.for_categories(["delivery"]), reviews=reviews)

    cues = mine_cues(corpus, tagged_reviews, CueSettings(min_reviews=2))

    assert cues == [Cue(category="delivery", word="快递", review_count=2, lift=1.0)]


def test_category_graph_connects_consecutive_anchors_and_round_trips(tmp_path):
    word_by_category = {"a": "甜", "b": "快递", "c": "贵", "d": "箱"}
    cues = [
        Cue(category=category, word=word, review_count=1, lift=1.0)
        for category, word in word_by_category.items()
    ]
    segmented_texts = ["甜|真|甜|，|快遞|慢|，|贵", "甜品"]  # a cue matches only a whole word
    texts, tagged_reviews = zip(*map(parse_segmented_text, segmented_texts), strict=True)

    graphs = list(build_category_graphs(texts, tagged_reviews, cues))

    assert graphs == [
        AspectGraph(
            anchors_by_aspect={"a": [(0, 1), (2, 3)], "b": [(4, 6)], "c": [(8, 9)]},
            edges=[("a", "b"), ("b", "c")],
        ),
        AspectGraph(anchors_by_aspect={}, edges=[]),
    ]
    write_graphs(tmp_path / "graphs.parquet", graphs)
    write_words(tmp_path / "words.parquet", tagged_reviews)
    assert list(read_graphs(tmp_path / "graphs.parquet")) == graphs
    assert tuple(read_words(tmp_path / "words.parquet")) == tagged_reviews


def test_build_example_aligns_tags_and_anchors_with_tokens(encoder):
    (tokens,) = encoder.tokenizer.tokenize(["快递 很慢"])  # [CLS] 快 递 很 慢 [SEP]
    words = TaggedWords(
        words=["快递", "很", "慢"], tags=["NN", "XX", "JJ"], starts=[0, 3, 4], ends=[2, 4, 5]
    )
    graph = AspectGraph(anchors_by_aspect={"b": [(0, 2)]}, edges=[])

    example = build_example(
        tokens, words, graph, categories=["a", "b"], tag_vocabulary=["JJ", "NN"]
    )

    assert example.tag_ids.tolist() == [0, 2, 2, 0, 1, 0]  # 0 for no tag or an unknown one
    assert example.anchors.tolist() == [[1, 1], [1, 2]]  # (category index, token index)


@seeded
@given(st.lists(st.integers(1, 400), max_size=30), st.integers(1, 3))
def test_map_batches_keeps_order_and_context_on_any_thread_count(token_counts, thread_count):
    offset = ContextVar("offset")
    with offset.set(7):
        outputs = map_batches(
            lambda indices: [index + offset.get() for index in indices],
            token_counts,
            max_tokens=512,
            thread_count=thread_count,
        )
    assert outputs == [index + 7 for index in range(len(token_counts))]
