"""The command line: arguments, terminal output and exit codes. Nothing else prints."""

import atexit
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress

from abtest.cli.tuning import tune_process

DONE, REFUSED, GATE, INTERRUPTED = 0, 1, 3, 130  # argparse exits with 2 itself.


def main(arguments: Sequence[str] | None = None) -> int:
    from importlib import import_module

    from abtest.cli import terminal
    from abtest.cli.arguments import parser
    from abtest.errors import AbtestError

    options = parser().parse_args(arguments)
    try:
        module = import_module(f"abtest.cli.{'run' if options.command == 'run' else 'commands'}")
        status: int = getattr(module, options.command)(options)
        sys.stdout.flush()
    except AbtestError as error:
        terminal.refused(error)
        return REFUSED
    except KeyboardInterrupt:
        terminal.warn("Interrupted. Reports that were already there are whole.")
        return INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return REFUSED
    return status


def program() -> int:
    """`main`, with the settings that suit a process of its own."""
    tune_process()
    # Spark warns of its own future, and of each failure that it then raises.
    warnings.filterwarnings("ignore", module="pyspark")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    statuses: list[int] = []
    # Registered first, so it runs last: temporary folders go, and unloading libraries is skipped.
    atexit.register(lambda: statuses and os._exit(statuses[0]))
    statuses.append(main())
    with suppress(OSError):
        sys.stdout.flush()
    return statuses[0]
