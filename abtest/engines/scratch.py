"""The folder that holds a process's copies of data, and goes when the process ends."""

from functools import cache
from tempfile import TemporaryDirectory


@cache
def workspace() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="abtest-")
