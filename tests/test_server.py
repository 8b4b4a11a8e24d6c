import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import httpx
import pytest
from fastapi.testclient import TestClient

from aspectgraph.inference.results import MAX_CHARACTERS
from aspectgraph.server.app import MAX_BODY_BYTES, MAX_TEXTS_PER_REQUEST, create_app

REVIEW = "果子很甜，就是快递太慢"
JSON_HEADERS = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def client(analyzer):
    with TestClient(create_app(analyzer)) as client:
        yield client


@pytest.fixture(scope="module")
def server_url(model_directory):
    """Run `aspectgraph serve` in a subprocess, on a free port."""
    executable = Path(sys.executable).with_name("aspectgraph")
    command = [executable, "serve", "-m", model_directory, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        yield next(match[0] for line in server.stderr if (match := re.search(r"http://\S+", line)))
        server.terminate()


def test_predict_endpoint_matches_analyzer(client, analyzer):
    oversized_review = "甜" * (MAX_CHARACTERS + 1)
    response = client.post("/predict", json={"texts": [REVIEW, "", oversized_review]})
    results = response.json()["results"]
    assert [result["status"] for result in results] == ["ok", "no_opinion", "refused"]
    expected_opinions = analyzer.predict([REVIEW])[0].opinions
    assert results[0]["opinions"] == [
        pytest.approx(asdict(opinion), abs=1e-3) for opinion in expected_opinions
    ]


def test_health_endpoint_lists_aspects(client, analyzer):
    assert client.get("/health").json()["aspects"] == analyzer.aspects


def test_openapi_document_has_published_names(client):
    document = client.get("/openapi.json").json()
    assert "/predict" in document["paths"]
    assert {"Question", "Answer", "Health", "Problem"} <= document["components"]["schemas"].keys()


@pytest.mark.parametrize(
    ("request_options", "expected_status", "expected_message"),
    [
        ({"json": {"text": REVIEW}}, 422, "texts: Field required"),
        ({"json": {"texts": [REVIEW, 5]}}, 422, "texts.1"),
        ({"json": {"texts": [""] * (MAX_TEXTS_PER_REQUEST + 1)}}, 422, "at most 1000"),
        ({"json": {"texts": [REVIEW], "aspects": ["甜度"]}}, 422, "no aspect '甜度'"),
        ({"json": {"texts": [REVIEW], "aspect": ["口感"]}}, 422, "aspect: Extra"),
        ({"json": {"texts": [REVIEW], "assume_mentioned": True}}, 422, "requires aspects"),
        ({"content": b"{", "headers": JSON_HEADERS}, 422, "JSON"),
        ({"content": rb'{"texts": ["\ud83d"]}', "headers": JSON_HEADERS}, 422, "texts.0"),
        ({"content": rb'{"texts": [], "\ud83d": 1}', "headers": JSON_HEADERS}, 422, "body"),
        ({"data": {"texts": REVIEW}}, 422, "Content-Type"),
        ({"content": b" " * (MAX_BODY_BYTES + 1), "headers": JSON_HEADERS}, 413, "Large"),
        ({"content": iter([b" " * MAX_BODY_BYTES] * 2), "headers": JSON_HEADERS}, 413, "Large"),
    ],
)
def test_predict_endpoint_rejects_invalid_request(
    client, request_options, expected_status, expected_message
):
    response = client.post("/predict", **request_options)
    assert response.status_code == expected_status
    assert expected_message in response.text


def test_unmentioned_aspect_has_polarity_only_if_assumed(client):
    body = {"texts": ["快递太慢"], "aspects": ["口感"]}

    (detected,) = client.post("/predict", json=body).json()["results"]
    (assumed,) = client.post("/predict", json=body | {"assume_mentioned": True}).json()["results"]

    assert detected == {"status": "not_mentioned", "opinions": [], "unmentioned_aspects": ["口感"]}
    assert [opinion["aspect"] for opinion in assumed["opinions"]] == ["口感"]


def test_predict_endpoint_accepts_empty_list(client):
    assert client.post("/predict", json={"texts": []}).json() == {"results": []}


def test_predict_endpoint_reports_full_queue(client, monkeypatch):
    monkeypatch.setattr("aspectgraph.server.scheduler.MAX_QUEUED_CHARACTERS", -1)

    assert client.post("/predict", json={"texts": [REVIEW]}).status_code == 503


@pytest.mark.slow
def test_model_with_hanlp_gives_same_results_in_concurrent_queues(client, analyzer, citrus):
    def post_texts(texts):
        return client.post("/predict", json={"texts": texts}).json()["results"]

    texts_by_request = [citrus.texts[:count] for count in (350, 50, *[2] * 10)]
    with ThreadPoolExecutor(3) as pool:
        results_by_request = list(pool.map(post_texts, texts_by_request))

    expected = [
        [(opinion.aspect, opinion.polarity) for opinion in result.opinions]
        for result in analyzer.predict(texts_by_request[0])
    ]
    for texts, results in zip(texts_by_request, results_by_request, strict=True):
        actual = [
            [(opinion["aspect"], opinion["polarity"]) for opinion in result["opinions"]]
            for result in results
        ]
        assert actual == expected[: len(texts)]


def test_server_listens_on_loopback_by_default(server_url):
    assert server_url.startswith("http://127.0.0.1:")


def test_concurrent_clients_receive_results_for_their_texts(server_url, analyzer):
    def assert_response_matches_request(request_index):
        aspect = analyzer.aspects[request_index % 3]
        text_count = 1 + request_index % 4
        texts = [f"第{request_index}单的第{text_index}条" for text_index in range(text_count)]
        body = {"texts": texts, "aspects": [aspect], "assume_mentioned": True}
        response = http_client.post("/predict", json=body)
        aspects_and_evidence = [
            (opinion["aspect"], opinion["evidence"])
            for result in response.json()["results"]
            for opinion in result["opinions"]
        ]
        assert aspects_and_evidence == [(aspect, text) for text in texts]

    with (
        httpx.Client(base_url=server_url, timeout=60, trust_env=False) as http_client,
        ThreadPoolExecutor(50) as pool,
    ):
        list(pool.map(assert_response_matches_request, range(200)))  # re-raises any failure


def test_serve_command_reports_port_in_use(run_cli, server_url):
    port = httpx.URL(server_url).port
    assert "cannot listen" in run_cli(f"serve -m MODEL --port {port}", expect_error=True)


@pytest.mark.slow
def test_demo_page_shows_evidence_as_plain_text(browser, server_url):
    page = browser.new_page()
    page.goto(server_url)
    page.fill("textarea", "<b>快递太慢</b>")
    page.click("button")
    page.wait_for_selector("tbody tr")
    assert "<b>快递太慢</b>" in page.locator("td").all_inner_texts()


@pytest.mark.slow
def test_demo_page_names_unmentioned_aspects(browser, server_url):
    page = browser.new_page()
    page.goto(server_url)
    page.fill("textarea", "快递太慢")
    page.fill("#aspects", "口感,物流")
    page.click("button")
    page.wait_for_selector("tbody tr")
    assert page.inner_text("[role=status]").endswith("Not mentioned: 口感")
