"""The folder that holds a process's copies of data, and goes when the process ends."""

from tempfile import TemporaryDirectory

_made: list[TemporaryDirectory[str]] = []


def workspace(inside: str | None = None) -> TemporaryDirectory[str]:
    """Made on the first call. A worker makes its own `inside` its parent's, to go with that."""
    if not _made:
        _made.append(TemporaryDirectory(prefix="abtest-", dir=inside, ignore_cleanup_errors=True))
    return _made[0]


def clear_workspace() -> None:
    """For a process that is about to end at once, while its threads may still be writing."""
    for folder in _made:
        folder.cleanup()
        folder.cleanup()  # A file that was made during the first pass has kept the folder.
