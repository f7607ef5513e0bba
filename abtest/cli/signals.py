"""Ctrl-C, SIGTERM and SIGHUP: a prompt end that leaves no copy of the data behind."""

import os
import signal
import socket
import time
from threading import Thread

STOPPING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
_GRACE_SECONDS = 2
"""Enough to finish writing a report, or to cancel a query on a server."""

_received: list[int] = []


def stop_on_signals() -> None:
    """The first signal raises KeyboardInterrupt. Later ones would only cut the clearing up short.

    Python runs a handler only once a library returns, and DuckDB may not for many seconds. So a
    thread hears the signal too, and ends the process if the main thread has not.
    """
    for number in STOPPING:
        if signal.getsignal(number) != signal.SIG_IGN:  # As `nohup` asks.
            signal.signal(number, _interrupt)
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())
    Thread(target=_end_after_grace, args=[reader], daemon=True).start()


def stop_raising() -> None:
    """For once the work is over. An exception could now only cut the clearing up short."""
    for number in STOPPING:
        signal.signal(number, lambda *_: None)


def leave_signals_to_parent() -> None:
    """For a worker, which a fork gave its parent's handlers."""
    signal.set_wakeup_fd(-1)
    for number in STOPPING:
        # A pool ends its own workers with SIGTERM.
        signal.signal(number, signal.SIG_DFL if number == signal.SIGTERM else signal.SIG_IGN)


def raise_if_stopped() -> None:
    """A library may have swallowed the KeyboardInterrupt, or made another error of it."""
    if _received:
        raise KeyboardInterrupt


def exit_status() -> int:
    """What shells give a process that the signal ended."""
    return 128 + (_received[0] if _received else signal.SIGINT)


def _interrupt(number: int, _frame: object) -> None:
    if not _received:
        _received.append(number)
        raise KeyboardInterrupt


def _end_after_grace(wakeups: socket.socket) -> None:
    while (number := wakeups.recv(1)[0]) not in STOPPING:
        pass
    time.sleep(_GRACE_SECONDS)
    try:
        from abtest.engines.scratch import clear_workspace

        clear_workspace()
    finally:
        os._exit(128 + number)
