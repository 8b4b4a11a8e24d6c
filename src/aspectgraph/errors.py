"""The exception for invalid user input, and helpers that build its message."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(ValueError):
    """An error in a user's files or settings. Its one-line message names the cause and the fix."""


def get_first_line(error: BaseException) -> str:
    """Return the first line of `error`'s message, or its type name if the message is empty."""
    message = str(error).strip() or type(error).__name__
    return message.splitlines()[0]


@contextmanager
def require_extra(extra_name: str, feature: str) -> Iterator[None]:
    """Convert a missing module in the block into a UserError with the extra's install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"{feature} requires {error.name}; in the aspectgraph directory, run: "
            f"pip install '.[{extra_name}]'"
        ) from None
