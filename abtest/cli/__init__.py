"""The command line: arguments, terminal output and exit codes. Nothing else prints.

Imports are inside the functions, where Ctrl-C during start-up is caught.
"""

import os
import sys
from collections.abc import Sequence

DONE, REFUSED, GATE = 0, 1, 3  # argparse exits with 2 itself.

_WITH_OWN_MODULE = ("run", "diff", "learn", "check_engine")


def main(arguments: Sequence[str] | None = None) -> int:
    from importlib import import_module

    from abtest.cli import signals, terminal
    from abtest.cli.arguments import parser
    from abtest.errors import AbtestError
    from abtest.root import confined_to

    options = parser().parse_args(arguments)
    name = options.command.replace("-", "_")
    try:
        try:
            module = import_module(f"abtest.cli.{name if name in _WITH_OWN_MODULE else 'commands'}")
            with confined_to(options.root):
                status: int = getattr(module, name)(options)
            sys.stdout.flush()
        finally:
            signals.raise_if_stopped()
    except AbtestError as error:
        terminal.refused(error)
        return REFUSED
    except KeyboardInterrupt:
        terminal.warn("Interrupted. Reports that were already there are whole.")
        return signals.exit_status()
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return REFUSED
    except OSError as error:
        terminal.warn(terminal.system_failure(error))
        return REFUSED
    return status


def program() -> int:
    """`main`, with the settings that suit a process of its own."""
    statuses: list[int] = []
    try:
        import atexit
        from contextlib import suppress

        from abtest.cli import signals, tuning

        # Registered first, so it runs last: temporary folders go, and no library is unloaded.
        atexit.register(lambda: statuses and os._exit(statuses[0]))
        signals.stop_on_signals()
        tuning.tune_process()
        for stream in (sys.stdout, sys.stderr):
            # Windows would give a file or a pipe a code page that has no minus sign.
            stream.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
        statuses.append(main())
        with suppress(OSError):
            sys.stdout.flush()
        signals.stop_raising()
    except KeyboardInterrupt:
        from abtest.cli.signals import exit_status

        statuses.append(exit_status())
    return statuses[0]
