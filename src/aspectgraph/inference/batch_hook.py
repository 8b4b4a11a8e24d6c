"""A callback that the engines call between batches, to pause or abort a long prediction."""

from collections.abc import Callable
from contextvars import ContextVar

# An exception from the callback propagates to the caller of the prediction.
batch_hook: ContextVar[Callable[[], None] | None] = ContextVar("batch_hook", default=None)


def run_batch_hook() -> None:
    """Call the current context's `batch_hook`, if it has one."""
    if callback := batch_hook.get():
        callback()
