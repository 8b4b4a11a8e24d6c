"""The server's scheduling, with fake engines that block until the test releases them."""

import asyncio
import json
import threading
from concurrent import futures
from queue import SimpleQueue

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aspectgraph import Analyzer
from aspectgraph.inference.batch_hook import batch_hook, run_batch_hook
from aspectgraph.inference.requests import PredictionRequest
from aspectgraph.inference.results import MAX_CHARACTERS
from aspectgraph.server import scheduler as scheduler_module
from aspectgraph.server.app import create_app
from aspectgraph.server.scheduler import QUEUE_LIMITS, PredictionOptions, QueueFullError, Scheduler
from helpers import seeded

TIMEOUT_SECONDS = 30  # reached only if a test fails
MEDIUM_LIMITS, LARGE_LIMITS = QUEUE_LIMITS[1:]
DEFAULT_OPTIONS = PredictionOptions()


class FakeCall:
    """One chunk in a worker thread, which runs only the steps that the test submits."""

    def __init__(self, texts):
        self.texts = texts
        self.steps = SimpleQueue()
        self.events = SimpleQueue()

    def run(self):
        try:
            while step := self.steps.get(timeout=TIMEOUT_SECONDS):
                step()
                self.events.put("continued")
        except Exception:
            self.events.put("aborted")
            raise
        return self.texts

    def finish(self):
        self.steps.put(None)


class FakeEngine:
    """Records each chunk as a FakeCall. A review's result is its text."""

    def __init__(self):
        self.calls = SimpleQueue()
        self.scheduler = Scheduler(self.predict_chunk)

    def predict_chunk(self, requests, _options):
        call = FakeCall([request.text for request in requests])
        self.calls.put(call)
        return call.run()

    async def submit_job(self, texts, options=DEFAULT_OPTIONS):
        task = asyncio.create_task(self.scheduler.predict(build_requests(texts), options))
        await asyncio.sleep(0)  # lets the task enqueue its job
        return task

    async def finish_next_call(self):
        call = await get_item(self.calls)
        call.finish()
        return call.texts


def build_requests(texts):
    return [PredictionRequest(text=text) for text in texts]


async def get_item(queue):
    return await asyncio.to_thread(queue.get, timeout=TIMEOUT_SECONDS)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def engine():
    return FakeEngine()


@pytest.mark.anyio
@pytest.mark.parametrize(
    "large_texts", [["长" * 300] * 1000, ["长" * MAX_CHARACTERS], ["长" * 501]]
)
async def test_short_job_finishes_while_larger_chunk_is_blocked(engine, large_texts):
    large_job = await engine.submit_job(large_texts)
    large_call = await get_item(engine.calls)

    short_job = await engine.submit_job(["甜"])
    await engine.finish_next_call()

    assert await short_job == ["甜"]
    assert large_job.cancel()
    large_call.finish()


@pytest.mark.anyio
async def test_jobs_of_one_queue_alternate_by_chunk(engine):
    length = LARGE_LIMITS.max_chunk_characters
    first_job = await engine.submit_job([character * length for character in "abc"])
    first_call = await get_item(engine.calls)
    second_job = await engine.submit_job([character * length for character in "xy"])
    first_call.finish()

    chunks = [first_call.texts, *[await engine.finish_next_call() for _ in range(4)]]

    assert ["".join(text[0] for text in chunk) for chunk in chunks] == list("axbyc")
    assert [len(await job) for job in (first_job, second_job)] == [3, 2]


@pytest.mark.anyio
async def test_waiting_jobs_with_equal_options_share_one_chunk(engine):
    jobs = [await engine.submit_job(["a"])]
    first_call = await get_item(engine.calls)
    jobs.append(await engine.submit_job(["b"]))
    jobs.append(await engine.submit_job(["c"], PredictionOptions(aspects=("物流",))))
    jobs.append(await engine.submit_job(["d", "e"]))
    first_call.finish()

    assert [await engine.finish_next_call() for _ in range(2)] == [["b", "d", "e"], ["c"]]
    assert await asyncio.gather(*jobs) == [["a"], ["b"], ["c"], ["d", "e"]]


@pytest.mark.anyio
async def test_long_review_pauses_for_one_short_chunk_at_a_time(engine, monkeypatch):
    def wait_with_events(chunk_futures, wait=futures.wait):
        large_call.events.put("paused")
        wait(chunk_futures)

    monkeypatch.setattr(futures, "wait", wait_with_events)
    large_job = await engine.submit_job(["长" * MAX_CHARACTERS])
    large_call = await get_item(engine.calls)
    first_job = await engine.submit_job(["a"])
    first_call = await get_item(engine.calls)
    second_job = await engine.submit_job(["b"])

    large_call.steps.put(run_batch_hook)
    assert await get_item(large_call.events) == "paused"
    assert large_call.events.empty()
    first_call.finish()

    assert await asyncio.gather(first_job, get_item(large_call.events)) == [["a"], "continued"]
    assert not second_job.done()
    large_call.finish()
    await engine.finish_next_call()
    await asyncio.gather(large_job, second_job)


@pytest.mark.anyio
async def test_cancelled_jobs_abort_running_chunk_and_start_no_other(engine):
    length = MEDIUM_LIMITS.max_chunk_characters
    running_job = await engine.submit_job(["a" * length] * 2)
    running_call = await get_item(engine.calls)
    waiting_job = await engine.submit_job(["b" * length])
    last_job = await engine.submit_job(["c" * length])

    running_job.cancel()
    waiting_job.cancel()
    running_call.steps.put(run_batch_hook)

    assert await get_item(running_call.events) == "aborted"
    assert await engine.finish_next_call() == await last_job == ["c" * length]
    assert engine.calls.empty()


@pytest.mark.anyio
async def test_shared_chunk_continues_if_only_one_job_is_cancelled(engine):
    cancelled_job, kept_job = await asyncio.gather(
        engine.submit_job(["a"]), engine.submit_job(["b"])
    )
    call = await get_item(engine.calls)
    assert call.texts == ["a", "b"]

    cancelled_job.cancel()
    call.steps.put(run_batch_hook)
    call.finish()

    assert await kept_job == ["b"]


@pytest.mark.anyio
async def test_engine_error_fails_only_jobs_of_its_chunk(engine):
    failed_job = await engine.submit_job(["a"])
    call = await get_item(engine.calls)
    next_job = await engine.submit_job(["b"])

    call.steps.put(lambda: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        await failed_job
    assert await engine.finish_next_call() == await next_job == ["b"]


@pytest.mark.anyio
async def test_full_queue_rejects_only_jobs_of_its_size(engine, monkeypatch):
    monkeypatch.setattr(scheduler_module, "MAX_QUEUED_CHARACTERS", MAX_CHARACTERS)
    large_texts = ["长" * MAX_CHARACTERS] * 3
    large_job = await engine.submit_job(large_texts)
    large_call = await get_item(engine.calls)

    with pytest.raises(QueueFullError):
        await (await engine.submit_job(large_texts))
    short_job = await engine.submit_job(["甜"])

    assert await engine.finish_next_call() == await short_job == ["甜"]
    large_job.cancel()
    large_call.finish()


@seeded
@given(st.lists(st.lists(st.sampled_from([0, 1, 200, 1500, 12_000]), max_size=8), max_size=8))
def test_concurrent_jobs_receive_their_results_in_order(lengths_by_job):
    texts_by_job = [
        [f"{job_index}.{index}"[:length].ljust(length) for index, length in enumerate(lengths)]
        for job_index, lengths in enumerate(lengths_by_job)
    ]

    def predict_chunk(requests, _options):
        texts = [request.text for request in requests]
        assert len(texts) == 1 or sum(map(len, texts)) <= LARGE_LIMITS.max_chunk_characters
        run_batch_hook()
        return texts

    async def predict_jobs():
        scheduler = Scheduler(predict_chunk)
        jobs = [scheduler.predict(build_requests(texts), DEFAULT_OPTIONS) for texts in texts_by_job]
        return await asyncio.gather(*jobs)

    assert asyncio.run(predict_jobs()) == texts_by_job


@pytest.mark.anyio
async def test_disconnect_of_http_client_aborts_prediction(analyzer, monkeypatch):
    call, is_started = FakeCall([]), threading.Event()

    def predict_batch(examples):
        if examples:
            is_started.set()
            call.run()
        return []

    monkeypatch.setattr(analyzer.engine, "predict_batch", predict_batch)
    messages, responses = asyncio.Queue(), asyncio.Queue()
    messages.put_nowait({"type": "http.request", "body": json.dumps({"texts": ["甜"]}).encode()})
    scope = {
        "type": "http",
        "method": "POST",
        "path": "/predict",
        "query_string": b"",
        "headers": [(b"content-type", b"application/json")],
    }
    app_task = asyncio.create_task(create_app(analyzer)(scope, messages.get, responses.put))
    assert await asyncio.to_thread(is_started.wait, TIMEOUT_SECONDS)

    messages.put_nowait({"type": "http.disconnect"})
    await app_task
    await asyncio.sleep(0)  # lets the cancellation reach the job
    call.steps.put(run_batch_hook)

    assert await get_item(call.events) == "aborted"


@pytest.mark.parametrize("engine_name", ["onnx", "float32"])
def test_engine_calls_batch_hook_more_often_for_longer_review(engine_name, model_directory):
    # The tiny encoder is so narrow that the ONNX engine would need only one batch.
    analyzer = Analyzer.load("general" if engine_name == "onnx" else model_directory, engine_name)

    def count_hook_calls(text):
        calls = []
        with batch_hook.set(lambda: calls.append(None)):
            analyzer.predict([text])
        return len(calls)

    assert 0 < count_hook_calls("很甜") < count_hook_calls("很甜，" * 1700)
