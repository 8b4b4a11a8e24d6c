"""The command line. Commands import their dependencies lazily, so that `--help` is fast."""

import logging
import signal
import sys
import threading
from types import FrameType

import click
from tqdm import tqdm

from aspectgraph.cli.model_commands import distill, evaluate, export, train
from aspectgraph.cli.prediction_commands import predict, serve
from aspectgraph.cli.report_command import report
from aspectgraph.errors import UserError

_SIGNAL_EXIT_CODE_BASE = 128


@click.group(
    commands=[train, evaluate, predict, report, serve, distill, export],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="aspectgraph")
def command_group() -> None:
    """Aspect-level sentiment in Chinese reviews, with the words that say so."""


def _exit_on_signal(signal_number: int, _frame: FrameType | None) -> None:
    """Exit by an exception, so that unfinished outputs are removed."""
    sys.exit(_SIGNAL_EXIT_CODE_BASE + signal_number)


def main() -> None:
    """Run a command. A user error exits with a one-line message instead of a traceback."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger("aspectgraph").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, _exit_on_signal)
    tqdm.set_lock(threading.RLock())  # the default lock starts a helper process
    try:
        command_group(standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.Abort:
        sys.exit(_SIGNAL_EXIT_CODE_BASE + signal.SIGINT)
    except (click.ClickException, UserError, OSError) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        if isinstance(error, OSError):  # on a full disk, open files fail again when finalized
            sys.unraisablehook = lambda _: None
        sys.exit(f"error: {' '.join(message.splitlines())}")
