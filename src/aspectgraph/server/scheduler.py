"""Schedule the predictions of concurrent HTTP requests, so that large ones do not delay short ones.

A job, the work of one HTTP request, joins one of three queues by its size. The jobs of a queue
run round-robin, one chunk at a time. Each queue has its own thread, because a chunk cannot be
smaller than a review, and one long review may take minutes. Between the engine's batches, a thread
pauses for the running chunks of smaller jobs, and aborts if its own clients have disconnected.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from aspectgraph.inference.batch_hook import batch_hook
from aspectgraph.inference.requests import PredictionRequest
from aspectgraph.inference.results import Result

MAX_QUEUED_CHARACTERS = 5_000_000  # per queue; more than an hour of work for a full model on a CPU


class QueueLimits(NamedTuple):
    max_job_characters: float
    max_chunk_characters: int  # a longer review forms its own chunk


QUEUE_LIMITS = (
    QueueLimits(max_job_characters=500, max_chunk_characters=500),
    QueueLimits(max_job_characters=10_000, max_chunk_characters=2_000),
    QueueLimits(max_job_characters=math.inf, max_chunk_characters=10_000),
)


class PredictionOptions(NamedTuple):
    """Only jobs with equal options can share a chunk."""

    aspects: tuple[str, ...] | None = None
    assume_mentioned: bool = False


type PredictFunction = Callable[[list[PredictionRequest], PredictionOptions], list[Result]]


class QueueFullError(Exception):
    """The job's queue holds more than MAX_QUEUED_CHARACTERS."""


class _AbandonedError(Exception):
    """All jobs of the running chunk were cancelled."""


@dataclass(eq=False, kw_only=True)
class _Job:
    pending_requests: deque[PredictionRequest]
    pending_character_count: int
    options: PredictionOptions
    future: asyncio.Future[list[Result]]
    results: list[Result] = field(default_factory=list)

    def pop_requests(self, max_characters: int) -> list[PredictionRequest]:
        """Remove the next requests that fit in `max_characters`, and at least one."""
        requests: list[PredictionRequest] = []
        while self.pending_requests:
            character_count = _count_characters([self.pending_requests[0]])
            max_characters -= character_count
            if requests and max_characters < 0:
                break
            requests.append(self.pending_requests.popleft())
            self.pending_character_count -= character_count
        return requests


type _Chunk = dict[_Job, list[PredictionRequest]]


class Scheduler:
    """Runs `predict_chunk` in worker threads. Its methods must be called in one event loop."""

    def __init__(self, predict_chunk: PredictFunction) -> None:
        self._queues: list[_JobQueue] = []
        for limits in QUEUE_LIMITS:
            self._queues.append(_JobQueue(predict_chunk, limits, prior_queues=tuple(self._queues)))

    async def predict(
        self, requests: list[PredictionRequest], options: PredictionOptions
    ) -> list[Result]:
        """Return one result per request. Cancelling the call drops its remaining work.

        Raises:
            QueueFullError: Too much work of the same size class is waiting.
        """
        job = _Job(
            pending_requests=deque(requests),
            pending_character_count=_count_characters(requests),
            options=options,
            future=asyncio.get_running_loop().create_future(),
        )
        queue = next(
            queue
            for queue in self._queues
            if job.pending_character_count <= queue.limits.max_job_characters
        )
        return await queue.run_job(job)


class _JobQueue:
    def __init__(
        self, predict_chunk: PredictFunction, limits: QueueLimits, prior_queues: Sequence[_JobQueue]
    ) -> None:
        self.limits = limits
        self._predict_chunk = predict_chunk
        self._prior_queues = prior_queues
        self._jobs: list[_Job] = []  # includes the running ones; the first has the next turn
        self._executor = futures.ThreadPoolExecutor(max_workers=1)
        self._chunk_future: futures.Future[list[Result]] | None = None
        self._worker_task: asyncio.Task[None] | None = None

    async def run_job(self, job: _Job) -> list[Result]:
        if sum(queued.pending_character_count for queued in self._jobs) > MAX_QUEUED_CHARACTERS:
            raise QueueFullError
        self._jobs.append(job)
        if self._worker_task is None or self._worker_task.done():
            self._worker_task = asyncio.create_task(self._process_jobs())
        try:
            return await job.future
        finally:
            self._jobs.remove(job)

    def wait_for_chunk(self) -> None:
        """Block the calling thread until the running chunk, if any, has finished."""
        if chunk_future := self._chunk_future:
            futures.wait([chunk_future])

    async def _process_jobs(self) -> None:
        while chunk := self._pop_chunk():
            self._chunk_future = self._executor.submit(self._run_chunk, chunk)
            try:
                results = await asyncio.wrap_future(self._chunk_future)
            except Exception as error:
                for job in chunk:
                    if not job.future.done():
                        job.future.set_exception(error)
            else:
                _distribute_results(chunk, results)
            # This stable sort moves the chunk's jobs behind those that arrived in the meantime.
            self._jobs.sort(key=chunk.__contains__)

    def _pop_chunk(self) -> _Chunk:
        """Take the first job's next requests, and whole compatible jobs that fit beside them."""
        jobs = [job for job in self._jobs if not job.future.done()]
        chunk: _Chunk = {}
        free_characters = self.limits.max_chunk_characters
        for job in jobs:
            fits = job.options == jobs[0].options and job.pending_character_count <= free_characters
            if fits or not chunk:
                chunk[job] = job.pop_requests(free_characters)
                free_characters -= _count_characters(chunk[job])
        return chunk

    def _run_chunk(self, chunk: _Chunk) -> list[Result]:
        """Predict `chunk`, in this queue's thread."""

        def pause_or_abort() -> None:
            # Waiting for one chunk, not for an empty queue, prevents starvation.
            for queue in self._prior_queues:
                queue.wait_for_chunk()
            if all(job.future.done() for job in chunk):
                raise _AbandonedError

        requests = [request for job_requests in chunk.values() for request in job_requests]
        with batch_hook.set(pause_or_abort):
            return self._predict_chunk(requests, next(iter(chunk)).options)


def _distribute_results(chunk: _Chunk, results: list[Result]) -> None:
    remaining_results = iter(results)
    for job, requests in chunk.items():
        job.results += islice(remaining_results, len(requests))
        if not job.pending_requests and not job.future.done():
            job.future.set_result(job.results)


def _count_characters(requests: Sequence[PredictionRequest]) -> int:
    return sum(len(request.text) for request in requests)
