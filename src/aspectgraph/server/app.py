"""The HTTP API of one loaded Analyzer."""

import asyncio
import logging
import socket
from collections.abc import Coroutine
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt

from aspectgraph.analysis.analyzer import Analyzer
from aspectgraph.errors import UserError
from aspectgraph.inference.requests import PredictionRequest, parse_aspects
from aspectgraph.inference.results import Result
from aspectgraph.server.scheduler import PredictionOptions, QueueFullError, Scheduler

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 1_000_000
MAX_TEXTS_PER_REQUEST = 1000
_CLIENT_CLOSED_STATUS = 499  # as in nginx; the client never receives it
_DEMO_PAGE_PATH = Path(__file__).with_name("try.html")

# Any constraint makes pydantic check that the string is valid Unicode.
UnicodeText = Annotated[str, Field(min_length=0)]


# In the models below, `__qualname__` and `title` set the published OpenAPI schema name.
class PredictBody(BaseModel):
    __qualname__ = "Question"
    model_config = ConfigDict(
        title="Question",
        extra="forbid",
        json_schema_extra={"examples": [{"texts": ["果子很甜，就是快递太慢"]}]},
    )

    texts: list[UnicodeText] = Field(max_length=MAX_TEXTS_PER_REQUEST)
    aspects: list[UnicodeText] | None = Field(None, description="Report only these aspects.")
    assume_mentioned: StrictBool = Field(
        False, description="Give each of `aspects` a polarity, even if a text does not mention it."
    )
    terms: list[list[UnicodeText | tuple[StrictInt, StrictInt]]] | None = Field(
        None, description="For a term model: one list per text, of strings or [start, end]."
    )


class PredictResponse(BaseModel):
    __qualname__ = "Answer"
    model_config = ConfigDict(title="Answer")

    results: list[Result] = Field(description="One result per text, in order.")


class HealthResponse(BaseModel):
    __qualname__ = "Health"
    model_config = ConfigDict(title="Health")

    status: str
    aspects: list[str]
    trained_on: str


class ErrorResponse(BaseModel):
    __qualname__ = "Problem"
    model_config = ConfigDict(title="Problem")

    detail: str


def create_app(analyzer: Analyzer) -> FastAPI:
    app = FastAPI(
        title="aspectgraph",
        version=version("aspectgraph"),
        max_body_size=MAX_BODY_BYTES,
        redoc_url=None,
    )

    def predict_chunk(
        requests: list[PredictionRequest], options: PredictionOptions
    ) -> list[Result]:
        return list(analyzer.predict_requests(requests, **options._asdict()))

    scheduler = Scheduler(predict_chunk)

    @app.post("/predict", responses={code: {"model": ErrorResponse} for code in (413, 422, 503)})
    async def predict(body: PredictBody, http_request: Request) -> PredictResponse:
        """Predict each text's opinions. Offsets count Unicode code points, end exclusive."""
        try:
            requests, options = await asyncio.to_thread(_parse_body, analyzer, body)
        except UserError as error:
            raise HTTPException(422, str(error)) from None
        try:
            results = await _run_until_disconnect(
                scheduler.predict(requests, options), http_request
            )
        except QueueFullError:
            raise HTTPException(503, "too many reviews are waiting; try again later") from None
        return PredictResponse(results=results)

    @app.get("/health", name="health")  # `name` sets the OpenAPI operation ID
    async def get_health() -> HealthResponse:
        return HealthResponse(
            status="ok", aspects=analyzer.aspects, trained_on=analyzer.metadata.trained_on
        )

    @app.get("/", include_in_schema=False)
    async def get_demo_page() -> FileResponse:
        return FileResponse(_DEMO_PAGE_PATH)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
        """Report the first error in one line. FastAPI's default handler would echo the input."""
        first_error = error.errors()[0]
        if isinstance(first_error.get("input"), bytes):  # the body was not parsed as JSON
            detail = "send JSON, with the header Content-Type: application/json"
        else:
            location = ".".join(map(str, first_error["loc"]))
            detail = f"{location}: {first_error['msg']}"
        return JSONResponse({"detail": detail}, status_code=422)

    return app


def _parse_body(
    analyzer: Analyzer, body: PredictBody
) -> tuple[list[PredictionRequest], PredictionOptions]:
    """Validate `body` before it is queued, so that it cannot fail a chunk that others share."""
    aspects = parse_aspects(body.aspects)
    requests = list(analyzer.build_requests(body.texts, aspects, body.terms))
    # Without requests, this only validates the options.
    list(analyzer.predict_requests([], aspects, assume_mentioned=body.assume_mentioned))
    if not analyzer.metadata.task.has_categories:
        # A term model's aspects are already in `requests`, so all its clients can share a chunk.
        return requests, PredictionOptions()
    return requests, PredictionOptions(aspects=aspects, assume_mentioned=body.assume_mentioned)


async def _run_until_disconnect[T](coroutine: Coroutine[Any, Any, T], http_request: Request) -> T:
    """Return the result of `coroutine`, or cancel it if the client disconnects first."""
    work_task = asyncio.create_task(coroutine)
    # The body has been read, so the next ASGI message is `http.disconnect`.
    disconnect_task = asyncio.ensure_future(http_request.receive())
    try:
        await asyncio.wait([work_task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
        if not work_task.done():
            raise HTTPException(_CLIENT_CLOSED_STATUS, "the client disconnected")
        return work_task.result()
    finally:
        work_task.cancel()
        disconnect_task.cancel()


def run_server(analyzer: Analyzer, host: str, port: int) -> None:
    """Serve `analyzer` until interrupted. If `port` is 0, the system selects a free one."""
    is_ipv6 = ":" in host
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise UserError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # Without this, a keep-alive client waits 40 ms between a response's headers and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url_host = f"[{host}]" if is_ipv6 else host
    bound_port = listener.getsockname()[1]
    logger.info("serving on http://%s:%d", url_host, bound_port)
    config = uvicorn.Config(create_app(analyzer), log_level="warning")
    uvicorn.Server(config).run(sockets=[listener])
