"""The commands train, evaluate and predict on category data, and their error messages."""

import codecs
import json
import subprocess
import sys
from itertools import cycle, islice
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from aspectgraph import Analyzer
from aspectgraph.data.corpus_loader import load_corpus
from aspectgraph.data.table_loader import open_table
from aspectgraph.inference.results import MAX_CHARACTERS
from aspectgraph.settings import DataSettings
from aspectgraph.training.trainer import Trainer

INTERRUPTED_EXIT_CODE = 130
PREDICTION_COLUMNS = [
    "id",
    "aspect",
    "polarity",
    "confidence",
    "p_negative",
    "p_neutral",
    "p_positive",
    "evidence",
    "start",
    "end",
    "p_aspect",
    "status",
]
# Cells that a spreadsheet or pandas would convert into numbers, formulas, links or missing values.
REVIEWS = pd.DataFrame(
    {
        "ID": ["007", "1234567890123456789", "c", "d"],
        "评论": ["果子很甜，就是快递太慢", "=1+1快递太慢", "", "NA"],
        "status": ["已完成", "-1", "@x", "http://example.com"],
    }
)


@pytest.fixture
def tiny_model_options(settings):
    return f"-S encoder.name={settings.encoder.name} -S model.width=16 -S train.epochs=2"


def read_rows(file_name):
    return [row.cells for row in open_table(Path(file_name)).iter_rows()]


def list_working_directory():
    return {path.name for path in Path().iterdir()}


def test_cli_import_skips_slow_dependencies():
    code = "import sys, aspectgraph.cli; print({'torch', 'numpy', 'pydantic'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_predict_text_prints_table(run_cli, analyzer):
    text = "甜，[red]快递太慢"  # [red] must not be parsed as console markup
    (opinion,) = analyzer.predict([text], aspects=["物流"])[0].opinions

    output = run_cli(f"predict -m MODEL --aspects 物流 --text '{text}' --text ''")

    header, _separator, *rows = [line.split() for line in output.splitlines() if line.strip()]
    assert header == ["id", "aspect", "p_aspect", "polarity", "confidence", "evidence"]
    p_aspect, confidence = f"{opinion.p_aspect:.2f}", f"{opinion.confidence:.2f}"
    assert rows == [
        ["0", "物流", p_aspect, opinion.polarity, confidence, "[red]快递太慢"],
        ["1", "no_opinion"],
    ]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl", "parquet"])
def test_predict_file_writes_analyzer_results_and_input_columns(run_cli, analyzer, suffix):
    REVIEWS.to_csv("in.csv", index=False, encoding="gb18030")
    expected_rows = []
    for review_id, result in zip(REVIEWS["ID"], analyzer.predict(REVIEWS["评论"]), strict=True):
        for opinion in result.opinions:
            expected_rows.append((review_id, opinion.aspect, str(opinion.end), result.status))
        if not result.opinions:
            expected_rows.append((review_id, "", "", result.status))

    run_cli(f"predict in.csv -m MODEL -o out.{suffix}")

    rows = read_rows(f"out.{suffix}")
    assert list(rows[0]) == [*PREDICTION_COLUMNS, "评论", "input_status"]
    assert [(row["id"], row["aspect"], row["end"], row["status"]) for row in rows] == expected_rows
    input_cells_by_id = {row["id"]: (row["评论"], row["input_status"]) for row in rows}
    assert input_cells_by_id["1234567890123456789"] == ("=1+1快递太慢", "-1")
    assert input_cells_by_id["c"] == ("", "@x")
    assert input_cells_by_id["d"][0] == "NA"


def test_predict_writes_csv_with_byte_order_mark_and_escaped_formulas(run_cli):
    REVIEWS.to_csv("in.csv", index=False)

    run_cli("predict in.csv -m MODEL -o out.csv")

    assert Path("out.csv").read_bytes().startswith(codecs.BOM_UTF8)
    assert '"\'=1+1快递太慢"' in Path("out.csv").read_text()


def test_predict_writes_xlsx_ids_and_reviews_as_strings(run_cli):
    REVIEWS.to_csv("in.csv", index=False)

    run_cli("predict in.csv -m MODEL -o out.xlsx")

    sheet = openpyxl.load_workbook("out.xlsx").worksheets[0]
    id_cells, review_cells = sheet["A"], sheet["M"]
    assert (id_cells[0].value, review_cells[0].value) == ("id", "评论")
    assert {cell.data_type for cell in (*id_cells, *review_cells) if cell.value} == {"s"}


def test_predict_refuses_overlong_review_and_logs_its_id(run_cli, caplog):
    overlong_text = "甜" * (MAX_CHARACTERS + 1)
    Path("in.csv").write_text(f"id,text\nlong,{overlong_text}\nshort,快递太慢\n")

    run_cli("predict in.csv -m MODEL -o out.jsonl")

    status_by_id = {row["id"]: row["status"] for row in read_rows("out.jsonl")}
    assert status_by_id == {"long": "refused", "short": "ok"}
    assert "refused review long" in caplog.text


def test_predict_keeps_existing_output_when_interrupted(run_cli, monkeypatch):
    def interrupt_stream(*_, **__):
        yield from ()  # makes this a generator, so that it raises while the output is written
        raise KeyboardInterrupt

    REVIEWS.to_csv("in.csv", index=False)
    Path("out.csv").write_text("old")
    monkeypatch.setattr(Analyzer, "stream", interrupt_stream)

    exit_code = run_cli("predict in.csv -m MODEL -o out.csv", expect_error=True)

    assert exit_code == INTERRUPTED_EXIT_CODE
    assert list_working_directory() == {"in.csv", "out.csv"}
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize("suffix", ["xlsx", "csv"])
def test_train_accepts_output_of_predict_sample(run_cli, citrus, tiny_model_options, suffix):
    # Every review occurs twice, and the other columns have names that `train` recognizes.
    frame = pd.DataFrame({"留言": citrus.texts * 2, "content": "x", "category": "橙", "start": "9"})
    frame.to_csv("in.csv", index=False)
    sample_name, sample_size = f"sample.{suffix}", 60

    run_cli(f"predict in.csv -m MODEL --text-column 留言 --sample {sample_size} -o {sample_name}")
    output = run_cli(f"train {sample_name} -o trained {tiny_model_options} -S gcn.layers=3")

    sampled_texts = load_corpus(Path(sample_name), DataSettings()).texts
    assert len(sampled_texts) == sample_size
    assert len(set(sampled_texts) & set(citrus.texts)) == sample_size
    assert "official_f1" in json.loads(output)
    assert len(Analyzer.load("trained", "float32").engine.network.heads[0].gcn) == 3
    assert list_working_directory() == {"in.csv", sample_name, "trained"}


@pytest.mark.parametrize(
    "labels_by_split",
    [
        pytest.param({"train": [1], "dev": [1], "test": [1]}, id="one class only"),
        pytest.param(
            {"train": [1, -1], "dev": [1, -1], "test": [1, 0, -1]}, id="class missing from train"
        ),
        pytest.param(
            {"train": [1, 0, -1], "dev": [1], "test": [1]}, id="classes missing from test"
        ),
    ],
)
def test_train_and_evaluate_accept_missing_classes(
    run_cli, citrus, tiny_model_options, labels_by_split
):
    split_size, neutral_label = 12, 0
    texts = iter(citrus.texts)
    Path("data").mkdir()
    for split, labels in labels_by_split.items():
        columns = {
            "text": list(islice(texts, split_size)),
            "taste": list(islice(cycle(labels), split_size)),
        }
        pd.DataFrame(columns).to_csv(f"data/{split}.csv", index=False)
    pd.read_csv("data/test.csv").rename(columns=str.title).to_csv("title_case.csv", index=False)

    metrics = json.loads(run_cli(f"train data -o trained {tiny_model_options}"))

    assert json.loads(run_cli("evaluate data -m trained")) == metrics
    assert json.loads(run_cli("evaluate title_case.csv -m trained")) == metrics
    assert 0 <= metrics["polarity"]["macro_f1"] <= 100
    results = Analyzer.load("trained").predict(
        citrus.texts[:50], aspects=["taste"], assume_mentioned=True
    )
    if neutral_label not in labels_by_split["train"]:
        assert {result.opinions[0].p_neutral for result in results} == {0}


def test_train_resumes_after_interruption(run_cli, tiny_model_options, monkeypatch, caplog):
    command = f"train citrus -o trained {tiny_model_options} -S data.max_reviews=40"
    original_train_epoch = Trainer.train_epoch

    def interrupt_second_epoch(trainer, epoch):
        if epoch == 2:
            raise KeyboardInterrupt
        return original_train_epoch(trainer, epoch)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "train_epoch", interrupt_second_epoch)
        run_cli(command, expect_error=True)

    run_cli(command)

    assert "resuming after epoch 1" in caplog.text


def test_evaluate_scores_subset_of_aspects_and_warns_about_training_data(run_cli, caplog, citrus):
    training_text = citrus.texts[citrus.get_split_indices("train")[0]]
    negative, not_mentioned = -1, -2
    columns = {"text": ["快递太慢了吧", training_text], "物流": [negative, not_mentioned]}
    pd.DataFrame(columns).to_csv("in.csv", index=False)

    metrics = json.loads(run_cli("evaluate in.csv -m MODEL --focus 物流"))

    assert metrics["focus"]["accuracy"] == 100
    assert "trained on 1 of these 2 reviews" in caplog.text


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("predict in.csv -m MODEL -o ./in.csv", "is the input"),
        ("predict in.csv -m MODEL -o out.doc", "should end in .csv"),
        ("predict in.csv -m MODEL -o in.csv/out.csv", "in.csv"),
        ("predict in.csv -m MODEL", "such as -o"),
        ("predict missing.csv -m MODEL -o out.csv", "there is no file missing.csv"),
        ("predict -m MODEL", "either a FILE"),
        ("export -o exported", "Missing option"),
        ("distill in.csv -o student", "Missing option"),
        ("predict --text 甜 -m missing", "or a ready model (general, general-large)"),
        ("predict --text 甜 -m .", "not a model directory"),
        ("predict --text 甜 -m MODEL --aspects 甜度", "no aspect '甜度'"),
        ("train in.csv -o trained", "has no labels"),
        ("train citrus -o .", "contains data other than a model"),
        ("train citrus -o trained --set gcn.layer=3", "did you mean gcn.layers?"),
        ("train citrus -o trained --set layers", "such as gcn.layers=3"),
        ("evaluate citrus -m MODEL --set gcn.layers=3", "only keys of data, evaluate apply"),
        ("evaluate citrus -m MODEL --focus 甜度", "unknown focus aspect 甜度"),
        ("report in.csv -m MODEL -o out.html --by shop", "no column shop; found ID, 评论, status"),
        ("report in.csv -m MODEL -o out.html --date status", "contains no date"),
    ],
)
def test_invalid_command_prints_one_line_and_writes_nothing(run_cli, command, expected_message):
    REVIEWS.to_csv("in.csv", index=False)

    error = run_cli(command, expect_error=True)

    assert expected_message in error
    assert error.startswith("error: ")
    assert "\n" not in error
    assert list_working_directory() == {"in.csv"}
