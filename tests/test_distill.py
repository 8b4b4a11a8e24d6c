"""Distillation of a category model, and the cue matcher that replaces HanLP in a student."""

import json
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from aspectgraph import Analyzer
from aspectgraph.data.splits import hash_text
from aspectgraph.inference.metadata import ModelMetadata
from aspectgraph.inference.requests import PredictionRequest
from aspectgraph.schema import Annotation, Corpus, Review
from aspectgraph.task import Task
from aspectgraph.text.cues import Cue, CueMatcher
from aspectgraph.training import distillation
from aspectgraph.training.distillation import _insert_gold_annotations
from aspectgraph.training.teacher_outputs import TeacherOutputStore, write_teacher_outputs
from helpers import TINY_STUDENT_OPTIONS, TINY_STUDENT_OVERRIDES, seeded, unusual_texts

REVIEW = "果子很甜，就是快递太慢"


class Student(NamedTuple):
    directory: Path
    summary: dict  # the return value of `distill_model`


@pytest.fixture(scope="module")
def student(tmp_path_factory, model_directory, citrus):
    student_directory = tmp_path_factory.mktemp("student") / "model"
    summary = distillation.distill_model(
        teacher_directory=model_directory,
        texts=[*citrus.texts, "", REVIEW],
        output_directory=student_directory,
        overrides=TINY_STUDENT_OVERRIDES | {"train.epochs": 5},
    )
    return Student(directory=student_directory, summary=summary)


def decode_labels(analyzer, requests):
    return analyzer.metadata.calibration.decode_labels(analyzer.predict_logits(requests))


def build_cue_matcher(words):
    return CueMatcher([Cue(category="a", word=word, review_count=1, lift=1.0) for word in words])


def test_student_agrees_with_teacher_on_unseen_texts(student, analyzer, citrus):
    requests = [PredictionRequest(text=text + "哈") for text in citrus.texts[:200]]

    teacher_predictions = decode_labels(analyzer, requests)
    student_predictions = decode_labels(Analyzer.load(student.directory), requests)

    is_same_label = teacher_predictions.labels == student_predictions.labels  # of four classes
    assert is_same_label[teacher_predictions.mentioned].mean() > 0.65


def test_student_has_size_of_student_settings(student):
    encoder = Analyzer.load(student.directory, "float32").engine.network.encoder

    layer_count = len(encoder.transformer.encoder.layer)
    assert [layer_count, encoder.width, encoder.window_size] == [*TINY_STUDENT_OVERRIDES.values()]


def test_distill_skips_blank_reviews(student, citrus):
    assert student.summary["reviews"] <= len([*citrus.texts, REVIEW])


def test_distill_records_its_texts_as_training_data(student, citrus):
    teacher_test_text = citrus.texts[citrus.get_split_indices("test")[0]]

    metadata = ModelMetadata.load(student.directory)

    assert np.uint64(hash_text(teacher_test_text)) in metadata.training_text_hashes


def test_distill_removes_work_directory(student):
    assert list(student.directory.parent.iterdir()) == [student.directory]


def test_evaluate_predict_export_and_report_accept_student(student, run_cli):
    pd.DataFrame({"text": [REVIEW] * 2, "物流": [-1, -1]}).to_csv("in.csv", index=False)
    model_option = f"-m {student.directory}"

    metrics = json.loads(run_cli(f"evaluate in.csv {model_option}"))
    assert metrics["polarity"]["accuracy"] == 100

    assert "就是快递太慢" in run_cli(f"predict --text {REVIEW} {model_option} --engine float32")

    parity = json.loads(run_cli(f"export in.csv {model_option} -o exported"))
    assert parity["same_labels"] == 100

    run_cli(f"report in.csv {model_option} -o out.html")
    assert REVIEW in Path("out.html").read_text()


def test_student_predicts_without_slow_imports(student):
    code = (
        "import sys; from aspectgraph.cli import main; main();"
        "print({'torch', 'transformers', 'hanlp', 'pandas', 'sklearn', 'scipy'} & {*sys.modules})"
    )
    arguments = ["predict", "-m", student.directory, "--text", REVIEW]

    output = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True)

    assert "就是快递太慢" in output
    assert output.endswith("set()\n")


def test_distill_reuses_teacher_outputs_after_interruption(run_cli, citrus, monkeypatch):
    review_count = 80
    pd.DataFrame({"text": citrus.texts[:review_count]}).to_csv("in.csv", index=False)
    command = f"distill in.csv -m MODEL -o student {TINY_STUDENT_OPTIONS} -S train.epochs=1"
    with monkeypatch.context() as patch:
        patch.setattr(distillation, "write_student_encoder", lambda *_: sys.exit("interrupted"))
        assert run_cli(command, expect_error=True) == "interrupted"
    monkeypatch.setattr(
        distillation, "write_teacher_outputs", lambda *_: pytest.fail("the teacher ran again")
    )

    summary = json.loads(run_cli(command))

    assert summary["reviews"] == review_count


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("-o student", "unique reviews, and thousands for an accurate student; got 1"),
        ("-o MODEL", "is the teacher"),
        ("-o student -S gcn.layers=3", "only keys of splice, student, train apply"),
        ("-o student -S student.width=40", "student.width"),
    ],
)
def test_distill_rejects_invalid_input(run_cli, options, expected_message):
    pd.DataFrame({"text": [REVIEW] * 99}).to_csv("in.csv", index=False)

    assert expected_message in run_cli(f"distill in.csv -m MODEL {options}", expect_error=True)


def test_teacher_output_store_returns_each_review_without_special_tokens(analyzer, tmp_path):
    texts = ["甜", REVIEW * 20, REVIEW]  # one token per character
    examples = analyzer.preprocess_requests([PredictionRequest(text=text) for text in texts])
    outputs = analyzer.engine.predict_batch(examples)
    first_path, second_path = tmp_path / "first", tmp_path / "second"
    write_teacher_outputs(first_path, examples[:2], outputs[:2])
    write_teacher_outputs(second_path, examples[2:], outputs[2:])

    store = TeacherOutputStore([first_path, second_path])

    for index, text in enumerate(texts):
        stored, output = store[index], outputs[index]
        token_starts, token_ends = examples[index].tokens.offsets.T
        is_text_token = token_starts < token_ends
        assert len(stored.context) == len(text)
        assert_allclose(stored.attention, output.attention.T[is_text_token], atol=1e-3)
        assert_allclose(stored.logits.polarity, output.polarity_logits)


@seeded
@given(unusual_texts)
def test_cue_matcher_returns_longest_literal_match_with_exact_offsets(suffix):
    text = f"質量305{suffix}"

    (matches,) = build_cue_matcher(["质", "质量", "3.5"]).tag([text])

    assert matches.words[0] == "質量"
    assert "305" not in matches.words
    spans = zip(matches.starts, matches.ends, strict=True)
    assert matches.words == [text[start:end] for start, end in spans]


def test_cue_matcher_matches_latin_cue_only_as_whole_word():
    (matches,) = build_cue_matcher(["eat"]).tag(["Great, we Eat; 想eat了"])

    assert matches.starts == [10, 16]


def test_gold_annotations_replace_teacher_opinions_only_in_training_reviews():
    gold_annotations = (Annotation(category="物流", polarity="negative", opinion_span=(0, 2)),)
    reviews = [
        Review(id="", text="太慢", split="train"),
        Review(id="", text="很甜", split="train"),
        Review(id="", text="太贵", split="dev"),
    ]
    corpus = Corpus(task=Task.for_categories(["物流"], extracts_opinions=True), reviews=reviews)
    gold_reviews = [
        Review(id="", text=text, annotations=gold_annotations) for text in ("太慢", "太贵")
    ]

    gold_indices = _insert_gold_annotations(corpus, gold_reviews)

    assert gold_indices == {0}
    assert [review.annotations for review in corpus.reviews] == [gold_annotations, (), ()]
